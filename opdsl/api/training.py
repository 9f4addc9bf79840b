"""What a back end needs whose ops take part in PyTorch's autograd."""

from pathlib import Path

from opdsl.grad import passes
from opdsl.grad.overrides import overriding
from opdsl.grad.passes import Backward, Gradient, Passes
from opdsl.grad.signature import Names, reason_of
from opdsl.grad.training import Training, derived_training, kinds_of, narrowed
from opdsl.grad.transform import derivative

__all__ = [
    "Backward",
    "Gradient",
    "Names",
    "Passes",
    "Training",
    "derivative",
    "derived_training",
    "kinds_of",
    "narrowed",
    "overriding",
    "reason_of",
    "runtime_files",
]


def runtime_files() -> dict[str, str]:
    """Two Python modules that need only PyTorch, and belong in one package."""
    folder = Path(passes.__file__).parent
    return {name: (folder / name).read_text(encoding="utf-8") for name in ("autograd.py", "passes.py")}
