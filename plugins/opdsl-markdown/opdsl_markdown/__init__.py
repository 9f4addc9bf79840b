"""An op reference in Markdown, with dtype tables."""

import itertools
import math
from collections.abc import Iterator

from opdsl.api import (
    Construct,
    Context,
    Emitter,
    Kind,
    Namer,
    Op,
    Option,
    Parameter,
    spell_constant,
    spell_signature,
)
from opdsl_markdown.markup import code, code_block, inline, paragraphs, table


def emit(context: Context) -> None:
    if context.options["max_rows"] < 1:
        context.report.error(None, "bad-option", "`max_rows` of the markdown back end must be positive")
        return
    sections: dict[str, list[Op]] = {"": []}
    for op in context.ops:
        settings = op.annotation(context.backend)
        if not settings.get("hidden"):
            sections.setdefault(str(settings.get("section", "")), []).append(op)
        elif op.name in context.requested:
            context.skip(op, "it is marked as hidden")
    listed = [op for ops in sections.values() for op in ops]
    namer = Namer()
    anchors = {op.name: namer.fresh(f"op-{op.name.lower()}") for op in listed}

    index = [(f"[{code(op.name)}](#{anchors[op.name]})", inline(op.doc.split("\n\n")[0])) for op in listed]
    blocks = [f"# {inline(context.options['title'])}", table(("Op", "Summary"), index)]
    for section, ops in sections.items():
        blocks.append(f"## {inline(section)}" if section else "")
        for op in ops:
            blocks += [f'<a id="{anchors[op.name]}"></a>', f"{'###' if section else '##'} {code(op.name)}"]
            blocks += [paragraphs(op.doc), code_block(spell_signature(op)), _parameters(op)]
            blocks += _dtypes(op, context.options["max_rows"])
    context.write("ops.md", "\n\n".join(filter(None, blocks)) + "\n")


def _parameters(op: Op) -> str:
    rows = [
        _row(each.name, "type parameter", " | ".join(each.dtypes), each.default or "", each.doc)
        for each in op.type_parameters
    ]
    for parameter in op.parameters + op.results:
        default = "" if parameter.default is None else spell_constant(parameter.default)
        rows.append(
            _row(
                parameter.name,
                _role(op, parameter),
                f"like({parameter.like})" if parameter.like else str(parameter.declared_type),
                default,
                parameter.doc,
            )
        )
    return table(("Name", "Role", "Type", "Default", "Description"), rows)


def _row(name: str, role: str, declared: str, default: str, doc: str) -> tuple[str, ...]:
    return code(name), role, code(declared), code(default), inline(doc)


def _role(op: Op, parameter: Parameter) -> str:
    role = "result" if parameter in op.results else "input" if parameter.holds_tensors else "attribute"
    return "optional " * parameter.optional + role + ", written in place" * parameter.mutable


def _dtypes(op: Op, max_rows: int) -> Iterator[str]:
    tensors = [tensor for tensor in op.tensors if tensor.holds_tensors]
    if not op.type_parameters or not tensors:
        return
    instances = itertools.islice(op.instances(), min(max_rows, _instance_count(op)))
    rows = [[instance.resolve(tensor.element) for tensor in tensors] for instance in instances]
    yield table([code(tensor.name) for tensor in tensors], rows)
    if _instance_count(op) > max_rows:
        yield f"These are the first {max_rows} of {_instance_count(op)} dtype combinations."


def _instance_count(op: Op) -> int:
    return math.prod(len(each.dtypes) for each in op.type_parameters)


EMITTER = Emitter(
    api_version=1,
    summary="an op reference in Markdown, with dtype tables",
    emit=emit,
    constructs=frozenset({Construct.COMPUTED_EXTENTS, Construct.LIKE_RESULTS}),
    reads_bodies=False,
    options=(
        Option("title", Kind.TEXT, "the page's heading", "Ops"),
        Option("max_rows", Kind.INTEGER, "the longest dtype table", 64),
    ),
    annotation=(
        Option("section", Kind.TEXT, "the heading to list the op under"),
        Option("hidden", Kind.FLAG, "leave the op out"),
    ),
)
