"""The memory traffic of a call, against the least that its op needs."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from opdsl.targets.traffic import TensorUse
from opdsl_emitters.hip.targets.counting import SECTOR_BYTES, WORKSPACE, Counts, Kind, LaunchTraffic

CACHED_BYTES = 2 << 20
"""What many waves read is taken to stay in the cache if it is no larger."""
_VERBS = {Kind.READ: "reads", Kind.WRITE: "writes", Kind.ADD: "adds to"}


def sectors_for(size: float) -> int:
    return int(-(-size // SECTOR_BYTES))


@frozen
class Flow:
    """The accesses of one kind that one launch makes to one tensor."""

    launch: int
    tensor: str
    kind: Kind
    counts: Counts
    needed_bytes: int
    """What the op must read of the tensor, or else write. Of the workspace, what the call writes there."""

    @property
    def passes(self) -> float:
        return self.counts.moved_bytes / max(1, self.needed_bytes)

    @property
    def bytes_per_access(self) -> float:
        return self.counts.accessed_bytes / self.counts.accesses

    @property
    def share_used(self) -> float:
        """Of the sectors that waves touch."""
        return self.counts.used_bytes / (SECTOR_BYTES * self.counts.sectors)

    @property
    def is_cached(self) -> bool:
        """Whether it is small, and shared among waves as a weight is."""
        is_shared = self.counts.used_bytes > 1.5 * self.needed_bytes
        return self.kind is Kind.READ and is_shared and self.needed_bytes <= CACHED_BYTES

    @property
    def sectors(self) -> int:
        """Those that its waves touch, counted again where they come back. A cached tensor counts once."""
        if self.is_cached:
            return sectors_for(self.needed_bytes)
        return round(self.counts.sectors * self.counts.moved_bytes / self.counts.used_bytes)

    def __str__(self) -> str:
        figures = [f"{self.sectors:,} sectors", f"{self.share_used:.0%} used"]
        if self.is_cached:
            figures[1:] = ["which many waves share through the cache"]
        elif self.tensor != WORKSPACE:
            figures.append(f"{self.passes:.2f} passes")
        return (
            f"{_VERBS[self.kind]} {self.tensor}: {', '.join(figures)}, "
            f"{self.bytes_per_access:.1f} bytes per access"
        )


@frozen
class Traffic:
    """Of a whole call."""

    launches: Sequence[LaunchTraffic]
    uses: Mapping[str, TensorUse]
    packed: frozenset[str]
    """The tables that are first transposed into the workspace."""

    @property
    def flows(self) -> list[Flow]:
        return [
            Flow(number, tensor, kind, counts, self._needed_bytes(tensor, kind))
            for number, launch in enumerate(self.launches)
            for (tensor, kind), counts in launch.counts.items()
        ]

    @property
    def is_exact(self) -> bool:
        return all(launch.counted == launch.workgroups for launch in self.launches)

    @property
    def sectors(self) -> int:
        return sum(flow.sectors for flow in self.flows)

    @property
    def least_sectors(self) -> int:
        return sum(sectors_for(use.read) + sectors_for(use.written) for use in self.uses.values())

    @property
    def over_least(self) -> float:
        return self.sectors / max(1, self.least_sectors)

    def _needed_bytes(self, tensor: str, kind: Kind) -> int:
        if tensor == WORKSPACE:
            writes = (launch.counts.get((WORKSPACE, Kind.WRITE)) for launch in self.launches)
            return sum(each.used_bytes for each in writes if each)
        use = self.uses[tensor]
        return (use.read if kind is Kind.READ else 0) or use.written

    def __str__(self) -> str:
        lines, flows = [f"traffic, in sectors of {SECTOR_BYTES} bytes:"], self.flows
        for number, launch in enumerate(self.launches):
            lines.append(f"  in launch {number + 1}{_extent(launch)}")
            lines += (f"    {flow}" for flow in flows if flow.launch == number)
        if all(launch.counted for launch in self.launches):
            lines.append(
                f"  in all: {'' if self.is_exact else 'about '}{self.sectors:,} sectors, "
                f"{self.over_least:.2f} times the {self.least_sectors:,} that the op needs"
            )
        return "\n".join(lines)


def _extent(launch: LaunchTraffic) -> str:
    if not launch.counted:
        return ": not counted, since one workgroup alone makes millions of accesses"
    is_exact = launch.counted == launch.workgroups
    return (
        ":" if is_exact else f", estimated from {launch.counted:,} of its {launch.workgroups:,} workgroups:"
    )
