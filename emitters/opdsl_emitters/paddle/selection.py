"""Which methods the classes get, in the order of their virtual table."""

from collections.abc import Iterator, Mapping

from opdsl.api import Context, PublicNames, Reporter, Span, did_you_mean
from opdsl_emitters.paddle.declaration import Declaration
from opdsl_emitters.paddle.methods import API, Argument, Method, has_inplace_form, method_for, method_name
from opdsl_emitters.paddle.notation import UnsupportedError

_TENSOR, _SCALAR = "const Tensor&", "const Scalar&"
_MAX_ERRORS = 100


def op_methods(context: Context) -> list[Method]:
    """In the order of the declarations, whatever that of the operants file."""
    listed: Mapping[str, Span] | None = context.options["operants"]
    names = PublicNames(context.report, "Paddle method")
    methods: list[Method] = []
    known: set[str] = set()
    for op in context.ops:
        try:
            declaration = Declaration.of(op)
            plain = method_name(declaration)
            is_chosen = listed is None or plain in listed or op.name in context.requested
            forms = {plain: is_chosen}
            if has_inplace_form(declaration):
                forms[f"{plain}_"] = (is_chosen and context.options["inplace"]) or f"{plain}_" in (
                    listed or ()
                )
            known.update(forms)
            for name in filter(forms.get, forms):
                methods.append(method_for(declaration, inplace_form=name != plain))
                names.claim(name, op.span)
        except UnsupportedError as error:
            context.skip(op, str(error))
    if listed is not None and not context.requested:
        _require_listed(listed, known, {method.name for method in methods}, context.report)
    return methods


def _require_listed(listed: Mapping[str, Span], known: set[str], emitted: set[str], report: Reporter) -> None:
    """One method too few would shift the virtual table."""
    for name, span in listed.items():
        if name not in known:
            hint = did_you_mean(name, known) or "import every op file that the list draws on"
            report.error(span, "unknown-op", f"there is no op named `{name}`", hint)
        elif name not in emitted:
            report.error(span, "unsupported", f"`{name}` is listed, and cannot be emitted")
        if report.error_count >= _MAX_ERRORS:
            return


def with_overloads(methods: list[Method]) -> list[Method]:
    """Puts first what Paddle 3.3 derives from its arithmetic ops, unless an op has that very signature."""
    declared = {method.overload for method in methods}
    return [overload for overload in _overloads(methods) if overload.overload not in declared] + methods


def _overloads(methods: list[Method]) -> Iterator[Method]:
    binary = {m.name: m for m in methods if m.signature == f"Tensor {m.name}({_TENSOR}, {_TENSOR})"}
    for types in ((_TENSOR, _SCALAR), (_SCALAR, _TENSOR)):
        for name in ("add", "divide", "multiply", "subtract"):
            if name in binary:
                yield _overload(name, binary[name], types)
    if power := binary.get("elementwise_pow"):
        yield _overload("pow", power, (_TENSOR, _TENSOR))
        yield _overload("pow", power, (_TENSOR, _SCALAR))


def _overload(name: str, base: Method, types: tuple[str, str]) -> Method:
    tensor, other = ("x", "y") if types[0] == _TENSOR else ("y", "x")
    if name == "multiply" and not base.phi_value:
        call = f"{API}::scale({tensor}, {other}, 0.0f, true)"
    else:
        filled = f"{API}::full_like({tensor}, {other})"
        operands = [filled if kind == _SCALAR else operand for operand, kind in zip("xy", types, strict=True)]
        call = f"{'this->' if base.phi_value else f'{API}::'}{base.name}({', '.join(operands)})"
    return Method(name, "Tensor", (Argument(types[0], "x"), Argument(types[1], "y")), call, base.span)
