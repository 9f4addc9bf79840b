"""The package's `__init__.py`: a documented function for each op."""

import json
from collections.abc import Sequence

from opdsl.api import PYTHON_RESERVED, CodeWriter, Op, Parameter
from opdsl_emitters.hip.abi import tensors_of
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.paddle_op.registration import flagged, registered_name
from opdsl_emitters.torch.functions import docstring
from opdsl_emitters.torch.interface import python_number


def python_name(name: str) -> str:
    """The module's own names start with an underscore."""
    return f"v{name}" if name.startswith("_") else f"{name}_" if name in PYTHON_RESERVED | {"float"} else name


def functions_text(package: str, ops: Sequence[Op]) -> str:
    code = CodeWriter()
    code.line(f"# {BANNER}", '"""Custom ops for Paddle. Importing this package registers them."""', "")
    code.line("from . import _calling", "")
    code.call("__all__ = [", (json.dumps(python_name(op.name)) for op in ops), "]")
    for op in ops:
        code.line("", "", "@_calling.traced_whole")
        code.call(f"def {python_name(op.name)}(", _parameters(op), "):")
        with code.block(None, None):
            code.line(docstring(op, python_name))
            code.call("return _calling.call(", _arguments(package, op), ")")
    return code.text()


def _open_types(op: Op) -> list[str]:
    """The type parameters that no input is sure to give."""
    results = op.results
    return [v.name for v in op.type_parameters if all(t.optional or t in results for t in tensors_of(op, v))]


def _parameters(op: Op) -> list[str]:
    words, has_default = [], False
    for each in op.parameters:
        has_default |= each.optional or each.default is not None
        words.append(python_name(each.name) + f"={python_number(each.default)}" * has_default)
    keywords = [f"{python_name(each.name)}=False" for each in flagged(op) if each in op.results]
    keywords += [f"{python_name(name)}=None" for name in _open_types(op)]
    return words + ["*"] * bool(keywords) + keywords


def _kinds(op: Op, attribute: Parameter) -> str:
    dtypes = {instance.resolve(attribute.element) for instance in op.instances()}
    return (
        "real"
        if all(d.is_float for d in dtypes)
        else "number"
        if any(d.is_float for d in dtypes)
        else "integer"
    )


def _arguments(package: str, op: Op) -> list[str]:
    def spell(kind: str, each: Parameter, more: str = "") -> str:
        return f'_calling.{kind}("{python_name(each.name)}", {python_name(each.name)}{more})'

    def marks(tensor: Parameter) -> str:
        return ", optional=True" * tensor.optional + ", mutable=True" * tensor.mutable

    def presence(result: Parameter) -> str:
        if result.like and result.optional:
            return f"_calling.Result({python_name(result.like)} is not None)"
        return (
            f"_calling.Result({python_name(result.name)}, optional=True)"
            if result.optional
            else "_calling.Result()"
        )

    lists = {
        "inputs": [spell("Input", each, marks(each)) for each in op.inputs],
        "attributes": [spell("Attribute", each, f', "{_kinds(op, each)}"') for each in op.attributes],
        "types": [
            python_name(each.name) if each.name in _open_types(op) else "None" for each in op.type_parameters
        ],
        "results": list(map(presence, op.results)),
    }
    names = [op.name, registered_name(package, op), registered_name(package, op, in_place=True)]
    return [json.dumps(names)] + [f"{name}=[{', '.join(items)}]" for name, items in lists.items()]
