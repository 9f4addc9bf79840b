"""Any library's CPU tensors as NumPy arrays over the same memory, and back.

NumPy's own `from_dlpack` knows neither bf16 nor the 8-bit floats, so those travel as unsigned integers.
"""

import ctypes
import sys
from typing import Any

import numpy as np

from opdsl.model import DType

_CPU_DEVICES = (1, 3, 11)
"""Plain memory, and the pinned memory of CUDA and of ROCm."""
_UNSIGNED = 1
_AS_BYTES = (14, 17)
"""The codes of f8e8m0fnu and f4e2m1fn. The language holds those in tensors of u8."""
_DTYPES = {(dtype.dlpack_code, dtype.bits): dtype for dtype in DType if dtype.is_computable}
_TYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where the dtype lies in the struct of each kind of capsule."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class _Relabelled:
    """A tensor whose capsule names another kind of number, of the same size."""

    def __init__(self, tensor: Any, code: int) -> None:
        self._tensor, self._code = tensor, code
        self.was = (0, 0)
        """The code and the bits that the capsule had."""

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        name = _capsule_name(capsule)
        dtype = _DataType.from_address(_capsule_address(capsule, name) + _TYPE_OFFSETS[name])
        bits = dtype.bits * dtype.lanes
        self.was = (
            (_UNSIGNED, bits) if dtype.code in _AS_BYTES else (dtype.code, bits if dtype.lanes == 1 else 0)
        )
        dtype.code, dtype.bits, dtype.lanes = self._code, bits, 1
        return capsule


def is_torch_tensor(tensor: Any) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def as_unsigned_array(name: str, tensor: Any) -> tuple[np.ndarray[Any, Any], DType]:
    """A view of its bits, and its dtype."""
    if is_torch_tensor(tensor):
        tensor = _plain_torch_tensor(name, tensor)
    if tensor.__dlpack_device__()[0] not in _CPU_DEVICES:
        raise ValueError(f"`{name}` must be on the CPU")
    unknown = TypeError(f"`{name}` has the dtype {getattr(tensor, 'dtype', '')}, which no op computes with")
    source = _Relabelled(tensor, _UNSIGNED)
    try:
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError) as error:
        raise unknown if source.was != (0, 0) else ValueError(f"`{name}` cannot be shared: {error}") from None
    if source.was not in _DTYPES:
        raise unknown
    return array, _DTYPES[source.was]


def _plain_torch_tensor(name: str, tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise ValueError(f"`{name}` must be on the CPU, and is on {tensor.device}")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
        raise ValueError(f"`{name}` must be a plain strided tensor")
    return tensor.detach()


def converter_like(name: str, tensor: Any) -> Any:
    """The `from_dlpack` of the tensor's library."""
    if hasattr(tensor, "__array_namespace__"):
        return tensor.__array_namespace__().from_dlpack
    for kind in type(tensor).__mro__:
        if convert := getattr(sys.modules.get(kind.__module__.partition(".")[0]), "from_dlpack", None):
            return convert
    raise TypeError(f"the library of `{name}` has no `from_dlpack` to make results with; pass them in")


def exported(array: np.ndarray[Any, Any], dtype: DType) -> Any:
    """What a library's `from_dlpack` takes."""
    return _Relabelled(array.view(f"u{dtype.size}"), dtype.dlpack_code)
