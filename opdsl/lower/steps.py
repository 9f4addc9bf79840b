"""A body's values to scalar steps: slices move into the loads, and short sliced axes are unrolled."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias, assert_never

from attrs import evolve

from opdsl import limits
from opdsl.diagnostics import fault
from opdsl.lower import kernel as k
from opdsl.lower import scatters, short_rows
from opdsl.lower.broadcasts import may_be_broadcast, store_summed
from opdsl.lower.column_scatters import best_layout
from opdsl.lower.graph import Graph
from opdsl.lower.inverses import Write
from opdsl.lower.means import centering_means, exact_mean
from opdsl.lower.rewriting import reached
from opdsl.lower.slicing import SlicePlan
from opdsl.lower.substitution import gather, gather_scan, substitute
from opdsl.lower.unrolling import LONGEST_RECORD, Unrolling
from opdsl.model import DType, Parameter, infer_types
from opdsl.model import body as nodes

_Fixed: TypeAlias = tuple[tuple[str, int], ...]
"""Positions on some axes, sorted by axis."""
_Use: TypeAlias = tuple[nodes.ValueId, _Fixed]

_COMBINE = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
    "any": "logical_or",
    "all": "logical_and",
}


def lower_body(graph: Graph, unroll: Collection[str]) -> None:
    """Fills the graph with steps and stores, which are not yet divided into stages."""
    _Lowering(graph, unroll).run()


def _is_product(step: k.Step) -> bool:
    return isinstance(step, k.Apply) and step.function == "multiply" and step.dtype.is_float


def _row_of(node: nodes.Reduce | nodes.Scan | nodes.TopK) -> tuple[str, ...]:
    return (node.along,) if isinstance(node, nodes.Scan) else node.over


class _Lowering:
    def __init__(self, graph: Graph, unroll: Collection[str]) -> None:
        assert graph.op.body is not None
        self.graph = graph
        self.op = graph.op
        self.body = graph.op.body
        self.types = infer_types(self.op, graph.instance)
        self.centering = centering_means(self.body)
        self.lowered: dict[_Use, k.Step] = {}
        self.unrolling = Unrolling(self.op, unroll, fuse=graph.fuse)
        zeroed = (*self.op.results, *self.body.locals)
        self.zeroed = {t.name for t in zeroed if self.body.is_scattered(t.name) or t in self.body.locals}
        """The targets that start as 0. Their writes are lowered together, and are not unrolled."""
        self.contents: dict[str, k.Step] = {}
        self.slicing = SlicePlan(self.unrolling, lambda v: (each for each, _ in self.operands(v, {})))

    @functools.cached_property
    def uses(self) -> Counter[nodes.ValueId]:
        uses = Counter(each for value in self.body.values for each in nodes.operands_of(value.node))
        return uses + Counter(each for write in self.body.writes for each in write.operands)

    def use(self, value: nodes.ValueId, fixed: dict[str, int]) -> _Use:
        if not fixed:
            return value, ()
        axes = self.body.values[value].axes
        return value, tuple(sorted(pair for pair in fixed.items() if pair[0] in axes))

    def targets(self) -> Iterator[tuple[nodes.Store, dict[str, int]]]:
        """Each write, once for each slice that it is unrolled into."""
        for write in self.body.writes:
            subscripted = {axis for axis, _ in write.fixed + write.scattered}
            free = [axis for axis in self.op.parameter(write.tensor).shape.axes if axis not in subscripted]
            # Each slice of a `+=` would sort the positions again.
            is_whole = write.tensor in self.zeroed or (write.adds and write.scattered)
            slices = [{}] if is_whole else self.stored_slices(write.value, free)
            yield from ((write, fixed) for fixed in slices)

    def run(self) -> None:
        # A backward sweep finds the slices that each value is needed at; a forward one builds them.
        needed: list[dict[_Fixed, None]] = [{} for _ in self.body.values]
        targets = [
            (write, fixed)
            for write, fixed in self.targets()
            if self.op.parameter(write.tensor) in self.op.written
        ]
        for write, fixed in targets:
            for operand in write.operands:
                needed[operand][self.use(operand, fixed)[1]] = None
        count, most = 0, LONGEST_RECORD * limits.EXPANSION
        reloaded: dict[nodes.ValueId, list[_Fixed]] = {}
        operands_at: dict[_Use, list[_Use]] = {}
        for value in reversed(range(len(needed))):
            if value in self.slicing.kept and needed[value]:
                reloaded[value] = list(needed[value])
                parts = self.stored_slices(value, self.body.values[value].axes)
                needed[value] = {self.use(value, part)[1]: None for part in parts}
            if (count := count + len(needed[value])) > most:
                message = f"with a term for each slice of each value, this op has over {most:,} terms"
                raise fault(self.op.span, "limit", message, "split it into several ops")
            for at in needed[value]:
                operands_at[value, at] = self.operands(value, dict(at))
                for operand, operand_at in operands_at[value, at]:
                    needed[operand][operand_at] = None
        for value, slices in enumerate(needed):
            for at in slices:
                operands = [self.lowered[use] for use in operands_at[value, at]]
                with self.graph.naming(self.body.values[value].name):
                    self.lowered[value, at] = self.lower(value, dict(at), operands)
            if value in reloaded:
                self.keep(value, list(slices), reloaded[value])
        for write, fixed in targets:
            if write.tensor in self.zeroed:
                self.write_zeroed(self.op.parameter(write.tensor))
            else:
                self.store(write, fixed)

    def stored_slices(self, value: nodes.ValueId, axes: Sequence[str]) -> list[dict[str, int]]:
        return self.unrolling.stored_slices(self.slicing.best_to_unroll(value, axes))

    def keep(self, value: nodes.ValueId, computed: list[_Fixed], used: list[_Fixed]) -> None:
        """Stores a value in a temporary, from which its users then load their slices."""
        axes, sliced = self.body.values[value].axes, dict(computed[0])
        # With its own slices far apart, neighbouring work-items store side by side.
        short = iter(sorted(filter(self.op.constant_extent, axes), key=lambda axis: axis not in sliced))
        layout = tuple(next(short) if self.op.constant_extent(axis) else axis for axis in axes)
        whole = self.graph.temporaries.add(self.lowered[value, computed[0]].dtype, axes, layout)
        for at in computed:
            self.graph.write(whole.tensor, self.constants(at), self.lowered[value, at])
        for at in used:
            self.lowered[value, at] = self.graph.read(whole.tensor, self.constants(at))

    def constants(self, fixed: Iterable[tuple[str, int]]) -> dict[str, k.Step]:
        with self.graph.naming(None):
            return {axis: self.graph.immediate(position) for axis, position in fixed}

    def position(self, axis: str, fixed: dict[str, int]) -> k.Step:
        return self.graph.immediate(fixed[axis]) if axis in fixed else self.graph.index(axis)

    def operands(self, value: nodes.ValueId, fixed: dict[str, int]) -> list[_Use]:
        def without(axes: Collection[str]) -> dict[str, int]:
            return {axis: position for axis, position in fixed.items() if axis not in axes}

        if self.types[value].constant is not None:
            return []
        match node := self.body.values[value].node:
            case nodes.Slice(operand, axis, position):
                return [self.use(operand, fixed | {axis: position})]
            case nodes.Reduce() | nodes.Scan() | nodes.TopK() if self.is_unrolled(node):
                parts = self.unrolling.slices(_row_of(node))
                return [self.use(each, fixed | part) for part in parts for each in nodes.operands_of(node)]
            case nodes.Stored(tensor) if tensor in self.zeroed:
                return [(each, ()) for write in self.writes_to(tensor, {}) for each in write.operands]
            case nodes.Stored(tensor):
                return [self.use(w.value, fixed | dict(w.fixed)) for w in self.writes_to(tensor, fixed)]
            case nodes.Gather(operand, gathered):
                return [
                    self.use(operand, without(dict(gathered))),
                    *(self.use(at, fixed) for _, at in gathered),
                ]
            case nodes.Reduce() | nodes.Scan() | nodes.TopK():
                fixed = without(_row_of(node))
        return [self.use(operand, fixed) for operand in nodes.operands_of(node)]

    def is_unrolled(self, node: nodes.Reduce | nodes.Scan | nodes.TopK) -> bool:
        """Whether it takes its terms slice by slice."""
        function = "argtopk" if isinstance(node, nodes.TopK) else node.function
        return function in _COMBINE or self.unrolling.takes_whole(function, _row_of(node))

    def writes_to(self, tensor: str, fixed: dict[str, int]) -> list[nodes.Store]:
        writes = (write for write in self.body.writes if write.tensor == tensor)
        return [w for w in writes if all(fixed.get(axis, position) == position for axis, position in w.fixed)]

    def lower(self, value: nodes.ValueId, fixed: dict[str, int], operands: list[k.Step]) -> k.Step:
        graph, node, typing = self.graph, self.body.values[value].node, self.types[value]
        dtype = typing.result
        if typing.constant is not None:
            return graph.immediate(typing.constant, dtype)
        is_typed = tuple([each.dtype for each in operands]) == typing.operands
        if not is_typed and not isinstance(node, nodes.Stored | nodes.Cast):
            with graph.naming(None):
                operands = [graph.cast(*pair) for pair in zip(operands, itertools.cycle(typing.operands))]
        match node:
            case nodes.Immediate() | nodes.Limit():
                raise AssertionError(f"{node} is a constant")
            case nodes.Attribute(name):
                return graph.make(k.Attribute, dtype, parameter=name)
            case nodes.Present(tensor):
                return graph.make(k.Present, DType.BOOL, tensor=tensor)
            case nodes.Size(axes):
                return graph.size(*axes)
            case nodes.Index(axis):
                return self.position(axis, fixed)
            case nodes.Load(tensor):
                computed = dict(zip(dict(node.gathered), operands, strict=True))
                return graph.read(tensor, self.constants([*fixed.items(), *node.fixed]) | computed)
            case nodes.Stored(tensor) if tensor in self.zeroed:
                return substitute(
                    graph, self.write_zeroed(self.op.parameter(tensor)), self.constants(fixed.items())
                )
            case nodes.Stored(tensor):
                return self.recompute(self.op.parameter(tensor), fixed, operands)
            case nodes.Slice(_, axis, position):
                return graph.where_all(
                    graph.in_range(self.constants([(axis, position)])[axis], axis), operands[0]
                )
            case nodes.Gather():
                return self.gather(node, operands)
            case nodes.Cast(_, element):
                return graph.cast(operands[0], graph.instance.resolve(element))
            case nodes.ToBits(_, element) | nodes.FromBits(_, element):
                kind = k.ToBits if isinstance(node, nodes.ToBits) else k.FromBits
                return graph.make(kind, dtype, *operands, of=graph.instance.resolve(element))
            case nodes.Apply(function):
                return self.apply(function, dtype, operands)
            case nodes.Reduce():
                return self.reduce(node, dtype, operands, is_centering=value in self.centering)
            case nodes.Scan(function, _, axis) if self.is_unrolled(node):
                return short_rows.scanned(graph, function, operands, self.position(axis, fixed))
            case nodes.Scan(function, _, axis):
                scan = graph.make(k.Scan, dtype, *operands, own=(axis,), function=function, along=axis)
                return substitute(
                    graph, scan, self.constants(each for each in fixed.items() if each[0] == axis)
                )
            case nodes.TopK(along=axis) if self.is_unrolled(node):
                return short_rows.position_of_rank(graph, operands, self.position(axis, fixed))
            case nodes.TopK(_, axes, axis):
                with graph.naming(None):
                    terms = (operands[0], graph.index(*axes))
                    best = graph.make(k.TopK, dtype, *terms, own=(axis,), over=frozenset(axes), along=axis)
                return graph.read(graph.save(best), self.constants(e for e in fixed.items() if e[0] == axis))
        assert_never(node)

    def apply(self, function: str, dtype: DType, operands: list[k.Step]) -> k.Step:
        graph = self.graph
        if function in ("floor", "ceil", "round") and not dtype.is_float:
            return operands[0]
        if function == "fma":
            return graph.multiply_add(*operands)
        return graph.make(k.Apply, dtype, *operands, function=function)

    def gather(self, node: nodes.Gather, operands: list[k.Step]) -> k.Step:
        source, positions = operands[0], dict(zip(dict(node.gathered), operands[1:], strict=True))
        # With another use, it must have the same bits at both.
        is_only_use = self.uses[node.operand] == 1 and isinstance(
            self.body.values[node.operand].node, nodes.Scan
        )
        if (
            is_only_use
            and isinstance(source, k.Scan)
            and (scan := gather_scan(self.graph, source, positions))
        ):
            return scan
        return gather(self.graph, source, positions)

    def recompute(self, result: Parameter, fixed: dict[str, int], values: list[k.Step]) -> k.Step:
        """Computes a result again rather than load it, choosing among its slices by position."""
        graph, dtype = self.graph, self.graph.instance.resolve(result.element)
        *others, (_, chosen) = zip(self.writes_to(result.name, fixed), values, strict=True)
        with graph.naming(result.name):
            chosen = graph.cast(chosen, dtype)
            for write, value in others:
                subscripts = self.constants(each for each in write.fixed if each[0] not in fixed)
                here = [graph.compare("equal", graph.index(axis), at) for axis, at in subscripts.items()]
                chosen = graph.where_all(here, graph.cast(value, dtype), chosen)
        return chosen

    def reduce(self, node: nodes.Reduce, dtype: DType, terms: list[k.Step], *, is_centering: bool) -> k.Step:
        graph = self.graph
        if node.function in short_rows.BEATS and self.is_unrolled(node):
            return short_rows.position_of_best(graph, node.function, terms)
        if node.function == "cutoff" and self.is_unrolled(node):
            values, weights, totals = terms[0::3], terms[1::3], terms[2::3]  # Each slice has all three.
            return short_rows.cutoff(graph, values, weights, totals[0])
        if node.function not in _COMBINE:
            with graph.naming(None):
                terms += [graph.index(*node.over)] * (node.function in short_rows.BEATS)
            return graph.make(k.Reduce, dtype, *terms, function=node.function, over=frozenset(node.over))
        if node.function != "mean":
            return self.fold(node.function, node, terms)
        with graph.naming(None):
            total, count = self.fold("sum", node, terms), graph.cast(graph.size(*node.over), dtype)
            ends = [self.fold(function, node, terms) for function in ("amin", "amax") if is_centering]
        return exact_mean(graph, total, count, *ends) if is_centering else graph.apply("divide", total, count)

    def fold(self, function: str, node: nodes.Reduce, parts: list[k.Step]) -> k.Step:
        graph, total = self.graph, parts[0]
        # Not behind a subscript, whose test only some of its uses would have: all must get the same bits.
        term = self.body.values[node.operands[0]].node
        fuses = (
            graph.fuse and function == "sum" and isinstance(term, nodes.Apply) and term.function == "multiply"
        )
        for part in parts[1:]:
            if fuses and _is_product(part):
                total = graph.apply("fma", *part.operands, total)
            else:
                total = graph.apply(_COMBINE[function], total, part)
        if not (over := frozenset(node.over).difference(self.unrolling.among(node.over))):
            return total
        if function == "sum" and _is_product(total) and self.is_rounded(node.operands[0]):
            total = graph.make(k.Cast, total.dtype, total, to=total.dtype)
        return graph.reduce(function, over, total)

    def is_rounded(self, value: nodes.ValueId) -> bool:
        """Whether the source rounds it, by a cast or a write."""
        while isinstance(node := self.body.values[value].node, nodes.Slice | nodes.Gather):
            value = node.operand
        return isinstance(node, nodes.Cast | nodes.Stored)

    def write(self, write: nodes.Store, fixed: dict[str, int], dtype: DType) -> Write:
        """To a target that is held as `dtype`."""
        graph = self.graph
        value, *positions = (self.lowered[self.use(each, fixed)] for each in write.operands)
        # A result that is read back is stored from the step that its readers see.
        is_read_back = any(each.node == nodes.Stored(write.tensor) for each in self.body.values)
        if write.adds:
            value = value if value.dtype is DType.F64 else graph.cast(value, dtype.compute)
        elif is_read_back or value.dtype is not dtype.compute:
            value = graph.cast(value, dtype)
        computed = {
            axis: graph.cast(at, DType.I64) for (axis, _), at in zip(write.scattered, positions, strict=True)
        }
        return Write(self.constants([*fixed.items(), *write.fixed]) | computed, value, write.adds)

    def store(self, write: nodes.Store, fixed: dict[str, int]) -> None:
        tensor, target = self.op.parameter(write.tensor), self.graph.whole(write.tensor)
        lowered = self.write(write, fixed, target.dtype)
        if tensor.mutable:
            scatters.scatter(self.graph, target, lowered)
        elif may_be_broadcast(self.op, tensor):
            term = self.write(write, fixed, target.dtype.compute).value
            store_summed(self.graph, write.tensor, lowered.positions, lowered.value, term)
        else:
            self.graph.write(write.tensor, lowered.positions, lowered.value)

    def write_zeroed(self, tensor: Parameter) -> k.Step:
        """Does all writes of a target that starts as 0, once, and gives what it then holds."""
        if tensor.name not in self.contents:
            with self.graph.naming(None):
                is_summed = may_be_broadcast(self.op, tensor)
                self.contents[tensor.name] = (self.fill_summed if is_summed else self.fill)(tensor)
        return self.contents[tensor.name]

    def fill(self, tensor: Parameter) -> k.Step:
        is_result = tensor in self.op.results
        is_read_back = any(each.node == nodes.Stored(tensor.name) for each in self.body.values)
        is_direct = is_result and not (tensor.optional and is_read_back)
        value, is_stored = self.after_writes(tensor, self.graph.whole(tensor.name).dtype, is_direct=is_direct)
        if is_result and not is_stored:
            for fixed in self.unrolling.stored_slices(self.only_counted(tensor, value)):
                at = self.constants(fixed.items())
                self.graph.write(tensor.name, at, substitute(self.graph, value, at))
        return value

    def only_counted(self, tensor: Parameter, value: k.Step) -> list[str]:
        """Its last axis, if only an index changes the value along it, so that slices share all else."""
        last = value.axes.intersection(tensor.shape.axes[-1:], self.unrolling.axes)
        if not (self.graph.fuse and last):
            return []
        steps = (value, *reached([value]))
        return list(
            last.difference(*(s.axes for s in steps if not isinstance(s, k.Apply | k.Cast | k.Index)))
        )

    def fill_summed(self, tensor: Parameter) -> k.Step:
        """Where it is broadcast, it is rounded only after the sum, and otherwise by each statement."""
        dtype, statements = self.graph.whole(tensor.name).dtype, self.writes_to(tensor.name, {})
        value = term = self.after_writes(tensor, dtype.compute)[0]
        writes = [self.write(each, {}, dtype) for each in statements]
        rounds_early = any(each.adds for each in writes) and len(writes) > 1
        rounds_early |= any(isinstance(each.value, k.Cast) and each.value.to is dtype for each in writes)
        if rounds_early and dtype is not dtype.compute:
            value = self.after_writes(tensor, dtype)[0]
        store_summed(self.graph, tensor.name, {}, value, term)
        return value

    def after_writes(
        self, tensor: Parameter, dtype: DType, *, is_direct: bool = False
    ) -> tuple[k.Step, bool]:
        """Its value, and whether that is stored in it. Unless `is_direct`, a temporary takes the writes."""
        graph, target = self.graph, evolve(self.graph.whole(tensor.name), dtype=dtype)
        writes = [self.write(write, {}, dtype) for write in self.writes_to(tensor.name, {})]
        value, left = scatters.as_value(graph, target, writes)
        if not left:
            assert value is not None
            return value, False
        layout = best_layout(graph, target, left)
        if not (is_direct := is_direct and layout == target.axes):
            target = graph.temporaries.add(dtype, layout, layout)
        if value:
            graph.write(target.tensor, {}, value)
        for write in left:
            scatters.scatter(graph, target, write, holds_zeros=write is writes[0])
        return graph.read(target.tensor, {}), is_direct
