"""Seeded random ops that compose scatters, selections, scans, windows, bits and random numbers."""

import contextlib
import itertools

from opdsl import SourceError
from opdsl.model import SCANS
from tests.support.random_ops import COMMON, DTYPES, Author, Term, kind_of, model_of

_EXTENTS = ["(size({}) + 1) // 2", "size({}) + 2", "min(size({}), 5)", "size({}) % 3 + 1"]


def random_composed_op(seed, *, dtypes=None):
    """The text of the op `op{seed}`, which has one instance. The few drafts that do not check are dropped."""
    for draft in itertools.count():
        author = _Composer(f"{seed}.{draft}", dtypes or DTYPES + 2 * COMMON)
        author.name = f"op{seed}"
        with contextlib.suppress(SourceError):
            model_of(source := author.op())
            return source


class _Composer(Author):
    races = True

    def __init__(self, seed, dtypes):
        super().__init__(seed, reductions=True, gathers=True, dtypes=dtypes)
        if "a" not in self.axes:
            self.axes.insert("..." in self.axes, "a")
        if self.chance(0.3):
            self.extents = self.extents | {"e": self.rng.choice(_EXTENTS).format("a")}
            self.axes.append("e")
        self.numbers = itertools.count()

    def dimensions(self, axes):
        """No extent is solved backwards, so `e` shares no dimension with the axis that it follows from."""
        return super().dimensions([axis for axis in axes if axis != "e"]) + (("e",),) * ("e" in axes)

    def named_among(self, axes):
        return self.ordered(set(axes) - {"..."})

    def term(self, room, depth, likely=None):
        if depth == 0 or self.chance(0.55):
            return super().term(room, depth, likely)
        axis = self.rng.choice(self.named_among(self.axes))
        forms = [self.gather, self.window, self.scan, self.scan, self.position, self.top, self.cutoff]
        return self.rng.choice([*forms, self.bits, self.noise, self.local_target])(room, depth - 1, axis)

    def along(self, room, depth, axis):
        """A term that has the axis."""
        term = self.term(room | {axis}, depth)
        if axis in term.axes:
            return term
        return self.call_text("({} + {})", term, self.fit(self.whole(self.inputs[0]), room | {axis}))

    def call_text(self, form, *terms, kind=None):
        latest = max(["integer", *(term.kind for term in terms)], key=["bool", "integer", "float"].index)
        axes = frozenset().union(*(term.axes for term in terms))
        return Term(form.format(*(term.text for term in terms)), axes, kind or latest)

    def local_axis(self):
        name = f"i{next(self.numbers)}"
        self.statements.append(f"let {name} = axis({self.rng.choice([1, 2, 3, 5])})")
        return name

    def gather(self, room, depth, axis):
        term, index = self.along(room, depth, axis), self.index(room)
        return Term(f"{term.text}[{axis} = {index.text}]", term.axes - {axis} | index.axes, term.kind)

    def window(self, room, depth, axis):
        term, i = self.along(room, depth, axis), self.local_axis()
        moving = self.subset(self.named_among(room), 0.7)[-1:]
        position = " + ".join(
            [*(f"{self.rng.choice([1, 1, 2])} * index({a})" for a in moving), f"index({i}) - 1"]
        )
        text = f"{self.rng.choice(['sum', 'amax'])}(({term.text} + 0)[{axis} = {position}], {i})"
        return Term(text, term.axes - {axis} | {*moving}, self.call_text("{}", term).kind)

    def scan(self, room, depth, axis):
        if not self.named_among(room):
            return self.position(room, depth, axis)
        axis, scan = self.rng.choice(self.named_among(room)), SCANS[self.rng.choice([*SCANS, "cumsum"])]
        terms = [self.term(room, 0) for _ in range(scan.arity - 1)] + [self.along(room, depth, axis)]
        kind = terms[0].kind if scan.name in ("cummax", "cummin") else None
        return self.call_text(f"{scan.name}({'{}, ' * scan.arity}{axis})", *terms, kind=kind)

    def over(self, term, axis):
        """The text of the axis, or of a tuple that has it; and the axes that are left."""
        axes = list(dict.fromkeys([axis, *self.subset(self.named_among(term.axes), 0.2)]))
        return f"({', '.join(axes)})" if axes[1:] else axis, term.axes - {*axes}

    def position(self, room, depth, axis):
        over, left = self.over(term := self.along(room, depth, axis), axis)
        return Term(f"{self.rng.choice(['argmax', 'argmin'])}({term.text}, {over})", left, "integer")

    def top(self, room, depth, axis):
        spare = self.subset(self.named_among(room - {axis}), 0.7)[-1:]
        term, k = self.along(room - {*spare}, depth, axis), spare[0] if spare else self.local_axis()
        over, left = self.over(term, axis)
        text, kind = f"argtopk({term.text}, {over}, {k})", "integer"
        if over == axis and self.chance(0.5):
            text, kind = f"{term.text}[{axis} = {text}]", term.kind
        return Term(text, left | {k}, kind) if spare else Term(f"amin({text}, {k})", left, kind)

    def cutoff(self, room, depth, axis):
        term = self.along(room, depth, axis)
        weights = (
            self.call_text("abs({})", self.along(room, 0, axis))
            if self.chance(0.6)
            else term._replace(text="1")
        )
        text = f"cutoff({term.text}, {weights.text}, {axis}, {self.rng.choice([0, 1, 3, 20])})"
        return Term(text, (term.axes | weights.axes) - {axis}, term.kind)

    def bits(self, room, depth, axis):
        term, dtype = self.term(room, depth), self.rng.choice([*DTYPES, "f4e2m1fn", "f4e2m1fn"])
        if term.kind == "float" or self.chance(0.3):
            return self.call_text(f"to_bits({{}}, {dtype})", term, kind="integer")
        kind = kind_of(dtype) if dtype in DTYPES else "float"
        return self.call_text(f"from_bits({{}}, {dtype})", self.as_integer(term), kind=kind)

    def noise(self, room, depth, axis):
        seed = self.as_integer(self.term(room, 0))
        return self.call_text("uniform({}, {})", seed, self.index(room), kind="float")

    def local_target(self, room, depth, axis):
        if not (axes := self.subset(self.named_among(room), 0.7)):
            return self.gather(room, depth, axis)
        name, dtype = f"z{next(self.numbers)}", self.rng.choice(COMMON)
        shape = f"({', '.join(axes)})" if axes[1:] else axes[0]
        self.statements.append(f"let {name} = zeros({dtype}, {shape})")
        self.scatter(name, dtype, axes, depth)
        return Term(name, frozenset(axes), kind_of(dtype))

    def write(self, target, fixed):
        if fixed or not self.named_among(target.axes) or self.chance(0.5):
            return super().write(target, fixed)
        for _ in range(self.rng.choice([1, 1, 2])):
            self.scatter(target.name, target.dtype, target.axes, self.rng.randint(0, 2), target.mutable)

    def scatter(self, name, dtype, axes, depth, is_readable=False):
        named = self.named_among(axes)
        chosen = self.subset(named, 0.3) or [self.rng.choice(named)]
        positions = {
            axis: self.index(set(self.axes if "..." in axes else self.named_among(self.axes)))
            for axis in chosen
        }
        term = self.term({*axes} - {*chosen} | {a for at in positions.values() for a in at.axes}, depth)
        place = f"{name}[{', '.join(f'{axis} = {at.text}' for axis, at in positions.items())}]"
        text = f"{place} - {term.text}" if is_readable and self.chance(0.3) else term.text
        text = f"cast({text}, {dtype})" if not dtype.is_float else text
        self.statements.append(f"{place} {self.rng.choice(['=', '+='])} {text}")
