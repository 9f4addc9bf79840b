"""The reference against PyTorch, on inputs widened to the compute type."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opdsl
from opdsl.model import FUNCTIONS, REDUCTIONS, DType
from opdsl.model.dtypes import promote
from opdsl.model.functions import Rule
from opdsl.runtime.arrays import NUMPY_DTYPES, convert, widen
from opdsl.runtime.scalars import round_float
from opdsl.verify.memory import TorchMemory
from opdsl.verify.samples import Data, sample
from tests.support.arrays import assert_same
from tests.support.random_ops import DTYPES, model_of
from tests.support.toolchains import EXAMPLES

TORCH_DTYPES = {dtype: getattr(torch, numpy_dtype.name) for dtype, numpy_dtype in NUMPY_DTYPES.items()}
TORCH_DTYPES |= {DType.U16: torch.uint16, DType.U32: torch.uint32, DType.U64: torch.uint64}
TORCH_DTYPES |= {DType.C64: torch.complex64, DType.C128: torch.complex128}
NARROW_FLOATS = [dtype for dtype in DTYPES if dtype.is_float and dtype.size < 4]
TORCH_NAMES = {
    "equal": "eq",
    "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    "power": "pow",
    "min": "minimum",
    "max": "maximum",
}


def tensor(values):
    return torch.from_numpy(widen(values))


def to_numpy(values):
    return TorchMemory("cpu").download("values", values)


def draw(dtype, shape, data=Data.NORMAL, seed=0):
    return sample(np.random.default_rng(seed), data, DType(dtype), shape)


def test_promote_for_every_pair():
    for a, b in itertools.product(TORCH_DTYPES, repeat=2):
        try:
            expected = torch.promote_types(TORCH_DTYPES[a], TORCH_DTYPES[b])
        except RuntimeError:
            expected = None
        assert TORCH_DTYPES.get(promote(a, b)) == expected, (a, b)


def every_value(dtype):
    return np.arange(2 ** (8 * dtype.size), dtype=f"u{dtype.size}").view(NUMPY_DTYPES[dtype])


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_widening_every_value(dtype):
    values = every_value(dtype)
    expected = torch.from_numpy(values.view(np.uint8)).view(TORCH_DTYPES[dtype]).float()
    assert_same(widen(values), expected.numpy())


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_narrowing_at_and_beside_every_value_and_tie(dtype):
    with np.errstate(all="ignore"):
        grid = np.sort(every_value(dtype).astype(np.float64))
        points = np.concatenate([grid, (grid[1:] + grid[:-1]) / 2, [np.inf, -np.inf, 65520]]).astype(
            np.float32
        )
        beside = [np.nextafter(points, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([points, *beside, draw("f32", (20000,), Data.BITS)])
    wide = torch.from_numpy(values)
    if dtype.is_fp8:
        wide = wide.clamp(dtype.lowest, dtype.highest)  # PyTorch does not saturate every format.
    expected = to_numpy(wide.to(TORCH_DTYPES[dtype]))
    assert_same(convert(values, dtype), expected)
    some = slice(None, None, 1 if dtype.is_fp8 else 23)
    scalars = [round_float(value, dtype) for value in values[some].tolist()]
    assert_same(np.array(scalars, np.float32), widen(expected[some]))


def is_allowed(function, dtype):
    if function.rule is Rule.LOGIC:
        return dtype is DType.BOOL
    return not (dtype.is_float and function.rule in (Rule.BITWISE, Rule.SHIFT))


def worked_in(rule, dtype):
    """The type rules of the language, in PyTorch's terms."""
    dtype = TORCH_DTYPES[dtype.compute]
    if rule in (Rule.FLOAT, Rule.CLASSIFY):
        return torch.promote_types(dtype, torch.float32)
    least = {Rule.ARITHMETIC: torch.int32, Rule.SHIFT: torch.int32, Rule.ACCUMULATE: torch.int64}
    return torch.promote_types(dtype, least.get(rule, torch.bool))


