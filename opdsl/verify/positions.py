"""Inputs whose computed positions are all in range, as other libraries need and real calls have."""

import math
from collections.abc import Iterator

import numpy as np
from attrs import evolve

from opdsl.model import Op
from opdsl.model.positions import computed_subscripts, sources
from opdsl.runtime.arrays import Array, dtype_of
from opdsl.runtime.positions import PositionCheck
from opdsl.runtime.reference import ReferenceTarget
from opdsl.runtime.target import Call


class Positions:
    """Draws the integer inputs that the positions of one op come from."""

    def __init__(self, op: Op) -> None:
        assert op.body is not None
        self.check = PositionCheck(op, ReferenceTarget())
        self.axes: dict[str, set[str]] = {}
        """By input, the axes that it helps to subscript."""
        for subscript in computed_subscripts(op):
            for name in sorted(sources(op.body, [subscript.position])):
                self.axes.setdefault(name, set()).add(subscript.axis)

    def in_range(self, call: Call) -> dict[str, Array] | None:
        """New values for those inputs, spread widely and distinct where there is room, if any fit."""
        names = [
            name for name in self.axes if name in call.tensors and dtype_of(call.tensors[name]).is_integer
        ]
        chosen = {name: np.zeros_like(call.tensors[name], order="C") for name in names}

        def fits(values: dict[str, Array]) -> bool:
            return self.check.fault(evolve(call, tensors={**call.tensors, **values})) is None

        rng = np.random.default_rng(0)
        for name, zeros in list(chosen.items()):
            for bound in _bounds(
                [call.extents[axis] for axis in self.axes[name]], int(dtype_of(zeros).highest)
            ):
                drawn = rng.choice(bound, zeros.shape, replace=zeros.size > bound)
                if fits(trial := chosen | {name: np.asarray(drawn, zeros.dtype)}):
                    chosen = trial
                    break
        return chosen if fits(chosen) else None


def _bounds(extents: list[int], highest: int) -> Iterator[int]:
    """The largest first. An integer may be split over several axes, or have an offset added."""
    whole = math.prod(extents)
    candidates = {*extents, *(whole >> halvings for halvings in range(whole.bit_length()))}
    yield from sorted({min(bound, highest) for bound in candidates} - {0}, reverse=True)
