"""Calls that between them take every way through the kernels, under the schedules that the planner can draw.

`python -m tests.hip.paths OP...` runs them on the GPU.
"""

import functools
import sys

import opdsl
from opdsl.grad import derivative
from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip.machines import OPS, case_of, instance_of
from tests.hip.plans import ways
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

SEEDS = range(32)
(_TOTALS,) = model_of("op totals(x: f32[m, n]) -> (out: f32[m, n]) { out = cumsum(x, n) }").ops
(WEIGHTED_GRADIENT,) = model_of("""
op weighted_gradient(g: bf16[t, d], x: bf16[t, d], w: bf16[d]) -> (dx: bf16[t, d], dw: bf16[d]) {
    dx = g * w - x * amax(g * w * x, d)
    dw = sum(g * x, t)
}
""").ops
MORE_OPS = (
    *opdsl.load(EXAMPLES / "serving.opdsl").ops,
    *model_of("""
    op norm_gradient(g: f32[..., n], x: f32[..., n]) -> (dx: f32[..., n], dw: f32[n]) {
        dx = g - x * amax(g * x, n)
        dw = sum(g * x, ...)
    }
    op product_gradient(g: f32[..., d], y: f32[..., d]) -> (dy: like(y)) { dy = g * y }
    op running_sum(x: i32[m, n]) -> (out: i32[m, n]) { out = cumsum(x, n) }
    op running_gap(mut x: i32[m, n]) { x = cumsum(x - amax(x, n), n) }
    op drawdown(x: i32[t, c]) -> (worst: i32[c], when: i64[c]) {
        let gap = cummax(x, t) - x + sum(x, t)
        worst = amax(gap, t)
        when = argmax(gap, t)
    }
    op stencil(x: bf16[a, h, w]) -> (out: bf16[a, h, w]) {
        out = x[w = index(w) - 10] + 2 * x + x[w = index(w) + 1] + 4 * x[h = index(h) + 1, w = index(w) - 1]
    }
    op shuffle(x: f16[m, n], order: i32[k]) -> (out: f16[k, n]) { out = x[m = order] }
    op turn_and_peak(x: f16[m, n]) -> (out: f16[n, m], peak: f32[]) {
        out = x
        peak = amax(x, (m, n))
    }
    op pool(x: bf16[h, w]) -> (out: bf16[h, z: (size(w) + 1) // 2]) {
        let j = axis(3)
        out = amax(x[w = 2 * index(z) + index(j) - 1], j)
    }
    op blur(x: f16[h, w], k: f16[i, j: 3]) -> (out: f32[h, w]) {
        out = sum(x[h = index(h) - index(i) + 1, w = index(w) + index(j) - 1] * k, (i, j))
    }
    op butterflies(x: f32[m, (g, a: 2, b: 2)]) -> (out: f32[m, (g, a, b)]) {
        let p = x[b = 0] + x[b = 1] * (1 - 2 * index(b))
        out = p[a = 0] + p[a = 1] * (1 - 2 * index(a))
    }
    op scaled_gaps(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n]) {
        let y = x / w
        out = y - amax(y, n)
    }
    op scale_channels(x: f16[n, c, p], scale: f32[c], shift: f16[n, c]?) -> (out: f16[n, c, p]) {
        out = x * scale + (shift ?? 1) + index(c)
    }
    op turn_columns(x: bf16[(g, i), n], count: i32[g]) -> (out: bf16[n, (g, i)], peak: f32[g, n]) {
        peak = amax(x, i)
        out = x - peak
    }
    op margins(x: i16[m, n]) -> (rows: i32[m], columns: i64[n]) {
        rows = sum(x, n)
        columns = sum(cast(x, i64) * index(m), m)
    }
    """).ops,
    derivative(_TOTALS, "running_sum_backward", _TOTALS.span),
)
ALL_OPS = OPS | {op.name: op for op in MORE_OPS}


def turned(*shape):
    return lay_out(shape, order=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])


def shifted(*shape, by=1):
    return lay_out(shape, shift=by)


def stepped(*shape):
    return lay_out(shape, steps={len(shape) - 1: 2})


