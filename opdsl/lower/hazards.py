"""Which stores must keep their order, and which reads they could disturb."""

from collections.abc import Sequence

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.polynomials import Sizes
from opdsl.lower.rewriting import reached
from opdsl.lower.temporaries import Temporaries


class Hazards:
    """Answers which accesses of one op may meet in memory."""

    def __init__(self, temporaries: Temporaries) -> None:
        assert temporaries.op.body is not None
        self.op = temporaries.op
        self.temporaries = temporaries
        self.sizes = Sizes(self.op)
        self.scattered = {
            each.name for each in self.op.results if temporaries.op.body.is_scattered(each.name)
        }

    def is_read_back(self, access: k.Access) -> bool:
        """Whether a load sees all stores to it. That of an input sees none."""
        return self.temporaries.holds(access) or access.tensor in self.scattered

    def is_early(self, store: k.Store) -> bool:
        """Whether no input can be in its memory, and later steps may need it."""
        return self.is_read_back(store.access)

    def turns(self, stores: Sequence[k.Store]) -> list[int]:
        """For each store, how many rounds of stores to the same tensor must end before it."""
        turns: list[int] = []
        by_tensor: dict[str, list[tuple[k.Store, int]]] = {}
        for store in stores:
            earlier = by_tensor.setdefault(store.access.tensor, [])
            turns.append(max((turn + self.collide([each], [store]) for each, turn in earlier), default=0))
            earlier.append((store, turns[-1]))
        return turns

    def collide(self, earlier: Sequence[k.Store], later: Sequence[k.Store]) -> bool:
        """Whether two of them may write one element."""
        return any(
            a.access.tensor == b.access.tensor and not self.are_independent(a, b)
            for a in earlier
            for b in later
        )

    def are_independent(self, a: k.Store, b: k.Store) -> bool:
        if _disjoint(a.access, b.access) or is_broadcast_sum(a.value) or is_broadcast_sum(b.value):
            return True
        if not (isinstance(a, k.Scatter) and isinstance(b, k.Scatter)):
            return False
        both_add = a.update is b.update is k.Update.ADD_ATOMICALLY and not a.access.dtype.is_float
        return (
            both_add
            or self.lie_apart(a, b)
            or (a.axes == b.axes and _is_in_place(a, b) and _is_in_place(b, a))
        )

    def lie_apart(self, a: k.Scatter, b: k.Scatter) -> bool:
        """Whether their affine positions along some axis never meet."""
        theirs = dict(zip(b.indexed, b.affine, strict=True))
        for axis, one in zip(a.indexed, a.affine, strict=True):
            if (
                one
                and (other := theirs.get(axis))
                and self.sizes.linear(one).avoids(self.sizes.linear(other), axis, self.sizes)
            ):
                return True
        return False

    def hits(self, read: k.Load | k.Gather, earlier: Sequence[k.Store], own: Sequence[k.Store]) -> list[str]:
        """The tensors of the stores that may change what a read of an input sees."""
        if self.is_read_back(read.access):
            return []
        found = [store for store in earlier if self.may_hit(store.access, read.access)]
        near = [store for store in own if self.may_hit(store.access, read.access)]
        # In its own stage, only the work-item that stores an element may load it. A row that is stored
        # along its length may be shared among workgroups, and each of those loads the row's own values.
        widest = max((store.axes for store in own), key=len)
        is_alone = all(store.axes == read.axes == widest for store in near)
        if isinstance(read, k.Gather):
            is_own = all(isinstance(store, k.Scatter) for store in near) and any(
                _same(each, read) for each in near
            )
        else:
            is_own = not any(isinstance(store, k.Scatter) and store.indexed for store in near)
        return list(
            dict.fromkeys(store.access.tensor for store in found + near * (not (is_alone and is_own)))
        )

    def may_hit_an_input(self, store: k.Store) -> bool:
        return any(self.may_lie_in(store.access, each.name) for each in self.op.inputs)

    def may_hit(self, store: k.Access, load: k.Access) -> bool:
        return self.may_lie_in(store, load.tensor) and not _disjoint(store, load)

    def may_lie_in(self, store: k.Access, tensor: str) -> bool:
        """Whether a store may go to the memory of an input."""
        if self.temporaries.holds(store):
            return False
        target, source = self.op.parameter(store.tensor), self.op.parameter(tensor)
        return target is source or (not target.mutable and self.op.may_share(target, source))


def _disjoint(a: k.Access, b: k.Access) -> bool:
    return any(dict(b.fixed).get(axis, position) != position for axis, position in a.fixed)


def _same(store: k.Store, read: k.Gather) -> bool:
    if not isinstance(store, k.Scatter) or (store.access, store.indexed) != (read.access, read.indexed):
        return False
    pairs = zip(store.positions, read.operands, store.affine, read.affine, strict=True)
    return all(a is b or (first is not None and first == second) for a, b, first, second in pairs)


def _is_in_place(store: k.Scatter, other: k.Scatter) -> bool:
    """Whether its tensor is also read through its positions, which the language then takes to be distinct."""
    is_other = store.positions != other.positions and store.update is k.Update.REPLACE
    return is_other and any(isinstance(s, k.Gather) and _same(store, s) for s in reached([store, other]))
