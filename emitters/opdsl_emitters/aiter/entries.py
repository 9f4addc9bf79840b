"""The two forms of `binary_op_dispatch`, and the dtypes that each can be passed."""

from attrs import frozen

from opdsl.api import DType

DTYPE_NAMES = {
    DType.F32: "float32",
    DType.F64: "float64",
    DType.F16: "float16",
    DType.BF16: "bfloat16",
    DType.I32: "int32",
    DType.I64: "int64",
    DType.BOOL: "bool",
    DType.U8: "uint8",
    DType.I8: "int8",
    DType.I16: "int16",
    DType.F8E4M3FN: "float8_e4m3fn",
    DType.F8E4M3FNUZ: "float8_e4m3fnuz",
    DType.F8E5M2: "float8_e5m2",
    DType.F8E5M2FNUZ: "float8_e5m2fnuz",
}
"""PyTorch's, which aiter puts into the generator's flags and file names."""


@frozen
class Entry:
    """How `binary_op_dispatch` takes its tensors."""

    tensor: str
    forward_declaration: str
    returns: str
    dtypes: frozenset[DType]


ENTRIES = {
    "torch": Entry("at::Tensor", "namespace at { class Tensor; }", "void", frozenset(DTYPE_NAMES)),
    # It has no code for f64 or bool, and its one code for fp8 stands for different formats on different GPUs.
    "aiter_tensor": Entry(
        "aiter_tensor_t",
        "struct aiter_tensor_t;",
        "bool",
        frozenset(dtype for dtype in DTYPE_NAMES if not dtype.is_fp8) - {DType.F64, DType.BOOL},
    ),
}
"""By the option's value, which also names the file in `library` that defines the function."""
