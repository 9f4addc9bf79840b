"""What the host API cannot serve, it refuses with a reason, before any launch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.ck_tile.driver import RefusedError


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


SQUARE, LINE = ones(8, 8), ones(17)
ODD_ADDRESS = np.ndarray((4,), np.float32, np.zeros(20, np.uint8), offset=1)
TEMPLATE = {
    "from": ones(4, 4, dtype=np.int16),
    "block": ones(4, 1, dtype=bool),
    "value": ones(4, 4, dtype=np.int16),
}


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("sub", {"x": ones(5, 3), "y": ones(2, 3), "out": ones(5, 3)}, "`y` .* does not broadcast"),
        (
            "sub",
            {"x": ones(5, 3), "y": ones(3), "out": ones(1, 3)},
            "`out` .* it is written, so `...` must be all of",
        ),
        (
            "sub",
            {"x": ones(3), "y": ones(3), "out": ones(2, 3)},
            "`out` .* it is written, so `...` must be all of",
        ),
        ("sub", {"x": ones(3), "y": ones(3)}, "`out` is missing"),
        ("sub", {"x": ones(3), "y": ones(3), "out": ones(3), "A": "f64"}, r"no instance \(A: f32; B: f32\)"),
        ("sub", {"x": ones(*[1] * 9), "y": ones(), "out": ones()}, "`x` needs a rank from 0 to 8"),
        ("sub", {"x": ODD_ADDRESS, "y": ones(), "out": ones(4)}, "`x` is not aligned"),
        ("sub", {"x": SQUARE, "y": SQUARE.T, "out": SQUARE}, "`out` is written, but overlaps `y`"),
        ("sub", {"x": SQUARE, "y": SQUARE[0], "out": SQUARE}, "`out` is written, but overlaps `y`"),
        ("sub", {"x": LINE[1:], "y": ones(), "out": LINE[:-1]}, "`out` is written, but overlaps `x`"),
        ("sub", {"x": SQUARE[:, :4], "y": ones(), "out": SQUARE[:, 3:7]}, "overlaps `x`"),
        (
            "sub",
            {"x": ones(4), "y": ones(), "out": as_strided(LINE, (4,), (0,))},
            "its elements share their memory",
        ),
        (
            "sub",
            {"x": ones(4, 4), "y": ones(), "out": as_strided(LINE, (4, 4), (12, 4))},
            "its elements share their memory",
        ),
        ("template", TEMPLATE | {"value": TEMPLATE["from"]}, "`value` is written, but overlaps `from`"),
        ("template", TEMPLATE | {"column": 40000}, "`column` does not fit its dtype"),
        ("template", TEMPLATE | {"column": 0.5}, "`column` does not fit its dtype"),
        (
            "template",
            TEMPLATE | {"block": ones(4, 2, dtype=bool)},
            "`block` .* 2 must be 1",
        ),
        ("rotate", {"q": ones(2, 2, 8), "c": ones(4), "s": ones(4)}, "`q` .* its rank must be 2"),
        (
            "rotate",
            {"q": ones(2, 8), "c": ones(4), "s": ones(1)},
            "`s` .* 1 must be 4",
        ),
        ("swiglu_interleaved", {"x": ones(7), "out": ones(3)}, "`x` .* must be a multiple of 2"),
        ("ramp", {"x": ones(2), "count": -1, "out": ones(2, 0)}, "`count` is -1, and an extent"),
        ("softmax", {"x": ones(), "out": ones(1)}, "`x` .* its rank must be at least 1"),
        ("softmax", {"x": ones(8)[::-1], "out": ones(8)}, "`x` has a stride along `d` that is negative"),
        ("softmax", {"x": as_strided(LINE, (2,), (2**23,)), "out": ones(2)}, "`x` .* more than 4 MiB"),
        (
            "quantize_per_group",
            {"x": ones(8), "group_size": 0, "q": ones(8, dtype=np.int8), "scale": ones(1)},
            "`group_size` is 0, and an extent must be positive",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(device, name, arguments, reason):
    before = device.simulation.launches
    with pytest.raises(RefusedError, match=reason):
        device.call(name, **arguments)
    assert device.simulation.launches == before


def test_no_overlap_gets_through(device):
    rng = np.random.default_rng(3)
    memory = ones(200)
    outcomes = set()
    for _ in range(300):
        x, out = (
            as_strided(memory[rng.integers(60, 90) :], (3, 4), 4 * rng.integers(-9, 13, 2)) for _ in range(2)
        )
        try:
            device.call("sub", x=x, y=ones(), out=out)
        except RefusedError:
            outcomes.add("refused")
        else:
            outcomes.add("served")
            is_same_view = (x.ctypes.data, x.strides) == (out.ctypes.data, out.strides)
            assert is_same_view or not np.shares_memory(x, out)
            assert len({i * out.strides[0] + j * out.strides[1] for i, j in np.ndindex(3, 4)}) == 12
    assert outcomes == {"refused", "served"}
