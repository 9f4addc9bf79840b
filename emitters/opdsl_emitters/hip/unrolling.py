"""Chooses the short constant axes whose slices one work-item takes together, as if they were written out."""

from opdsl.api import Op
from opdsl.api import body as nodes

_LONGEST_UNROLLED = 4
LONGEST_ROW = 8
_SHORTEST_RUN = 64
"""Fewer neighbours than this fill no line of the cache."""


def axes_to_unroll(op: Op) -> set[str]:
    """The constant axes that would leave no room for a vector, or make rows too short for a reduction."""
    return _Axes(op).to_unroll()


class _Axes:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.values = op.body.values if op.body else ()
        self.nodes = [each.node for each in self.values]
        self.layouts = [tensor.shape.axes for tensor in op.tensors]
        self.reductions = [each for each in self.nodes if isinstance(each, nodes.Reduce)]
        self.reduced = {axis for each in self.reductions for axis in each.over}
        self.written = {axis for tensor in op.written for axis in tensor.shape.axes}
        self.counted = {each.axis for each in self.nodes if isinstance(each, nodes.Index)}
        self.innermost = {layout[-1] for layout in self.layouts if layout[1:]}

    def to_unroll(self) -> set[str]:
        # A selection stores its ranks one by one, and can do so for their uses only if these keep that axis.
        ranks = {each.along for each in self.nodes if isinstance(each, nodes.TopK)}
        members = self.innermost - ranks - self.within_larger_tensors()
        short = self.no_longer_than(_LONGEST_UNROLLED)
        return (short - self.written) | (short & (members | self.reduced)) | self.windows() | self.short_row()

    def no_longer_than(self, most: int) -> set[str]:
        return {axis.name for axis in self.op.axes if 0 < (self.op.constant_extent(axis.name) or 0) <= most}

    def within_larger_tensors(self) -> set[str]:
        """Last axes whose slices would cut a tensor with more axes into short runs, as swizzled scales do."""
        return {
            small[-1]
            for small in filter(None, self.layouts)
            for large in self.layouts
            if set(small) < set(large)
            and LONGEST_ROW < self.op.constant_size(large[large.index(small[-1]) + 1 :]) < _SHORTEST_RUN
        }

    def windows(self) -> set[str]:
        """Those along the vector may be longer than the others, since their taps then share their loads."""
        gathered = (
            pair for n in self.nodes if isinstance(n, nodes.Load | nodes.Gather) for pair in n.gathered
        )
        moving = (self.values[at].axes for axis, at in gathered if axis in self.innermost)
        return (self.counted & self.reduced).intersection(
            axis for axes in moving if axes[1:] for axis in axes
        )

    def short_row(self) -> set[str]:
        """An axis of a few more elements that are reduced to one result, as in packing bits, or cut off.

        It must be the only short axis that is reduced, or the copies would multiply.
        """
        short = self.reduced & self.no_longer_than(LONGEST_ROW)
        in_order = (each for each in self.nodes if isinstance(each, nodes.Scan | nodes.TopK))
        ordered = {axis for n in in_order for each in nodes.operands_of(n) for axis in self.values[each].axes}
        gaining = (r for r in self.reductions if r.function == "cutoff" or self.written.isdisjoint(r.over))
        last = {each.over[0] for each in gaining if self.runs_along_memory(each)}
        # Its index becomes a constant, as in the shifts that unpack a word, or the taps of a window.
        found = last | (self.counted - self.written)
        return (found & short) - ordered if len(short) == 1 else set()

    def runs_along_memory(self, node: nodes.Reduce) -> bool:
        layouts = (each for each in self.layouts if node.over and each[-1:] == node.over)
        return any(set(layout).issuperset(self.values[node.operands[0]].axes) for layout in layouts)
