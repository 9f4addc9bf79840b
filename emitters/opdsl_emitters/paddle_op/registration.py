"""The C++ that registers each op with Paddle."""

from collections.abc import Iterable, Mapping, Sequence

from opdsl.api import CodeWriter, Op, Parameter, c_fields, c_string
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.paddle_op.gradients import Gradient, may_be_float


def registered_name(package: str, op: Op, *, in_place: bool = False) -> str:
    """Paddle takes a name that holds `_grad` for a gradient op's, and one that ends in `_` for another's."""
    return f"{package}_{op.name}".replace("_grad", "_Grad") + ("_InPlace" if in_place else "_Op")


def flagged(op: Op) -> list[Parameter]:
    """The tensors that a call may leave out."""
    return [tensor for tensor in op.tensors if tensor.optional and not tensor.like]


def registration_text(package: str, gradients: Mapping[Op, Gradient | None], order: Sequence[Op]) -> str:
    """`order` is that of the dispatcher, which has the derivatives too."""
    code, numbers = CodeWriter("  "), {op.name: number for number, op in enumerate(order)}
    code.line(f"// {BANNER}", '#include "paddle_custom_op.h"', "", "using namespace opdsl_paddle;")
    for op, gradient in gradients.items():
        code.line("", f"// {op.name}")
        first = len(op.attributes) + len(op.type_parameters)
        flags = {tensor.name: number for number, tensor in enumerate(flagged(op), first)}
        own = [flags.get(tensor.name, -1) for tensor in op.tensors]
        name = registered_name(package, op)
        _write_forward(code, name, op, numbers[op.name], own, in_place=False)
        if gradient:
            _write_gradient(code, name, op, gradient, numbers, flags)
        if any(tensor.mutable for tensor in op.inputs):
            in_place = registered_name(package, op, in_place=True)
            _write_forward(code, in_place, op, numbers[op.name], own, in_place=True)
    return code.text()


def _output(tensor: Parameter) -> str:
    return f"{tensor.name}_Out" if tensor.mutable else tensor.name


def _names(names: Iterable[str]) -> str:
    return f"{{{', '.join(map(c_string, names))}}}"


def _write_description(code: CodeWriter, name: str, number: int, flags: list[int], **more: object) -> None:
    fields = c_fields(op=number, flags=f"{{{', '.join(map(str, flags))}}}", **more)
    code.blank()
    code.fill(f"static const CustomOp {name} = {{", fields, "};")


def _write_builder(
    code: CodeWriter, opening: str, op: Op, inputs: Iterable[str], outputs: Iterable[str], more: list[str]
) -> None:
    attributes = [f"{each.name}: std::string" for each in op.attributes]
    attributes += [f"{each.name}: std::string" for each in op.type_parameters]
    attributes += [f"Has_{tensor.name}: bool" for tensor in flagged(op)]
    calls = [
        f"Inputs({_names(inputs)})",
        f"Outputs({_names(outputs)})",
        f"Attrs({_names(attributes)})",
        *more,
    ]
    code.line(opening, "\n".join(f"    .{call}" for call in calls) + ";")


def _write_forward(
    code: CodeWriter, name: str, op: Op, number: int, flags: list[int], in_place: bool
) -> None:
    _write_description(code, name, number, flags, is_in_place=in_place)
    pairs = ", ".join(_names([each.name, _output(each)]) for each in op.inputs if each.mutable)
    more = [f"SetInplaceMap({{{pairs}}})"] * in_place + [f"SetKernelFn(kernel<{name}>)"]
    more += [f"SetInferShapeFn(infer_shapes<{name}>)", f"SetInferDtypeFn(infer_dtypes<{name}>)"]
    inputs = (tensor.name for tensor in op.inputs)
    _write_builder(code, f"PD_BUILD_OP({name})", op, inputs, map(_output, op.written), more)


def _write_gradient(
    code: CodeWriter,
    name: str,
    op: Op,
    gradient: Gradient,
    numbers: Mapping[str, int],
    flags: Mapping[str, int],
) -> None:
    # In the order of the derivative's parameters.
    written = may_be_float(op, op.results) + may_be_float(op, [each for each in op.inputs if each.mutable])
    sources = may_be_float(op, op.inputs)
    saved = [_output(tensor) for tensor in written if written[1:]]
    if backward := gradient.op:
        own = [flags.get(tensor.like or tensor.name, -1) for tensor in (*written, *op.inputs)]
        _write_description(
            code,
            f"{name}_Gradient",
            numbers[backward.name],
            own + [-1] * len(sources),
            saved_outputs=len(saved),
        )
        more = [
            f"SetKernelFn(kernel<{name}_Gradient>)",
            f"SetInferShapeFn(infer_gradient_shapes<{name}_Gradient>)",
        ]
    else:
        code.line("", f"static constexpr char {name}_Reason[] = {c_string(gradient.reason)};")
        more = [f"SetKernelFn(refuse_gradient<{name}_Reason>)"]
    inputs = [
        *(f"{_output(tensor)}@GRAD" for tensor in written),
        *(tensor.name for tensor in op.inputs),
        *saved,
    ]
    _write_builder(
        code, f"PD_BUILD_GRAD_OP({name})", op, inputs, (f"{each.name}@GRAD" for each in sources), more
    )
