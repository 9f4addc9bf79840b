"""The Python module and the C headers that carry out a plan of checks are right, and agree word for word."""

import itertools
import math
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from attrs import evolve

from opdsl import api
from opdsl.model import checks
from opdsl.model.body import Size
from opdsl.model.ops import Formula
from opdsl.model.shapes import plan_checks
from tests.support.language import accepted
from tests.support.toolchains import WARNINGS_ARE_ERRORS, run

SOURCE = """
op add(x: f32[...], y: f32[...]?) -> (out: f32[...]) { out = x + (y ?? 0) }
op pair(x: f32[..., (h: 2, d)], mut y: f32[..., d, 1]) -> (out: f32[..., d]) { out = sum(x, h); y = y + 1 }
op late(x: f32[(a, b)], w: f32[b]?, v: f32[c]?) -> (out: f32[a], z: f32[c]) { out = sum(x, b); z = v ?? 0 }
op group(x: f32[(g, i: n)], n: i64, m: i64) -> (out: f32[g, j: m]) { out = sum(x, i) }
op pool(x: f32[..., h], w: f32[k]?, n: i64) -> (out: f32[..., (y: 1, z: 1)], extra: f32[u: 1]?) {
    out = sum(x, h) + sum(w ?? 0, k)
    extra = 0
}
op back(x: f32[..., d], w: f32[..., d]?) -> (dx: f32[..., d], dw: f32[..., d]?) { dx = x; dw = w ?? 0 }
""".replace("; ", "\n")
OPS = {op.name: op for op in accepted(SOURCE).ops}
FUNCTIONS = ["add", "subtract", "multiply", "floor_divide", "remainder", "min", "max"]


def with_extents(op, **extents):
    return evolve(op, axes=tuple(evolve(a, extent=extents.get(a.name, a.extent)) for a in op.axes))


def formula(random, leaves, depth=2):
    if depth == 0 or random.random() < 0.2:
        return random.choice(leaves)
    operands = formula(random, leaves, depth - 1), formula(random, leaves, depth - 1)
    return Formula(random.choice(FUNCTIONS), operands)


def sample_ops(random):
    leaves = [2, -3, -1, 2**62, "n", Size(("h",)), Size(("k",)), Size(("h", "k")), Size(("...",))]
    pools = [
        with_extents(
            OPS["pool"],
            y=Formula("add", (formula(random, [*leaves, Size(("z",))]), 1)),
            z=Formula("add", (formula(random, leaves), 1)),
            u=Formula("subtract", (Size(("k",)), 1)),
        )
        for _ in range(30)
    ]
    back = OPS["back"]
    likes = tuple(evolve(result, like=x.name) for result, x in zip(back.results, back.inputs, strict=True))
    return [*OPS.values(), evolve(back, results=likes)] * 5 + pools


def any_call(random, op):
    """Mostly right, so that it reaches the later checks."""
    attributes = {each.name: random.choice([-1, 0, 1, 2, 2, 2, 3]) for each in op.attributes}
    extents = {
        a.name: attributes.get(a.extent, op.constant_extent(a.name) or random.randrange(4)) for a in op.axes
    }
    leading, views = [random.randint(1, 3) for _ in range(random.choice([0, 1, 2, 2, 7]))], {}
    for tensor in op.tensors:
        if (tensor.optional or tensor in op.results) and random.random() < 0.4:
            continue
        shape = [
            random.choice([size] * 9 + [1, 2]) for size in api.full_shape(tensor, tuple(leading), extents)
        ]
        shape = [abs(size) for size in shape[random.random() < 0.1 :]]
        element, start = random.choice([4, 4, 4, 2]), 4096 + 4 * random.choice([0, 0, 1, 5, 1000, 9000])
        strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
        if random.random() < 0.3:
            strides = [random.randint(-7, 9) for _ in shape]
        views[tensor.name] = checks.View(start, shape, [element * s for s in strides], element, element)
    return attributes, views


def verdict(op, attributes, views):
    plan = plan_checks(op)
    try:
        extents = checks.Extents(plan, {name: view.shape for name, view in views.items()}, attributes)
        shapes = [extents.shape_of(t) for t in plan.tensors if t.name not in views and t.is_needed(views)]
        checks.check_overlaps(plan, views)
    except ValueError as error:
        return str(error)
    numbers = [*extents.leading, *(extents.of[axis.name] for axis in op.axes), *itertools.chain(*shapes)]
    return "".join(f"{number} " for number in numbers)


