"""Seeded random ops that always check, and need no `Construct`. Those of `random_constructs.py` do.

    source = random_source(range(20), reductions=False)   # ops named op0 … op19
    model = model_of(source)

`random_cases.py` makes calls for them.
"""

import random
from typing import NamedTuple

from opdsl.model import FUNCTIONS, DType
from opdsl.model.functions import Rule
from opdsl.testing.emitting import model_of as model_of

DRAWN_FUNCTIONS = [name for name, row in FUNCTIONS.items() if row.rule is not Rule.RANDOM]
DTYPES = [dtype for dtype in DType if dtype.is_computable]
COMMON = [DType.F32] * 6 + [DType.F16, DType.BF16, DType.I32, DType.I32, DType.I64]


def op_of(source):
    (op,) = model_of(source).ops
    return op


def random_source(seeds, **features):
    return "\n".join(random_op(seed, **features) for seed in seeds)


def random_op(seed, *, reductions=True, gathers=True, dtypes=None):
    """The text of the op `op{seed}`, which has one instance."""
    return Author(seed, reductions, gathers, dtypes or DTYPES + COMMON).op()


def kind_of(dtype):
    return "float" if dtype.is_float else "integer" if dtype.is_integer else "bool"


class Term(NamedTuple):
    text: str
    axes: frozenset
    kind: str
    weak: bool = False
    """Whether it may be made of constants, which have to fit the type that they meet."""


class Tensor(NamedTuple):
    name: str
    dtype: DType
    dimensions: tuple
    """Tuples of axes; `("...",)` comes first if at all."""
    optional: bool = False
    mutable: bool = False

    @property
    def axes(self):
        return [axis for dimension in self.dimensions for axis in dimension]