PAIRS = [
    ((4, 32, 128), (4, 32, 128)),
    ((4, 32, 128), (4, 1, 128)),
    ((4, 32, 128), (4, 32, 1)),
    ((4, 32, 128), ()),
    (lay_out((9, 64), padding={1: 128}), (9, 64)),
    ((1001,), (1001,)),
    ((7, 257), (257,)),
    ((100, 3), (3,)),
    (shifted(1000), (1000,)),
    (stepped(500), (500,)),
    (turned(2, 128, 64), (2, 128, 64)),
    (turned(2, 67, 35), (2, 67, 35)),
    (turned(72, 80), turned(72, 80)),
    (lay_out((2, 24, 6, 8), order=[0, 2, 3, 1]), (2, 24, 6, 8)),
    (turned(300, 4), (300, 4)),
]
ROWS = [
    *[(150, 32), (5, 8), (70, 13), (6, 768), (7, 1031), (2, 20000), (1, 20001), (9, 0)],
    *[shifted(7, 1024), stepped(5, 300), stepped(1, 9001), turned(64, 24), turned(8, 2000), turned(35, 100)],
]
FEW_ROWS = [(40, 32), (9, 131), (1, 12000), (2, 6001), turned(16, 300)]


def _shape(given):
    return getattr(given, "shape", given)


def _with_weights(*names):
    return [{"x": x} | dict.fromkeys(names, _shape(x)[-1:]) for x in ROWS]


def _each(name, layouts):
    return [{name: each} for each in layouts]


_BINARY = [{"x": x, "y": y} for pair in PAIRS for x, y in (pair, pair[::-1])]

CALLS = {
    "sub": ("f16 bf16", _BINARY),
    "add": ("bf16 bf16", [*_BINARY[::2], {"x": shifted(3, 200, by=3), "y": (3, 200)}]),
    "softmax": ("f32", [*_each("x", ROWS), *({"x": x, "out": x} for x in ROWS[-3:])]),
    "layer_norm": ("f32", _with_weights("weight", "bias")),
    "rms_norm": ("f16", [*_with_weights("weight"), {"x": (5, 64), "weight": lay_out((64,), steps={0: 0})}]),
    "sum_rows": ("f16", _each("x", ROWS)),
    "sum_columns": ("bf16", _each("x", [(100, 128), (1500, 16), (3, 100, 35), (3000, 3), turned(300, 9)])),
    "sum_all": (
        "f32",
        _each("x", [(10, 50, 64), shifted(19, 1001), lay_out((9, 5, 64), padding={1: 1, 2: 4})]),
    ),
    "rope_qk": (
        "f16",
        [
            {"q": q, "k": k, "positions": _shape(q)[:1], "table": (9, 64)}
            for q, k in [((5, 4, 64), (5, 2, 64)), (turned(5, 8, 64), turned(5, 9, 64))]
        ],
    ),
    "quantize_ragged": ("bf16", _each("x", [(3, 512), (40, 300), (40, 256), turned(64, 200), (1, 5000)])),
    # Some rows are longer than one workgroup takes.
    "norm_gradient": (
        "",
        [{"g": x, "x": x} for x in [(50, 64), (3, 5, 35), (3, 20000), (2, 9001), turned(64, 40)]],
    ),
    "product_gradient": (
        "",
        [
            {"g": g, "y": y}
            for g in [(6, 50, 16), turned(6, 50, 7)]
            for y in [(1,), (6, 1, 1), (50, 1), (6, 50, 1), (1, 1, 1, 1)]
            for y in [(*y[:-1], _shape(g)[-1])]
        ]
        + [{"g": (3000, 1), "y": (1,)}, {"g": (0, 8), "y": (8,)}, {"g": (40, 64), "y": turned(40, 64)}],
    ),
    "running_sum": ("", [*_each("x", [*FEW_ROWS, (300, 3)]), {"x": turned(4, 3000), "out": turned(4, 3000)}]),
    "running_gap": ("", _each("x", [(70, 5), *FEW_ROWS[1:], turned(300, 90)])),
    "drawdown": ("", _each("x", [(70, 64), (1500, 8), (131, 9), turned(2001, 3)])),
    "running_sum_backward": (
        "",
        [{"grad_out": x, "x": x} for x in [(70, 5), (9, 131), (5, 64), turned(3, 2000)]],
    ),
    "stencil": (
        "",
        _each("x", [(2, 5, 32), (3, 1, 16), shifted(2, 19, 45), turned(2, 40, 9), stepped(1, 3, 50)]),
    ),
    "shuffle": (
        "",
        [{"x": x, "order": (40,)} for x in [(30, 64), turned(30, 64), turned(70, 9), shifted(9, 35)]],
    ),
    "pool": ("", _each("x", [(7, 32), (6, 25), (1, 300), shifted(5, 16), turned(40, 18)])),
    "blur": ("", [{"x": x, "k": (5, 3)} for x in [(9, 32), shifted(14, 43), turned(30, 21)]]),
    "butterflies": ("", _each("x", [(5, 64), (30, 12), shifted(3, 32), turned(40, 16)])),
    "scaled_gaps": (
        "",
        [{"x": x, "w": _shape(x)[-1:]} for x in [(150, 8), (3, 1000), (5, 77), turned(64, 24)]],
    ),
    "scale_channels": (
        "",
        [
            {"x": x, "scale": _shape(x)[1:2], "shift": _shape(x)[:2]}
            for x in [(3, 8, 49), (2, 3, 16), (5, 40, 9), turned(2, 20, 35), (3, 3, 11)]
        ],
    ),
    "turn_columns": (
        "",
        [{"x": x, "count": (g,)} for x, g in [((96, 64), 3), ((4000, 8), 1), ((24, 16), 2), ((70, 35), 2)]],
    ),
    "margins": ("", _each("x", [(300, 3), (50, 64), turned(40, 300), turned(200, 7), turned(4, 3000)])),
    "turn_and_peak": ("", _each("x", [(64, 128), (70, 33), turned(40, 96), (1, 300)])),
    "gated_recurrence": (
        "bf16",
        [{"gate": x, "x": x} for x in [(2, 40, 64), (1, 900, 8), turned(2, 301, 3)]],
    ),
    "greedy": ("bf16", _each("logits", FEW_ROWS)),
    "top_tokens": (
        "f32",
        [
            *_each("logits", FEW_ROWS),
            *({"logits": x, "count": k} for x, k in [((2, 5000), 4500), ((3, 1501), 300), ((1, 9000), 200)]),
            *({"logits": x, "count": k} for x, k in [((300, 4), 4), ((70, 11), 13), (turned(200, 2), 2)]),
        ],
    ),
    "route": ("f32", _each("logits", [(40, 32), (9, 131), (1, 12000)])),
    "renormalize_top_p": ("", [{"probs": x, "p": _shape(x)[:1]} for x in FEW_ROWS]),
    "count_tokens": (
        "",
        [
            *({"experts": x, "count": 8} for x in [(5, 8), (900, 8), turned(301, 7)]),
            {"experts": (900, 8), "count": 14001},
        ],
    ),
    "add_rows": (
        "f32",
        [
            {"out": (r, d), "y": (t, d), "rows": (t,), "w": (t,)}
            for r, t, d in [(9, 15, 8), (9, 700, 67), (2000, 4200, 4), (9, 99, 1), (2000, 16500, 1)]
        ],
    ),
}
"""By op, its dtypes and its arguments."""


