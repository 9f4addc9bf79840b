"""Phi mode for an op with a body: the cpu back end's kernels, and the method's call of them."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from opdsl.api import Context, FrameworkType, Op, Parameter
from opdsl_emitters.hip.output import choose_instances
from opdsl_emitters.paddle.declaration import Declaration
from opdsl_emitters.paddle.methods import Method
from opdsl_emitters.paddle_op.kernels import cpu_sources


def runs_own_body(op: Op) -> bool:
    return op.body is not None and "name" not in op.annotation("paddle")


def kernel_files(context: Context, ops: Sequence[Op]) -> tuple[list[Op], dict[str, str]]:
    """The ops that are served, and the files for `lib/`. Sources end in `.cc`, as the others there do."""
    if not ops:
        return [], {}
    served, files = cpu_sources(
        context, choose_instances(evolve(context, ops=tuple(ops)), context.options["instances"])
    )
    return served, {path.replace(".cpp", ".cc"): text for path, text in files.items()}


def with_own_body(method: Method, op: Op, number: int) -> Method:
    """`number` is the op's place in the dispatcher."""
    declaration = Declaration.of(op)
    names = {
        p.name: argument.name for p, argument in zip(declaration.arguments, method.arguments, strict=True)
    }
    inputs = (
        f"{names[t.name]} ? *{names[t.name]} : Tensor()" if t.optional else names[t.name] for t in op.inputs
    )
    attributes = (_scalar(each, names[each.name]) for each in op.attributes)
    lists: list[Iterable[str]] = [
        inputs,
        attributes,
        (),
        ("false" if each.like else "true" for each in op.results),
    ]
    request = ", ".join([str(number), *(f"{{{', '.join(items)}}}" for items in lists)])
    returned = _returned(declaration, names, is_in_place=method.name.endswith("_"))
    value = returned[0] if len(returned) == 1 else f"{method.returns}({', '.join(returned)})"
    run = f"[[maybe_unused]] const auto Written = opdsl_paddle::run({{{request}}});"
    return evolve(method, phi_setup=(run,), phi_value=value)


def _scalar(attribute: Parameter, name: str) -> str:
    number = (
        f"{name}.to<double>()" if isinstance(attribute.declared_type, FrameworkType) else f"double({name})"
    )
    integer = (
        f"{name}.to<int64_t>()" if isinstance(attribute.declared_type, FrameworkType) else f"int64_t({name})"
    )
    return f"{{std::abs({number}) < 0x1p63 ? {integer} : 0, {number}}}"


def _returned(declaration: Declaration, names: Mapping[str, str], is_in_place: bool) -> list[str]:
    places = {tensor.name: at for at, tensor in enumerate(declaration.op.written)}
    returned = []
    for result in declaration.results:
        written = f"Written[{places.get(result.name, places.get(result.inplace or ''))}]"
        if is_in_place and result.inplace:
            returned.append(f"opdsl_paddle::assign({names[result.inplace]}, {written})")
        elif not result.intermediate:
            returned.append(written)
    return returned
