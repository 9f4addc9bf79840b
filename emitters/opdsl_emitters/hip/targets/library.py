"""Calls a built instance through ctypes."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from opdsl.api import DType, Instance, Op
from opdsl.targets import Number

_ERRORS = {1: TypeError, 2: ValueError}
_MESSAGE_BYTES = 512
_PLAN_BYTES = 1 << 20


class View(NamedTuple):
    """A tensor, as DLPack describes one. Strides count elements."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: tuple[int, int] = (1, 0)


class _DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", _DataType),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Scalar(ctypes.Structure):
    _fields_ = (("integer", ctypes.c_int64), ("real", ctypes.c_double))


class Arguments(ctypes.Structure):
    """A call, as the entry functions of a library take it."""

    _fields_ = (
        ("types", ctypes.POINTER(_DataType)),
        ("tensors", ctypes.POINTER(ctypes.POINTER(_Tensor))),
        ("attributes", ctypes.POINTER(_Scalar)),
    )


def _array(kind: Any, items: list[Any]) -> Any:
    return (kind * len(items))(*items)


def _data_type(dtype: DType) -> _DataType:
    return _DataType(dtype.dlpack_code, dtype.bits, 1)


def _tensor(view: View) -> Any:
    shape, strides = (_array(ctypes.c_int64, list(each)) for each in (view.shape, view.strides))
    return ctypes.pointer(
        _Tensor(view.address, view.device, len(shape), _data_type(view.dtype), shape, strides)
    )


def pack(
    op: Op, instance: Instance, views: Mapping[str, View], attributes: Mapping[str, Number]
) -> Arguments:
    tensors = [_tensor(views[tensor.name]) if tensor.name in views else None for tensor in op.tensors]
    values = (attributes[attribute.name] for attribute in op.attributes)
    return Arguments(
        _array(_DataType, [_data_type(dtype) for dtype in instance.values()]),
        _array(ctypes.POINTER(_Tensor), tensors),
        _array(
            _Scalar, [_Scalar(0, each) if isinstance(each, float) else _Scalar(each, 0) for each in values]
        ),
    )


class Library:
    """One built instance."""

    def __init__(self, path: Path) -> None:
        self.functions = ctypes.CDLL(str(path))

    def addresses(self) -> tuple[int, ...]:
        """Those of the op's description and of the runtime's functions, for a caller in C++."""
        found = (ctypes.c_size_t * 3)()
        self.functions.OpdslAddresses(found)
        return tuple(found)

    def workspace_size(self, arguments: Arguments) -> int:
        size = ctypes.c_size_t()
        self.call("OpdslWorkspaceSize", arguments, ctypes.byref(size))
        return size.value

    def run(self, arguments: Arguments, workspace: int, size: int, stream: int = 0) -> None:
        self.call(
            "OpdslRun", arguments, ctypes.c_void_p(workspace), ctypes.c_size_t(size), ctypes.c_void_p(stream)
        )

    def explain(self, arguments: Arguments) -> str:
        text = ctypes.create_string_buffer(_PLAN_BYTES)
        self.call("OpdslExplain", arguments, text, ctypes.c_size_t(_PLAN_BYTES))
        return text.value.decode()

    def call(self, function: str, arguments: Arguments, *rest: Any) -> None:
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        if status := getattr(self.functions, function)(ctypes.byref(arguments), *rest, message):
            # Without the op's name, which our caller adds.
            raise _ERRORS.get(status, RuntimeError)(message.value.decode().partition(": ")[2])
