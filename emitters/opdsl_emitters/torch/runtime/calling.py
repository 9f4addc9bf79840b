"""What the package's functions need, besides the ops."""

from typing import Any

from torch import Tensor


class MissingArgument:
    """The default of a required argument that follows an optional one."""

    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = MissingArgument()
"""The default of a required argument that follows an optional one. PyTorch refuses it by name."""


def not_a_value(op: str, attribute: str) -> TypeError:
    return TypeError(f"{op}: `{attribute}` must have a value, and is None")


def all_passed(op: str, results: dict[str, Tensor | None]) -> list[Tensor]:
    missing = [f"`{name}`" for name, tensor in results.items() if tensor is None]
    if missing:
        raise TypeError(f"{op}: pass all of the results or none; this call lacks {' and '.join(missing)}")
    return [tensor for tensor in results.values() if tensor is not None]
