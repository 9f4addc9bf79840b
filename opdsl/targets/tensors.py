"""What a target needs that takes PyTorch tensors."""

from opdsl.runtime.tensors import TORCH_DTYPES, TorchTarget

__all__ = ["TORCH_DTYPES", "TorchTarget"]
