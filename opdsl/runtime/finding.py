"""Finds run targets by their entry points."""

from opdsl.api import API_VERSION, TargetSpec
from opdsl.diagnostics import fault
from opdsl.host.entry_points import EntryPoints
from opdsl.runtime.target import Target

TARGETS = EntryPoints("opdsl.targets", "target")

_RUN_EXTRA = "install opdsl with its `run` extra, as opdsl[run]"
_ADVICE = {
    "numpy": _RUN_EXTRA,
    "ml_dtypes": _RUN_EXTRA,
    "torch": "install the PyTorch for your GPU, from pytorch.org",
}


def _reference() -> Target:
    from opdsl.runtime.reference import ReferenceTarget

    return ReferenceTarget()


REFERENCE = TargetSpec(
    api_version=1, summary="the interpreter, for NumPy arrays", create=_reference, backend=None
)


def target_spec(name: str) -> TargetSpec:
    """Raises `ValueError` if there is none of that name, and `SourceError` if it is unfit."""
    if name not in (names := TARGETS.names()):
        raise ValueError(f"`target` must be {_either([f'{each!r}' for each in names])}, and is {name!r}")
    spec = TARGETS.load(name, TargetSpec)
    if spec.api_version != API_VERSION:
        versions = f"API version {spec.api_version!r}, but this opdsl has version {API_VERSION}"
        raise fault(None, "plugin-failed", f"the {name} target is written for {versions}")
    return spec


def target_named(name: str, wave_size: int | None = None) -> Target:
    spec = target_spec(name)
    if wave_size is not None and spec.backend and not spec.wave_sizes:
        raise ValueError(f'`wave_size` is for a target that simulates a GPU, and "{name}" does not')
    if wave_size not in (None, *(sizes := spec.wave_sizes or (32, 64))):
        raise ValueError(f"`wave_size` must be {_either(list(map(str, sizes)))}, and is {wave_size!r}")
    try:
        target: Target = spec.create(wave_size or spec.wave_sizes[-1]) if spec.wave_sizes else spec.create()
    except ModuleNotFoundError as error:
        if error.name not in _ADVICE:
            raise
        message = f"the {name} target needs {error.name}: {_ADVICE[error.name]}"
        raise ModuleNotFoundError(message, name=error.name) from None
    return target


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
