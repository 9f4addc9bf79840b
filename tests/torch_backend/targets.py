"""The gpu target of `opdsl.build`; on the CPU, the same code in front of a simulated GPU."""

import opdsl
from opdsl.api.toolchains import sim_toolchain
from opdsl.runtime.ops import Ops, function_for
from opdsl_emitters.hip.targets.gpu import GpuTarget
from tests.torch_backend.calls import MODEL

_TOOLCHAIN = sim_toolchain(("-O0",))


class OnSimulator(GpuTarget):
    def toolchain(self):
        return _TOOLCHAIN

    def stream(self):
        return 0


def built_for(device):
    if device == "cuda":
        return opdsl.build(MODEL, "gpu")
    target = OnSimulator("cpu")
    return Ops({op.name: function_for(op, target) for op in MODEL.ops})
