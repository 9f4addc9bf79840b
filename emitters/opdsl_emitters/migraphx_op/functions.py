"""For each op, its custom op and the function that adds it to a module."""

import math
from collections.abc import Sequence

from opdsl.api import (
    CodeWriter,
    DType,
    Namer,
    Op,
    Parameter,
    c_comment,
    c_fields,
    c_string,
    cpp_identifier,
    literal,
    spell_signature,
    without_macros,
)
from opdsl_emitters.hip.abi import attribute_type, tensors_of
from opdsl_emitters.hip.naming import BANNER, USUAL_PREFIX

_OWN_NAMES = (
    "module",
    "settings",
    "op_values",
    "migraphx",
    "opdsl",
    "opdsl_detail",
    "opdsl_migraphx",
    "Value",
)


class Function:
    """`add_NAME`. It takes the op's parameters, a flag for each optional result, and any open dtypes."""

    def __init__(self, op: Op) -> None:
        self.op = op
        namer = Namer(_OWN_NAMES)
        named = [each.name for each in op.parameters + op.results] + [
            each.name for each in op.type_parameters
        ]
        self.names = {name: namer.fresh(cpp_identifier(name, _OWN_NAMES)) for name in named}
        self.flags = [result for result in op.results if result.optional and not result.like]
        self.types = [
            each.name
            for each in op.type_parameters
            if all(tensor.optional or tensor in op.results for tensor in tensors_of(op, each))
        ]

    @property
    def returns(self) -> str:
        return _value_type(self.op.written[0]) if len(self.op.written) == 1 else f"Results_{self.op.name}"

    def parameters(self, *, with_defaults: bool) -> list[str]:
        op, names = self.op, self.names
        listed = [(self._type(each), names[each.name], self._default(each)) for each in op.parameters]
        listed += [("bool", names[each.name], "false") for each in self.flags]
        listed += [("std::optional<migraphx_shape_datatype_t>", names[name], "{}") for name in self.types]
        last_required = max((at for at, (_, _, default) in enumerate(listed) if not default), default=-1)
        return ["migraphx::module& module"] + [
            f"{kind} {name}" + f" = {default}" * (with_defaults and at > last_required)
            for at, (kind, name, default) in enumerate(listed)
        ]

    def _type(self, parameter: Parameter) -> str:
        return (
            f"const {_value_type(parameter)}&" if parameter.is_tensor else attribute_type(self.op, parameter)
        )

    def _default(self, parameter: Parameter) -> str:
        if parameter.is_tensor:
            return "{}" * parameter.optional
        value = parameter.default
        return spell_number(self._type(parameter), value) if isinstance(value, int | float) else ""

    def scalar(self, attribute: Parameter) -> str:
        name, kind = self.names[attribute.name], self._type(attribute)
        if kind == "OpdslScalar":
            return name
        return f"{{0, {name}}}" if kind in ("float", "double") else f"{{{name}, double({name})}}"


def spell_number(kind: str, value: float) -> str:
    if kind == "OpdslScalar":
        integer = spell_number("int64_t", value if isinstance(value, int) else 0)
        return f"{{{integer}, {spell_number('double', value)}}}"
    if kind not in ("float", "double"):
        return str(literal(int(value), DType.BOOL if kind == "bool" else DType.I64))
    special = "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    return (
        str(literal(float(value), DType.F64 if kind == "double" else DType.F32))
        if math.isfinite(value)
        else special
    )


def _value_type(tensor: Parameter) -> str:
    return "std::optional<Value>" if tensor.optional else "Value"


def _in_namespace(prefix: str, code: CodeWriter, functions: Sequence[Function]) -> str:
    text = f"namespace {prefix}_migraphx {{\n\n{code.text()}\n}}  // namespace {prefix}_migraphx\n"
    return without_macros(text, (name for function in functions for name in function.names.values()))


def header_text(prefix: str, functions: Sequence[Function]) -> str:
    code = CodeWriter()
    if prefix != USUAL_PREFIX:
        code.line("using opdsl_migraphx::Value;")
    for function in functions:
        op = function.op
        code.blank()
        if len(op.written) > 1:
            with code.block(f"struct {function.returns} {{", "};"):
                code.line(*(f"{_value_type(each)} {function.names[each.name]};" for each in op.written))
        code.line(*c_comment("\n\n".join(filter(None, [op.doc, spell_signature(op)]))))
        code.call(
            f"OPDSL_EXPORT {function.returns} add_{op.name}(", function.parameters(with_defaults=True), ");"
        )
    return (
        f"// {BANNER}\n//\n"
        "// Each function adds an op to a module, and gives its `mut` tensors and its results.\n"
        "// It throws std::runtime_error for a wrong argument, and needs the GPU to be the current one.\n"
        '#pragma once\n\n#include <cmath>\n\n#include "opdsl/migraphx_value.hpp"\n\n'
        f"{_in_namespace(prefix, code, functions)}"
    )


def source_text(prefix: str, functions: Sequence[Function]) -> str:
    code = CodeWriter()
    for number, function in enumerate(functions):
        op, names, called = function.op, function.names, f"*opdsl_detail::{prefix}_ops[{number}]"
        code.blank()
        with code.block(f"struct Custom_{op.name} final : opdsl::graph::CustomOp {{", "};"):
            code.line(f"explicit Custom_{op.name}(const opdsl::graph::Settings& settings)")
            code.line(f"    : CustomOp({c_string(prefix)}, {called}, settings) {{}}")
        code.blank()
        code.call(f"{function.returns} add_{op.name}(", function.parameters(with_defaults=False), ") {")
        lists = {
            "inputs": [names[each.name] for each in op.inputs],
            "attributes": list(map(function.scalar, op.attributes)),
            "types": [
                names[each.name] if each.name in function.types else "std::nullopt"
                for each in op.type_parameters
            ],
            "wanted": [names[each.name] if each in function.flags else "false" for each in op.results],
        }
        fields = c_fields(**{name: f"{{{', '.join(items)}}}" for name, items in lists.items()})
        values = [f"{'' if each.optional else '*'}op_values[{at}]" for at, each in enumerate(op.written)]
        with code.block(None):
            code.fill("const opdsl::graph::Settings settings = {", fields, "};")
            code.line(
                f"auto op_values = opdsl::graph::add_call<Custom_{op.name}>(module, {called}, settings);"
            )
            code.call("return {" if values[1:] else "return ", values, "};" if values[1:] else ";")
    return (
        f"// {BANNER}\n#if !defined(__HIP_DEVICE_COMPILE__)\n\n"
        f'#include "{prefix}_migraphx.hpp"\n\n#include "opdsl/migraphx_op.hpp"\n\n'
        f"namespace opdsl_detail {{\nextern OPDSL_HIDDEN const opdsl::Op* const {prefix}_ops[];\n}}\n\n"
        f"{_in_namespace(prefix, code, functions)}\n#endif\n"
    )
