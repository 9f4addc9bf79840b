"""Cases drawn from a seed: bodies, by dtypes, by extents, by layouts.

A seed gives each body one dtype, so that a run compiles no more instances than there are bodies.
"""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from benchmarks.suites import Selection
from benchmarks.suites.case import HERE, Case, Peer, Tensors, computed_in, model_of
from benchmarks.suites.survey_peers import PEERS
from opdsl.model import DType, Instance, Op, Parameter
from opdsl.model.shapes import full_shape, solve_shapes
from opdsl.runtime.tensors import TORCH_DTYPES

SOURCE = HERE / "survey.opdsl"
DTYPES = (DType.BF16, DType.BF16, DType.F16, DType.F32)
LAYOUTS = {"contiguous": 3, "permuted": 3, "sliced": 2, "broadcast": 1, "misaligned": 1}
"""With their weights."""
EXTENTS = {
    (1,): 1,
    (2, 3): 2,
    (4, 6, 8, 12, 16, 24): 2,
    (5, 9, 15, 21, 49, 75, 225, 1001): 2,
    (7, 13, 31, 127, 197, 769, 4099, 50261): 2,
    (32, 64, 96, 128, 320, 768, 1024, 2880, 4096, 14336): 5,
    (65536, 151936, 1 << 20): 1,
}
LARGE, SMALL, TINY = (20e6, 160e6), (64e3, 8e6), (2e3, 20e3)
"""Ranges of the bytes that a case moves."""
SHARE_OF_SMALL = 0.1
# A sum of millions of terms is off by many roundings of f32.
TOLERANCE = 1e-4

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Placement:
    """A view into a row-major buffer."""

    order: Sequence[int]
    """The dimensions from the outermost in memory."""
    stepped: int | None = None
    """The dimension of which every other position is skipped."""
    padding: int = 0
    """Unused elements after each innermost row."""
    repeated: int | None = None
    """The dimension whose stride is 0."""
    offset: int = 0

    def strides(self, shape: Sequence[int]) -> tuple[list[int], int]:
        """And the length of the buffer."""
        strides, reach = [0] * len(shape), 1
        for dimension in reversed(self.order):
            if dimension != self.repeated:
                strides[dimension] = reach * (2 if dimension == self.stepped else 1)
                reach = strides[dimension] * shape[dimension] + self.padding * (dimension == self.order[-1])
        return strides, self.offset + reach

    def tensor(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        strides, length = self.strides(shape)
        # With a mean of 0, long sums would cancel, and say little about either side's error.
        buffer = (
            torch.rand(length) < 0.5 if dtype is torch.bool else torch.empty(length, dtype=dtype).normal_(0.5)
        )
        return buffer.as_strided(shape, strides, self.offset)


def cases(selection: Selection) -> Iterator[Case]:
    choose = random.Random(selection.seed).choice
    bodies = [
        (kind, name, peer, choose(DTYPES)) for kind, peers in PEERS.items() for name, peer in peers.items()
    ]
    for number, (kind, name, peer, dtype) in zip(range(selection.count), itertools.cycle(bodies)):
        rng = random.Random(f"{selection.seed} {number}")
        sizes = TINY if selection.is_tiny else SMALL if rng.random() < SHARE_OF_SMALL else LARGE
        yield _draw(rng, number, kind, model_of(SOURCE).op(name), peer, dtype, sizes)


def _draw(
    rng: random.Random, number: int, kind: str, op: Op, peer: Peer, dtype: DType, sizes: tuple[float, float]
) -> Case:
    instance = Instance((("T", dtype),))
    dtypes = {tensor.name: TORCH_DTYPES[instance.resolve(tensor.element)] for tensor in op.tensors}
    extents, shapes = _draw_extents(rng, op, dtypes, math.exp(rng.uniform(*map(math.log, sizes))))
    layout, placements = _draw_layout(rng, op, shapes)

    def make(_rows: int) -> Tensors:
        return tuple(
            _positions(op, tensor, shapes).to(dtypes[tensor.name])
            if tensor.name not in placements
            else placements[tensor.name].tensor(shapes[tensor.name], dtypes[tensor.name])
            for tensor in op.inputs
        )

    in_f32, in_f64 = (computed_in(wide, peer, op, instance) for wide in (torch.float32, torch.float64))
    name = f"{number:03} {op.name} {dtype} {'x'.join(map(str, extents))} {layout}"
    case = Case(name, (SOURCE,), op.name, in_f32, make, rows=0, tolerance=TOLERANCE)
    return replace(case, precise_peer=in_f64, tags={"kind": kind, "layout": layout})


def _shapes(op: Op, free: Mapping[str, int]) -> Shapes:
    """Of all tensors, for these extents of the axes that the signature leaves open."""
    fixed = {axis.name: axis.extent for axis in op.axes if isinstance(axis.extent, int)}
    known = fixed | dict(free)
    given = {
        tensor.name: full_shape(tensor, (), known)
        for tensor in op.inputs
        if set(tensor.shape.axes) <= set(known)
    }
    _, extents = solve_shapes(op, given, {})
    return {tensor.name: full_shape(tensor, (), extents) for tensor in op.tensors}


def _draw_extents(
    rng: random.Random, op: Op, dtypes: Mapping[str, torch.dtype], size: float
) -> tuple[list[int], Shapes]:
    """One axis is made as long as the size asks for."""
    axes = [axis.name for axis in op.axes if axis.extent is None]

    def size_at(extents: Mapping[str, int]) -> int:
        return sum(math.prod(shape) * dtypes[name].itemsize for name, shape in _shapes(op, extents).items())

    while True:
        extents = {axis: rng.choice(rng.choices(list(EXTENTS), list(EXTENTS.values()))[0]) for axis in axes}
        # As in real tensors, it is most often the outermost.
        longest = axes[0] if rng.random() < 0.5 else rng.choice(axes)
        base, doubled = size_at(extents | {longest: 4}), size_at(extents | {longest: 8})
        if base <= size:
            break
    length = 4 + int(4 * (size - base) / (doubled - base))
    extents[longest] = length if length < 64 or rng.random() < 0.3 else length // 32 * 32
    return list(extents.values()), _shapes(op, extents)


def _draw_layout(rng: random.Random, op: Op, shapes: Shapes) -> tuple[str, dict[str, Placement]]:
    """The data of the highest rank gets it: all such inputs in the same way, or else only the last."""
    data = [each for each in op.inputs if each.element not in (DType.I32, DType.I64)]
    placements = {each.name: Placement(range(len(shapes[each.name]))) for each in data}
    rank = max(len(shapes[each.name]) for each in data)
    large = [each for each in data if len(shapes[each.name]) == rank]
    possible = dict(LAYOUTS)
    if rank == 1:
        del possible["permuted"]
    if rank == 1 or len(large) == 1 or large[-1].mutable:
        del possible["broadcast"]
    (layout,) = rng.choices(list(possible), list(possible.values()))
    straight, *permutations = itertools.permutations(range(rank))
    match layout:
        case "permuted":
            placement = Placement(rng.choice(permutations))
        case "sliced" if rank > 1 and rng.random() < 0.3:
            placement = Placement(straight, stepped=rng.randrange(rank - 1))
        case "sliced":
            placement = Placement(straight, padding=rng.choice((1, 8, 64)))
        case "broadcast":
            placement = Placement(straight, repeated=rng.randrange(rank))
        case _:
            placement = Placement(straight, offset=int(layout == "misaligned"))
    chosen = large[-1:] if layout == "broadcast" or rng.random() < 0.5 else large
    return layout, placements | {each.name: placement for each in chosen}


def _positions(op: Op, tensor: Parameter, shapes: Shapes) -> Tensor:
    """They name all positions equally often, in a random order: `rows` those of the axis `row`."""
    positions = torch.randperm(math.prod(shapes[tensor.name])).view(shapes[tensor.name])
    named = [shapes[each.name][0] for each in op.tensors if "row" in each.shape.axes]
    return positions % named[0] if tensor.name == "rows" else positions
