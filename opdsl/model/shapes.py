"""Works out the extent of every axis from a call's arguments."""

import itertools
import math
from collections.abc import Mapping
from typing import TypeAlias

from opdsl import limits
from opdsl.model.ops import Op, Parameter
from opdsl.model.types import LEADING

Sizes: TypeAlias = tuple[int, ...]


class ShapeError(ValueError):
    """`argument` names the tensor or attribute that does not fit, or the result that must be passed."""

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(message)
        self.argument = argument


def solve_shapes(
    op: Op, shapes: Mapping[str, Sizes], attributes: Mapping[str, float]
) -> tuple[Sizes, dict[str, int]]:
    """The shape of `...` and all extents, given the shapes of the passed tensors. Raises `ShapeError`."""
    solver = _Solver(op, shapes)
    leading = solver.broadcast()
    return leading, {LEADING: math.prod(leading)} | solver.solve(attributes)


def full_shape(tensor: Parameter, leading: Sizes, extents: Mapping[str, int]) -> Sizes:
    """The shape that a tensor has unless it is broadcast."""
    named = tuple(math.prod(extents[axis] for axis in axes) for axes in tensor.shape.dimensions)
    return leading * tensor.shape.leading + named


def require_rank_limit(name: str, shape: Sizes) -> None:
    if len(shape) > limits.RANK:
        raise ShapeError(f"`{name}` has {len(shape)} dimensions; the limit is {limits.RANK}", name)


class _Solver:
    def __init__(self, op: Op, shapes: Mapping[str, Sizes]) -> None:
        self.op = op
        self.shapes = shapes
        self.passed = [tensor for tensor in op.tensors if tensor.name in shapes]
        self.extents: dict[str, int] = {}
        self.origins: dict[str, str] = {}
        """The argument that fixed each extent."""
        for tensor in self.passed:
            require_rank_limit(tensor.name, shapes[tensor.name])
            extra = len(shapes[tensor.name]) - len(tensor.shape.dimensions)
            if extra < 0 or (extra and not tensor.shape.leading):
                bound = "at least " * tensor.shape.leading
                raise self.misfit(tensor, f"its rank must be {bound}{len(tensor.shape.dimensions)}")

    def misfit(self, tensor: Parameter, reason: str) -> ShapeError:
        shape = list(self.shapes[tensor.name])
        message = f"`{tensor.name}` has shape {shape}, which does not fit {tensor.shape}: {reason}"
        return ShapeError(message, tensor.name)

    def split(self, tensor: Parameter) -> tuple[Sizes, Sizes]:
        """Its leading and its named dimensions."""
        shape = self.shapes[tensor.name]
        count = len(shape) - len(tensor.shape.dimensions)
        return shape[:count], shape[count:]

    def broadcast(self) -> Sizes:
        having = [tensor for tensor in self.passed if tensor.shape.leading]
        sources = [tensor for tensor in having if tensor not in self.op.results] or having[:1]
        leading: Sizes = ()
        for count, tensor in enumerate(sources):
            pairs = list(itertools.zip_longest(leading[::-1], self.split(tensor)[0][::-1], fillvalue=1))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                names = ", ".join(f"`{earlier.name}`" for earlier in sources[:count])
                raise self.misfit(tensor, f"`...` does not broadcast with {list(leading)}, from {names}")
            leading = tuple(b if a == 1 else a for a, b in reversed(pairs))
        for tensor in having:
            if tensor in self.op.written and self.split(tensor)[0] != leading:
                raise self.misfit(tensor, f"it is written, so `...` must be all of {list(leading)}")
        return leading

    def solve(self, attributes: Mapping[str, float]) -> dict[str, int]:
        for axis in self.op.axes:
            if isinstance(axis.extent, int):
                self.extents[axis.name] = axis.extent
            elif isinstance(axis.extent, str):
                self.extents[axis.name], self.origins[axis.name] = int(attributes[axis.extent]), axis.extent
                dimensions = (axes for tensor in self.op.tensors for axes in tensor.shape.dimensions)
                extent = self.extents[axis.name]
                if extent < 0 or (extent == 0 and any(axis.name in axes and axes[1:] for axes in dimensions)):
                    message = f"`{axis.extent}` is {extent}, and an extent must be positive"
                    raise ShapeError(message, axis.extent)
        waiting = [
            (tensor, axes, size)
            for tensor in self.passed
            for axes, size in zip(tensor.shape.dimensions, self.split(tensor)[1], strict=True)
        ]
        while len(left := [each for each in waiting if not self.settle(*each)]) < len(waiting):
            waiting = left
        for tensor, axes, _ in waiting:
            unknown = " and ".join(f"`{axis}`" for axis in axes if axis not in self.extents)
            raise self.misfit(tensor, f"the arguments do not fix {unknown}{self.known(axes, ', given ')}")
        for result in self.op.results:
            for name in result.shape.axes:
                if not result.optional and name != LEADING and name not in self.extents:
                    message = f"no argument fixes the extent of `{name}`; pass `{result.name}`"
                    raise ShapeError(message, result.name)
        return {axis.name: self.extents.get(axis.name, 0) for axis in self.op.axes}

    def settle(self, tensor: Parameter, axes: tuple[str, ...], size: int) -> bool:
        """Checks a dimension, and solves for its unknown. False if that has to wait for other extents."""
        unknown = [axis for axis in axes if axis not in self.extents]
        product = math.prod(self.extents.get(axis, 1) for axis in axes)
        if not unknown:
            if size != product:
                raise self.misfit(tensor, f"{size} must be {product}{self.known(axes, ', since ')}")
            return True
        if len(unknown) > 1 or product == 0:
            return False
        if size % product:
            raise self.misfit(tensor, f"{size} must be a multiple of {product}{self.known(axes, ', since ')}")
        self.extents[unknown[0]], self.origins[unknown[0]] = size // product, tensor.name
        return True

    def known(self, axes: tuple[str, ...], opening: str) -> str:
        facts = [
            f"{axis} = {self.extents[axis]}"
            + (f" (from `{self.origins[axis]}`)" if axis in self.origins else "")
            for axis in axes
            if axis in self.extents
        ]
        return opening + " and ".join(facts) if facts else ""
