"""What dtypes, operands and attributes are called in MLIR, and in the C++ generated from it."""

import re
from collections.abc import Mapping

from opdsl.api import DType, Op, PublicNames, Reporter, cpp_identifier

PRECISIONS = {
    DType.BOOL: "BOOL",
    DType.U8: "UINT8",
    DType.U16: "UINT16",
    DType.U32: "UINT32",
    DType.U64: "UINT64",
    DType.I8: "INT8",
    DType.I16: "INT16",
    DType.I32: "INT32",
    DType.I64: "INT64",
    DType.F8E4M3FN: "FLOAT8_E4M3FN",
    DType.F8E4M3FNUZ: "FLOAT8_E4M3FNUZ",
    DType.F8E5M2: "FLOAT8_E5M2",
    DType.F8E5M2FNUZ: "FLOAT8_E5M2FNUZ",
    DType.F16: "FLOAT16",
    DType.BF16: "BFLOAT16",
    DType.F32: "FLOAT32",
    DType.F64: "FLOAT64",
    DType.C64: "COMPLEX64",
    DType.C128: "COMPLEX128",
    DType.STR: "PSTRING",
    DType.ANY: "ANY",
    DType.UNDEFINED: "UNDEFINED",
}

TARGETS = ("UNDEFINED", "ANY", "CPU", "GPU", "GPUDNN", "KPS", "XPU", "IPU", "ONEDNN", "CUSTOM")
LAYOUTS = (
    *("UNDEFINED", "ANY", "NCHW", "NHWC", "NCDHW", "NDHWC", "ONEDNN", "STRIDED"),
    *("SPARSE_COO", "SPARSE_CSR", "PSTRING_UNION"),
)
"""Both are Paddle's own. Its plugins add more."""

_NAMES = """
    attributes build builder create inferredReturnTypes location odsBuilder odsState operands properties
    resultTypes
"""
_ACCESSORS = """
    AsmResultNames AttributeNameForIndex AttributeNames Attributes CanonicalizationPatterns Context DevCtx
    DevCtxMutable Effects FoldHookFn GetCanonicalizationPatternsFn HasTraitFn InherentAttr InterfaceMap Loc
    ODSOperandIndexAndLength ODSOperands ODSResultIndexAndLength ODSResults OperandSegmentSizes
    OperandSegmentSizesAttrName Operands Operation OperationName ParseAssemblyFn PopulateDefaultAttrsFn
    PrintAssemblyFn Properties PropertiesAsAttr Regions ResultSegmentSizes ResultSegmentSizesAttrName
    Speculatability Type VerifyInvariantsFn VerifyRegionInvariantsFn
"""
RESERVED_NAMES = frozenset(_NAMES.split())
"""A name becomes a parameter of `build` and `create`, which have these of their own."""
RESERVED_ACCESSORS = frozenset(_ACCESSORS.split())
"""It also becomes `getName`, which must not hide a method that MLIR calls."""


def argument_names(op: Op, wanted: Mapping[str, str], report: Reporter) -> dict[str, str]:
    """The name in MLIR of each parameter and result: its own or the one `wanted`, unless that is reserved."""
    accessors = PublicNames(report, "C++ accessor")
    names = {}
    for parameter in op.parameters + op.results:
        suffixes = ("", "Mutable") if parameter.holds_tensors else ("", "Attr", "AttrName")
        name = names[parameter.name] = _unreserved(wanted.get(parameter.name, parameter.name), suffixes)
        errors = report.error_count
        for suffix in suffixes:
            if report.error_count == errors:
                accessors.claim(f"get{_camel_case(name)}{suffix}", parameter.span)
    return names


def _unreserved(wanted: str, suffixes: tuple[str, ...]) -> str:
    name = cpp_identifier(wanted, RESERVED_NAMES)
    if re.match("[gs]et[A-Z]", name):  # It could be the accessor of another name.
        return f"v_{name}"
    hides = any(_camel_case(name) + suffix in RESERVED_ACCESSORS for suffix in suffixes)
    return f"{name}_" if hides or name.endswith("Ty") else name  # `xTy` is the type of the attribute `x`.


def _camel_case(name: str) -> str:
    """As mlir-tblgen does it: an underscore stays unless a small letter follows."""
    return re.sub("(?:^|_)([a-z])", lambda match: match[1].upper(), name)
