"""An op as MLIR has it: a function of values, in which a `mut` tensor is an operand and a result."""

import functools
import re
from collections.abc import Mapping

from attrs import evolve, frozen

from opdsl.api import (
    Context,
    Element,
    FrameworkKind,
    FrameworkType,
    ListType,
    Namer,
    Op,
    Parameter,
    PublicNames,
    Reporter,
    ScalarType,
    TensorType,
    TypeVariable,
)
from opdsl_emitters.tablegen.dialect.elements import BUILTIN_TYPES, Instances
from opdsl_emitters.tablegen.names import argument_names


@frozen(slots=False)
class Definition:
    """One def of the dialect."""

    op: Op
    class_name: str
    instances: Instances
    results: tuple[Parameter, ...]
    """One like each `mut` tensor, then the op's own."""
    type_attributes: tuple[Parameter, ...]
    """For the type parameters that the operands may leave open."""
    names: Mapping[str, str]
    """What MLIR calls each of those, and each parameter."""

    @property
    def tensors(self) -> tuple[Parameter, ...]:
        return self.op.inputs + self.results

    def element_of(self, parameter: Parameter) -> Element | None:
        """None unless it is a builtin type in every instance, and the type of a tensor or a scalar."""
        is_typed = parameter.holds_tensors or isinstance(parameter.type, ScalarType)
        is_builtin = is_typed and BUILTIN_TYPES.keys() >= set(self.instances.dtypes(parameter.element))
        return parameter.element if is_builtin else None

    def has_shape(self, tensor: Parameter) -> bool:
        return isinstance(tensor.type, TensorType) and tensor.type.shape is not None

    @functools.cached_property
    def has_signature(self) -> bool:
        """Whether there is more to verify than the constraints of ODS say."""
        return bool(self.op.body or self.op.type_parameters) or any(
            self.has_shape(tensor) or tensor.like for tensor in self.tensors
        )

    @property
    def infers_types(self) -> bool:
        if self.op.body:
            return True
        is_typed = all(self.has_shape(each) and self.element_of(each) for each in self.results)
        # A declaration's `...` may stand in its results alone, which leaves their rank open.
        leads = (each for each in self.op.inputs if self.has_shape(each) and each.shape.leading)
        return (
            bool(self.results)
            and is_typed
            and (any(not each.optional for each in leads) or not any(r.shape.leading for r in self.results))
        )


def is_list(parameter: Parameter) -> bool:
    return isinstance(parameter.type, ListType)


def is_variadic(tensor: Parameter) -> bool:
    return tensor.optional or is_list(tensor)


def definitions_of(context: Context) -> list[Definition]:
    """Reports the names that collide."""
    classes = PublicNames(context.report, "C++ class")
    definitions = [definition_of(op, context.report) for op in context.ops]
    for definition in definitions:
        classes.claim(definition.class_name, definition.op.span)
    return definitions


def definition_of(op: Op, report: Reporter) -> Definition:
    # An underscore that ends a name stays, since `add_` and `add` are different ops.
    stem = re.sub("(?:^_*|_)([a-zA-Z])", lambda match: match[1].upper(), op.name)
    taken = Namer(
        [each.name for each in op.parameters + op.results] + [each.name for each in op.type_parameters]
    )
    updated = tuple(
        evolve(each, name=taken.fresh(f"{each.name}_out"), like=each.name, doc="")
        for each in op.inputs
        if each.mutable
    )
    types = _type_attributes(op)
    whole = evolve(op, parameters=op.parameters + types, results=updated + op.results)
    # `Q` and `q` would have the same accessor.
    names = argument_names(whole, {each.name: f"{each.name}_type" for each in types}, report)
    class_name = f"{'V' * (not stem[0].isalpha())}{stem}Op"
    return Definition(op, class_name, Instances(op), whole.results, types, names)


def _type_attributes(op: Op) -> tuple[Parameter, ...]:
    required = (each for each in op.parameters if not each.optional and each.default is None)
    fixed = {each.type.element for each in required if isinstance(each.type, TensorType | ScalarType)}
    return tuple(
        Parameter(each.name, FrameworkType(FrameworkKind.DTYPE), each.span, each.doc, optional=True)
        for each in op.type_parameters
        if TypeVariable(each.name) not in fixed and BUILTIN_TYPES.keys() >= set(each.dtypes)
    )
