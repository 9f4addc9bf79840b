"""Seeded ops in f64 that use every construct through which a gradient passes, and stay finite."""

import random
from typing import NamedTuple

AXES = ("...", "a", "h", "b")
EXTENTS = {"...": 6, "a": 4, "h": 2, "b": 3}
LEADING = (2, 3)

UNARY = [
    *(f"{name}({{0}})" for name in ("sin", "cos", "tanh", "erf", "sigmoid", "softplus", "abs", "detach")),
    *(f"{name}(sin({{0}}))" for name in ("exp", "exp2", "expm1")),
    *(f"{name}({{0}} * {{0}} + 0.5)" for name in ("log", "log2", "log1p", "sqrt", "rsqrt")),
    *("(-{0})", "({0} ** 3)", "({0} / 3)", "(0.3 * {0})", "(2.0 ** sin({0}))", "clamp({0}, -0.7, 0.9)"),
    "({0} + floor({0} + 0.31))",
]
BINARY = [
    *("({0} + {1})", "({0} - {1})", "({0} * {1})") * 3,
    *("({0} / (1.5 + sin({1})))", "max({0}, {1} + 0.1)", "min({0} - 0.1, {1})", "fma({0}, {1}, {0})"),
    *("where({0} > 0.2, {1}, {0})", "where({1} < 0.1, {0}, 0.5)", "atan2({0}, 2 + sin({1}))"),
    *("((1.5 + sin({0})) ** cos({1}))", "(({0} + 0.13) % (2 + sin({1})))"),
    "clamp({0}, sin({1}) - 1.1, 0.6 + cos({1}))",
]
ALONG = [
    *(f"{name}({{0}}, {{1}})" for name in ("cumsum", "cummax", "cummin")),
    *("cumprod(tanh({0}), {1})", "linear_scan(cos({0}), {0}, {1})", "({0} - mean({0}, {1}))"),
    *("softmax({0}, {1})", "log_softmax({0}, {1})", "({0} * rsqrt(mean({0} * {0}, {1}) + 0.1))"),
]
REDUCTIONS = ["sum({0}, {1})"] * 3 + [
    f"{name}({{0}}, {{1}})" for name in ("mean", "amax", "amin", "logsumexp")
]
REDUCTIONS += ["prod(tanh({0}), {1})"]


class Value(NamedTuple):
    text: str
    axes: frozenset


def random_source(seed):
    """Of the op `f`, whose integer input is `at`."""
    return _Author(seed).source()


def _ordered(axes):
    return [axis for axis in AXES if axis in axes]


def _spelled(axes):
    return f"({', '.join(_ordered(axes))},)"


class _Author:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.values, self.statements = [], []

    def subset(self):
        return frozenset(axis for axis in AXES if self.rng.random() < 0.6)

    def declare(self, name, axes):
        shape = ", ".join(_ordered(axes)).replace("h", "h: 2")
        return f"{name}: f64[{shape.replace('h: 2, b', '(h: 2, b)') if self.rng.random() < 0.5 else shape}]"

    def let(self, text, axes):
        self.values.append(Value(f"v{len(self.values)}", frozenset(axes)))
        self.statements.append(f"let {self.values[-1].text} = {text}")
        return self.values[-1]

    def pick(self):
        return self.rng.choice(self.values + self.values[-2:] * 3)

    def source(self):
        rng = self.rng
        inputs = {"x": frozenset(AXES), "y": self.subset(), "w": self.subset(), "m": self.subset()}
        for name, axes in inputs.items():
            self.let("(w ?? 0.7)" if name == "w" else name, axes)
        for _ in range(rng.randint(3, 9)):
            self.step()
        results = {f"out{n}": self.subset() for n in range(rng.randint(1, 2))}
        for name, axes in results.items():
            self.write(name, axes)
            self.values.append(Value(name, axes))
            self.step()
        if is_mutated := rng.random() < 0.4:
            self.write("m", inputs["m"], in_part=True)
        x, y, w, m = (self.declare(*pair) for pair in inputs.items())
        returned = ", ".join(self.declare(*pair) for pair in results.items())
        head = f"op f({x}, {y}, {w}?, {'mut ' * is_mutated}{m}, at: i64[a]) -> ({returned})"
        return "\n".join(['import "opdsl:nn"', head + " {", *self.statements, "}"])

    def position(self, axis, value=None, *, may_repeat=True):
        options = [Value(f"size({axis}) - 1 - index({axis})", {axis}), Value(f"index({axis}) - 1", {axis})]
        options += [Value("1", set()), Value("index(b) + 1", {"b"})]
        if may_repeat:
            options += [Value("at", {"a"})] * 2 + [Value("index(b) + index(h)", {"b", "h"})]
        if value:
            options += [Value(f"argmax({value.text}, {axis})", value.axes - {axis})]
        return self.rng.choice(options)

    def step(self):
        rng, first, second = self.rng, self.pick(), self.pick()
        named, choice = _ordered(first.axes - {"..."}), rng.random()
        if choice < 0.2 or (choice > 0.5 and not named):
            self.let(rng.choice(UNARY).format(first.text), first.axes)
        elif choice <= 0.5:
            self.let(rng.choice(BINARY).format(first.text, second.text), first.axes | second.axes)
        elif choice < 0.62:
            self.reduced(first, first.axes & self.subset() or {named[0]})
        elif choice < 0.78:
            self.let(rng.choice(ALONG).format(first.text, rng.choice(named)), first.axes)
        elif choice < 0.92:
            position = self.position(axis := rng.choice(named), first)
            self.let(f"{first.text}[{axis} = {position.text}]", first.axes - {axis} | position.axes)
        else:
            name = f"z{len(self.statements)}"
            self.statements.append(f"let {name} = zeros(f64, {_spelled(first.axes)})")
            self.write(name, first.axes, in_part=True)
            self.values.append(Value(name, first.axes))

    def reduced(self, value, over):
        if not over:
            return value
        return self.let(self.rng.choice(REDUCTIONS).format(value.text, _spelled(over)), value.axes - over)

    def fitting(self, room):
        value = self.pick()
        return self.reduced(value, value.axes - room).text

    def write(self, name, axes, in_part=False):
        rng, named = self.rng, _ordered(axes - {"..."})
        scatters = rng.choice([0, 0, 1, 2]) if named else 0
        if "h" in axes and rng.random() < 0.4:
            for half in range(1 if in_part and rng.random() < 0.5 else 2):
                self.statements.append(f"{name}[h = {half}] = {self.fitting(axes - {'h'})}")
        elif not scatters or rng.random() < 0.5:
            self.statements.append(f"{name} = {self.fitting(axes)}")
        for _ in range(scatters):
            axis, adds = rng.choice(named), rng.random() < 0.5
            position = self.position(axis, may_repeat=adds)
            adds = adds or (axis, position.text) == ("h", "1")
            value = self.fitting(axes - {axis} | position.axes)
            self.statements.append(f"{name}[{axis} = {position.text}] {'+=' if adds else '='} {value}")
