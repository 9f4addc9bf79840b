"""How autograd runs an op and its derivative, as data. An emitted package holds a copy of this file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Gradient(NamedTuple):
    """How a backward op gives the gradient of one input."""

    result: str | None
    """None if it is always 0."""
    switch: str | None = None
    """An optional input of the backward op. The result is like it, so only passing it asks for that."""
    equals: Sequence[str] = ()
    """The gradients, incoming or earlier, that it is equal to whenever it has their shape and dtype."""


class Backward(NamedTuple):
    """A backward op. It takes these gradients, the statistics, and the forward op's own parameters."""

    op: str
    incoming: Mapping[str, str]
    """By the written tensor that each is the gradient of."""
    outgoing: Mapping[str, Gradient]
    """By input."""
    optional: Sequence[str] = ()
    """The written tensors whose gradients may be left out, and then count as 0."""
    unread: Sequence[str] = ()
    """The inputs of which it needs only the shape and the dtype."""
    statistics: Sequence[str] = ()
    """The further results of the forward op that it reads."""
    renamed: Mapping[str, str] = {}
    """Its names for the forward op's parameters, where they differ."""


class Passes(NamedTuple):
    """The forward and the backward pass of an op."""

    name: str
    inputs: Sequence[str]
    mutated: Sequence[str]
    results: Sequence[str]
    required: Sequence[str]
    """The results that a call allocates, unless they are passed."""
    typed_by: Mapping[str, str]
    """For a type parameter, an optional result that gives it."""
    forward: str
    """The op itself, or one that gives statistics too."""
    backward: Backward
    differentiable: Backward | None = None
    """It takes no statistics, for a backward pass that is to be differentiated in turn."""
