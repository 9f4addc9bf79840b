"""Chooses the functions of `folds.hpp` for a reduction."""

from collections import Counter
from typing import NamedTuple

from opdsl.api import DType, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.cpu.loops import Output

_REDUCERS = {"sum": "Sum", "prod": "Product", "amax": "Max", "amin": "Min", "any": "Max", "all": "Min"}
_REDUCERS |= {"cumsum": "Sum", "cumprod": "Product", "cummax": "Max", "cummin": "Min"}
_REDUCERS |= {"linear_scan": "Recurrence"}


class Folds(NamedTuple):
    """How the runtime carries out a reduction."""

    terms: Output
    plain: str
    first: str = ""
    """Takes the terms, if it does the last step towards them itself, and so spares a loop and an array."""


def reducer(step: k.Reduce | k.Scan) -> str:
    return f"{_REDUCERS[step.function]}<{stored_type(step.dtype)}>"


def folds(step: k.Reduce, *, is_bound: bool) -> Folds:
    """`is_bound` is for one of `tests_for_constant_rows`."""
    (term,), is_max = step.operands, str(step.function == "amax").lower()
    opening = f"fold_bound<{stored_type(step.dtype)}, {is_max}" if is_bound else f"fold<{reducer(step)}"
    plain = f"{opening}>"
    if step.function in ("amax", "amin") and not is_bound:
        is_absolute = isinstance(term, k.Apply) and term.function == "abs"
        source = term.operands[0] if is_absolute else term
        if (dtype := _in_memory(source)) in (DType.F16, DType.BF16):
            first = f"fold_narrow<{stored_type(dtype)}, {is_max}, {str(is_absolute).lower()}>"
            return Folds(Output(source, dtype), plain, first)
    elif step.function == "sum" and step.dtype.is_float and (base := _squared(term)):
        dtype = DType.BF16 if _in_memory(base) is DType.BF16 else base.dtype
        return Folds(Output(base, dtype), plain, f"{opening}, Squared<{stored_type(dtype)}>>")
    elif _in_memory(term) is DType.BF16:
        return Folds(Output(term, DType.BF16), plain, f"{opening}, {stored_type(DType.BF16)}>")
    return Folds(Output(term, term.dtype), plain)


def _in_memory(step: k.Step) -> DType:
    return step.access.dtype if isinstance(step, k.Load | k.Gather) else step.dtype


def _squared(step: k.Step) -> k.Step | None:
    match step:
        case k.Apply(function="multiply", operands=(base, other)) if base is other:
            return base
        case k.Apply(function="power", operands=(base, k.Immediate(value=2))):
            return base
    return None


def tests_for_constant_rows(stage: k.Stage) -> set[k.Step]:
    """The extremes that serve only `where(amin == amax, amax, …)`, as those of an exact mean do."""
    uses = Counter(operand for user in (*stage.steps, *stage.stores) for operand in user.operands)
    found: set[k.Step] = set()
    for step in stage.steps:
        match step:
            case k.Apply(function="where", operands=(k.Apply(function="equal") as test, most, _)):
                match test.operands:
                    case (k.Reduce(function="amin") as least, k.Reduce(function="amax") as other) if (
                        other is most and least.operands == most.operands and most.dtype.is_float
                    ):
                        if (uses[test], uses[least], uses[most]) == (1, 1, 2):
                            found |= {least, most}
    return found
