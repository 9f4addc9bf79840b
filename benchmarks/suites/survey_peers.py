"""The survey's bodies in PyTorch, by kind. They are given f32 or f64, and their results are then narrowed."""

import torch
from torch.nn import functional

from benchmarks.suites.serving import linear_scan


def _standardized(x, dimensions):
    centered = x - x.mean(dimensions, keepdim=True)
    return centered * (centered.square().mean(dimensions, keepdim=True) + 1e-3).rsqrt()


def _scale_groups(x):
    groups = x.unflatten(1, (-1, 32))
    peak = groups.abs().amax(2)
    return (groups / peak[..., None]).flatten(1), peak


def _three_taps(x, w):
    padded = functional.pad(x, (0, 0, 1, 1))
    return sum(padded[:, k : k + x.shape[1]] * w[k] for k in range(3))


def _box_filter(x):
    padded, (height, width) = functional.pad(x, (1, 1, 1, 1)), x.shape[1:]
    return sum(padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3))


def _place_rows(x, order, out):
    out[order] = x.to(out.dtype)


def _histogram(x):
    bins = (x * 32).int().clamp(0, 255).flatten()
    return bins.new_zeros(256).index_add_(0, bins, torch.ones_like(bins))


PEERS = {
    "maps": {
        "scale_and_shift": lambda x, w, b: x * w + b[:, None],
        "gelu": lambda x: functional.gelu(x),
        "blend": lambda x, y, z: x + (y - x) * z.sigmoid(),
        "choose": lambda mask, x, y: torch.where(mask, x, y),
        "to_fp8": lambda x, scale: (x * scale[:, None]).clamp(-448, 448),
        "outer_sum": lambda x, y: x[:, None] + y,
        "swap_and_add": lambda x, y: x + y.transpose(1, 2),
    },
    "reductions": {
        "sum_inner": lambda x: x.sum(1),
        "amax_outer": lambda x: x.amax(0),
        "sum_middle": lambda x: x.sum(1),
        "mean_ends": lambda x: x.mean((0, 2)),
        "norm_alternate": lambda x: x.square().sum((1, 3)).sqrt(),
        "dot_rows": lambda x, y: (x * y).sum(2),
    },
    "chained reductions": {
        "rms_scale": lambda x, w: x * (x.square().mean(1, keepdim=True) + 1e-6).rsqrt() * w,
        "log_softmax": lambda x: x.log_softmax(1),
        "softmax_middle": lambda x: x.softmax(1),
        "standardize_outer": lambda x: _standardized(x, (0,)),
        "instance_norm": lambda x: _standardized(x, (1, 2)),
    },
    "mixed reductions": {
        "margins": lambda x: (x.sum(1), x.sum(0)),
        "norm_gradient": lambda g, x: (g - x * (g * x).mean(1, keepdim=True), (g * x).sum(0)),
    },
    "several results": {
        "extremes": lambda x: (x.amin(2), x.amax(2)),
        "both_ways": lambda x, y: (x + y, (x - y).t()),
        "add_and_peak": lambda x, y: (x + y, (x + y).abs().amax(1)),
    },
    "split axes": {
        "gate_halves": lambda x: functional.glu(x),
        "complex_square": lambda x: torch.stack(
            [x[:, ::2] ** 2 - x[:, 1::2] ** 2, 2 * x[:, ::2] * x[:, 1::2]], 2
        ).flatten(1),
        "scale_groups": _scale_groups,
        "space_to_depth": lambda x: functional.pixel_unshuffle(x, 2),
    },
    "windows": {
        "difference": lambda x: x - functional.pad(x, (1, -1)),
        "three_taps": _three_taps,
        "box_filter": _box_filter,
        "flip": lambda x: x.flip(1),
        "concatenate": lambda x, y: torch.cat([x, y], 1),
    },
    "gathers": {
        "shuffle_rows": lambda x, order: x[order],
        "shuffle_columns": lambda x, order: x[:, order],
        "sum_of_rows": lambda x, rows: x[rows].sum(1),
    },
    "scatters": {
        "place_rows": _place_rows,
        "add_to_rows": lambda x, rows: x.new_zeros((len(x) + 3) // 4, x.shape[1]).index_add_(0, rows, x),
        "histogram": _histogram,
    },
    "scans": {
        "cumsum_inner": lambda x: x.cumsum(1),
        "cummax_middle": lambda x: x.cummax(1).values,
        "recurrence": lambda gate, x: linear_scan(gate.sigmoid(), x),
    },
    "selections": {
        "argmax_inner": lambda x: x.argmax(1),
        "argmin_middle": lambda x: x.argmin(1),
        "largest_four": lambda x: x.topk(min(x.shape[1], 4)).values,
    },
}
