"""Ops to kernels: everything about a def but its layout on the page."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from attrs import define, field, frozen

from opdsl.api import (
    Context,
    DType,
    Instance,
    Op,
    Parameter,
    PublicNames,
    SourceError,
    TensorType,
    fault,
    spell_constant,
)
from opdsl_emitters.tablegen.attributes import attribute_constraint, is_verbatim
from opdsl_emitters.tablegen.effects import is_pure, operand_effects
from opdsl_emitters.tablegen.names import PRECISIONS, argument_names
from opdsl_emitters.tablegen.placement import INFRT_TARGETS, Placement, checked_targets, placement_of
from opdsl_emitters.tablegen.text import first_sentence, prose_lines, quoted


class Style(StrEnum):
    """The values of the option `style`."""

    STANDALONE = "standalone"
    INFRT = "infrt"


@frozen
class Kernel:
    """One TableGen def."""

    class_name: str
    mnemonic: str
    traits: tuple[str, ...]
    summary: str
    description: str
    arguments: tuple[str, ...]
    results: tuple[str, ...]
    placement: Placement
    identifiers: tuple[str, ...]
    """The names of its parameters and results in C++."""

    @property
    def def_name(self) -> str:
        """mlir-tblgen names the class after what follows the first underscore, if there is one."""
        return f"PDT_{self.class_name}" if "_" in self.class_name else self.class_name


@define
class Dialect:
    """The kernels of one target."""

    target: str
    kernels: list[Kernel] = field(factory=list)

    @property
    def name(self) -> str:
        return f"phi_{self.target.lower()}"

    @property
    def def_name(self) -> str:
        return f"PHI_{self.target}KernelDialect"

    @property
    def class_name(self) -> str:
        return self.def_name.replace("_", "")


def dialects_of(context: Context, style: Style) -> list[Dialect]:
    """One for each default target, even if it stays empty, then one for each other target in use."""
    defaults = checked_targets(context.options["targets"])
    dialects: dict[str, Dialect] = {}
    for target in INFRT_TARGETS if style is Style.INFRT else defaults:
        _dialect(dialects, target, None)
    classes, mnemonics = PublicNames(context.report, "C++ class"), PublicNames(context.report, "MLIR op")
    pure_trait = _pure_trait(context.ops, style)
    for op in context.ops:
        try:
            errors = context.report.error_count
            for target, kernel in _kernels(op, placement_of(op, defaults), style, pure_trait, context):
                dialect = _dialect(dialects, target, op)
                dialect.kernels.append(kernel)
                mnemonics.claim(f"{dialect.name}.{kernel.mnemonic}", op.span)
                if context.report.error_count == errors:
                    classes.claim(kernel.class_name, op.span)
                if context.report.error_count > errors:
                    break  # The op's other kernels would repeat the message.
        except SourceError as error:
            context.report.add(*error.diagnostics)
    return list(dialects.values())


def _pure_trait(ops: Iterable[Op], style: Style) -> str | None:
    """infrt's trait takes tensors for values, which they are only while no op can change one."""
    if style is Style.STANDALONE:
        return "PHI_Pure"
    return "NoSideEffect" if all(map(is_pure, ops)) else None


def _dialect(dialects: dict[str, Dialect], target: str, user: Op | None) -> Dialect:
    wanted = Dialect(target)
    found = dialects.setdefault(wanted.class_name, wanted)
    if found.target != target:
        message = f"the targets {target} and {found.target} both give the C++ class `{found.class_name}`"
        raise fault(user.span if user else None, "name-collision", message)
    return found


def _kernels(
    op: Op, placement: Placement, style: Style, pure_trait: str | None, context: Context
) -> Iterator[tuple[str, Kernel]]:
    for attribute in op.attributes:
        if isinstance(attribute.item_type, TensorType):
            context.skip(op, "MLIR has no operand for a list of lists of tensors", attribute.span)
            return
    positional = {tensor.name: f"in{index}" for index, tensor in enumerate(op.inputs)}
    positional |= {result.name: f"out{index}" for index, result in enumerate(op.results)}
    names = argument_names(op, positional if style is Style.INFRT else {}, context.report)
    family = _Family(op, placement, style, names, pure_trait)
    for target in placement.targets:
        if style is Style.INFRT and target not in INFRT_TARGETS:
            context.skip(op, f"infrt has no dialect for the target {target}")
        else:
            yield from ((target, family.kernel(target, instance)) for instance in op.instances())


@frozen
class _Family:
    """The kernels of one op."""

    op: Op
    placement: Placement
    style: Style
    names: dict[str, str]
    pure_trait: str | None

    def kernel(self, target: str, instance: Instance) -> Kernel:
        op, name, layout = self.op, self.placement.name, self.placement.layout
        dtypes = list(instance.values()) or [instance.resolve(tensor.element) for tensor in op.tensors[:1]]
        precisions = [self.spelled(PRECISIONS[dtype]) for dtype in dtypes or [DType.ANY]]
        key = [name, target, layout, *precisions]
        doc = op.doc.strip()
        summary = first_sentence(doc) if doc and self.style is Style.STANDALONE else ".".join(key)
        effects = operand_effects(op)
        return Kernel(
            class_name="".join(key),
            mnemonic=".".join([name, layout, *precisions]).lower(),
            traits=tuple(self.traits()),
            summary=summary,
            description=doc if doc != summary else "",
            arguments=(
                "Context:$dev_ctx",
                *(
                    self.entry("Arg", x, self.tensor(x, target, instance), effects.get(x.name))
                    for x in op.inputs
                ),
                *(self.entry("Arg", a, attribute_constraint(a, instance)) for a in op.attributes),
            ),
            results=tuple(self.entry("Res", r, self.tensor(r, target, instance)) for r in op.results),
            placement=self.placement,
            identifiers=tuple(self.names.values()),
        )

    def traits(self) -> Iterator[str]:
        if self.pure_trait and is_pure(self.op):
            yield self.pure_trait
        for tensors, kind in (self.op.inputs, "Operand"), (self.op.results, "Result"):
            if sum(tensor.optional or not tensor.is_tensor for tensor in tensors) > 1:
                yield f"AttrSized{kind}Segments"

    def tensor(self, tensor: Parameter, target: str, instance: Instance) -> str:
        words = (
            self.placement.tensor_targets.get(tensor.name, target),
            PRECISIONS[instance.resolve(tensor.element)],
            self.placement.layout_of(tensor.name),
        )
        constraint = f"DenseTensor<{','.join(quoted(self.spelled(word)) for word in words)}>"
        if not tensor.is_tensor:
            return f"Variadic<{constraint}>"
        return f"Optional<{constraint}>" if tensor.optional else constraint

    def spelled(self, word: str) -> str:
        return "UNK" if word == "UNDEFINED" and self.style is Style.INFRT else word

    def entry(self, wrapper: str, parameter: Parameter, constraint: str, effects: str | None = None) -> str:
        doc = parameter.doc
        if parameter.default is not None and is_verbatim(parameter.default):
            doc = f"{doc} Its default in the source is {spell_constant(parameter.default)}."
        if doc or effects:
            note = quoted(" ".join(prose_lines(doc.strip())))
            constraint = f"{wrapper}<{constraint}, {note}{f', [{effects}]' if effects else ''}>"
        return f"{constraint}:${self.names[parameter.name]}"
