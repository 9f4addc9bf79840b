"""Which values of a body the language's section on arithmetic lets a back end compute in another way."""

from opdsl.model import FUNCTIONS, REDUCTIONS, DType
from opdsl.model import body as nodes
from opdsl.model.functions import Trait
from opdsl.verify.errors import RELATIVE_ERRORS
from opdsl.verify.structure import Structure

_STEPS = [name for name, row in FUNCTIONS.items() if Trait.STEP in row.traits]
_REGROUPED = [name for name, row in REDUCTIONS.items() if row.regroups]


def loose_quotients(structure: Structure) -> set[nodes.ValueId]:
    """Those that may go through a bare reciprocal: an operand is inexact already, and they reach no step."""
    inexact = structure.calls(*_REGROUPED, *RELATIVE_ERRORS)
    places = range(len(structure.body.values))
    for place in places:
        if inexact.intersection(_sources(structure.body, place)):
            inexact.add(place)
    reach_a_step = structure.calls(*_STEPS) | {v for v, dtype in structure.roundings() if _is_coarse(dtype)}
    for place in reversed(places):
        if place in reach_a_step:
            reach_a_step.update(_sources(structure.body, place))
    return (structure.calls("divide") & inexact) - reach_a_step


def fusable_products(structure: Structure) -> dict[nodes.ValueId, nodes.ValueId]:
    """By float sum or mean, the product that it may take unrounded. Any other use gets it rounded."""
    products, types = structure.calls("multiply"), structure.types
    terms = {place: _sources(structure.body, place)[0] for place in structure.calls("sum", "mean")}
    return {
        p: term for p, term in terms.items() if term in products and types[term].result is types[p].result
    }


def centres(structure: Structure) -> set[nodes.ValueId]:
    """The means in `v - mean(v, d)`, which must be exact on a constant row."""
    means, body = structure.calls("mean"), structure.body
    pairs = (_sources(body, place) for place in structure.calls("subtract"))
    same = nodes.value_numbers(body)
    return {mean for value, mean in pairs if mean in means and same[_sources(body, mean)[0]] == same[value]}


def _is_coarse(dtype: DType) -> bool:
    return dtype.is_integer or dtype.size == 1


def _sources(body: nodes.Body, place: nodes.ValueId) -> tuple[nodes.ValueId, ...]:
    if isinstance(node := body.values[place].node, nodes.Stored):
        return tuple(write.value for write in body.writes if write.tensor == node.tensor)
    return nodes.operands_of(node)
