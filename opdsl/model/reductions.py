"""The built-in reductions and scans: one row each."""

import math
from collections.abc import Callable
from typing import TypeAlias

from attrs import field, frozen

from opdsl.model import derivatives
from opdsl.model.dtypes import DType
from opdsl.model.functions import Builtin, Rule
from opdsl.model.terms import Number, Term, fn

State: TypeAlias = tuple[Term, ...]
ReduceAgain: TypeAlias = Callable[[str, Term], Term]
"""Applies a reduction, by its name, over the axes of the one that is being defined."""


@frozen
class Accumulator:
    """One value of a combiner's state."""

    name: str
    identity: Callable[[DType], Number]
    """Its value over no elements, given its type."""
    dtype: DType | None = None
    """None for the type that the reduction works in."""


@frozen
class Combiner:
    """A reduction or a scan in one pass. `combine` is associative, so elements may be grouped in any way."""

    state: tuple[Accumulator, ...]
    combine: Callable[[State, State], State]
    """Of an earlier and a later run of elements."""
    start: Callable[..., State] = lambda position, value: (value,)
    """The state of one element, from its flat position as an i64 and its operands."""
    finish: Callable[[State, Term], Term] = lambda state, count: state[0]
    """The result, from the state and the number of elements, which has the result's type."""
    is_commutative: bool = True
    """Whether they may be taken in any order too."""


@frozen
class Reduction(Builtin):
    """A reduction or a scan. Its meaning on arrays works along their last dimension."""

    combiner: Combiner | None = None
    """None if one pass cannot compute it, or if it has a definition."""
    regroups: bool = field(default=False, kw_only=True)
    """Whether the last bits of its floats depend on how the elements are grouped."""
    definition: Callable[..., Term] | None = field(default=None, kw_only=True)
    """From a `ReduceAgain` and the operands, which already have the type that it works in."""


def _bottom(dtype: DType) -> Number:
    return -math.inf if dtype.is_float else dtype.lowest


def _top(dtype: DType) -> Number:
    return math.inf if dtype.is_float else dtype.highest


def _plain(name: str, identity: Callable[[DType], Number], combine: Callable[..., Term]) -> Combiner:
    return Combiner((Accumulator(name, identity),), lambda a, b: (combine(a[0], b[0]),))


_SUM = _plain("total", lambda _: 0, fn.add)
_PRODUCT = _plain("product", lambda _: 1, fn.multiply)
_GREATEST = _plain("greatest", _bottom, fn.max)
_LEAST = _plain("least", _top, fn.min)
_MEAN = Combiner(
    _SUM.state + _LEAST.state + _GREATEST.state,
    combine=lambda a, b: (a[0] + b[0], fn.min(a[1], b[1]), fn.max(a[2], b[2])),
    start=lambda position, value: (value, value, value),
    # A constant row has that very mean, even if its sum rounds or overflows.
    finish=lambda state, count: fn.where(fn.equal(state[1], state[2]), state[2], state[0] / count),
)


def _position_of_best(identity: Callable[[DType], Number], beats: Callable[..., Term]) -> Combiner:
    def wins(a: Term, b: Term) -> Term:
        return beats(a, b) | (fn.not_equal(a, a) & fn.equal(b, b))

    def combine(first: State, second: State) -> State:
        (a, a_at), (b, b_at) = first, second
        is_better = wins(b, a) | (~wins(a, b) & (b_at < a_at))
        takes_b = (a_at < 0) | ((b_at >= 0) & is_better)
        return fn.where(takes_b, b, a), fn.where(takes_b, b_at, a_at)

    return Combiner(
        (Accumulator("best", identity), Accumulator("position", lambda _: -1, DType.I64)),
        combine,
        start=lambda position, value: (value, position),
        finish=lambda state, count: state[1],
    )


