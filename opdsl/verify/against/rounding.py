"""What a body gives when its rounding points move, and when it has none."""

from collections.abc import Collection, Iterable

import numpy as np
from attrs import evolve

from opdsl.model import DType, Element, Op, Parameter, ScalarType, TensorType
from opdsl.model import body as nodes
from opdsl.model.functions import FUNCTIONS, Trait
from opdsl.runtime.arrays import Array, convert, dtype_of
from opdsl.runtime.blocks import Block
from opdsl.runtime.interpreter import Interpreter
from opdsl.runtime.target import Call
from opdsl.verify.allowed import Allowed
from opdsl.verify.ranges import Range

WORKING_FLOATS = (DType.F16, DType.BF16, DType.F32, DType.F64)
"""Code rounds to these on its way. Rounding to a smaller float quantises, which is part of the meaning."""

_EPSILONS = 2
"""Per step, which leaves room for a formula that takes a few more."""
_EXACT = {
    "negative",
    "abs",
    "min",
    "max",
    "where",
    "sign",
    "floor",
    "ceil",
    "round",
    "amax",
    "amin",
}
_EXACT |= {"cummax", "cummin", "cutoff", "floor_divide", "remainder", "uniform"}
_OFFSET_BY_ONE = [name for name, row in FUNCTIONS.items() if Trait.OFFSET_BY_ONE in row.traits]


class AnyRounding(Allowed):
    """The body on ranges, where any float value may have been rounded to any of some dtypes."""

    def __init__(self, call: Call, dtypes: Collection[DType]) -> None:
        self.dtypes = {DType.F32, *dtypes} - {DType.F64}
        self.epsilon = max(2.0 ** (1 - dtype.digits) for dtype in self.dtypes)
        self.least = max(2.0**dtype.least_exponent for dtype in self.dtypes)
        self.least = max(self.least, float(np.finfo(np.float32).smallest_normal))  # Some code flushes.
        self.has_tie = False
        """Whether an `argtopk` met values that are or may become equal. Libraries leave their order open."""
        super().__init__(call)

    def cast(self, value: Range, dtype: DType) -> Range:
        if dtype not in WORKING_FLOATS:
            return super().cast(value, dtype)
        return self.rounded(super().cast(value, dtype.compute))

    def evaluate(self, place: nodes.ValueId, block: Block) -> Range:
        value, node = super().evaluate(place, block), self.body.values[place].node
        if not value.dtype.is_float:
            return value
        is_computed = self.types[place].constant is None
        if (
            is_computed
            and isinstance(node, nodes.Apply | nodes.Reduce | nodes.Scan)
            and node.function not in _EXACT
        ):
            value = self.loosened(value, node.function)
        return self.rounded(value)

    def accumulate(
        self, state: Range, contributions: Iterable[tuple[Range, Range]], summed: DType, dtype: DType
    ) -> Range:
        if dtype not in WORKING_FLOATS:
            return super().accumulate(state, contributions, summed, dtype)
        return self.rounded(super().accumulate(state, contributions, summed, dtype.compute))

    def top_k(self, rows: Range, count: int) -> Range:
        best = np.sort(rows.low)[..., -count - 1 :]
        is_apart = (
            best[..., 1:] > best[..., :-1] + self.epsilon * (1 + np.abs(best[..., 1:])) * rows.dtype.is_float
        )
        self.has_tie |= not is_apart.all()
        return super().top_k(rows, count)

    def rounded(self, value: Range) -> Range:
        narrower = self.dtypes - {value.dtype}
        ends = [convert(convert(end, dtype), value.dtype) for dtype in narrower for end in value.ends]
        return Range.hull(value.ends + ends, value.free) if ends else value

    def loosened(self, value: Range, function: str) -> Range:
        ends = []
        for end in value.ends:
            size = np.abs(end, dtype=np.float64)
            error = np.where(np.isfinite(size), size * (_EPSILONS * self.epsilon) + self.least, 0)
            sizes = np.maximum(size - error, 0), size + error
            ends += [convert(np.asarray(np.copysign(each, end)), value.dtype) for each in sizes]
        value = Range.hull(ends, value.free)
        if function in _OFFSET_BY_ONE:
            return value.widened(_EPSILONS * self.epsilon, value.dtype)
        return value

    def reduce(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> Range:
        """A sum may also be kept in a narrow float as it grows, as NumPy's is."""
        total = super().reduce(place, node, block)
        if node.function not in ("sum", "mean") or not total.dtype.is_float or len(self.dtypes) == 1:
            return total
        kept = self.body.values[place].axes
        terms = self.operand(node.operands[0], total.dtype, kept + node.over, block)
        mass = terms.magnitude.sum(tuple(range(len(kept), terms.low.ndim)))
        count = block.points(node.over)
        error = mass * self.epsilon * (count if node.function == "sum" else 1) / 2
        return total.widened(error, total.dtype).unless(mass > min(dtype.highest for dtype in self.dtypes))


def in_f64(call: Call) -> dict[str, Array]:
    """Each written tensor of a call, with every working float made an f64."""
    op, body = call.op, call.op.body
    assert body is not None

    def wide(element: Element) -> DType:
        dtype = call.instance.resolve(element)
        return DType.F64 if dtype in WORKING_FLOATS else dtype

    def widened(each: Parameter) -> Parameter:
        assert isinstance(each.type, TensorType | ScalarType)
        return evolve(each, type=evolve(each.type, element=wide(each.element)))

    values = (
        evolve(value, node=evolve(value.node, to=wide(value.node.to)))
        if isinstance(value.node, nodes.Cast)
        else value
        for value in body.values
    )
    twin: Op = evolve(
        op,
        parameters=tuple(map(widened, op.parameters)),
        results=tuple(map(widened, op.results)),
        body=evolve(body, values=tuple(values), locals=tuple(map(widened, body.locals))),
    )
    tensors = {name: convert(array, wide(dtype_of(array))) for name, array in call.tensors.items()}
    return written(evolve(call, op=twin, tensors=tensors))


def written(call: Call) -> dict[str, Array]:
    """What the reference gives, with the call's own tensors left as they are."""
    interpreter = Interpreter(call)
    return {
        tensor.name: interpreter.passed(tensor, interpreter.entries[tensor.name])
        for tensor in call.op.written
        if tensor.name in call.tensors
    }


def ulps(a: Array, b: Array) -> Array:
    """How many values of their dtype apart they are. The two zeros are one value, and so are all NaNs."""
    if not dtype_of(a).is_float:
        return np.asarray(np.where(a == b, 0, np.maximum(np.abs(a.astype(np.float64) - b), 1)))
    ranks = []
    for array in (a, b):
        bits, sign = (
            array.view(f"u{array.itemsize}").astype(np.uint64),
            np.uint64(1 << 8 * array.itemsize - 1),
        )
        ranks.append(np.where(bits & sign, -1, 1) * (bits & ~sign).astype(np.int64))
    with np.errstate(all="ignore"):
        is_across = (ranks[0] < 0) != (ranks[1] < 0)
        apart = np.where(
            is_across, np.abs(ranks[0].astype(np.float64) - ranks[1]), np.abs(ranks[0] - ranks[1])
        )
        nans = np.isnan(a), np.isnan(b)
    return np.asarray(np.where(nans[0] & nans[1], 0, np.where(nans[0] | nans[1], np.inf, apart)))