class Author:
    races = False
    """Whether a `mut` tensor may be read at other positions than it is written."""

    def __init__(self, seed, reductions, gathers, dtypes):
        self.rng = rng = random.Random(seed)
        self.name, self.reductions, self.gathers, self.dtypes = f"op{seed}", reductions, gathers, dtypes
        self.constant = {axis: rng.choice([2, 2, 2, 3, 4, 9]) for axis in ("h", "p") if rng.random() < 0.4}
        self.extents = self.constant | ({"g": "group"} if rng.random() < 0.2 else {})
        self.axes = ["..."] * (rng.random() < 0.6) + ["a", "b", "c"][: rng.randint(0, 3)] + [*self.extents]
        self.inputs, self.named, self.statements = [], [], []
        self.old_names = {}
        """For the `mut` tensors that are written already."""
        self.attributes = {f"s{n}": rng.choice(dtypes) for n in range(rng.randint(0, 2))}

    def chance(self, probability):
        return self.rng.random() < probability

    def ordered(self, axes):
        return [axis for axis in self.axes if axis in axes]

    def subset(self, axes, probability):
        return [axis for axis in self.ordered(axes) if self.chance(probability)]

    def dimensions(self, axes):
        """Any order and grouping that leaves at most one unknown in each dimension."""
        named = [axis for axis in axes if axis != "..."]
        if self.chance(0.5):
            self.rng.shuffle(named)
        dimensions = []
        for axis in named:
            if (
                dimensions
                and sum(a not in self.extents for a in (*dimensions[-1], axis)) < 2
                and self.chance(0.5)
            ):
                dimensions[-1] += (axis,)
            else:
                dimensions.append((axis,))
        if self.chance(0.1) and len(dimensions) < 4:
            dimensions.insert(self.rng.randint(0, len(dimensions)), ())
        return (*[("...",)] * ("..." in axes), *dimensions)

    def op(self):
        rng = self.rng
        for n in range(rng.randint(1, 4)):
            # The first has every axis and is required, so it fixes every extent.
            dimensions = self.dimensions(self.subset(self.axes, 0.6 if n else 1))
            optional, mutable = n > 0 and self.chance(0.25), self.chance(0.2)
            self.inputs.append(Tensor(f"x{n}", rng.choice(self.dtypes), dimensions, optional, mutable))
        results = []
        for n in range(rng.choice([1, 1, 2, 3] + [0, 0] * any(x.mutable for x in self.inputs))):
            twin = rng.choice([self.inputs[0], *self.inputs])
            if self.chance(0.5):
                # It has the type of an input, so it may be passed as the very same view.
                dtype, dimensions = twin.dtype, twin.dimensions
            else:
                kept = self.subset(self.axes, 0.6 if self.reductions or self.gathers else 0.9)
                dtype, dimensions = rng.choice(self.dtypes), self.dimensions(kept)
            results.append(Tensor(f"y{n}", dtype, dimensions, self.chance(0.15)))
        targets = results + [x for x in self.inputs if x.mutable]
        for target in rng.sample(targets, len(targets)):
            for _ in range(rng.choice([0, 0, 1, 2])):
                term = self.term(rng.choice([set(target.axes), set(self.axes)]), 2)
                self.statements.append(f"let v{len(self.named)} = {term.text}")
                self.named.append(term._replace(text=f"v{len(self.named)}"))
            if target.mutable:
                self.statements.append(f"let old_{target.name} = {target.name}")
            self.write(target, {})
            if target.mutable:
                self.old_names[target.name] = f"old_{target.name}"
            if target in results:
                self.named.append(self.whole(target))
        parameters = [self.declare(x) for x in self.inputs] + [
            f"{n}: {t}" for n, t in self.attributes.items()
        ]
        parameters += ["group: i32"] * ("g" in self.extents)
        arrow = f" -> ({', '.join(map(self.declare, results))})" if results else ""
        body = "".join(f"    {statement}\n" for statement in self.statements)
        return f"op {self.name}({', '.join(parameters)}){arrow} {{\n{body}}}\n"

    def declare(self, tensor):
        def spell(dimension):
            axes = [f"{a}: {self.extents[a]}" if a in self.extents else a for a in dimension]
            return f"({', '.join(axes)})" if len(axes) > 1 else "".join(axes) or "1"

        shape = ", ".join(map(spell, tensor.dimensions))
        return f"{'mut ' * tensor.mutable}{tensor.name}: {tensor.dtype}[{shape}]{'?' * tensor.optional}"

    def write(self, target, fixed):
        """Writes a slice of the target, as a whole or in further slices."""
        free = [axis for axis in target.axes if axis not in fixed]
        sliceable = [axis for axis in free if self.constant.get(axis, 99) <= (3 if fixed else 9)]
        if sliceable and self.chance(0.4):
            axis = self.rng.choice(sliceable)
            for position in range(self.constant[axis]):
                if position == 0 or not target.mutable or self.chance(0.8):
                    self.write(target, fixed | {axis: position})
            return
        term = self.term(set(free), 1 if len(fixed) > 1 else self.rng.randint(1, 3), kind_of(target.dtype))
        if (term.kind == "float" or term.weak) and target.dtype.is_integer:
            term = term._replace(text=f"cast({term.text}, {target.dtype})")
        subscripts = ", ".join(f"{axis} = {position}" for axis, position in fixed.items())
        self.statements.append(f"{target.name}{f'[{subscripts}]' if fixed else ''} = {term.text}")

    def term(self, room, depth, likely=None):
        """An expression with no axes beyond `room`."""
        rng = self.rng
        if depth == 0:
            return self.leaf(room)
        choice = rng.random()
        if choice < 0.25 and self.reductions and self.axes:
            over = set(self.subset(self.axes, 0.3)) or {rng.choice(self.axes)}
            operand = self.term(room | over, depth - 1)
            return self.reduce(operand, operand.axes & over)
        if choice < 0.32 and self.constant:
            axis = rng.choice([*self.constant])
            operand = self.term(room | {axis}, depth - 1)
            return self.slice(operand, axis, rng.randrange(self.constant[axis]))
        if choice < 0.4:
            operand, dtype = self.term(room, depth - 1), rng.choice(self.dtypes)
            return Term(f"cast({operand.text}, {dtype})", operand.axes, kind_of(dtype))
        usual = ["add", "subtract", "multiply"] if likely != "bool" else ["less", "equal"]
        function = FUNCTIONS[
            rng.choice(usual if self.chance(0.55) else [*DRAWN_FUNCTIONS, "where", "max", "fma", "fma"])
        ]
        return self.call(
            function,
            [self.term(room, rng.randint(0, depth - 1) if n else depth - 1) for n in range(function.arity)],
        )

    def call(self, function, operands):
        conditions = {Rule.LOGIC: function.arity, Rule.SELECT: 1}.get(function.rule, 0)
        operands = [self.as_bool(o) for o in operands[:conditions]] + operands[conditions:]
        if function.rule in (Rule.BITWISE, Rule.SHIFT):
            operands = [self.as_integer(o) if o.kind == "float" else o for o in operands]
        kinds = [operand.kind for operand in operands[conditions:]]
        kinds += {Rule.ARITHMETIC: ["integer"], Rule.SHIFT: ["integer"], Rule.FLOAT: ["float"]}.get(
            function.rule, []
        )
        kind = max(["bool", *kinds], key=["bool", "integer", "float"].index)
        texts = [operand.text for operand in operands]
        weak = all(operand.weak for operand in operands[conditions:])
        if weak and function.rule not in (Rule.LOGIC, Rule.SELECT):
            # Arithmetic on constants alone could leave every range.
            dtype = {"bool": "bool", "integer": "i32", "float": "f32"}[operands[0].kind]
            texts[0], weak = f"cast({texts[0]}, {dtype})", False
        if function.operator is None:
            text = f"{function.name}({', '.join(texts)})"
        else:
            text = f"({' '.join([*texts[:-1], function.operator, texts[-1]])})"
        axes = frozenset().union(*(operand.axes for operand in operands))
        return Term(text, axes, "bool" if function.rule in (Rule.COMPARE, Rule.CLASSIFY) else kind, weak)

    def as_bool(self, term):
        return term if term.kind == "bool" else Term(f"({term.text} > 0)", term.axes, "bool")

    def as_integer(self, term):
        dtype = self.rng.choice(["i32", "i64"])
        return term if term.kind == "integer" else Term(f"cast({term.text}, {dtype})", term.axes, "integer")

    def reduce(self, term, over):
        if not over:
            return term
        function = self.rng.choice(
            ["sum"] * 5 + ["amax", "amax", "amin", "mean", "mean", "prod", "any", "all"]
        )
        term = self.as_bool(term) if function in ("any", "all") else term
        kind = "integer" if function in ("sum", "prod") and term.kind == "bool" else term.kind
        axes = ", ".join(self.ordered(over))
        text = f"{function}({term.text}, {f'({axes})' if len(over) > 1 else axes})"
        return Term(text, term.axes - set(over), "float" if function == "mean" else kind)

    def slice(self, term, axis, position):
        if axis not in term.axes:
            return term
        return Term(f"{term.text}[{axis} = {position}]", term.axes - {axis}, term.kind)

    def leaf(self, room):
        for _ in range(4):
            choice = self.rng.random()
            if choice < 0.3 and self.named:
                term = self.fit(self.rng.choice(self.named), room)
            elif choice < 0.85:
                term = self.fit(self.read(self.rng.choice(self.inputs), room), room)
            else:
                break
            if term:
                return term
        return self.scalar(room)

    def fit(self, term, room):
        """Rids a term of the axes that have no room, or gives None."""
        for axis in self.ordered(term.axes - room):
            if axis in self.constant and (not self.reductions or self.chance(0.6)):
                term = self.slice(term, axis, self.rng.randrange(self.constant[axis]))
            elif axis != "..." and self.may_slice_anywhere and axis not in self.constant and self.chance(0.3):
                term = self.slice(term, axis, self.rng.choice([0, 0, 1, 5, 2]))
        return self.reduce(term, term.axes - room) if self.reductions or term.axes <= room else None

    @property
    def may_slice_anywhere(self):
        return self.gathers and (self.races or not any(tensor.mutable for tensor in self.inputs))

    def whole(self, tensor, subscripts=(), axes=None):
        text = self.old_names.get(tensor.name, tensor.name) + (
            f"[{', '.join(subscripts)}]" if subscripts else ""
        )
        axes, kind = frozenset(tensor.axes if axes is None else axes), kind_of(tensor.dtype)
        if tensor.optional:
            text = f"({text} ?? {'true' if kind == 'bool' else 1})"
        return Term(text, axes, kind)

    def read(self, tensor, room):
        subscripts, kept, brought = [], set(tensor.axes), set()
        for axis in tensor.axes:
            if axis in self.constant and self.chance(0.3):
                subscripts.append(f"{axis} = {self.rng.randrange(self.constant[axis])}")
            elif (
                axis != "..."
                and self.gathers
                and (self.races or not tensor.mutable)
                and self.chance(0.1 if axis in room else 0.3)
            ):
                index = self.index(room)
                subscripts.append(f"{axis} = {index.text}")
                brought |= index.axes
            else:
                continue
            kept.remove(axis)
        return self.whole(tensor, subscripts, kept | brought)

    def index(self, room):
        """Never a bare literal, which has to be in range."""
        if (named := self.ordered(room - {"..."})) and self.chance(0.6):
            axis = self.rng.choice(named)
            form = self.rng.choice(["index({0}) // 2", "index({0}) - 1", "size({0}) - 1 - index({0})"])
            return Term(form.format(axis), frozenset([axis]), "integer")
        term = self.fit(self.whole(self.rng.choice(self.inputs)), room) or self.scalar(room)
        return Term(f"cast({term.text}, i32)", term.axes, "integer")

    def scalar(self, room):
        rng, nothing = self.rng, frozenset()
        dtype = rng.choice(self.dtypes)
        options = [Term(text, nothing, "integer", True) for text in ("1", "(1 << 1)", "(-3)")]
        options += [
            Term(text, nothing, "float", True) for text in ("0.5", "(10 ** -1)", "(-192 / (highest(i8) + 1))")
        ]
        options += [Term(f"{rng.choice(['highest', 'lowest'])}({dtype})", nothing, kind_of(dtype), True)]
        options += [Term(name, nothing, kind_of(dtype)) for name, dtype in self.attributes.items()] * 4
        options += [Term(f"present({x.name})", nothing, "bool") for x in self.inputs if x.optional]
        options += [Term(f"size({axis})", nothing, "integer") for axis in self.axes]
        options += [Term(f"index({a})", frozenset([a]), "integer") for a in self.ordered(room - {"..."})] * 2
        return rng.choice(options)
