"""The hard cases that follow from an op's signature, and from the structure of its body."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from attrs import evolve

from opdsl.model import DType, Formula, Instance, Op
from opdsl.model.body import Size
from opdsl.model.checks import ShapeError
from opdsl.runtime.target import Number
from opdsl.verify.case import points
from opdsl.verify.patterns import Pattern
from opdsl.verify.recipes import Recipe, View, free_extents, leading_room
from opdsl.verify.roles import Roles
from opdsl.verify.samples import Data
from opdsl.verify.structure import Structure
from opdsl.verify.traps import Trap, traps_for

ELEMENTS = 1 << 18
"""The usual bound on the product of a case's extents."""
_WORK = 1 << 26
"""The points of all cases of an instance together. Only large constant extents come near it."""

_LENGTHS = {0: Data.NORMAL, 1: Data.NORMAL, 7: Data.NORMAL, 33: Data.WHOLE, 100: Data.NORMAL, 256: Data.WHOLE}
_LENGTHS |= {1031: Data.WHOLE, 4096: Data.NORMAL, 3420: Data.NORMAL, 32771: Data.WHOLE}
"""Below, at and past the lengths of a vector, a wave and a workgroup; and a row that is split among those."""
_BROADCASTS = [(True, False, True), (True, True, False), (False, True, False), (True,), (False,), ()]


