"""Chooses the short constant axes whose slices one work-item takes together, as if they were written out."""

import functools
import math

from opdsl.api import Op
from opdsl.api import body as nodes

_LONGEST_UNROLLED = 4
LONGEST_ROW = 8
LONGEST_SELECTION = 16
_LONGEST_WINDOW, LONGEST_STEP = 32, 4
_LARGEST_FACTORS = {"multiply": LONGEST_STEP, "left_shift": math.log2(LONGEST_STEP)}
_LONGEST_TABLE, _MOST_VALUES_OF_TABLE = 16, 16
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
        reads = (each for each in self.nodes if isinstance(each, nodes.Load | nodes.Gather))
        self.gathered = [pair for each in reads for pair in each.gathered]
        self.ranks = {each.along for each in self.nodes if isinstance(each, nodes.TopK)}
        self.last_axes = {layout[-1] for layout in self.layouts if layout}
        self.innermost = {layout[-1] for layout in self.layouts if layout[1:]}

    def to_unroll(self) -> set[str]:
        # A selection stores its ranks one by one, and can do so for their uses only if these keep that axis.
        members = self.innermost - self.ranks - self.within_larger_tensors()
        short = self.no_longer_than(_LONGEST_UNROLLED)
        found = (short - self.written) | (short & (members | self.reduced))
        return found | self.windows() | self.short_row() | self.ordered_rows() | self.table()

    def no_longer_than(self, most: int) -> set[str]:
        return {axis.name for axis in self.op.axes if self.extent(axis.name) <= most}

    def extent(self, axis: str) -> float:
        return self.op.constant_extent(axis) or math.inf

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
        found: set[str] = set()
        for position in (at for axis, at in self.gathered if axis in self.last_axes and self.values[at].axes):
            *taps, sliding = sorted(self.values[position].axes, key=self.extent)
            # The derivative for a window's weights has a sum for each tap.
            sums = (v for v in self.values if isinstance(v.node, nodes.Reduce) and sliding in v.node.over)
            reduced = self.reduced.union(*(each.axes for each in sums))
            # Such a tensor would have a load for each tap.
            has_both = any({sliding, *taps}.issubset(layout) for layout in self.layouts)
            slides = len(taps) == 1 and position in self.creeping and not has_both
            short = self.no_longer_than(_LONGEST_WINDOW if slides else LONGEST_ROW)
            found |= short.intersection(reduced, taps)
        return found & self.counted

    @functools.cached_property
    def creeping(self) -> set[nodes.ValueId]:
        """The values that follow from indices in short steps, so that their windows overlap."""
        found: set[nodes.ValueId] = set()
        for number, node in enumerate(self.nodes):
            follows = found.issuperset(nodes.operands_of(node)) and self.keeps_steps_short(node)
            if follows or not self.values[number].axes:
                found.add(number)
        return found

    def keeps_steps_short(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Apply) and node.function in _LARGEST_FACTORS:
            operands, most = (self.nodes[each] for each in node.operands), _LARGEST_FACTORS[node.function]
            return any(isinstance(each, nodes.Immediate) and abs(each.value) <= most for each in operands)
        return isinstance(node, nodes.Apply | nodes.Index)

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

    def ordered_rows(self) -> set[str]:
        """The axes of the scans and the selections, if all are short.

        No tensor may have further axes, along which their steps would be repeated.
        """
        rows: set[str] = set()
        scanned = {each.along for each in self.nodes if isinstance(each, nodes.Scan)}
        reached = set(self.ranks)
        for node in self.nodes:
            match node:
                case nodes.TopK(over=row) | nodes.Reduce(function="cutoff", over=row):
                    rows.update(row)
                case nodes.Scan(along=axis):
                    rows.add(axis)
                case _:
                    continue
            reached.update(*(self.values[each].axes for each in nodes.operands_of(node)))
        are_short = math.prod(map(self.extent, rows)) <= LONGEST_SELECTION
        are_short &= self.ranks | scanned <= self.no_longer_than(LONGEST_ROW)
        return rows | self.ranks if are_short and all(map(reached.issuperset, self.layouts)) else set()

    def table(self) -> set[str]:
        """The axis of a few constants that each element goes through, such as the codes of a quantiser.

        There must be only one, with a short body, or the copies would multiply.
        """
        longer = self.no_longer_than(_LONGEST_TABLE) - self.no_longer_than(_LONGEST_UNROLLED) - self.written
        folds = (each for each in self.reductions if each.function != "cutoff")
        found = {a for each in folds for a in longer.intersection(each.over) if self.is_beside(a, each)}
        body = sum(not found.isdisjoint(each.axes) for each in self.values)
        positions = {axis for _, at in self.gathered for axis in self.values[at].axes}
        return found - positions if len(found) == 1 and body <= _MOST_VALUES_OF_TABLE else set()

    def is_beside(self, axis: str, node: nodes.Reduce) -> bool:
        """Whether the terms also run along the last axis of some tensor, and no tensor has both."""
        along = (self.innermost or self.last_axes).intersection(self.values[node.operands[0]].axes)
        return bool(along.difference([axis], *(each for each in self.layouts if axis in each)))

    def runs_along_memory(self, node: nodes.Reduce) -> bool:
        layouts = (each for each in self.layouts if node.over and each[-1:] == node.over)
        return any(set(layout).issuperset(self.values[node.operands[0]].axes) for layout in layouts)
