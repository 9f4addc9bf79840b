"""What the C++ kernel back ends share: the language's scalar semantics, and a printer for lowered steps."""

from pathlib import Path

from opdsl_emitters.cpp.printer import StepPrinter, compute_type, literal, stored_type

__all__ = ["StepPrinter", "compute_type", "literal", "scalar_headers", "stored_type"]


def scalar_headers() -> dict[str, str]:
    """Texts by file name, to be written into one folder. Printed steps need `functions.hpp` included."""
    names = ("dtypes.hpp", "arithmetic.hpp", "functions.hpp")
    return {name: Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names}
