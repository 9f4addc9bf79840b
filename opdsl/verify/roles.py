"""What a body uses its inputs for, which says what values are valid or telling in them."""

import math
from collections.abc import Iterator, Mapping

from opdsl.model import body as nodes
from opdsl.model.functions import FUNCTIONS, Trait
from opdsl.verify.structure import Structure

_NEVER_NEGATIVE = tuple(name for name, row in FUNCTIONS.items() if Trait.NEVER_NEGATIVE in row.traits)


class Roles:
    """Of one instance."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.weights: set[str] = set()
        """The tensors and attributes that give `cutoff` its weights, which must not be negative."""
        self.spans: dict[str, list[set[str]]] = {}
        """For each that gives positions or counts, the axes that it picks among, in each of its uses."""
        for positions in self.subscripts():
            feeding = {axis: self.inputs_of(position) for axis, position in positions}
            for name in set().union(*feeding.values()):
                self.spans.setdefault(name, []).append({axis for axis in feeding if name in feeding[axis]})
        for _, node in structure.of_kind(nodes.Reduce):
            if node.function == "cutoff":
                self.weights |= self.inputs_of(node.operands[1], _NEVER_NEGATIVE)
                for name in self.inputs_of(node.operands[2]):
                    self.spans.setdefault(name, []).append(set(node.over))

    def reach(self, name: str, extents: Mapping[str, int]) -> int | None:
        """How many positions an integer input can name, if that is what it does."""
        return max(
            (math.prod(extents[axis] for axis in axes) for axes in self.spans.get(name, ())), default=None
        )

    def subscripts(self) -> Iterator[nodes.Positions]:
        body = self.structure.body
        yield from (v.node.gathered for v in body.values if isinstance(v.node, nodes.Load | nodes.Gather))
        yield from (write.scattered for write in body.writes)

    def inputs_of(self, place: nodes.ValueId, not_through: tuple[str, ...] = ()) -> set[str]:
        """Those whose values flow into a value. Positions and selections only choose among values."""
        found, waiting, seen = set(), [place], self.structure.selections()
        while waiting:
            if (place := waiting.pop()) in seen:
                continue
            seen.add(place)
            match node := self.structure.body.values[place].node:
                case nodes.Load(name) | nodes.Attribute(name):
                    found.add(name)
                case nodes.Gather():
                    waiting.append(node.operand)
                case _ if getattr(node, "function", None) not in not_through:
                    waiting += self.structure.sources(place)
        return found
