"""The reference's `fma`, against the C library's."""

import ctypes
import ctypes.util
import itertools

import numpy as np
import pytest

from opdsl.runtime.builtins import apply


@pytest.mark.parametrize(
    ("dtype", "name", "c_type"), [(np.float32, "fmaf", ctypes.c_float), (np.float64, "fma", ctypes.c_double)]
)
def test_rounds_once(dtype, name, c_type):
    exact = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    exact.restype, exact.argtypes = c_type, [c_type] * 3
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    ends = [0, 1, 1 + info.eps, 0.5, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
    triples = [np.array(list(itertools.product([*ends, *(-end for end in ends)], repeat=3)), dtype).T]
    with np.errstate(all="ignore"):
        for reach in (3, info.nmant, info.maxexp):
            scales = np.exp2(rng.integers(-reach, reach, (3, 3000))).astype(dtype)
            a, b, c = rng.normal(size=scales.shape).astype(dtype) * scales
            # Products that lie halfway between two floats, so that the least addend decides.
            odd = (rng.integers(1, 2 ** (info.nmant // 2 + 1), scales.shape) * 2 + 1).astype(dtype) * scales
            triples += [[a, b, c], [a, b, -(a * b)], [odd[0], odd[1], c]]
    a, b, c = np.concatenate(triples, axis=1)
    wanted = np.array(list(map(exact, a, b, c)), dtype)
    got = apply("fma", a, b, c)
    np.testing.assert_array_equal(got, wanted, strict=True)
    assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def test_takes_scalars_and_wraps_integers():
    assert apply("fma", *map(np.array, (2.0, 3.0, 1.0))) == 7
    assert apply("fma", *(np.array(n, np.int32) for n in (2**30, 4, 5))) == 5
