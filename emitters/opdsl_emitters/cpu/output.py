"""The files that the cpu back end puts behind the hip back end's header and dispatcher."""

from pathlib import Path

from opdsl_emitters import hip
from opdsl_emitters.cpu.instance import instance_text
from opdsl_emitters.hip.output import Kernels, shared_headers

_LIBRARY = Path(__file__).with_name("library")
_HIP_LIBRARY = Path(hip.__file__).with_name("library")
_FROM_HIP = (
    "runtime.hpp",
    *(f"host/{name}.hpp" for name in ("dispatch", "extents", "failure", "invocation", "overlap")),
)
_USAGE = """\
//   NAME                 runs it. `stream` points at an int, the number of threads, or is NULL for OpenMP's.
//   NAME_workspace_size  gives the bytes of memory that the same call needs; mostly 0.
//   NAME_explain         describes how the same call would be cut into tiles."""


def library_files() -> dict[str, str]:
    """The files that are the same for every op."""
    paths = {path.relative_to(_LIBRARY).as_posix(): path for path in _LIBRARY.rglob("*.?pp")}
    paths |= {f"opdsl/{name}": _HIP_LIBRARY / "opdsl" / name for name in _FROM_HIP}
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()} | shared_headers()


KERNELS = Kernels("_cpu.cpp", instance_text, library_files, _USAGE)
