"""Changes to the dtypes that an op takes and gives, found by comparing calls and not type parameters."""

from collections.abc import Iterator, Sequence

from opdsl.diff.parameters import Change, shared
from opdsl.model import DType, Instance, Op, Parameter, TypeParameter, TypeVariable
from opdsl.model.types import variables_of


def dtype_changes(old: Op, new: Op) -> Iterator[Change]:
    """For the calls that pass every tensor, and then for those that pass no optional one."""
    every = [pair for pair in shared(old.parameters, new.parameters) if pair[0].has_element]
    for pairs in (every, [pair for pair in every if not pair[0].optional]):
        named = _passed_by_name(old, [before for before, _ in pairs])
        given = [after for _, after in pairs]
        changes = [*_lost_dtypes(old, new, pairs), *_named_changes(old, new, named, given)]
        if changes := changes or list(_instance_changes(old, new, pairs, named)):
            yield from changes
            return


def _instance_changes(
    old: Op, new: Op, pairs: list[tuple[Parameter, Parameter]], named: list[TypeParameter]
) -> Iterator[Change]:
    old_given, new_given = [before for before, _ in pairs], [after for _, after in pairs]
    # The type parameters that old calls do not name take their defaults.
    fresh = [
        v for v in _passed_by_name(new, new_given) if v.default and v.name not in {n.name for n in named}
    ]
    offered = {
        _call(instance, new_given, named): instance
        for instance in new.instances()
        if all(instance[variable.name] is variable.default for variable in fresh)
    }
    results = shared(old.results, new.results)
    refused = False
    for instance in old.instances():
        call = _call(instance, old_given, named)
        arguments = ", ".join(f"{name}: {dtype}" for name, dtype in call)
        if call not in offered:
            if not refused:
                yield new.span, f"it no longer takes ({arguments}) together"
            refused = True
            continue
        for before, after in list(results):
            was, now = instance.resolve(before.element), offered[call].resolve(after.element)
            if was is not now:
                yield (
                    after.span,
                    f"`{after.name}` changes from {was} to {now}{arguments and f' for ({arguments})'}",
                )
                results.remove((before, after))


def _passed_by_name(op: Op, given: Sequence[Parameter]) -> list[TypeParameter]:
    """The type parameters that none of these tensors gives, less those of absent tensors alone."""
    taken = {parameter.element for parameter in given if parameter.holds_tensors}
    absent = [tensor for tensor in op.inputs if tensor.optional and tensor not in given]
    present = [each for each in op.parameters + op.results if each.has_element and each not in absent]
    idle = {each.element for each in absent} - {v for each in present for v in variables_of(each.element)}
    return [
        variable
        for variable in op.type_parameters
        if TypeVariable(variable.name) not in (taken if variable.default else taken | idle)
    ]


def _default(variable: TypeParameter) -> DType | None:
    """What a call gets that does not name it."""
    return variable.default or (None if variable.dtypes[1:] else variable.dtypes[0])


def _call(
    instance: Instance, given: list[Parameter], named: list[TypeParameter]
) -> tuple[tuple[str, DType], ...]:
    """The dtypes by which a caller chooses this instance."""
    arguments = [(parameter.name, instance.resolve(parameter.element)) for parameter in given]
    return (*arguments, *((variable.name, instance[variable.name]) for variable in named))


def _dtypes(op: Op, parameter: Parameter) -> list[DType]:
    return list(dict.fromkeys(instance.resolve(parameter.element) for instance in op.instances()))


def _lost_dtypes(old: Op, new: Op, pairs: list[tuple[Parameter, Parameter]]) -> Iterator[Change]:
    seen = set()
    for before, after in pairs:
        # A dtype that leaves `T` is one change, however many parameters have `T`.
        if isinstance(before.element, DType) or (before.element, after.element) not in seen:
            seen.add((before.element, after.element))
            kept = _dtypes(new, after)
            if lost := [dtype for dtype in _dtypes(old, before) if dtype not in kept]:
                yield after.span, f"`{after.name}` no longer takes {', '.join(lost)}"


def _named_changes(old: Op, new: Op, named: list[TypeParameter], given: list[Parameter]) -> Iterator[Change]:
    successors = {variable.name: variable for variable in new.type_parameters}
    for before in named:
        name = f"the type parameter `{before.name}`"
        if (after := successors.get(before.name)) is None:
            yield before.span, f"{name} can no longer be passed"
            continue
        if lost := [dtype for dtype in before.dtypes if dtype not in after.dtypes]:
            yield after.span, f"{name} no longer takes {', '.join(lost)}"
        if (was := _default(before)) and (now := _default(after)) is not was:
            yield after.span, f"the default of {name} changes from {was} to {now or 'none'}"
    required = [parameter for parameter in new.inputs if not parameter.optional]
    for after in _passed_by_name(new, given + required):
        if not _default(after) and after.name not in {variable.name for variable in named}:
            yield after.span, f"the type parameter `{after.name}` must now be passed, and has no default"
