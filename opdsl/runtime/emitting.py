"""A back end's output for one op, in memory."""

from collections.abc import Mapping

from opdsl.host import run_backend
from opdsl.model import Op


def emitted_files(backend: str, op: Op, options: Mapping[str, object] | None = None) -> dict[str, str]:
    """Gives a back end's output for one op, by path. Raises `SourceError` if it cannot emit the op."""
    return {
        path: file.text for path, file in run_backend(backend, [op], options or {}, [op.name]).files.items()
    }
