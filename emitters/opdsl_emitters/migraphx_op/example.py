"""A program that adds one op to a module, compiles that for the GPU, and runs it on generated inputs."""

from opdsl.api import CodeWriter, DType, Instance, ShapeError, c_string, full_shape, solve_shapes
from opdsl_emitters.hip.abi import attribute_type
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.migraphx_op.functions import Function, spell_number

_EXTENT = 4
_TYPES = {DType.F16: "half", DType.F32: "float", DType.F64: "double", DType.U8: "uint8"}


def _type(dtype: DType) -> str:
    name = _TYPES.get(dtype) or dtype.replace("f8", "fp8").replace("i", "int")
    return f"migraphx_shape_{name}_type"


def example_text(prefix: str, function: Function, instance: Instance) -> str | None:
    """None if small tensors of one extent do not fit the op."""
    op = function.op
    numbers = {a.name: a.default if isinstance(a.default, int | float) else _EXTENT for a in op.attributes}
    stated = {
        axis.name: numbers[axis.extent] if isinstance(axis.extent, str) else axis.extent for axis in op.axes
    }
    extents = {
        axis: int(extent) if isinstance(extent, int | float) else _EXTENT for axis, extent in stated.items()
    }
    shapes = {tensor.name: full_shape(tensor, (_EXTENT,), extents) for tensor in op.inputs}
    try:
        solve_shapes(op, shapes, numbers)
    except ShapeError:
        return None
    arguments = ["module"]
    for each in op.parameters:
        if each.is_tensor:
            lengths = ", ".join(map(str, shapes[each.name] or (1,)))
            arguments.append(
                f"input({c_string(each.name)}, {{{_type(instance.resolve(each.element))}, {{{lengths}}}}})"
            )
        else:
            arguments.append(spell_number(attribute_type(op, each), numbers[each.name]))
    arguments += ["true"] * len(function.flags) + [_type(instance[name]) for name in function.types]
    members = [f".{function.names[each.name]}" if op.written[1:] else "" for each in op.written]
    returned = [
        f"written{m}{'->' if t.optional else '.'}instruction"
        for m, t in zip(members, op.written, strict=True)
    ]

    code = CodeWriter()
    code.line(f"// {BANNER}", "#include <cstdio>", "", f'#include "../{prefix}_migraphx.hpp"', "")
    with code.block("int main() {"):
        code.line("migraphx::program program;", "migraphx::module module = program.get_main_module();")
        code.line("migraphx::program_parameters parameters;")
        with code.block(
            "[[maybe_unused]] const auto input = [&](const char* name, const migraphx::shape& shape) {", "};"
        ):
            code.line("parameters.add(name, migraphx::argument::generate(shape));")
            code.line("return opdsl_migraphx::add_parameter(module, name, shape);")
        code.call(f"const auto written = {prefix}_migraphx::add_{op.name}(", arguments, ");")
        code.call("module.add_return({", returned, "});")
        code.line("", "migraphx::compile_options options;", "options.set_offload_copy();")
        code.line('program.compile(migraphx::target("gpu"), options);')
        code.line("const migraphx::arguments results = program.eval(parameters);")
        with code.block("for (size_t at = 0; at < results.size(); ++at) {"):
            code.line(
                'std::printf("result %zu has %zu elements\\n", at, results[at].get_shape().elements());'
            )
    return code.text()
