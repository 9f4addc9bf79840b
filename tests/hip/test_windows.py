"""Windows along the vector, which aligned and staged kernels load once for all their taps."""

import pytest

from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip.machines import case_of, simulated
from tests.support.random_ops import model_of

OPS = model_of("""
op pool(x: bf16[c, h, w]) -> (out: bf16[c, y: (size(h) + 1) // 2, z: (size(w) + 1) // 2]) {
    let i = axis(3)
    let j = axis(3)
    out = amax(x[h = 2 * index(y) + index(i) - 1, w = 2 * index(z) + index(j) - 1], (i, j))
}
op every_other(x: f32[m, n]) -> (out: f32[m, k: (size(n) + 1) // 2]) { out = x[n = 2 * index(k)] }
op thirds(x: f16[m, n]?, y: f16[m, k]) -> (out: f16[m, k]) {
    out = y + (x ?? 2)[n = 3 * index(k) + 1] - (x ?? 2)[n = 3 * index(k) + 5]
}
op quarters(x: u8[m, n]) -> (out: u8[m, k: size(n) // 4 - 16]) {
    out = x[n = 4 * index(k) + 7] ^ x[n = 4 * index(k)]
}
op seven_taps(x: bf16[c, t], w: bf16[c, k: 7]) -> (out: bf16[c, t]) {
    out = sum(x[t = index(t) + index(k) - 6] * w, k)
}
op long_filter(x: bf16[c, t], w: bf16[c, k: 29]) -> (out: bf16[c, t]) {
    out = sum(x[t = index(t) + index(k) - 18] * w, k)
}
op filter_weights(x: f32[n, t], g: f32[n, u]) -> (out: f32[k: 12]) {
    out = sum(x[t = 2 * index(u) + index(k) - 5] * g, (n, u))
}
op five_by_five(x: f16[h, w], k: f16[i: 5, j: 5]) -> (out: f16[h, w]) {
    out = sum(x[h = index(h) + index(i) - 2, w = index(w) + index(j) - 2] * k, (i, j))
}
op three_by_three(x: f16[h, w], k: f16[i: 3, j: 3]) -> (out: f16[h, w]) {
    out = sum(x[h = index(h) + index(i) - 1, w = index(w) + index(j) - 1] * k, (i, j))
}
op ahead(x: u8[m, n]?, y: f64[m, k]) -> (out: f64[m, k]) {
    out = y[k = index(k) - 1] * 3 + y + (x ?? 2)[n = index(k) + 2] * 5 - (x ?? 2)[n = index(k) + 7]
}
op convolve(x: i16[h, w], k: i16[i, j]) -> (out: i32[y: (size(h) + 1) // 2, w]) {
    out = sum(x[h = 2 * index(y) + 3 * index(i) - 2, w = index(w) - index(j) + 1] * k, (i, j))
}
op rises(x: f32[m, n], y: f32[m, k]) -> (out: f32[m]) {
    out = sum((x[n = 2 * index(k) + 1] - x[n = 2 * index(k) - 1]) * y, k)
}
""")


@pytest.mark.parametrize(
    ("name", "tensors", "is_aligned"),
    [
        ("pool", {"x": (3, 7, 32)}, True),
        ("pool", {"x": (3, 6, 24)}, False),
        ("every_other", {"x": (5, 16)}, True),
        ("every_other", {"x": lay_out((5, 15), padding={1: 1})}, False),
        ("every_other", {"x": lay_out((5, 16), shift=1)}, False),
        ("thirds", {"x": (3, 48), "y": (3, 16)}, True),
        ("thirds", {"x": (3, 24), "y": (3, 32)}, True),
        ("thirds", {"x": (3, 56), "y": (3, 16)}, False),
        ("thirds", {"y": (3, 16)}, True),
        ("quarters", {"x": (3, 192)}, True),
        ("seven_taps", {"x": (3, 40), "w": (3, 7)}, True),
        ("seven_taps", {"x": (3, 8), "w": (3, 7)}, True),
        ("seven_taps", {"x": (3, 41), "w": (3, 7)}, False),
        ("long_filter", {"x": (3, 56), "w": (3, 29)}, True),
        ("long_filter", {"x": (3, 8), "w": (3, 29)}, True),
        ("long_filter", {"x": (3, 41), "w": (3, 29)}, False),
        ("filter_weights", {"x": (3, 512), "g": (3, 256)}, True),
        ("filter_weights", {"x": (3, 75), "g": (3, 36)}, False),
        ("five_by_five", {"x": (9, 64), "k": (5, 5)}, True),
        ("rises", {"x": (5, 128), "y": (5, 64)}, True),
    ],
)
def test_a_window_is_loaded_once_where_its_vectors_are_whole(machine, name, tensors, is_aligned):
    plan = machine.check(case_of(OPS.op(name), "", Data.WHOLE, **tensors))
    assert ("kernel: aligned" in plan) == is_aligned, plan
    assert not is_aligned or "one element at a time" not in plan, plan


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize(
    ("name", "tensors"),
    [
        ("seven_taps", {"x": (9, 141), "w": (9, 7)}),
        ("seven_taps", {"x": lay_out((40, 35), order=(1, 0)), "w": (40, 7)}),
        ("long_filter", {"x": (5, 141), "w": (5, 29)}),
        ("three_by_three", {"x": lay_out((21, 75), shift=3), "k": (3, 3)}),
        ("five_by_five", {"x": (23, 37), "k": (5, 5)}),
        ("pool", {"x": (3, 19, 45)}),
        ("thirds", {"x": (5, 100), "y": (5, 37)}),
        ("ahead", {"x": (7, 99), "y": (7, 101)}),
        ("ahead", {"y": (7, 101)}),
    ],
)
def test_the_taps_of_a_window_share_their_loads_from_a_tile(name, tensors, wave_size):
    case = case_of(OPS.op(name), "", Data.WHOLE, **tensors)
    assert simulated(wave_size).check_schedules(case, "another tap, through shared memory", range(1, 200), 8)


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("x", [(21, 45), lay_out((30, 19), order=(1, 0)), lay_out((2, 90), shift=1)])
def test_a_tile_holds_the_windows_that_a_reduction_goes_over(x, wave_size):
    case = case_of(OPS.op("convolve"), "", Data.WHOLE, x=x, k=(2, 4))
    assert simulated(wave_size).check_schedules(case, "kernel: staged", range(1, 200), 8)