def _chain(earlier: State, later: State) -> State:
    """A product of factors may underflow to 0, so a factor that is 0 is kept track of by itself."""
    (state, factor, restarted), (added, later_factor, restarts) = earlier, later
    return (
        fn.where(restarts, added, later_factor * state + added),
        factor * later_factor,
        restarted | restarts,
    )


_RECURRENCE = Combiner(
    (
        Accumulator("state", lambda _: 0),
        Accumulator("factor", lambda _: 1),
        Accumulator("restarts", lambda _: False, DType.BOOL),
    ),
    _chain,
    start=lambda position, a, b: (b, a, fn.equal(a, 0)),
    is_commutative=False,
)


def _logsumexp(reduce: ReduceAgain, v: Term) -> Term:
    peak = reduce("amax", v)
    return fn.where(fn.isinf(peak), peak, peak + fn.log(reduce("sum", fn.exp(v - peak))))


def _ours(name: str) -> str:
    return f"opdsl.model.meanings.rows:{name}"


def _table(*rows: Reduction) -> dict[str, Reduction]:
    return {row.name: row for row in rows}


REDUCTIONS = _table(
    Reduction(
        "sum",
        1,
        Rule.ACCUMULATE,
        _SUM,
        regroups=True,
        on_arrays=_ours("total"),
        derivative=lambda along, g, *_: (g,),
    ),
    Reduction(
        "prod",
        1,
        Rule.ACCUMULATE,
        _PRODUCT,
        regroups=True,
        on_arrays=_ours("product"),
        derivative=derivatives.product,
    ),
    Reduction(
        "mean",
        1,
        Rule.FLOAT,
        _MEAN,
        regroups=True,
        on_arrays=_ours("mean"),
        derivative=lambda along, g, *_: (g / along.count(),),
    ),
    Reduction("amax", 1, Rule.KEEP, _GREATEST, on_arrays=_ours("amax"), derivative=derivatives.extreme),
    Reduction("amin", 1, Rule.KEEP, _LEAST, on_arrays=_ours("amin"), derivative=derivatives.extreme),
    Reduction("any", 1, Rule.LOGIC, _plain("any", lambda _: False, fn.logical_or), on_arrays=_ours("any_of")),
    Reduction("all", 1, Rule.LOGIC, _plain("all", lambda _: True, fn.logical_and), on_arrays=_ours("all_of")),
    Reduction("argmax", 1, Rule.POSITION, _position_of_best(_bottom, fn.greater), on_arrays=_ours("argmax")),
    Reduction("argmin", 1, Rule.POSITION, _position_of_best(_top, fn.less), on_arrays=_ours("argmin")),
    Reduction("cutoff", 3, Rule.CUTOFF, on_arrays=_ours("cutoff")),
    Reduction(
        "logsumexp",
        1,
        Rule.FLOAT,
        regroups=True,
        definition=_logsumexp,
        derivative=lambda along, g, out, v: (g * fn.exp(v - out),),
    ),
)

SCANS = _table(
    Reduction(
        "cumsum",
        1,
        Rule.ACCUMULATE,
        _SUM,
        regroups=True,
        on_arrays=_ours("cumsum"),
        derivative=lambda along, g, *_: (along.from_the_end(g),),
    ),
    Reduction(
        "cumprod",
        1,
        Rule.ACCUMULATE,
        _PRODUCT,
        regroups=True,
        on_arrays=_ours("cumprod"),
        derivative=derivatives.running_product,
    ),
    Reduction(
        "cummax", 1, Rule.KEEP, _GREATEST, on_arrays=_ours("cummax"), derivative=derivatives.running_extreme
    ),
    Reduction(
        "cummin", 1, Rule.KEEP, _LEAST, on_arrays=_ours("cummin"), derivative=derivatives.running_extreme
    ),
    Reduction(
        "linear_scan",
        2,
        Rule.ACCUMULATE,
        _RECURRENCE,
        regroups=True,
        on_arrays=_ours("linear_scan"),
        derivative=derivatives.recurrence,
    ),
)
