"""`+=` and full sorts, on the shapes and the positions that could defeat them."""

import torch

from benchmarks.suites.case import BF16, F32, HERE, Suite, ints, rand, shaped, size_of

_suite = Suite(HERE / "scatters.opdsl")
add, cases = _suite.add, _suite.cases


def _skewed(high, count):
    """As with the words of a text, each doubling of the rank gets the same share."""
    return (high ** torch.rand(count)).long() - 1


def _same(_high, count):
    return torch.zeros(count, dtype=torch.int64)


def _add_rows(out, x, rows):
    out.copy_(out.float().index_add_(0, rows, x.float()))


def _rows_case(name, count, rows, width, positions):
    def make(t):
        targets = max(1, rows * t // count)
        return rand(targets, width), rand(t, width), positions(targets, t)

    def named_twice(out, _x, at):
        return 2 * len(at.unique()) * size_of(out[0]) - size_of(out)

    add(f"add_rows {name}", _add_rows, count, make, tiny=32, extra_bytes=named_twice)


_rows_case("even", 16384, 2048, 4096, ints)
_rows_case("skewed", 16384, 2048, 4096, _skewed)
_rows_case("into one", 16384, 2048, 4096, _same)
_rows_case("into a vocabulary", 16384, 151936, 2048, _skewed)
_rows_case("of 4099", 8192, 2048, 4099, ints)
_rows_case("of 64", 1 << 19, 1 << 16, 64, ints)
_rows_case("of 1", 1 << 22, 1 << 20, 1, ints)
_rows_case("of 1 skewed", 1 << 22, 1 << 20, 1, _skewed)
_rows_case("of a decode step", 256, 32, 4096, ints)


def _count(counts, bins):
    counts.index_add_(0, bins, torch.ones_like(bins))


def _count_case(name, bins, positions):
    def make(t):
        return torch.zeros(bins, dtype=torch.int32), positions(bins, t).int()

    add(f"count {name}", _count, 1 << 24, make, tiny=600, extra_bytes=lambda counts, _: size_of(counts))


_count_case("256", 256, ints)
_count_case("256 into one", 256, _same)
_count_case("151936", 151936, ints)
_count_case("151936 skewed", 151936, _skewed)


def _sort(x):
    return x.argsort(dim=-1, descending=True, stable=True)


for _rows, _length, _dtype in (
    (256, 151936, F32),
    (256, 151936, BF16),
    (1, 151936, F32),
    (1024, 8192, F32),
    (8192, 1024, F32),
    (65536, 128, F32),
):
    add(
        f"sort {_rows}x{_length}{' bf16' * (_dtype is BF16)}",
        _sort,
        _rows,
        shaped((..., _length), dtype=_dtype),
        tiny=1,
    )
