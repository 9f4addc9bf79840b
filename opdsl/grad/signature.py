"""The parameters, results and axes of a derivative."""

import functools
from collections.abc import Collection, Iterable, Sequence

from attrs import evolve

from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import LEADING, Axis, Extent, Formula, Op, Parameter
from opdsl.model.body import Size


def no_derivative(op: Op, span: Span, reason: str, hint: str | None = None) -> SourceError:
    return fault(span, "no-derivative", f"`{op.name}` has no derivative: {reason}", hint)


def reason_of(error: SourceError) -> str:
    """Why an op has no derivative, without that lead."""
    return error.diagnostics[-1].message.rpartition(" has no derivative: ")[2]


def floats(op: Op, tensors: Iterable[Parameter]) -> list[Parameter]:
    """Those that hold floats in every instance."""
    return [t for t in tensors if all(instance.resolve(t.element).is_float for instance in op.instances())]


class Names:
    """Hands out names that are not taken."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    @classmethod
    def beside(cls, op: Op) -> "Names":
        """But for its results, which its derivative lacks."""
        return cls(each.name for group in (op.type_parameters, op.parameters, op.axes) for each in group)

    def claim(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def numbered(self, name: str) -> str:
        candidates = (f"{name}{number if number > 1 else ''}" for number in range(1, len(self.taken) + 2))
        return self.claim(next(each for each in candidates if each not in self.taken))


def incoming_gradients(op: Op, names: Names) -> dict[str, Parameter]:
    """By the written tensor that each is the gradient of."""
    wanted = [(each, f"grad_{each.name}") for each in floats(op, op.results)]
    wanted += [(each, f"grad_{each.name}_out") for each in floats(op, op.inputs) if each.mutable]
    return {
        each.name: Parameter(names.claim(name), each.type, each.span, optional=each.optional)
        for each, name in wanted
    }


def like(name: str, source: Parameter) -> Parameter:
    return Parameter(name, source.type, source.span, optional=source.optional, like=source.name)


def own_parameters(op: Op) -> tuple[Parameter, ...]:
    return tuple(evolve(each, mutable=False) for each in op.parameters)


def axes_of(op: Op, tensors: Sequence[Parameter], used: Collection[str], span: Span) -> tuple[Axis, ...]:
    """The op's axes that these tensors have, and then as local ones the others that are `used`."""
    declared = {axis.name: axis for axis in op.axes}
    held = dict.fromkeys(axis for tensor in tensors for axis in tensor.shape.axes)

    def extent_of(name: str) -> Extent:
        if name == LEADING or (extent := declared[name].extent) is None:
            reason = f"only a result that holds no floats fixes the extent of `{name}`"
            raise no_derivative(op, span, reason, "state that extent in the signature")
        return restated(extent)

    def restated(extent: Extent) -> Extent:
        if isinstance(extent, Formula):
            return Formula(extent.function, (restated(extent.operands[0]), restated(extent.operands[1])))
        if not isinstance(extent, Size) or all(axis in held for axis in extent.of):
            return extent
        factors = (Size((axis,)) if axis in held else extent_of(axis) for axis in extent.of)
        return functools.reduce(lambda a, b: Formula("multiply", (a, b)), factors)

    shared = [declared[name] for name in held if name != LEADING]
    local = [name for name in (LEADING, *declared) if name in used and name not in held]
    return (
        *(axis if axis.extent is None else evolve(axis, extent=restated(axis.extent)) for axis in shared),
        *(Axis(name, extent_of(name), declared.get(name, op).span, is_local=True) for name in local),
    )
