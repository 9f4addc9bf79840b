"""The gpu target of `opdsl.build`; on the CPU, the same code in front of a simulated GPU."""

import opdsl
from opdsl.runtime.ops import Ops, function_for
from opdsl_emitters.hip.targets.gpu import GpuTarget
from tests.support.toolchains import QUICK_SIM
from tests.torch_backend.calls import MODEL


class OnSimulator(GpuTarget):
    def toolchain(self):
        return QUICK_SIM

    def stream(self):
        return 0


def built_for(device):
    if device == "cuda":
        return opdsl.build(MODEL, "gpu")
    target = OnSimulator("cpu")
    return Ops({op.name: function_for(op, target) for op in MODEL.ops})