def recipes(op: Op, instance: Instance, elements: int = ELEMENTS) -> list[Recipe]:
    """The simplest come first. Extents are halved where their product would pass `elements`."""
    catalogue = _Catalogue(op, instance)
    constant = op.constant_size((axis.name for axis in op.axes), 1)
    room = max(elements // constant, min(elements, 2))
    kinds = [catalogue.shapes(), catalogue.values(), catalogue.views(), catalogue.arguments()]
    kinds += [catalogue.attributes(), catalogue.traps(), catalogue.positions()]
    shrunk = ([evolve(each, sizes=_shrunk(each.sizes, room)) for each in kind] for kind in kinds)
    most = 4 * max(elements, constant * room, ELEMENTS // 16)
    return _affordable(
        op, [[found for each in kind if (found := _fitted(op, each, most))] for kind in shrunk]
    )


def _fitted(op: Op, recipe: Recipe, most_points: int) -> Recipe | None:
    """Changes the sizes until the computed extents are positive and not too large. One that is 0 stays so."""
    computed = [axis.name for axis in op.axes if isinstance(axis.extent, Formula | Size)]
    valid = None
    for sizes in _nearby(recipe.sizes) if computed else [recipe.sizes]:
        with contextlib.suppress(ShapeError):
            extents = (changed := evolve(recipe, sizes=sizes)).extents(op)[1]
            if (
                computed
                and points(op, {axis: max(extent, 1) for axis, extent in extents.items()}) > most_points
            ):
                continue
            if 0 in sizes or all(extents[axis] for axis in computed):
                return changed
            valid = valid or changed
    return valid


def _nearby(sizes: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The sizes; then larger ones, each in turn and all; then smaller ones. An odd one stays odd."""
    yield sizes
    places = range(len(sizes))
    for power, chosen in itertools.product(range(1, 13), [*([place] for place in places), places]):
        yield tuple(
            (size << power) + size % 2 if place in chosen else size for place, size in enumerate(sizes)
        )
    while max(sizes, default=0) > 1:
        yield (sizes := _halved(sizes))


def _affordable(op: Op, kinds: list[list[Recipe]]) -> list[Recipe]:
    """The kinds take turns until the work is spent."""
    turns = [recipe for turn in itertools.zip_longest(*kinds) for recipe in turn if recipe]
    spent = itertools.accumulate((points(op, recipe.extents(op)[1]) for recipe in turns), initial=0)
    chosen = {id(recipe) for recipe, before in zip(turns, spent, strict=False) if before < _WORK}
    return [recipe for kind in kinds for recipe in kind if id(recipe) in chosen]


def covering_instances(op: Op) -> list[Instance]:
    """A few instances, among which each type parameter takes each of its dtypes."""
    count = max((len(variable.dtypes) for variable in op.type_parameters), default=1)
    return [
        Instance(
            tuple(
                (v.name, v.dtypes[(turn + place) % len(v.dtypes)])
                for place, v in enumerate(op.type_parameters)
            )
        )
        for turn in range(count)
    ]


def _attribute_values(dtype: DType) -> list[Number]:
    if dtype.is_float:
        return [-0.7, 0.0, -0.0, 1000.1, math.inf, math.nan]
    if dtype.is_integer:
        return list(dict.fromkeys(max(n, dtype.lowest) for n in (0, 1, -1, -3, dtype.lowest, dtype.highest)))
    return [False, True]


def _shrunk(sizes: tuple[int, ...], elements: int) -> tuple[int, ...]:
    while math.prod(sizes) > elements:
        sizes = _halved(sizes)
    return sizes


def _halved(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The longest is halved. An odd extent stays odd."""
    place = sizes.index(size := max(sizes))
    return (*sizes[:place], size // 2 | (size % 2 if size > 3 else 0), *sizes[place + 1 :])


class _Catalogue:
    def __init__(self, op: Op, instance: Instance) -> None:
        self.op = op
        self.instance = instance
        self.structure = Structure(op, instance)
        self.named = free_extents(op)
        self.room = leading_room(op)
        self.aligned = self.sizes(3, 4, 64)
        self.ragged = self.sizes(2, 5, 37)

    def sizes(self, *last: int, rank: int | None = None) -> tuple[int, ...]:
        """Sizes that end as given. Unless `rank` says otherwise, `...` takes what the named axes leave."""
        rank = max(len(last) - len(self.named), 1) if rank is None else rank
        count = min(rank, self.room) + len(self.named)
        return ((2,) * count + last)[len(last) :]

    def shapes(self) -> Iterator[Recipe]:
        small = self.sizes(2, 3, rank=1 if self.named else 2)
        yield Recipe("small", small)
        yield Recipe("aligned", self.aligned)
        places = ["..."] * (len(small) - len(self.named)) + self.named
        for place, axis in enumerate(places):
            for length, data in _LENGTHS.items():
                sizes = (*small[:place], length, *small[place + 1 :])
                yield Recipe(f"`{axis}` of extent {length}", sizes, data)
        yield Recipe("many short rows", self.sizes(1027, 8), Data.WHOLE)
        yield Recipe("many long rows", self.sizes(130, 1024), Data.WHOLE)
        if self.room:
            yield Recipe("no leading dimensions", self.sizes(2, 5, rank=0))
            views = {self.op.tensors[0].name: View.COLUMN_MAJOR}
            yield Recipe("the highest rank", self.sizes(3, 2, rank=self.room), views=views)

    def values(self) -> Iterator[Recipe]:
        for data in (Data.POSITIVE, Data.FAR, Data.TINY, Data.SPECIAL, Data.BITS):
            for sizes in (self.sizes(5, 8, 3), self.sizes(2, 8, 136)):
                yield Recipe(f"{data} values", sizes, data)

    def stretched(self, length: int, others: int) -> Iterator[tuple[int, ...]]:
        """Sizes in which each in turn is long."""
        count = len(self.sizes(rank=1))
        return (tuple(length if place == long else others for place in range(count)) for long in range(count))

    def positions(self) -> Iterator[Recipe]:
        dtypes = {tensor.name: self.instance.resolve(tensor.element) for tensor in self.op.inputs}
        if any(dtypes[name].is_integer for name in Roles(self.structure).spans.keys() & dtypes):
            for pattern in Pattern:
                for sizes in (self.sizes(*[6] * len(self.named)), *self.stretched(264, 3)):
                    data = Data.NORMAL if max(sizes, default=0) < 9 else Data.WHOLE
                    yield Recipe(str(pattern), sizes, data, pattern)

    def traps(self) -> Iterator[Recipe]:
        structure = self.structure
        for trap in traps_for(structure):
            for sizes in (self.sizes(4, 16, 7), self.sizes(1, 6, 760), self.sizes(2, 32, 1)):
                yield Recipe(str(trap), sizes, trap)
            if trap in (Trap.PEAKS, Trap.SHARES, Trap.CARRIES):
                for sizes in itertools.chain(self.stretched(600, 5), self.stretched(20011, 3)):
                    yield Recipe(str(trap), sizes, trap)
        # Only a wide type has a narrower one on its way to a float. A tie must reach that point as it is.
        if any(of.size > 2 * to.size or of.is_integer for of, to in structure.narrowings()):
            names = [each.name for each in self.op.parameters if each.name not in self.named]
            for tensor, neutral in itertools.product(self.op.inputs if len(names) > 1 else (), (0, 1)):
                filled = {name: neutral for name in names if name != tensor.name}
                yield Recipe(
                    f"{Trap.MIDPOINTS} in `{tensor.name}`", self.ragged, Trap.MIDPOINTS, filled=filled
                )

    def attributes(self) -> Iterator[Recipe]:
        for each in self.op.attributes:
            dtype = self.instance.resolve(each.element)
            if each.name not in self.named:
                for value in _attribute_values(dtype):
                    yield Recipe(f"`{each.name}` = {value}", self.ragged, filled={each.name: value})

    def views(self) -> Iterator[Recipe]:
        tensors = self.op.tensors
        for view in View:
            if view in (View.FAR_PLANES, View.FAR_ROWS):
                sizes, every = self.sizes(5, 5, 5, 8), dict.fromkeys((each.name for each in tensors), view)
                yield Recipe("offsets past 2 ** 32", sizes, Data.WHOLE, Pattern.DISTINCT, every)
                continue
            able = [t.name for t in tensors if view is not View.EXPANDED or t not in self.op.written]
            title = view.name.lower().replace("_", " ")
            is_permuted = view in (View.TRANSPOSED, View.COLUMN_MAJOR)
            for name in able:
                sizes = self.sizes(2, 72, 64) if is_permuted else self.aligned
                yield Recipe(f"`{name}` {title}", sizes, Data.WHOLE, views={name: view})
                if is_permuted:
                    yield Recipe(f"`{name}` {title}, with tails", self.sizes(2, 67, 35), views={name: view})
            yield Recipe(f"all {title}", self.ragged, views=dict.fromkeys(able, view))

    def arguments(self) -> Iterator[Recipe]:
        op = self.op
        having = [tensor for tensor in op.inputs if tensor.shape.leading]
        for tensor, kept in itertools.product(having if len(having) > 1 else [], _BROADCASTS):
            if not tensor.mutable:
                for sizes in (self.sizes(2, 3, 5, rank=3), self.sizes(4, 8, 128, rank=3)):
                    yield Recipe(f"`{tensor.name}` broadcast", sizes, kept={tensor.name: kept})
        for tensor in op.tensors:
            if tensor.optional or tensor in op.results:
                for sizes in (self.ragged, self.aligned):
                    yield Recipe(f"`{tensor.name}` not passed", sizes, omitted=frozenset([tensor.name]))
        for result, source in itertools.product(op.results, op.inputs):
            dtypes = {self.instance.resolve(tensor.element) for tensor in (result, source)}
            if op.may_share(result, source) and len(dtypes) == 1:
                for sizes in (self.ragged, self.sizes(3, 2048)):
                    yield Recipe(
                        f"`{result.name}` in `{source.name}`", sizes, shared={result.name: source.name}
                    )
        if defaults := {each.name: each.default for each in op.attributes if each.default is not None}:
            usual = {name: value for name, value in defaults.items() if isinstance(value, int)}
            sizes = self.sizes(3, *(usual.get(name, 6) for name in self.named))
            optional = frozenset(tensor.name for tensor in op.inputs if tensor.optional)
            for omitted in dict.fromkeys([frozenset[str](), optional]):
                yield Recipe("defaults", sizes, omitted=omitted, use_defaults=True)
