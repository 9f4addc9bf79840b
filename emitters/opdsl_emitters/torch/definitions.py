"""The package's `_definitions.py`: each op's schemas, and its signature as data."""

import json
from collections.abc import Iterable, Mapping, Sequence

from opdsl.api import CodeWriter, Instance, Op, body, write_python_plan
from opdsl.api.training import Backward, Passes
from opdsl_emitters.hip.abi import tensors_of
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.torch.derivatives import Derivatives
from opdsl_emitters.torch.interface import Interface, fallback_dtype, python_number, schemas
from opdsl_emitters.torch.names import function_name, parameter_name


def definitions_text(package: str, interfaces: Mapping[Op, Interface], derivatives: Derivatives) -> str:
    code, served = CodeWriter(), [op.name for op in interfaces]
    code.line(
        f"# {BANNER}",
        '"""Registers the ops, in the order in which the extension module holds them."""',
        "",
        "from ._runtime import checks",
        "from ._runtime.passes import Backward, Gradient, Passes",
        "from ._runtime.registry import Registry",
        "from ._runtime.signature import Signature, TypeParameter",
        "",
        f'registry = Registry("{package}")',
    )
    for op, interface in interfaces.items():
        code.blank()
        with code.block("registry.define(", ")"):
            with code.block("Signature(", "),"):
                _write_signature(code, op, interface, derivatives.chosen[op])
            with code.block("{", "},"):
                for kinds, passes in derivatives.of(op, served).items():
                    _write_value(code, f"{kinds}: ", passes)
            for overload, schema in schemas(op, interface).items():
                code.line(f'{overload}="{schema}",')
    return code.text()


def _write_value(code: CodeWriter, lead: str, value: object) -> None:
    if not isinstance(value, Passes | Backward):
        code.line(f"{lead}{value!r},")
        return
    with code.block(f"{lead}{type(value).__name__}(", "),"):
        for name, field in value._asdict().items():
            _write_value(code, f"{name}=", field)


def _quoted(names: Iterable[str]) -> str:
    return json.dumps([parameter_name(name) for name in names])


def _write_signature(code: CodeWriter, op: Op, interface: Interface, instances: Sequence[Instance]) -> None:
    code.line(f'name="{function_name(op.name)}",')
    code.call("positional=[", (f'"{each.name}"' for each in interface.positional), "],")
    code.call("keywords=[", (f'"{each.name}"' for each in interface.results + interface.dtypes), "],")
    write_python_plan(code, op, "plan=", ",", parameter_name)
    defaults = (f'"{parameter_name(each.name)}": {python_number(each.default)}' for each in op.attributes)
    code.call("attributes={", defaults, "},")
    types = []
    for variable in op.type_parameters:
        tensors = _quoted(tensor.name for tensor in tensors_of(op, variable))
        fallback = f', "{dtype}"' if (dtype := fallback_dtype(op, variable)) else ""
        types.append(f'TypeParameter("{parameter_name(variable.name)}", {tensors}{fallback})')
    code.call("types=[", types, "],")
    alike = {r.name: [each.name for each in op.inputs if each.shape == r.shape] for r in op.results}
    models = (f'"{parameter_name(result)}": {_quoted(inputs)}' for result, inputs in alike.items())
    code.call("laid_out_like={", models if _is_pointwise(op) else (), "},")
    rows = ([*each.values(), *(each.resolve(tensor.element) for tensor in op.tensors)] for each in instances)
    code.call("instances=[", (f'"{" ".join(row)}"' for row in rows), "],")


def _is_pointwise(op: Op) -> bool:
    """Whether each element that it writes depends only on the elements at the same position."""
    assert op.body is not None
    nodes = [value.node for value in op.body.values]
    return not (
        any(isinstance(node, body.Reduce | body.Slice) for node in nodes)
        or any(isinstance(node, body.Load) and (node.fixed or node.gathered) for node in nodes)
        or any(write.fixed for write in op.body.writes)
    )
