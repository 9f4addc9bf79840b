"""The targets that compile and run the hip back end's output."""

from opdsl.api import TargetSpec
from opdsl.targets import Target


def _sim(wave_size: int) -> Target:
    from opdsl_emitters.hip.targets.sim import SimTarget

    return SimTarget(wave_size)


def _gpu() -> Target:
    from opdsl_emitters.hip.targets.gpu import GpuTarget

    return GpuTarget()


SIM = TargetSpec(
    api_version=1,
    summary="the emitted HIP source on a simulated GPU, for NumPy arrays",
    create=_sim,
    backend="hip",
    wave_sizes=(32, 64),
)
GPU = TargetSpec(
    api_version=1,
    summary="the emitted HIP source on an AMD or NVIDIA GPU, for PyTorch tensors",
    create=_gpu,
    backend="hip",
)
