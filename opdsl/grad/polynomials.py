"""Gradients as sums of products, so that like terms meet, and common factors leave sums and reductions."""

import functools
import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from opdsl.grad.graph import Axes, Graph
from opdsl.model import body as nodes
from opdsl.model.body import ValueId
from opdsl.model.terms import Number, Term

Factors: TypeAlias = tuple[tuple[ValueId, int], ...]
"""Values with their powers, in the order of the values."""
Monomial: TypeAlias = tuple[Factors, float]
Polynomial: TypeAlias = dict[Factors, float]
"""The coefficient of each product. It is never changed."""

# Past these, a part becomes one value, which keeps a derivative in proportion to its op.
_MOST_TERMS = 6
_MOST_FACTORS = 8
_LARGEST_COEFFICIENT = 1e12


def times(*products: Factors) -> Factors:
    powers: Counter[ValueId] = Counter()
    for factors in products:
        powers.update(dict(factors))
    return tuple(sorted(pair for pair in powers.items() if pair[1]))


def _is_moderate(number: float) -> bool:
    """The product of two such numbers fits in an f32."""
    return 1 / _LARGEST_COEFFICIENT < abs(number) < _LARGEST_COEFFICIENT


class Polynomials:
    """The algebra in which the rules of differentiation work. What a rule itself adds up stays together."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def of(self, value: ValueId) -> Polynomial:
        number = self.graph.number(value)
        if number is None or isinstance(number, bool) or not _is_moderate(number):
            return {((value, 1),): 1}
        return {(): number}

    def term(self, value: ValueId | Polynomial) -> Term:
        return Term(self, self.of(value) if isinstance(value, ValueId) else value)

    def constant(self, value: Number, beside: Polynomial | None = None) -> Polynomial:
        return self.of(self.graph.constant(value))

    def apply(self, function: str, *operands: Polynomial) -> Polynomial:
        if function == "multiply":
            return self.multiply(*operands)
        if function == "divide":
            return self.multiply(operands[0], self._reciprocal(operands[1]))
        if function == "negative":
            return {factors: -coefficient for factors, coefficient in operands[0].items()}
        if function == "where" and (is_taken := self.graph.number(self.value(operands[0]))) is not None:
            return operands[1 if is_taken else 2]
        if function == "power" and (exponent := self.graph.number(self.value(operands[1]))) in (0, 1, 2):
            return functools.reduce(self.multiply, [operands[0]] * int(exponent or 0), {(): 1})
        return self.of(self.graph.apply(function, *map(self.value, operands)))

    def add(self, polynomials: Iterable[Polynomial]) -> Polynomial:
        total: Polynomial = {}
        for polynomial in polynomials:
            for factors, coefficient in polynomial.items():
                total[factors] = total.get(factors, 0) + coefficient
            total = {factors: coefficient for factors, coefficient in total.items() if coefficient}
            if len(total) > _MOST_TERMS:
                total = self.of(self.value(total))
        return total

    def multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        a, b = (self.of(self.value(each)) if self._is_unwieldy(each) else each for each in (a, b))
        b = self.of(self.value(b)) if len(a) > 1 and len(b) > 1 else b
        return {times(f, g): c * d for f, c in a.items() for g, d in b.items()}

    def _is_unwieldy(self, polynomial: Polynomial) -> bool:
        return any(
            sum(abs(power) for _, power in factors) > _MOST_FACTORS or not _is_moderate(coefficient)
            for factors, coefficient in polynomial.items()
        )

    def _reciprocal(self, divisor: Polynomial) -> Polynomial:
        if list(divisor) == [()] and abs(math.frexp(divisor[()])[0]) == 0.5:
            return {(): 1 / divisor[()]}
        return {((self.value(divisor), -1),): 1}

    def axes(self, factors: Factors) -> Axes:
        return frozenset().union(*(self.graph.axes[value] for value, _ in factors))

    def sum(self, polynomial: Polynomial, over: Axes) -> Polynomial:
        """Terms with other row statistics are summed apart, so that no sum waits for another."""
        groups: dict[tuple[Axes, Factors], Polynomial] = {}
        for factors, coefficient in polynomial.items():
            outer = (pair for pair in factors if over.isdisjoint(self.graph.axes[pair[0]]))
            statistics = tuple(pair for pair in outer if pair[0] in self.graph.reduced)
            groups.setdefault((over & self.axes(factors), statistics), {})[factors] = coefficient
        return self.add(self._sum_group(group, had, over - had) for (had, _), group in groups.items())

    def _sum_group(self, group: Polynomial, had: Axes, lacked: Axes) -> Polynomial:
        graph = self.graph
        count: Polynomial = self.of(graph.size(lacked)) if lacked else {(): 1}
        if not had:
            return self.multiply(group, count)
        factors, coefficient = self._factored(group)
        inner = tuple(pair for pair in factors if not had.isdisjoint(graph.axes[pair[0]]))
        if not self._may_stand_alone(inner, factors):
            inner = factors
        terms = self._product(inner, 1)
        if self._is_centered(terms, had):
            return {}
        outer = tuple(pair for pair in factors if pair not in inner)
        return self.multiply({times(outer, ((graph.reduce("sum", terms, had), 1),)): coefficient}, count)

    def _is_centered(self, value: ValueId, over: Axes) -> bool:
        """Whether it is `v - mean(v, …)`, whose sum is 0."""
        match self.graph.nodes[value]:
            case nodes.Apply("subtract", (v, center)):
                match self.graph.nodes[center]:
                    case nodes.Reduce("mean", operands, axes):
                        return operands == (v,) and over.issuperset(axes)
        return False

    def _may_stand_alone(self, part: Factors, whole: Factors) -> bool:
        """Whether it is computed as precisely without the other factors. Integers would even wrap."""
        width = self.graph.widest(value for value, _ in whole)
        return not part or any(self.graph.widths[value] == width != 0 for value, _ in part)

    # From polynomials to values

    def value(self, polynomial: Polynomial) -> ValueId:
        return self._product(*self._factored(polynomial)) if polynomial else self.graph.constant(0)

    def _factored(self, polynomial: Polynomial) -> Monomial:
        terms = list(polynomial.items())
        while shared := self._commonest_factor(terms):
            (value, power), having = shared
            rest, coefficient = self._factored({times(f, ((value, -power),)): c for f, c in having})
            first = terms.index(having[0])
            terms[first] = times(rest, ((value, power),)), coefficient
            terms = [term for at, term in enumerate(terms) if at == first or term not in having]
        if len(terms) == 1:
            return terms[0]
        scale = abs(terms[0][1]) if len({abs(coefficient) for _, coefficient in terms}) == 1 else 1
        scale = scale if any(coefficient > 0 for _, coefficient in terms) else -scale
        (factors, coefficient), *others = sorted(((f, c / scale) for f, c in terms), key=lambda t: t[1] < 0)
        total = self._product(factors, coefficient)
        for factors, coefficient in others:
            function = "add" if coefficient > 0 else "subtract"
            total = self.graph.apply(function, total, self._product(factors, abs(coefficient)))
        return ((total, 1),), scale

    def _commonest_factor(self, terms: list[Monomial]) -> tuple[tuple[ValueId, int], list[Monomial]] | None:
        """A value to the power of 1 or -1, and the two or more terms that can do without it."""
        having: dict[tuple[ValueId, int], list[Monomial]] = {}
        for factors, coefficient in terms:
            for value, power in factors:
                sign = 1 if power > 0 else -1
                if self._may_stand_alone(times(factors, ((value, -sign),)), factors):
                    having.setdefault((value, sign), []).append((factors, coefficient))
        best = max(having.items(), key=lambda pair: len(pair[1]), default=None)
        return best if best and len(best[1]) > 1 else None

    def reusing(self, factors: Factors) -> Factors:
        """With each product or quotient of two factors that the op has already as one factor."""
        for a, power in factors:
            for b, other in factors if power > 0 else ():
                node = nodes.Apply("multiply" if other > 0 else "divide", (a, b))
                known = self.graph.in_forward(node) if a != b or power > 1 else None
                if known is not None and self._may_stand_alone(((known, 1),), factors):
                    taken = ((a, -1),), ((b, -1 if other > 0 else 1),)
                    return self.reusing(times(factors, *taken, ((known, 1),)))
        return factors

    def _product(self, factors: Factors, coefficient: float) -> ValueId:
        """The factors with the fewest axes come first, so that they are multiplied once for a whole row.

        Those that bring a further axis, as the weights of a window do, come last: its taps share the rest.
        """
        graph, factors = self.graph, self.reusing(factors)
        steps = [(value, power < 0) for value, power in factors for _ in range(abs(power))]
        counts = Counter(graph.axes[value] for value, _ in steps)
        usual = max(counts, key=lambda axes: (len(axes), counts[axes]), default=frozenset())
        steps.sort(key=lambda step: (not graph.axes[step[0]] <= usual, len(graph.axes[step[0]]), step[1]))
        above = [value for value, divides in steps if not divides]
        first = max(above, key=lambda value: graph.widths[value].bit_count(), default=None)
        if first is None or (not graph.widths[first] and (len(steps) > 1 or abs(coefficient) != 1)):
            product = graph.constant(float(coefficient) if above else _plain(coefficient))
        else:
            steps.remove((first, False))
            product = graph.apply("negative", first) if coefficient == -1 else first
            if abs(coefficient) != 1:
                product = graph.apply("multiply", graph.constant(_plain(coefficient)), first)
        for value, divides in steps:
            product = graph.apply("divide" if divides else "multiply", product, value)
        return product


def _plain(number: float) -> Number:
    return int(number) if number == int(number) and abs(number) < 2**31 else float(number)
