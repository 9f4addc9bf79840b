"""The largest ops that 0.1.0 compiled still compile, and larger ones are refused."""

import pytest

from opdsl.api import lower
from opdsl.verify.memory import lay_out
from opdsl_emitters.hip import instance
from tests.hip.machines import case_of, simulated
from tests.hip.test_files import emit_hip
from tests.support.random_ops import model_of
from tests.support.toolchains import hip_compiler, run

# The axes and the term of each input, how many of them fitted, and the rest of the op.
LARGEST = {
    "map": ("...", "{}", 35, "(o: f32[...]) { o = total }"),
    "map of rows": ("..., n", "{}", 32, "(o: f32[..., n]) { o = total }"),
    "norm": ("..., n", "{}", 38, "(o: f32[..., n]) { let t = total\n o = t - mean(t, n) }"),
    "named axes": ("m, n", "{}", 63, "(o: f32[m]) { o = sum(total, n) }"),
    "margins": ("..., n", "{}", 38, "(o: f32[...], w: f32[n]) { o = sum(total, n)\n w = sum(total, ...) }"),
    "short axis": ("..., h: 4, n", "{}", 35, "(o: f32[..., n]) { o = sum(total, h) }"),
    "shifts": ("..., n", "{}[n = index(n) + 1]", 27, "(o: f32[..., n]) { o = total }"),
}


def source_of(name, more=0):
    axes, term, count, rest = LARGEST[name]
    names = [f"x{n}" for n in range(count + more)]
    inputs = ", ".join(f"{each}: f32[{axes}]" for each in names)
    return f"op large({inputs}) -> {rest.replace('total', ' + '.join(map(term.format, names)))}"


@pytest.mark.parametrize("name", LARGEST)
def test_the_arguments_of_every_kernel_fit(name, tmp_path):
    """The library asserts that."""
    assert emit_hip(source_of(name), tmp_path, "--op", "large").status == 0
    run(*hip_compiler("gfx942"), "-nogpuinc", "--cuda-host-only", "-fsyntax-only", tmp_path / "out/large.hip")


def test_copies_give_way_to_the_ops_own_tensors(tmp_path):
    names = [f"x{n}" for n in range(60)]
    inputs = ", ".join(f"{each}: f32[m, n]" for each in names)
    source = f"op large({inputs}, at: i32[m], mut o: f32[r, n]) {{ o[r = at] += {' + '.join(names)} }}"
    assert emit_hip(source, tmp_path, "--op", "large").status == 0
    assert "sorts_terms" in (tmp_path / "out/large.hip").read_text()


def test_an_op_that_is_lowered_without_fusion_still_scatters(monkeypatch):
    (op,) = model_of("op add(x: f32[..., n], at: i32[...], mut out: f32[r, n]) { out[r = at] += x }").ops
    monkeypatch.setattr(instance, "lower", lambda op, chosen, **_: lower(op, chosen))
    plan = simulated(64).check(case_of(op, "", x=lay_out((5, 60, 9), padding={0: 7}), at=(5, 60), out=(4, 9)))
    assert "sorted scatter" not in plan


def test_an_op_with_a_view_for_each_of_the_most_tensors():
    (op,) = model_of(source_of("named axes")).ops
    simulated(32).check(case_of(op, "", **{each.name: (3, 9) for each in op.inputs}))


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("named axes", 7, "71 tensors and temporaries, and the limit is 64"),
        ("map", 15, "bytes of kernel arguments, and the limit is 4096"),
    ],
)
def test_a_larger_op_is_refused_with_the_limit(name, more, message, tmp_path):
    outcome = emit_hip(source_of(name, more), tmp_path, "--op", "large")
    assert outcome.status == 1
    assert "ops.opdsl:1:4" in outcome.err
    assert message in outcome.err
