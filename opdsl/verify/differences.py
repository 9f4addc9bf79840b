"""Holds a backward op to finite differences of its forward op, on the reference and in f64 throughout."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import define

from opdsl.grad.passes import Backward
from opdsl.model import Instance, Op
from opdsl.model.checks import ShapeError
from opdsl.runtime.arrays import Array
from opdsl.runtime.binding import bind
from opdsl.runtime.reference import ReferenceTarget
from opdsl.verify.catalogue import recipes
from opdsl.verify.samples import Data
from opdsl.verify.variants import in_f64, instrumented

Arguments = dict[str, Any]

_STEP = 1e-6
_TOLERANCE = 1e-6
_ROUGH = 1e-3
"""Where the slopes on the two sides differ by more than this share, the op has a kink or a jump."""
_ELEMENTS = 96
_MOST_CASES = 24


@define
class Findings:
    """What the differences show. Each check is the slope along one random direction in one input."""

    cases: int = 0
    agreeing: int = 0
    unjudged: int = 0
    failure: str | None = None


def check_derivative(op: Op, instance: Instance, backward_op: Op, backward: Backward) -> Findings:
    """`backward` says which parameters and results of the backward op are which gradients."""
    forward = in_f64(op, instance)
    check = _Check(forward, in_f64(backward_op, instance), backward)
    for name, arguments in _cases(forward):
        try:
            failure = check.run(arguments)
        except ShapeError:  # Empty tensors may leave an extent open.
            continue
        if failure:
            shapes = (f"`{key}` {list(v.shape)}" for key, v in arguments.items() if isinstance(v, np.ndarray))
            check.findings.failure = f"{failure}, in the case: {name} ({', '.join(shapes)})"
            break
    return check.findings


def _cases(op: Op) -> Iterator[tuple[str, Arguments]]:
    """Ordinary values, in the catalogue's shapes, with its broadcasts and absent tensors."""
    plain = (r for r in recipes(op, Instance(), _ELEMENTS) if not (r.views or r.shared or r.filled))
    usual = [recipe for recipe in plain if recipe.data in (Data.NORMAL, Data.POSITIVE)]
    for recipe in usual[:: len(usual) // _MOST_CASES + 1]:
        case = recipe.case(op, Instance())
        yield (
            recipe.name,
            case.keywords({name: placed.values.copy() for name, placed in case.tensors.items()}),
        )


def _run(op: Op, arguments: Arguments) -> Mapping[str, Array]:
    """The tensors after a call on copies of the arguments."""
    copies = {name: each.copy() if isinstance(each, np.ndarray) else each for name, each in arguments.items()}
    target = ReferenceTarget()
    target.run(call := bind(op, target, (), copies))
    return call.tensors


class _Check:
    def __init__(self, forward: Op, backward_op: Op, backward: Backward) -> None:
        self.backward_op, self.backward = backward_op, backward
        self.probe, self.frozen, self.detached, self.counts = instrumented(forward)
        self.forward = forward
        self.findings = Findings()
        self.rng = np.random.default_rng(0)

    def run(self, arguments: Arguments) -> str | None:
        """What is wrong, if anything."""
        self.findings.cases += 1
        probed = _run(self.probe, arguments)
        if self.repeats_a_position(probed):
            arguments = arguments | self.distinct_integers(arguments)
            probed = _run(self.probe, arguments)
        written = {name: probed[name] for name in self.backward.incoming if name in probed}
        if self.repeats_a_position(probed) or not all(np.isfinite(each).all() for each in written.values()):
            self.findings.unjudged += 1
            return None
        weights = {name: self.rng.standard_normal(each.shape) for name, each in written.items()}
        own = (each.name for each in self.forward.parameters if each.name in arguments)
        given = {self.backward.renamed[name]: arguments[name] for name in own}
        gradients = _run(self.backward_op, given | {self.backward.incoming[n]: w for n, w in weights.items()})
        constants = arguments | {name: probed[name] for name in self.detached}
        for name, gradient in self.backward.outgoing.items():
            if name in arguments and (
                fault := self.compare(constants, weights, name, gradients[gradient.result or ""])
            ):
                return fault
        return None

    def repeats_a_position(self, probed: Mapping[str, Array]) -> bool:
        """Every value that an `=` sends to one element gets its gradient, though only one stays."""
        return any((probed[name] > 1).any() for name in self.counts)

    def distinct_integers(self, arguments: Arguments) -> Arguments:
        arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
        return {
            name: self.rng.permutation(each.size).reshape(each.shape).astype(each.dtype)
            for name, each in arrays.items()
            if each.dtype.kind in "iu"
        }

    def compare(
        self, arguments: Arguments, weights: Mapping[str, Array], name: str, gradient: Array
    ) -> str | None:
        direction = self.rng.standard_normal(arguments[name].shape)

        def terms(step: float) -> Array:
            after = _run(self.frozen, arguments | {name: np.asarray(arguments[name] + step * direction)})
            return np.concatenate([[], *((after[of] * weight).ravel() for of, weight in weights.items())])

        with np.errstate(all="ignore"):
            below, at, above = map(terms, (-_STEP, 0, _STEP))
            slopes, bends = (above - below) / (2 * _STEP), (above - 2 * at + below) / _STEP
            found, scale, bend = (gradient * direction).sum(), np.abs(slopes).sum(), np.abs(bends).sum()
            noise = 64 * np.finfo(np.float64).eps * (1 + np.abs(at).sum()) / _STEP
        if not (np.isfinite(scale) and bend <= _ROUGH * scale + noise):
            self.findings.unjudged += 1
        elif abs(found - slopes.sum()) <= _TOLERANCE * scale + bend + noise:
            self.findings.agreeing += 1
        else:
            return f"the gradient of `{name}` gives the slope {found:.8g}, and differences {slopes.sum():.8g}"
        return None
