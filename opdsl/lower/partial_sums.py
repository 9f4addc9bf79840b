"""Moves sums across rows into the stage that reduces along those rows, so that both share one pass.

A norm's derivative is the usual case: the input's gradient reduces along each row, and the weight's across
them.
"""

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import axes_of_users, preceded, reached, rewrite
from opdsl.lower.rows import Rows, awaited_collectives, rows_of
from opdsl.lower.temporaries import Temporaries, in_memory_order, in_order
from opdsl.model import Op


def sum_across_rows(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    directions = {step.over for step in steps if isinstance(step, k.Reduce)}
    if len(directions) < 2 or not (chosen := _choose(steps, stores, temporaries)):
        return steps, stores
    parts: dict[Rows, str] = {}
    partial_sums: list[k.Store] = []
    loads: dict[k.Step, k.Step] = {}

    def change(step: k.Step, copy: k.Step) -> k.Step:
        if step not in chosen or not isinstance(copy, k.Reduce):
            return copy
        rows, op = chosen[step], temporaries.op
        part = parts[rows] = parts.get(rows) or temporaries.add_axis(None)
        axes = (*in_order(op, rows.outer - copy.over), part, *in_order(op, rows.inner))
        access = temporaries.add(copy.dtype, axes, axes)
        partial_sums.append(k.PartialSums(access, copy.operands[0], copy.over, part))
        load = k.Load(dtype=copy.dtype, axes=frozenset(axes), access=access)
        total = k.Reduce(
            dtype=copy.dtype,
            axes=copy.axes,
            operands=(load,),
            name=copy.name,
            function="sum",
            over=frozenset([part]),
        )
        loads[total] = load
        return total

    steps, stores = rewrite(steps, stores, change)
    return preceded(steps, loads), partial_sums + stores


def _needs_whole_row(step: k.Step) -> bool:
    return isinstance(step, k.Scan | k.TopK) or (isinstance(step, k.Reduce) and step.function == "cutoff")


def _reads_each_term(op: Op, total: k.Step) -> bool:
    """A product of smaller tensors is read again for less than its partial sums would cost."""
    loads = (each for each in reached([total]) if isinstance(each, k.Load | k.Gather))
    return any(each.axes == total.operands[0].axes and not _is_outer_window(op, each) for each in loads)


def _is_outer_window(op: Op, read: k.Load | k.Gather) -> bool:
    """Whether it has taps along an axis that is no tensor's last. Rows of those would lie across memory."""
    last = {axis for tensor in op.tensors for axis in tensor.shape.axes[-1:]}
    positions = zip(read.indexed, read.affine, strict=True) if isinstance(read, k.Gather) else ()
    return any(affine and len(affine.factors) > 1 and axis not in last for axis, affine in positions)


def _choose(steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries) -> dict[k.Step, Rows]:
    """Each sum that can be moved, and the rows that take it."""
    # A sum that comes back to the elements, as a mean does, needs a pass of its own before theirs.
    users = axes_of_users(steps, stores)
    rows = {
        step: own for step in steps if isinstance(step, k.Reduce) and (own := rows_of(step)) and not own.owner
    }
    sums = [step for step in rows if step.function == "sum" and users[step].isdisjoint(step.over)]
    # A sum of totals has few terms, and so no pass is worth saving.
    movable = [step for step in sums if not isinstance(step.operands[0], k.Reduce)]
    awaited = awaited_collectives(steps)

    def other_passes(step: k.Step, host: Rows) -> set[k.Step]:
        """What it waits for from passes over the same elements, unless its host's own sweeps give that."""
        return {
            each
            for each, own in awaited[step].items()
            if own != host and host.domain in (first.domain for first in (own, *awaited[each].values()))
        }

    def starts_later(one: k.Reduce, other: k.Reduce) -> bool:
        place = in_memory_order(temporaries.op, rows[one].domain).index
        return min(map(place, one.over)) > min(map(place, other.over))

    # A long row is cut into pieces that each keep their own sums, which these would not allow.
    whole = {rows_of(step) for step in steps if _needs_whole_row(step)}
    chosen: dict[k.Step, Rows] = {}
    across: dict[Rows, frozenset[str]] = {}
    hosts = {
        step: own for step, own in rows.items() if own not in whole and own.are_innermost(temporaries.op)
    }
    for step in (each for each in movable if _reads_each_term(temporaries.op, each)):
        for other, host in hosts.items():
            crosses = host.domain == rows[step].domain and step.over <= host.outer
            # Of two sums that cross, that over the earlier axis moves.
            stays = crosses and (other not in movable or starts_later(other, step))
            shares = stays and other_passes(step, host) <= other_passes(other, host)
            if shares and other not in chosen and across.setdefault(host, step.over) == step.over:
                chosen.setdefault(step, host)
    return chosen