def instance(name):
    return instance_of(ALL_OPS[name], CALLS[name][0])


@functools.cache
def cases(name):
    dtypes, calls = CALLS[name]
    data = {"renormalize_top_p": Data.POSITIVE, "sub": Data.NORMAL, "add": Data.NORMAL}.get(name, Data.WHOLE)
    return [case_of(ALL_OPS[name], dtypes, data, **arguments) for arguments in calls]


def covering_sample(machine, name):
    """Gives each case with the fastest schedule, and with each drawn one that runs a stage in a new way."""
    seen, target = set(), machine.target
    calls = []
    for case in cases(name):
        call = machine.bind(case)
        calls.append((case, call, target.arguments(call)))
    for seed in SEEDS:
        with machine.drawing_schedules(seed):
            library = target.prepare(ALL_OPS[name], instance(name))
            plans = [library.explain(arguments) for *_, arguments in calls]
        for (case, *_), found in zip(calls, map(ways, plans), strict=True):
            if seed == 0 or not found <= seen:
                seen |= found
                yield case, seed, found


def check_all(machine, name):
    """Gives the ways that were taken."""
    taken = set()
    for case, seed, found in covering_sample(machine, name):
        try:
            with machine.drawing_schedules(seed):
                machine.check(case)
        except AssertionError as error:
            raise AssertionError(f"with schedule_seed={seed}: {error}") from None
        taken |= found
    return taken


if __name__ == "__main__":
    from tests.hip.small_gpu import small_gpu

    for each in sys.argv[1:]:
        check_all(small_gpu(), each)
        print(each, "passed")
