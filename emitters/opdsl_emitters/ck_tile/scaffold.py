"""An op with all that its signature says filled in, and the computation left to its author."""

from opdsl.api import DType, Element, Namer, Op, TensorType
from opdsl_emitters.ck_tile.host_args import const_of, host_members, number_type
from opdsl_emitters.ck_tile.layout import TEMPLATES, dispatch, op_files
from opdsl_emitters.ck_tile.names import OpNames, local_name

_DATA_TYPES = {
    DType.BOOL: "bool",
    DType.F16: "ck_tile::fp16_t",
    DType.BF16: "ck_tile::bf16_t",
    DType.F32: "float",
    DType.F64: "double",
    # Which of the two encodings ck_tile means by these depends on the architecture.
    DType.F8E4M3FN: "ck_tile::fp8_t",
    DType.F8E4M3FNUZ: "ck_tile::fp8_t",
    DType.F8E5M2: "ck_tile::bf8_t",
    DType.F8E5M2FNUZ: "ck_tile::bf8_t",
    DType.C64: "ck_tile::fp32x2_t",
    DType.C128: "ck_tile::fp64x2_t",
}


def scaffold_files(op: Op, names: OpNames) -> dict[str, str]:
    kernel_members, assignments = _kernel_arguments(op, names)
    has_tensors = bool(op.tensors)
    values = {
        "banner": "// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.",
        "result_doc": [],
        "more_parameters": "",
        "tensor_struct": [TEMPLATES.render("scaffold/tensor.hpp.jinja")] * has_tensors,
        "tensor_alias": [
            f"template <typename DataType>\nusing Tensor = {names.struct}HostArgs::Tensor<DataType>;\n"
        ]
        * has_tensors,
        "host_members": host_members(op, "Tensor"),
        "kernel_members": kernel_members,
        "assignments": assignments,
        "dispatch": dispatch(op, names, _data_type, "return -1;"),
    }
    return op_files(op, names, "scaffold", values)


def _data_type(dtype: DType) -> str:
    if dtype.is_integer:
        return f"std::{'u' * dtype.startswith('u')}int{8 * dtype.size}_t"
    return _DATA_TYPES.get(dtype, "void")


def _kernel_arguments(op: Op, names: OpNames) -> tuple[list[str], list[str]]:
    """The members of the kernel's arguments `k`, and statements that fill them from the host's, `h`."""

    def spell(element: Element) -> str:
        if isinstance(element, DType):
            return _data_type(element)
        return f"typename Problem::{names.data_types[element]}"

    members, assignments = [], []
    for parameter in op.parameters + op.results:
        name = local_name(parameter.name)
        if parameter.is_tensor:
            data_type = const_of(op, parameter) + spell(parameter.element)
            members.append(f"Tensor<{data_type}> {name};")
            assignments.append(f"k.{name} = h.{name}.template As<{data_type}>();")
        elif declared := number_type(op, parameter):
            members.append(f"{declared} {name};")
            assignments.append(f"k.{name} = h.{name};")
        else:
            members.append(f"// TODO: pass what the kernel needs of `{parameter.name}`.")
    namer = Namer(local_name(parameter.name) for parameter in op.parameters + op.results)
    for axis, extent in _extents(op).items():
        name = namer.fresh(local_name(axis))
        members.append(f"ck_tile::long_index_t {name};")
        assignments.append(f"k.{name} = {extent};")
    return members, assignments


def _extents(op: Op) -> dict[str, str]:
    """Expressions for the axes that are a whole dimension of a tensor which is always passed."""
    extents: dict[str, str] = {}
    for tensor in op.tensors:
        if isinstance(tensor.type, TensorType) and tensor.type.shape and not tensor.optional:
            dimensions = tensor.shape.dimensions
            for position, axes in enumerate(dimensions, -len(dimensions)):
                if len(axes) == 1:
                    extents.setdefault(axes[0], f"h.{local_name(tensor.name)}.LengthFromEnd({-position})")
    return extents
