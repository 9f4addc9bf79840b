"""tensor_api.cc: the members and operators of `Tensor`, which go to the manager."""

from opdsl.api import CodeWriter, Context, did_you_mean
from opdsl_emitters.paddle.layout import INCLUDE, define, forwarded, namespaces, start_file
from opdsl_emitters.paddle.methods import Method
from opdsl_emitters.paddle.release import OPERATORS, TENSOR_MEMBERS

_MANAGER = "OperantsManager::Instance()"
_SELF = {"const Tensor&": " const", "Tensor&": ""}
"""The types of a first argument that can be `*this`, with the qualifier that each gives the member."""
_FREE_OPERATORS = {
    f"Tensor {name}(const Scalar&, const Tensor&)" for name in ("add", "subtract", "multiply", "divide")
}


def tensor_api(context: Context, methods: list[Method]) -> str:
    """Defines only what tensor.h declares. The other methods are reached through the manager."""
    further = context.options["members"]
    candidates = [method for method in methods if method.arguments and method.arguments[0].type in _SELF]
    for name in further:
        if name not in (names := {method.name for method in candidates}):
            message = f"the option `members` names `{name}`, which is no method that takes a tensor first"
            context.report.error(None, "bad-option", message, did_you_mean(name, names))
    file = start_file(f"{INCLUDE}/operants_manager.h", f"{INCLUDE}/tensor.h")
    with namespaces(file, methods, "paddle") as code:
        for method in methods:
            if method.signature in TENSOR_MEMBERS:
                _member(code, method)
                _member_operator(code, method)
            elif method.name in further and method in candidates:
                _member(code, method)
            elif method.signature in _FREE_OPERATORS:
                call = f"{_MANAGER}.{method.name}({forwarded(method.arguments)})"
                define(code, f"PADDLE_API Tensor operator{OPERATORS[method.name]}", method.arguments, call)
    return file.text()


def _member(code: CodeWriter, method: Method) -> None:
    first, *others = method.arguments
    call = f"{_MANAGER}.{method.name}({', '.join(['*this', *(other.name for other in others)])})"
    define(code, f"{method.returns} Tensor::{method.name}", others, call, _SELF[first.type])


def _member_operator(code: CodeWriter, method: Method) -> None:
    others = method.arguments[1:]
    if method.name in OPERATORS:
        call = f"this->{method.name}({forwarded(others)})"
        define(code, f"Tensor Tensor::operator{OPERATORS[method.name]}", others, call, " const")
    elif method.name == "scale":
        define(code, "Tensor Tensor::operator-", (), "this->scale(-1.0, 0.0, true)", " const")
