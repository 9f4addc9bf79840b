"""The kernels and the glue that run ops on Paddle's tensors. The operants' phi mode uses them too."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from opdsl.api import Context, Instance, Op
from opdsl_emitters.cpu.output import KERNELS
from opdsl_emitters.hip.output import emit_instances

Chosen = Mapping[Op, Sequence[Instance]]


def glue(*names: str) -> dict[str, str]:
    return {name: (Path(__file__).with_name("glue") / name).read_text(encoding="utf-8") for name in names}


def cpu_sources(context: Context, chosen: Chosen) -> tuple[list[Op], dict[str, str]]:
    """The ops that could be served, in the dispatcher's order, and the files behind `paddle_call.h`."""
    native = evolve(context, files={})
    served = emit_instances(native, "paddle", chosen, KERNELS)
    files = {path: file.text for path, file in native.files.items()}
    return served, files | glue("paddle_call.h", "paddle_call.cpp", "paddle_types.h")


def gpu_sources(context: Context, chosen: Chosen) -> tuple[list[Op], dict[str, str]]:
    native = evolve(context, files={})
    served = emit_instances(native, "gpu", chosen)
    return served, {path: file.text for path, file in native.files.items()} | glue("paddle_gpu.cpp")