def as_numbers(number, op, attributes, views):
    yield from (number, *attributes.values())
    for view in (views.get(tensor.name) for tensor in op.tensors):
        yield int(view is not None)
        if view:
            yield from (view.address, view.element_bytes, len(view.shape))
            for size, stride in zip(view.shape, view.strides, strict=True):
                yield from (size, stride // view.element_bytes)


def test_c_and_python_give_the_same_verdicts(tmp_path):
    random, code = Random(0), api.CodeWriter()
    ops = sample_ops(random)
    for number, op in enumerate(ops):
        api.write_c_plan(code, op, f"plan{number}")
    code.call("static const OpdslPlan* plans[] = {", (f"&plan{number}" for number in range(len(ops))), "};")
    for name, text in (api.check_headers() | {"plans.h": code.text()}).items():
        (tmp_path / name).write_text(text)
    flags = ["-std=c99", "-pedantic", "-fsanitize=undefined", "-fno-sanitize-recover", *WARNINGS_ARE_ERRORS]
    run("gcc", *flags, "-I.", Path(__file__).with_name("caller.c"), "-o", "caller", cwd=tmp_path)

    calls = [(number, op, *any_call(random, op)) for number, op in enumerate(ops) for _ in range(100)]
    given = " ".join(str(number) for call in calls for number in as_numbers(*call))
    printed = subprocess.run(
        tmp_path / "caller", input=given, text=True, capture_output=True, check=True
    ).stdout
    for call, line in zip(calls, printed.splitlines(), strict=True):
        assert line == verdict(*call[1:]), call[2:]
    kinds = [
        "its rank",
        "the limit",
        "not broadcast",
        "must be all of",
        "a multiple",
        ", since",
        "do not fix",
    ]
    kinds += ["no argument fixes", "be positive", "be negative", "overflows", "is like", "fit like("]
    for kind in [*kinds, "share their memory", "very same view", "overlaps `y`\n", " \n"]:
        assert kind in printed


def solved(op, attributes=None, **shapes):
    return api.solve_shapes(op, shapes, attributes or {"n": 0})[1]


def test_an_extent_is_computed_or_checked_and_never_solved_backwards():
    halved = Formula("floor_divide", (Formula("subtract", (Size(("h",)), 1)), 2))
    op = with_extents(OPS["pool"], y=Formula("multiply", (Size(("z",)), 2)), z=halved)
    assert solved(op, x=(8,)).items() >= {"z": 3, "y": 6}.items()
    with pytest.raises(api.ShapeError, match="17 must be 18, since y = 6 and z = 3"):
        solved(op, x=(8,), out=(17,))
    with pytest.raises(api.ShapeError, match=r"`z`, \(size\(h\) - 1\) // 2, is -1, and may not be negative"):
        solved(op, x=(0,))
    with pytest.raises(api.ShapeError, match="`z` overflows 64 bits"):
        solved(with_extents(op, z=Formula("multiply", ("n", "n"))), {"n": 2**32}, x=(1,))


def test_formulas_take_the_axis_of_an_absent_tensor_as_empty():
    joined, shortened = Formula("add", (Size(("h",)), Size(("k",)))), Formula("subtract", (Size(("k",)), 1))
    op = with_extents(OPS["pool"], y=joined, u=shortened)
    assert solved(op, x=(5,)).items() >= {"y": 5, "u": 0}.items()
    assert solved(op, x=(5,), w=(3,)).items() >= {"y": 8, "u": 2}.items()


WRITES_OUT = checks.Plan([checks.Tensor("x", ""), checks.Tensor("out", "", result=True)])


def refusal(**views):
    try:
        return checks.check_overlaps(WRITES_OUT, views)
    except ValueError as error:
        return str(error)


def test_overlaps_are_those_of_the_bytes_even_where_elements_are_not_aligned():
    random = Random(0)

    def any_view():
        rank, element = random.randrange(4), random.choice([1, 2, 4])
        unit = random.choice([element, element, 1])
        shape, strides = (
            random.choices(range(1, 5), k=rank),
            random.choices(range(-9 * unit, 24 * unit, unit), k=rank),
        )
        view = checks.View(unit * random.randrange(24), shape, strides, element, element)
        places = itertools.product(*map(range, [*shape, element]))
        return view, [view.address + sum(map(int.__mul__, place, [*strides, 1])) for place in places]

    for _ in range(3000):
        (x, x_bytes), (out, out_bytes) = any_view(), any_view()
        is_alone = len(set(out_bytes)) == len(out_bytes)
        assert (refusal(out=out) is None) == is_alone, out
        assert (refusal(x=x, out=out) is None) == (is_alone and not set(x_bytes) & set(out_bytes)), (x, out)


def test_large_slices_are_told_apart_and_a_search_that_gives_up_refuses(monkeypatch):
    def part(start, shape, strides):
        return checks.View(4 * start, shape, [4 * stride for stride in strides], 4, "f32")

    monkeypatch.setattr(checks, "_SEARCH_STEPS", 1000)
    assert not refusal(
        x=part(0, [1 << 20, 2, 128], [768, 128, 1]), out=part(256, [1 << 20, 4, 128], [768, 128, 1])
    )
    assert not refusal(x=part(0, [1 << 20, 64], [128, 2]), out=part(1, [1 << 20, 32], [128, 4]))
    # No sum is 10**6 past a multiple of 10**7, but that takes a long search to find out.
    x = part(0, [21] * 8, [10**7 + 7 * place for place in range(1, 9)])
    assert "too intricate to tell" in refusal(x=x, out=part(80 * 10**7 + 10**6, [], []))


def test_the_printed_python_needs_only_the_standard_library(tmp_path):
    code = api.CodeWriter()
    code.line("import checks")
    api.write_python_plan(code, OPS["group"], "plan = ", "", rename=str.upper)
    code.line('print(checks.Extents(plan, {"X": [12]}, {"N": 4, "M": 5}).shape_of(plan.tensors[1]))')
    (tmp_path / "checks.py").write_text(api.check_module())
    assert run(sys.executable, "-S", "-c", code.text(), cwd=tmp_path) == "(3, 5)\n"
