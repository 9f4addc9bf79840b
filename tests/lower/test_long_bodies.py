"""Bodies that are cut into phases: their values, and their size as they grow."""

import functools

import pytest

from opdsl.grad import derivative
from opdsl.lower import kernel as k
from opdsl.lower import lower, phases, slicing, unrolling
from opdsl.model import DType
from tests.lower.test_against_reference import RACES, check
from tests.support.cli import contents, opdsl
from tests.support.long_ops import chained_reductions, hadamard, sinkhorn
from tests.support.random_ops import model_of, op_of, random_op

POWERS = "\n".join(
    [
        "op long(x: i64[..., d]) -> (out: i64[...]) { let p0 = x  let s0 = sum(x, d)",
        *(f"let p{n + 1} = p{n} * x + 1  let s{n + 1} = s{n} + sum(p{n} * s{n}, d)" for n in range(60)),
        "out = s60 }",
    ]
)


def lowered(source):
    (op,) = model_of(source).ops
    return lower(op, next(op.instances()))


@pytest.mark.parametrize(
    "source",
    [chained_reductions(40, "i64"), POWERS, hadamard(7, "i32")],
    ids=["chain", "powers beside a chain", "Hadamard"],
)
def test_phases_give_the_reference_s_values(source):
    assert len(lowered(source).stages) > 1
    assert sum(verdict.exact for verdict in check(model_of(source).ops[0], 4, elements=8))


@pytest.mark.parametrize("is_derivative", [False, True])
@pytest.mark.parametrize(("steps", "loads"), [(5, [32]), (6, [8, 8]), (7, [16, 8])])
def test_a_fused_transform_is_cut_into_even_parts(steps, loads, is_derivative):
    axes = [f"h{n}" for n in range(steps)]
    chain = functools.reduce("half({}, {})".format, axes, "x")
    op = op_of(f"""fn half(v, h) = v[h = 0] + v[h = 1] * (1 - 2 * index(h))
        op f(x: f32[m, ({": 2, ".join(axes)}: 2)])
        -> (y: f32[m, ({", ".join(axes)})]) {{ y = {chain} }}""")
    op = derivative(op, "g", op.span) if is_derivative else op
    lowering = functools.partial(lower, unroll=axes, fuse=True)
    check(op, 4, elements=300, lowering=lowering)
    stages = lowering(op, next(op.instances())).stages
    assert [sum(isinstance(step, k.Load) for step in stage.steps) for stage in stages] == loads


def test_random_ops_cut_at_every_chance(monkeypatch):
    sources = [*RACES.values(), *(random_op(seed, dtypes=[DType.I64]) for seed in range(40))]
    uncut = [len(lowered(source).stages) for source in sources]
    for name in ("_MOST_REDUCTIONS_UNCUT", "_CHAIN_PER_PHASE", "_MOST_STEPS_TO_REPEAT"):
        monkeypatch.setattr(phases, name, 1)
    for name in ("_MOST_SLICES_UNCUT", "_MOST_SLICES_OF_PART"):
        monkeypatch.setattr(slicing, name, 1)
    monkeypatch.setattr(unrolling, "_MOST_COPIES", 1)
    assert [len(lowered(source).stages) for source in sources] != uncut
    for source in sources:
        check(model_of(source).ops[0], 2, elements=16)


@pytest.mark.parametrize(
    "source", [sinkhorn(200), hadamard(16), POWERS], ids=["Sinkhorn", "Hadamard", "powers"]
)
def test_no_stage_grows_with_the_body(source):
    assert max(len(stage.steps) for stage in lowered(source).stages) < 200


@pytest.mark.parametrize(
    ("backend", "options"), [("hip", []), ("triton", []), ("migraphx", ["--option", "shapes=x:4x64"])]
)
def test_output_is_linear_in_the_number_of_chained_reductions(tmp_path, backend, options):
    def size(count):
        (tmp_path / "long.opdsl").write_text(chained_reductions(count))
        folder = tmp_path / str(count)
        assert (
            opdsl("emit", "--backend", backend, tmp_path / "long.opdsl", *options, "-o", folder).status == 0
        )
        return sum(map(len, contents(folder).values()))

    small, medium, large = size(200), size(600), size(1000)
    assert large - medium < 1.1 * (medium - small)
