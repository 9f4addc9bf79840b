"""What a target needs that takes NumPy arrays."""

from opdsl.runtime.arrays import NUMPY_DTYPES, Array, NumpyTarget, dtype_of
from opdsl.runtime.dlpack import is_torch_tensor
from opdsl.runtime.reference import check_memory

__all__ = ["NUMPY_DTYPES", "Array", "NumpyTarget", "check_memory", "dtype_of", "is_torch_tensor"]
