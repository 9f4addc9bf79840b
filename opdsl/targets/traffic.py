"""What a target needs that counts the memory traffic of a call of `TensorLayout`s."""

from opdsl.bench.traffic import TensorUse, tensor_uses
from opdsl.bench.values import typical_values

__all__ = ["TensorUse", "tensor_uses", "typical_values"]
