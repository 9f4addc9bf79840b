"""The triton target: the emitted package, imported into this process."""

import importlib.util
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton

from opdsl.api import Instance, Op
from opdsl.targets import Call, emitted_files
from opdsl.targets.tensors import TorchTarget

_INTERPRETED_ELEMENTS = 2200


class TritonTarget(TorchTarget):
    """Runs on the GPU, or on the CPU under `TRITON_INTERPRET=1`."""

    def __init__(self) -> None:
        if triton.knobs.runtime.interpret:
            self.device, self.case_elements = "cpu", _INTERPRETED_ELEMENTS
        elif torch.cuda.is_available():
            self.device = "cuda"
        else:
            raise RuntimeError('the target "triton" needs a GPU, or TRITON_INTERPRET=1 to run on the CPU')
        # Triton reads a kernel's source from its file, whenever it compiles it.
        self._folder = tempfile.TemporaryDirectory(prefix="opdsl-triton-")
        self._functions: dict[int, tuple[Op, Callable[[dict[str, Any]], Any]]] = {}

    def prepare(self, op: Op, instance: Instance) -> Callable[[dict[str, Any]], Any]:
        if id(op) not in self._functions:
            self._functions[id(op)] = op, self._imported(op)
        return self._functions[id(op)][1]

    def run(self, call: Call) -> None:
        function = self.prepare(call.op, call.instance)
        try:
            with np.errstate(all="ignore"):  # Triton's interpreter would warn of each NaN.
                function({**call.tensors, **call.attributes, **call.instance})
        except (TypeError, ValueError) as error:
            error.args = (str(error).removeprefix(f"{call.op.name}: "),)  # Our caller adds it.
            raise

    def _imported(self, op: Op) -> Any:
        folder = Path(tempfile.mkdtemp(prefix="opdsl_triton_", dir=self._folder.name))
        for path, text in emitted_files("triton", op).items():
            (folder / path).write_text(text, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
        assert spec is not None
        sys.modules[folder.name] = importlib.util.module_from_spec(spec)
        return importlib.import_module(f"{folder.name}._kernels").OPS[op.name]
