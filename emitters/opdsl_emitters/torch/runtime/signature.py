"""An op's signature, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import checks


@dataclass(frozen=True)
class TypeParameter:
    """A dtype that a call chooses."""

    name: str
    tensors: Sequence[str]
    fallback: str | None = None
    """Its dtype if neither the caller nor those tensors give one."""


@dataclass(frozen=True)
class Signature:
    """What the package knows of an op at run time."""

    name: str
    positional: Sequence[str]
    keywords: Sequence[str]
    """The results, and the type parameters that may be passed."""
    plan: checks.Plan
    attributes: Mapping[str, float | None]
    """Their defaults."""
    types: Sequence[TypeParameter]
    laid_out_like: Mapping[str, Sequence[str]]
    """The inputs that may give a result its layout: the first that is neither broadcast nor expanded."""
    instances: Sequence[str]
    """For each that was built, the dtypes of its type parameters and then of its tensors."""

    @property
    def tensors(self) -> Sequence[checks.Tensor]:
        return self.plan.tensors

    def dtypes_by_instance(self) -> list[dict[str, str]]:
        names = [variable.name for variable in self.types] + [tensor.name for tensor in self.tensors]
        return [dict(zip(names, row.split(), strict=True)) for row in self.instances]

    def passed(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        given = {**dict(zip(self.positional, positional, strict=False)), **keywords}
        return {name: value for name, value in given.items() if value is not None}