def pytorch_function(name, operands):
    """PyTorch's answer, except where the language states another."""
    a, b = operands[0], operands[-1]
    if name == "softplus":
        return torch.logaddexp(a, torch.zeros_like(a))
    if name == "normal_cdf":
        return (torch.special.erfc(-a.double() * 0.5**0.5) / 2).to(a.dtype)
    if name == "clamp":
        return torch.minimum(torch.maximum(*operands[:2]), operands[2])
    if name == "fma":
        return operands[0] * operands[1] + b
    function = getattr(torch, TORCH_NAMES.get(name, name))
    if name in ("floor_divide", "remainder") and not a.is_floating_point():
        safe = torch.where((b == 0) | (b == -1), 1, b)
        return function(a, safe) * torch.where(safe == b, 1, b)
    if name == "power" and not a.is_floating_point():
        return torch.where((b < 0) & (a.abs() != 1), 0, function(a, torch.where(b < 0, b & 1, b)))
    if name == "sign":
        return torch.where(a.isnan(), a, function(a))
    if name == "remainder":
        # PyTorch's vector code takes a quotient, which may overflow; a strided tensor goes one by one.
        return function(torch.stack([a, a], 1)[:, 0], b)
    return function(*operands)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "uniform"])
def test_every_function(name):
    function = FUNCTIONS[name]
    dtypes = [dtype for dtype in DTYPES if is_allowed(function, dtype)]
    names = ["c", "a", "b"] if function.arity == 3 else ["a", "b"][: function.arity]
    text = f"{function.name}({', '.join(names)})"
    if function.operator:
        text = " ".join([*names[:-1], function.operator, names[-1]])
    wide = "f64 | f32 | i64 | i32 | bool"
    source = f"op f<T: {' | '.join(dtypes)}, R: {wide}>(c: bool[n], a: T[n], b: T[n]) -> (y: R[n])"
    op = opdsl.build(model_of(f"{source} {{ y = cast({text}, R) }}")).f
    for dtype, data in itertools.product(dtypes, [Data.NORMAL, Data.WHOLE, Data.SPECIAL, Data.BITS]):
        arrays = {name: draw(dtype, (100, 3), data, seed).ravel() for seed, name in enumerate("ab")}
        arrays["c"] = draw("bool", (300,))
        operands = [tensor(arrays[name]) for name in names]
        operands = [
            o if n == "c" else o.to(worked_in(function.rule, dtype))
            for n, o in zip(names, operands, strict=True)
        ]
        expected = pytorch_function(function.name, operands)
        found = op(**arrays, y=np.empty(300, expected.numpy().dtype))
        if (function.rule is Rule.FLOAT and function.name != "divide") or text == "a ** b":
            limits = torch.finfo(expected.dtype) if expected.is_floating_point() else None
            tolerance = {"rtol": 4 * limits.eps, "atol": limits.tiny} if limits else {}
            torch.testing.assert_close(torch.from_numpy(found), expected, equal_nan=True, **tolerance)
        elif function.name in ("min", "max", "clamp", "sign", "remainder"):
            np.testing.assert_array_equal(
                found, expected.numpy()
            )  # PyTorch has no fixed sign for their zeros.
        else:
            assert_same(found, expected.numpy())


@pytest.mark.parametrize(
    "reduction", [row for row in REDUCTIONS.values() if row.arity == 1], ids=lambda reduction: reduction.name
)
@pytest.mark.parametrize(("axes", "kept"), [("d", "..., m"), ("(..., d)", "m"), ("(m, d)", "...")])
def test_every_reduction(reduction, axes, kept):
    dtypes = [dtype for dtype in DTYPES if is_allowed(reduction, dtype)]
    source = (
        f"op f<T: {' | '.join(dtypes)}, R: f64 | f32 | i64 | i32 | bool>(x: T[..., m, d]) -> (y: R[{kept}])"
    )
    op = opdsl.build(model_of(f"{source} {{ y = cast({reduction.name}(x, {axes}), R) }}")).f
    dimensions = {"d": (3,), "(..., d)": (0, 1, 3), "(m, d)": (2, 3)}[axes]
    for dtype, data in itertools.product(dtypes, [Data.POSITIVE, Data.WHOLE, Data.SPECIAL]):
        x = draw(dtype, (2, 2, 3, 4), data)
        if dtype is DType.F64:
            x = draw("f32", x.shape, data).astype(np.float64)  # Near its limits, the order matters.
        wide = tensor(x).to(worked_in(reduction.rule, dtype))
        expected = wide.double() if wide.is_floating_point() else wide
        rows = expected.movedim(dimensions, tuple(range(-len(dimensions), 0))).flatten(-len(dimensions))
        if reduction.rule is Rule.POSITION:
            wide = expected = getattr(torch, reduction.name)(rows.int() if dtype is DType.BOOL else rows, -1)
        else:
            expected = getattr(torch, reduction.name)(rows, -1).to(wide.dtype)
        found = op(x, y=np.empty(expected.shape, expected.numpy().dtype))
        tolerance = (
            {"rtol": 8 * torch.finfo(wide.dtype).eps, "atol": 1e-15} if wide.is_floating_point() else {}
        )
        torch.testing.assert_close(torch.from_numpy(found), expected, equal_nan=True, **tolerance)


