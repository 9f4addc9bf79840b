"""The reducers of a stage: running states, each of which gives one reduction, or several in a single pass."""

from collections.abc import Callable, Collection, Mapping

from attrs import frozen

from opdsl.lower import kernel as k
from opdsl.lower.means import sum_of_mean
from opdsl.lower.rewriting import following


@frozen
class Fold:
    """One running state of a pass over a row."""

    function: str
    """A key of `REDUCTIONS` or of `FUSED_REDUCERS`."""
    terms: tuple[k.Step, ...]
    results: Mapping[str, k.Step]
    """The steps that it gives, by the name of the result. That of a plain reduction is `value`."""


def _summed(step: k.Step) -> k.Step | None:
    return step.operands[0] if isinstance(step, k.Reduce) and step.function == "sum" else None


def _peak_of(exponential: k.Step | None) -> k.Reduce | None:
    """The `amax(v)` of `exp(v - amax(v))`."""
    match exponential:
        case k.Apply(
            function="exp",
            operands=(k.Apply(function="subtract", operands=(term, k.Reduce(function="amax") as peak)),),
        ) if peak.operands == (term,):
            return peak
    return None


def _softmax(step: k.Step, stage: k.Stage) -> Fold | None:
    peak = _peak_of(_summed(step))
    return Fold("softmax", peak.operands, {"peak": peak, "sum": step}) if peak else None


def _log_softmax(step: k.Step, stage: k.Stage) -> Fold | None:
    match _summed(step):
        case k.Apply(
            function="subtract",
            operands=(
                exponential,
                k.Cast(
                    operands=(k.Apply(function="equal", operands=(below, k.Immediate(value=0))) as is_tie,)
                ),
            ),
        ) if (peak := _peak_of(exponential)) and exponential.operands == (below,):
            for ties in stage.steps:
                if _counted(ties) is is_tie and ties.dtype is step.dtype:
                    return Fold("log_softmax", peak.operands, {"peak": peak, "sum": step, "ties": ties})
    return None


def _counted(step: k.Step) -> k.Step | None:
    match _summed(step):
        case k.Apply(function="where", operands=(condition, k.Immediate(value=1), k.Immediate(value=0))):
            return condition
    return None


def _mean(mean: k.Step, stage: k.Stage) -> Fold | None:
    total = sum_of_mean(mean)
    if not total or mean.operands[1].operands != total.operands:
        return None
    return Fold("mean", total.operands, {"mean": mean})


def _moments(mean: k.Step, stage: k.Stage) -> Fold | None:
    if not (alone := _mean(mean, stage)):
        return None
    for step in stage.steps:
        match _squared(_summed(step)):
            case k.Apply(function="subtract", operands=operands) if operands == (*alone.terms, mean):
                return Fold("moments", alone.terms, {"mean": mean, "squares": step})
    return None


def _squared(step: k.Step | None) -> k.Step | None:
    match step:
        case k.Apply(function="multiply", operands=(a, b)) if a is b:
            return a
        case k.Apply(function="power", operands=(base, k.Immediate(value=2))):
            return base
    return None


FUSED_REDUCERS: dict[str, Callable[[k.Step, k.Stage], Fold | None]] = {
    # `peak` is amax(v), and `sum` is sum(exp(v - peak)), which is rescaled as the peak rises.
    "softmax": _softmax,
    # The same, but `sum` leaves out the terms that equal the peak, and `ties` counts those.
    "log_softmax": _log_softmax,
    # `mean` is exact on a constant row.
    "mean": _mean,
    # The same, and `squares` is sum((v - mean) ** 2). Both come from shifted sums.
    "moments": _moments,
}
"""Each finds its reducer, if that is what gives a step."""


def _is_cutoff(fold: Fold | None) -> bool:
    return fold is not None and fold.function == "cutoff"


def reducers(stage: k.Stage, fused: Collection[str] = ()) -> tuple[dict[k.Step, int], list[list[Fold]]]:
    """Groups a stage's reductions into passes.

    For each step that is needed, the passes that must end before it is known; and each pass's reducers.
    Scans count as one pass after all others, and the reducers that take their values then come last.

    `fused` names the rows of `FUSED_REDUCERS` that the back end has.
    """
    givers: dict[k.Step, Fold] = {}
    for step in stage.steps:
        for found in (FUSED_REDUCERS[name](step, stage) for name in fused):
            if found and givers.keys().isdisjoint(found.results.values()):
                givers |= dict.fromkeys(found.results.values(), found)
    needed = {operand for store in stage.stores for operand in store.operands}
    for step in reversed(stage.steps):
        if step in needed:
            if step not in givers and isinstance(step, k.Reduce):
                givers[step] = Fold(step.function, step.operands, {"value": step})
            needed.update(givers[step].terms if step in givers else step.operands)

    depths: dict[k.Step, int] = {}
    passes: dict[int, list[Fold]] = {}
    scanned = following(stage.steps, lambda step: isinstance(step, k.Scan))
    # The sort is stable, and so operands still come first.
    for step in sorted(filter(needed.__contains__, stage.steps), key=scanned.__contains__):
        if isinstance(step, k.Scan):
            depths[step] = 1 + max((depths[each] for each in depths if each not in scanned), default=0)
            continue
        giver = givers.get(step)
        depths[step] = max(
            map(depths.__getitem__, giver.terms if giver else step.operands), default=0
        ) + bool(giver)
        # A `cutoff` sweeps its row several times, with working memory of its own, so a pass has only one.
        while _is_cutoff(giver) and any(map(_is_cutoff, passes.get(depths[step], ()))):
            depths[step] += 1
        if giver and not any(giver is each for each in passes.setdefault(depths[step], [])):
            passes[depths[step]].append(giver)
    return depths, [passes[depth] for depth in sorted(passes)]
