"""An op's signature, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TensorParameter:
    name: str
    dimensions: Sequence[Sequence[str]]
    """The axes of each, after the leading dimensions."""
    leading: bool = False
    optional: bool = False
    mutable: bool = False
    result: bool = False
    laid_out_like: Sequence[str] = ()
    """The inputs that may give this result its layout: the first that is neither broadcast nor expanded."""

    @property
    def is_written(self) -> bool:
        return self.mutable or self.result


@dataclass(frozen=True)
class TypeParameter:
    name: str
    tensors: Sequence[str]
    fallback: str | None = None
    """Its dtype if neither the caller nor those tensors give one."""


@dataclass(frozen=True)
class Signature:
    name: str
    positional: Sequence[str]
    tensors: Sequence[TensorParameter]
    attributes: Mapping[str, float | None]
    """Their defaults."""
    types: Sequence[TypeParameter]
    extents: Mapping[str, int | str]
    """For the axes that have one: a constant, or the name of an attribute."""
    instances: Sequence[str]
    """For each that was built, the dtypes of its type parameters and then of its tensors."""

    def dtypes_by_instance(self) -> list[dict[str, str]]:
        names = [variable.name for variable in self.types] + [tensor.name for tensor in self.tensors]
        return [dict(zip(names, row.split(), strict=True)) for row in self.instances]

    def passed(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        given = {**dict(zip(self.positional, positional, strict=False)), **keywords}
        return {name: value for name, value in given.items() if value is not None}