def test_clamp():
    op = opdsl.build(
        model_of("op f(x: f32[n], a: f32[n], b: f32[n]) -> (y: f32[n]) { y = clamp(x, a, b) }")
    ).f
    arrays = [draw("f32", (200, 3), Data.SPECIAL, seed).ravel() for seed in range(3)]
    np.testing.assert_array_equal(op(*arrays), torch.clamp(*map(tensor, arrays)).numpy())


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_binary_examples_bit_for_bit(name):
    op = opdsl.build(EXAMPLES / "binary.opdsl")[name]
    for a, b in itertools.product(map(DType, ["f32", "f16", "bf16", "i32"]), repeat=2):
        x, y = draw(a, (7, 1, 33), Data.BITS), draw(b, (5, 33), Data.SPECIAL)
        promoted = torch.promote_types(TORCH_DTYPES[a], TORCH_DTYPES[b])
        expected = getattr(torch, name)(tensor(x), tensor(y))
        assert_same(op(x, y), to_numpy(expected.to(promoted) if promoted.is_floating_point else expected))


def swiglu(x):
    gate, value = x[..., ::2].clamp(max=7), x[..., 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (value + 1)


ROWS, ROW = (3, 5, 64), (64,)
FLOAT_EXAMPLES = {
    "silu_and_mul": ([ROWS], lambda x: F.silu(x[..., :32]) * x[..., 32:]),
    "swiglu_interleaved": ([ROWS], swiglu),
    "bias_gelu": ([ROWS, ROW], lambda x, bias: F.gelu(x + bias, approximate="tanh")),
    "rms_norm": ([ROWS, ROW], lambda x, weight: F.rms_norm(x, ROW, weight, 1e-6)),
    "layer_norm": ([ROWS, ROW, ROW], lambda x, weight, bias: F.layer_norm(x, ROW, weight, bias)),
    "softmax": ([ROWS], lambda x: x.softmax(-1)),
    "moe_sum": ([ROWS], lambda x: x.sum(1)),
    "sum_rows": ([ROWS], lambda x: x.sum(-1)),
    "sum_columns": ([ROWS], lambda x: x.sum(-2)),
    "sum_all": ([ROWS], lambda x: x.sum()),
    "gelu_and_mul": ([ROWS], lambda x: F.gelu(x[..., :32]) * x[..., 32:]),
    "gemma_rms_norm": ([ROWS, ROW], lambda x, weight: F.rms_norm(x, ROW, 1 + weight, 1e-6)),
    "log_softmax": ([ROWS], lambda x: x.log_softmax(-1)),
}


@pytest.fixture(scope="module")
def llm():
    return opdsl.build(opdsl.load(EXAMPLES / "llm.opdsl", EXAMPLES / "variants.opdsl"))


def assert_rounds_to(found, expected, dtype):
    """Within half a unit of the dtype of PyTorch's f64 result, and the rounding errors of f32 on the way."""
    assert found.dtype == NUMPY_DTYPES[DType(dtype)]
    half_unit = torch.finfo(TORCH_DTYPES[DType(dtype)]).eps / 2
    torch.testing.assert_close(tensor(found).double(), expected, rtol=half_unit + 1e-6, atol=2e-6)


def test_every_example_is_covered(llm):
    others = {"add_rms_norm", "quantize_per_token", "quantize_per_group", "rope"}
    others |= {"add_rms_norm_quantize", "quantize_per_tensor", "rope_qk", "cross_entropy"}
    assert set(llm) == FLOAT_EXAMPLES.keys() | others


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
class TestExamples:
    @pytest.mark.parametrize("name", FLOAT_EXAMPLES)
    def test_float_op(self, llm, name, dtype):
        shapes, pytorch = FLOAT_EXAMPLES[name]
        arrays = [draw(dtype, shape, seed=seed) for seed, shape in enumerate(shapes)]
        if name == "swiglu_interleaved":
            arrays[0] *= 8  # So that both limits bite.
        assert_rounds_to(llm[name](*arrays), pytorch(*(tensor(each).double() for each in arrays)), dtype)

    def test_add_rms_norm(self, llm, dtype):
        x, residual, weight = (draw(dtype, shape, seed=seed) for seed, shape in enumerate([ROWS, ROWS, ROW]))
        total = (tensor(x) + tensor(residual)).to(TORCH_DTYPES[DType(dtype)])
        assert llm.add_rms_norm(x, residual, weight) is None
        assert_same(residual, to_numpy(total))
        assert_rounds_to(x, F.rms_norm(total.double(), ROW, tensor(weight).double(), 1e-6), dtype)

    @pytest.mark.parametrize("fp8", [DType.F8E4M3FN, DType.F8E4M3FNUZ])
    def test_quantize_per_token(self, llm, dtype, fp8):
        x = draw(dtype, ROWS)
        x[1] = 0
        q, scale = llm.quantize_per_token(x, Q=fp8)
        expected = tensor(x).abs().amax(-1).clamp(min=1e-10) / torch.tensor(
            torch.finfo(TORCH_DTYPES[fp8]).max
        )
        assert_same(scale, expected.numpy())
        assert_same(q, to_numpy((tensor(x) / expected[..., None]).to(TORCH_DTYPES[fp8])))

    def test_quantize_per_group(self, llm, dtype):
        x = draw(dtype, ROWS)
        q, scale = llm.quantize_per_group(x, 16)
        groups = tensor(x).unflatten(-1, (4, 16))
        expected = groups.abs().amax(-1) / torch.tensor(127.0)
        assert_same(scale, expected.numpy())
        assert_same(q, (groups / expected[..., None]).round().to(torch.int8).flatten(-2).numpy())

    def test_rope(self, llm, dtype):
        q, table, positions = draw(dtype, ROWS), draw(dtype, (9, 64), seed=1), np.array([8, 0, 3])
        (a, b), (c, s) = tensor(q).chunk(2, -1), tensor(table)[positions, None].chunk(2, -1)
        llm.rope(q, positions, table)
        assert_same(q, to_numpy(torch.cat([a * c - b * s, b * c + a * s], -1).to(TORCH_DTYPES[DType(dtype)])))

    def test_rope_qk(self, llm, dtype):
        q, k = draw(dtype, ROWS), draw(dtype, (3, 2, 64), seed=2)
        table, positions = draw(dtype, (9, 64), seed=1), np.array([8, 0, 3])
        turns = torch.complex(*tensor(table).double()[positions, None].chunk(2, -1))
        rotated = [torch.complex(*tensor(each).double().chunk(2, -1)) * turns for each in (q, k)]
        llm.rope_qk(q, k, positions, table)
        for found, expected in zip((q, k), rotated, strict=True):
            assert_rounds_to(found, torch.cat([expected.real, expected.imag], -1), dtype)

    def test_quantize_per_tensor(self, llm, dtype):
        x = draw(dtype, ROWS)
        q, scale = llm.quantize_per_tensor(x)
        expected = tensor(x).abs().max() / torch.tensor(448.0)
        assert_same(scale, expected.numpy())
        assert_same(q, to_numpy((tensor(x) / expected).to(torch.float8_e4m3fn)))

    def test_add_rms_norm_quantize(self, llm, dtype):
        x, residual, weight = (draw(dtype, shape, seed=seed) for seed, shape in enumerate([ROWS, ROWS, ROW]))
        total = (tensor(x) + tensor(residual)).to(TORCH_DTYPES[DType(dtype)])
        q, scale = llm.add_rms_norm_quantize(x, residual, weight)
        normed = F.rms_norm(total.double(), ROW, tensor(weight).double(), 1e-6)
        expected = normed.abs().amax(-1) / 448
        assert_same(residual, to_numpy(total))
        assert_rounds_to(scale * np.float32(512), expected * 512, "f32")  # Well above the absolute tolerance.
        assert_same(q, to_numpy((normed / expected[..., None]).float().to(torch.float8_e4m3fn)))

    def test_cross_entropy(self, llm, dtype):
        logits, target = draw(dtype, (4, 64)), np.array([63, -100, 0, 17])
        expected = F.cross_entropy(tensor(logits).double(), torch.from_numpy(target), reduction="none")
        assert_rounds_to(llm.cross_entropy(logits, target), expected, "f32")
        assert np.isnan(llm.cross_entropy(logits[:2], np.array([64, -1]))).all()
