"""Rows for the op in `exact.opdsl`, and the right results, for back ends to share."""

from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_suffix(".opdsl")
SCALE = 1 / 0.7
_PAIRS = [
    *([-1e9, -1e9], [45.5, 889], [20.5, 41], [3.25, -1.21875]),
    *([1000.1, 1000.1], [0.0, -0.0], [-0.0, 0.0], [1, np.nan]),
]


def exact_rows(width):
    return np.tile(np.float32(_PAIRS), width // 2)


def assert_exact(found):
    """`found` has the results for `exact_rows`, by name."""
    width = found["weights"].shape[1]
    assert (found["weights"][0] == np.float32(1) / np.float32(width)).all()
    assert found["rounded"][1, :2].tolist() == [6, 127]
    assert found["cut"][2, :2].tolist() == [2, 4]
    assert found["small"][3, :2].tolist() == [448, -160]
    assert not found["centred"][[0, 4]].any()

    x, scale = exact_rows(width), np.float32(SCALE)
    np.testing.assert_array_equal(found["residue"], x.astype(np.float64) * scale - x * scale)
    assert np.signbit([found["most"][5:7], found["least"][5:7]]).tolist() == [[False] * 2, [True] * 2]
    assert np.isnan([found["most"][7], found["least"][7]]).all()
