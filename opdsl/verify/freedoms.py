"""Which values of a body the language's section on arithmetic lets a back end compute in another way."""

from opdsl.model import FUNCTIONS, REDUCTIONS, SCANS, DType
from opdsl.model import body as nodes
from opdsl.model.functions import Trait
from opdsl.verify.errors import RELATIVE_ERRORS
from opdsl.verify.structure import Structure

_STEPS = [name for name, row in FUNCTIONS.items() if Trait.STEP in row.traits]
_REGROUPED = [name for name, row in (REDUCTIONS | SCANS).items() if row.regroups]


def loose_quotients(structure: Structure) -> set[nodes.ValueId]:
    """Those that may go through a bare reciprocal: an operand is inexact already, and they reach no step."""
    added = {write.tensor for write in structure.body.writes if write.adds}
    inexact = structure.calls(*_REGROUPED, *RELATIVE_ERRORS)
    inexact |= {
        p for p, node in structure.of_kind(nodes.Stored) if node.tensor in added and structure.is_float(p)
    }
    places = range(len(structure.body.values))
    for place in places:
        if inexact.intersection(structure.sources(place)):
            inexact.add(place)
    reach_a_step = structure.calls(*_STEPS) | structure.selections()
    reach_a_step |= {place for place, _ in structure.of_kind(nodes.ToBits)}
    reach_a_step |= {place for place, dtype in structure.roundings() if _is_coarse(dtype)}
    for place in reversed(places):
        if place in reach_a_step:
            reach_a_step.update(structure.sources(place))
    return (structure.calls("divide") & inexact) - reach_a_step


def centres(structure: Structure) -> dict[nodes.ValueId, nodes.ValueId]:
    """By each `v - mean(v, d)`, its mean, which must be exact on a constant row."""
    means, same = structure.calls("mean"), nodes.value_numbers(structure.body)
    differences = ((place, *structure.sources(place)) for place in structure.calls("subtract"))
    return {
        place: mean
        for place, value, mean in differences
        if mean in means and same[structure.sources(mean)[0]] == same[value]
    }


def spreads(structure: Structure) -> set[nodes.ValueId]:
    """The sums and means of `(v - mean(v, d)) ** 2`, which may be found in the same pass as that mean."""
    centred, same = centres(structure), nodes.value_numbers(structure.body)
    squares = set()
    for place in structure.calls("multiply", "power"):
        base, other = structure.sources(place)
        is_square = (
            structure.types[other].constant == 2
            if place in structure.calls("power")
            else same[base] == same[other]
        )
        if base in centred and is_square:
            squares.add(place)
    return {place for place in structure.calls("sum", "mean") if structure.sources(place)[0] in squares}


def updates_in_place(structure: Structure) -> dict[nodes.ValueId, list[nodes.Store]]:
    """By each gather from a `mut` tensor, the scatters that write that tensor through the same positions."""
    same = nodes.value_numbers(structure.body)

    def numbered(positions: nodes.Positions) -> dict[str, int]:
        return {axis: same[position] for axis, position in positions}

    found: dict[nodes.ValueId, list[nodes.Store]] = {}
    for place, load in structure.of_kind(nodes.Load):
        for write in structure.body.writes if load.gathered else ():
            if write.tensor == load.tensor and numbered(write.scattered) == numbered(load.gathered):
                found.setdefault(place, []).append(write)
    return found


def _is_coarse(dtype: DType) -> bool:
    return dtype.is_integer or dtype.bits <= 8
