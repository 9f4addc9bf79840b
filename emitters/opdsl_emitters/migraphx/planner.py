"""How a kernel moves through its views: vectors, preloading, tiling, work-items per row, and the grid."""

import math
from collections.abc import Sequence

from attrs import frozen

from opdsl.api import DType
from opdsl_emitters.migraphx.views import View, common_order

_PRELOAD_BYTES = 4096
_SHARED_BYTES = 65536
_TILE_SIDE = 64
_TILE_ELEMENTS = 4096
_TILE_PRIMES = (2, 3, 5, 7, 11)
_LARGEST_BLOCK = 256
_LARGEST_GROUP = 1024
_OVERSUBSCRIPTION = 256
_UNROLLED_STEPS = 256
"""MIGraphX unrolls a work-item's loop over a row, and refuses this many steps."""


@frozen
class Device:
    """The GPU to plan for."""

    wave_size: int = 64
    work_items: int | None = None
    """How many it runs at once, if that is known."""


@frozen
class Tile:
    """One view passes through shared memory, a block of lens `inner` at a time."""

    view: int
    inner: tuple[int, ...]
    outer: tuple[int, ...]
    shared_bytes: int


@frozen
class Grid:
    """Whole groups of whole waves. If there is more work than work-items, they loop."""

    work: int
    global_size: int
    local_size: int

    @property
    def largest_count(self) -> int:
        """The value at which the last loop counter stops."""
        return self.global_size + (self.work if self.work > self.global_size else 0)


@frozen(kw_only=True)
class Plan:
    """How a launch is spread over the GPU."""

    grid: Grid
    axis: int
    """The fast one, along which vectors lie."""
    vector_size: int = 1
    preloaded: frozenset[int] = frozenset()
    tile: Tile | None = None
    algorithm: str | None = None
    """Of a reduction: a name in `migraphx::reduce`."""


def plan_pointwise(views: Sequence[View], device: Device) -> Plan:
    axis = common_order(views)[-1]
    if tile := find_tile(views):
        local = min(_LARGEST_BLOCK, _round_up(math.prod(tile.inner) // 4, 64))
        return Plan(grid=_group_each(math.prod(tile.outer), local), axis=axis, tile=tile)
    size = vector_size(views, axis, device)
    grid = _spread(views[0].elements // size, _LARGEST_GROUP, device)
    return Plan(grid=grid, axis=axis, vector_size=size, preloaded=find_preloads(views, axis))


def plan_reduction(views: Sequence[View], reduced: Sequence[bool], device: Device) -> Plan:
    """A view with one value per row has length 1 where `reduced` is set; at least one has the full lens."""
    lens = max(views, key=lambda view: view.elements).lens
    whole = [view for view in views if view.lens == lens]
    along = [at for at, is_reduced in enumerate(reduced) if is_reduced]
    width = math.prod(lens[at] for at in along)
    rows = math.prod(lens) // width
    axis = common_order(whole)[-1]
    if all(view.strides[at] > 2 for view in whole for at in along):
        return Plan(grid=_spread(rows, _LARGEST_GROUP, device), axis=axis, algorithm="lane")

    size = vector_size(whole, axis, device) if reduced[axis] else 1
    steps = width // size
    if width <= device.wave_size:
        lanes = min(1 << steps.bit_length(), device.wave_size)
        algorithm = f"subwave<{lanes}>"
        grid = _spread(rows * lanes, device.wave_size, device)
    else:
        local = min(_round_up(steps, device.wave_size), _LARGEST_BLOCK)
        algorithm = "block_large" if steps >= (local - 1) * _UNROLLED_STEPS else "block"
        grid = _group_each(rows, local)
    return Plan(grid=grid, axis=axis, vector_size=size, algorithm=algorithm)


def vector_size(views: Sequence[View], axis: int, device: Device) -> int:
    """The widest vector that is worth having, and at which every access stays aligned."""
    if any(view.dtype.is_fp8 or view.by_address for view in views):
        return 1
    fitting = (size for size in _wanted_sizes(views, device) if all(_fits(v, axis, size) for v in views))
    return next(fitting, 1)


def _wanted_sizes(views: Sequence[View], device: Device) -> tuple[int, ...]:
    if device.work_items is None:
        return (2,) if all(view.dtype is DType.F16 for view in views) else (4, 2)
    rounds = max(view.elements for view in views) // device.work_items
    if rounds > 8 and any(view.is_broadcast for view in views):
        return (8, 4, 2)
    return (4, 2) if rounds > 4 else (2,)


def _fits(view: View, axis: int, size: int) -> bool:
    if view.lens[axis] % size or view.strides[axis] > 1:
        return False
    starts = (view.offset, *view.strides[:axis], *view.strides[axis + 1 :])
    return view.strides[axis] == 0 or all(start % size == 0 for start in starts)


def find_preloads(views: Sequence[View], axis: int) -> frozenset[int]:
    """The smallest of the views that stand still along `axis`, as many as fit in their shared memory."""
    sizes = {
        at: view.span * view.dtype.size
        for at, view in enumerate(views)
        # MIGraphX copies in vectors of 4 or 2 wherever that divides the span, aligned or not.
        if view.strides[axis] == 0 and not view.by_address and view.offset % math.gcd(view.span, 4) == 0
    }
    chosen, room = set(), _PRELOAD_BYTES
    for at in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[at]) >= 0:
            chosen.add(at)
    return frozenset(chosen)


def find_tile(views: Sequence[View]) -> Tile | None:
    """A tile for the one view that runs across the others, if there is just one."""
    crossing = [
        at
        for at, view in enumerate(views)
        if not (view.is_broadcast or view.by_address) and view.strides[view.fast_axis()] < view.strides[-1]
    ]
    if len(crossing) != 1:
        return None
    view = views[crossing[0]]
    axis = view.fast_axis()
    height = _tile_side(view.lens[axis], _TILE_SIDE)
    width = _tile_side(view.lens[-1], _TILE_ELEMENTS // height)
    # Against bank conflicts, each of the `width` columns is padded by one element.
    shared_bytes = (height + 1) * width * view.dtype.size
    if height == 1 or width == 1 or shared_bytes > _SHARED_BYTES:
        return None
    inner = (*(height if at == axis else 1 for at in range(len(view.lens) - 1)), width)
    outer = tuple(length // side for length, side in zip(view.lens, inner, strict=True))
    return Tile(crossing[0], inner, outer, shared_bytes)


def _tile_side(length: int, wanted: int) -> int:
    """A divisor of `length`: its small prime factors, in rising order, until they reach `wanted`."""
    side = 1
    for prime in _TILE_PRIMES:
        while side < wanted and length % (side * prime) == 0:
            side *= prime
    return side


def _group_each(jobs: int, local: int) -> Grid:
    """Never capped: a group that went on to a second job would reuse its shared memory with no barrier."""
    return Grid(jobs * local, jobs * local, local)


def _spread(work: int, largest_group: int, device: Device) -> Grid:
    local = min(largest_group, _round_up(work, device.wave_size))
    total = _round_up(work, local)
    if device.work_items is not None:
        total = min(total, max(device.work_items // local, 1) * _OVERSUBSCRIPTION * local)
    return Grid(work, total, local)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
