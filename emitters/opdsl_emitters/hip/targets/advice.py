"""What keeps a call's traffic from the least, in words that say what to change."""

import math
from collections.abc import Iterator

from opdsl.targets import Call, TensorLayout
from opdsl_emitters.hip.targets.counting import SECTOR_BYTES, WORKSPACE, Kind
from opdsl_emitters.hip.targets.traffic import Flow, Traffic, sectors_for

_VECTOR_BYTES = 16
_NOTABLE = 0.1
"""As a share of the least traffic of the whole call."""
_DONE = {Kind.READ: "read", Kind.WRITE: "written", Kind.ADD: "added to"}


def advice(call: Call, traffic: Traffic) -> list[str]:
    """The tensors of the call are `TensorLayout`s. What costs most comes first."""
    return [text for _, text in sorted(_Adviser(call, traffic).findings(), key=lambda pair: -pair[0])]


class _Adviser:
    def __init__(self, call: Call, traffic: Traffic) -> None:
        self.call, self.traffic = call, traffic
        self.flows = [flow for flow in traffic.flows if not flow.is_cached]
        # A few sectors are lost at the ends of any tensor.
        self.notable = max(_NOTABLE * traffic.least_sectors, 64)

    def findings(self) -> Iterator[tuple[float, str]]:
        """Each with the sectors that it concerns."""
        for name, kind in dict.fromkeys((flow.tensor, flow.kind) for flow in self.flows):
            if name != WORKSPACE and name not in self.traffic.packed:
                yield from self.of_tensor([f for f in self.flows if (f.tensor, f.kind) == (name, kind)])
        sectors = sum(flow.sectors for flow in self.flows if flow.tensor == WORKSPACE)
        for name in sorted(self.traffic.packed):
            yield sectors, f"`{name}` is first transposed into the workspace. {self.why_apart(name)}"
        if sectors > self.notable and not self.traffic.packed:
            yield (
                sectors,
                f"The workspace adds {sectors / max(1, self.traffic.least_sectors):.0%} to the traffic. "
                "It holds the lists of a sort, the sums of parts of rows, and values that are needed at "
                "other positions than their own. Gather from inputs and not from computed values, and "
                "reduce before you sort or scatter.",
            )

    def of_tensor(self, flows: list[Flow]) -> Iterator[tuple[float, str]]:
        name, done, size = flows[0].tensor, _DONE[flows[0].kind], self.layout(flows[0].tensor).dtype.size
        moved = sectors_for(sum(flow.counts.moved_bytes for flow in flows))
        sectors, least = sum(flow.sectors for flow in flows), sectors_for(flows[0].needed_bytes)
        if moved - least > self.notable:
            yield moved - least, f"`{name}` is {done} {moved / least:.1f} times. {self.why_again(flows)}"
        width = sum(f.counts.accessed_bytes for f in flows) / sum(f.counts.accesses for f in flows)
        if sectors - moved > self.notable:
            used = f"Waves use {moved / sectors:.0%} of the sectors in which `{name}` is {done}."
            yield sectors - moved, f"{used} {self.why_apart(name)}"
        elif moved > 2 * self.notable and width < min(_VECTOR_BYTES / 2, 2.5 * size):
            narrow = f"`{name}` is {done} {width:.1f} bytes at a time, where {_VECTOR_BYTES} are possible."
            yield self.notable, f"{narrow} {self.why_apart(name)}"

    def layout(self, name: str) -> TensorLayout:
        layout: TensorLayout = self.call.tensors[name]
        return layout

    def why_again(self, flows: list[Flow]) -> str:
        use, first = self.traffic.uses[flows[0].tensor], flows[0]
        if first.kind is not Kind.READ:
            if use.computed_axes and not self.call.op.parameter(first.tensor).mutable:
                return "A result is zeroed before a scatter. Declare it `mut` if it needs no zeros."
            return "Several terms, or several statements, go to one element. Sum them before you scatter."
        if flows[1:] and all(self.traffic.launches[flow.launch].is_split for flow in flows):
            return (
                "Its rows are too few to fill the GPU, so workgroups share them, and each sweep is a launch. "
                "Pass more rows in one call."
            )
        if flows[1:]:
            return (
                f"It takes {len(flows)} launches, since a statement waits for a reduction over other axes "
                "than its own, or over rows that workgroups share. Reduce over the same axes, or pass the "
                "reduced value in."
            )
        if use.is_shifted:
            return "The body reads it at several positions. The cache serves most of those; use fewer."
        if first.counts.moved_bytes * first.needed_bytes > first.counts.used_bytes**2:
            return (
                "A row does not fit on the chip, and is read again for a later sweep. Use shorter rows or a "
                "narrower dtype, or chain fewer reductions."
            )
        return (
            "Many points need each element, and it is too large to stay in the cache. Make the axis that it "
            "is broadcast along an inner one, or sort the positions that gather from it."
        )

    def why_apart(self, name: str) -> str:
        others = (other for other in self.call.tensors if other != name)
        cause = self.flaw(name, "It") or next(filter(None, (self.flaw(o, f"`{o}`") for o in others)), None)
        return cause or (
            "The body takes only some positions of its last axis, or that axis is short, or it is not the "
            "last of the other tensors. Give the large tensors the same long last axis."
        )

    def flaw(self, name: str, subject: str) -> str | None:
        """What is wrong with a tensor's layout, and what to do about it."""
        layout = self.layout(name)
        size, pairs = layout.dtype.size, zip(layout.strides, layout.shape, strict=True)
        spans = [(abs(stride), extent) for stride, extent in pairs if stride and extent > 1]
        if not spans:
            return None
        if (closest := min(spans)[0]) > 1:
            return f"{subject} has its elements {closest * size} bytes apart. Make it contiguous."
        if spans[-1][0] != 1:
            return (
                f"{subject} is not contiguous along its last dimension. Lay it out as it is declared, or "
                "declare its axes in the order in which they lie."
            )
        if (picked := self.picked_bytes(name)) is not None and picked < 2 * SECTOR_BYTES:
            otherwise = "" if name in self.traffic.packed else ", or keep neighbouring positions close"
            return (
                f"{subject} has only {picked} bytes at each computed position. Subscript an outer axis, so "
                f"that a position picks a whole row{otherwise}."
            )
        if excess := layout.offset * size % _VECTOR_BYTES:
            return f"{subject} starts {excess} bytes past a multiple of {_VECTOR_BYTES}. Align it."
        row = spans[-1][1]
        if row * size < _VECTOR_BYTES:
            return (
                f"{subject} has rows of only {row * size} bytes. Make a longer axis the last, or declare the "
                "short one with a constant extent."
            )
        if any(stride * size % _VECTOR_BYTES for stride, _ in spans[:-1]) or row * size % _VECTOR_BYTES:
            return (
                f"{subject} has rows that are not a multiple of {_VECTOR_BYTES} bytes long, or apart. Pad "
                f"both to a multiple of {_VECTOR_BYTES // size} elements."
            )
        if spans[1:] and row * size < 2 * SECTOR_BYTES and min(spans[:-1])[0] > row:
            return f"{subject} has rows of only {row * size} bytes, with gaps between. Make it contiguous."
        return None

    def picked_bytes(self, name: str) -> int | None:
        """Those that lie together at one computed position, if it has such positions."""
        axes = self.call.op.parameter(name).shape.axes
        places = [axes.index(axis) for axis in self.traffic.uses[name].computed_axes]
        if not places:
            return None
        return self.layout(name).dtype.size * math.prod(self.call.extents[a] for a in axes[max(places) + 1 :])
