"""The source file of one instance: a struct per stage, and their description for the runtime."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

from opdsl.api import CodeWriter, Instance, Launch, Op, c_comment, cpp_names, launches, lower
from opdsl.api import kernel as k
from opdsl_emitters.hip.limits import MAX_ARGUMENT_BYTES, MAX_PHASES, TooLargeError, argument_bytes
from opdsl_emitters.hip.naming import BANNER, Axes, bit_set, instance_stem, instance_symbol
from opdsl_emitters.hip.ranks import with_uses_in_selections
from opdsl_emitters.hip.stages import StageWriter
from opdsl_emitters.hip.unrolling import LONGEST_ROW, axes_to_unroll


def instance_text(op: Op, instance: Instance, prefix: str) -> str:
    axes = frozenset(axes_to_unroll(op))
    short = frozenset(axis for axis in axes if op.constant_size([axis]) <= LONGEST_ROW)
    # Copies take tensors, and unrolling and fusion give a stage more operands and loops.
    for unroll, has_room in itertools.product(dict.fromkeys([axes, short]), (True, False)):
        with suppress(TooLargeError):
            kernel = lower(op, instance, unroll=unroll, fuse=True, pack=has_room)
            return _kernel_text(with_uses_in_selections(kernel) if has_room else kernel, prefix)
    return _kernel_text(lower(op, instance), prefix)


def _kernel_text(kernel: k.Kernel, prefix: str) -> str:
    op, instance, axes = kernel.op, kernel.instance, Axes(kernel)
    # Profilers show a kernel by the name of its struct.
    stem = instance_stem(op, instance)
    writers = {
        stage: StageWriter(kernel, stage, axes, f"{stem}_stage{n}")
        for n, stage in enumerate(kernel.stages, 1)
    }

    def fits(stages: tuple[k.Stage, ...]) -> bool:
        room = sum(argument_bytes(writers[stage].operands, 4) for stage in stages)
        return len(stages) <= MAX_PHASES and room <= MAX_ARGUMENT_BYTES

    code = CodeWriter()
    code.line(f"// {BANNER}", "//", f"// {op.name}{f', for {instance}' if instance else ''}")
    headers = sorted({"descriptions"}.union(*(writer.headers() for writer in writers.values())))
    code.line(*c_comment(op.doc), *(f'#include "opdsl/device/{header}.hpp"' for header in headers))
    definitions = CodeWriter()
    bits = (f"{axes.constant(axis)} = 1ull << {number}" for number, axis in enumerate(axes.names))
    definitions.call("enum : opdsl::AxisSet {", bits, "};")
    groups = list(launches(kernel, fits))
    for launch in groups:
        for stage in launch.stages:
            definitions.blank()
            writers[stage].write(definitions, launch)
    text = definitions.text()
    chosen = {each.name for each in op.parameters + op.results} | {
        step.name for s in writers for step in s.steps
    }
    if names := sorted(
        name
        for name in cpp_names(text) - {"defined"}
        if name in chosen or name.rstrip("_0123456789") in chosen
    ):
        code.line("", "// Any of these names may be a macro.", *(f"#undef {name}" for name in names))
    # Several instances may be included in one file.
    own = f"{stem}_stages"
    code.line(
        "", "namespace {", f"namespace {own} {{", "", text, f"}}  // namespace {own}", "}  // namespace", ""
    )
    with code.block(
        f'extern "C" OPDSL_HIDDEN const opdsl::Instance* {instance_symbol(prefix, op, instance)}() {{'
    ):
        code.line("using namespace opdsl;", f"using namespace {own};")
        _write_description(code, kernel, axes, writers, groups)
    return code.text()


def _variants(writer: StageWriter, variants: list[str]) -> str:
    return ", ".join([writer.struct, *(f"Variant::{each}" for each in variants)])


def _stage(writer: StageWriter, variants: list[str]) -> str:
    if writer.sorted:
        return f"with_span_kernels<{_variants(writer, variants)}>(describe_stage<{writer.struct}>())"
    stage = f"describe_stage<{_variants(writer, variants)}>()"
    return f"with_sort_kernels<{writer.struct}>({stage})" if writer.rows and writer.rows.may_sort else stage


def _write_description(
    code: CodeWriter, kernel: k.Kernel, axes: Axes, writers: dict[k.Stage, StageWriter], groups: list[Launch]
) -> None:
    described: list[str] = []
    fusions, rows = [], []
    for launch in groups:
        is_dependent = str(launch.shared is not None).lower()
        members = [(writers[stage], *writers[stage].variants_within(launch)) for stage in launch.stages]
        if members[1:]:
            phases = [f"Member<{_variants(writer, together)}>()" for writer, together, _ in members]
            fusions.append((is_dependent, [f"stages + {len(described)}", *phases]))
        described += [_stage(writer, own) for writer, _, own in members]
        fields = [f"/*stage_count=*/{len(members)}", f"/*is_dependent=*/{is_dependent}"]
        rows.append(f"{{{', '.join(fields)}, /*shared=*/{axes.set(launch.shared or ())}}}")
    if described:
        code.call("static Stage stages[] = {", described, "};")
    for number, (is_dependent, arguments) in enumerate(fusions):
        call = f"share_launch</*IsDependent=*/{is_dependent}>("
        code.call(f"[[maybe_unused]] static const bool is_shared{number} = {call}", arguments, ");")
    temporaries = [
        _temporary(code, kernel, axes, number, each) for number, each in enumerate(kernel.temporaries)
    ]
    fields = [
        f"stages, {len(described)}" if described else "nullptr, 0",
        write_array(code, "Launch", "launches", rows),
        write_array(code, "Temporary", "temporaries", temporaries),
        write_array(
            code, "AxisSet", "derived_axes", [axes.set(each.product_of or ()) for each in kernel.derived_axes]
        ),
    ]
    code.call("static const Instance instance = {", fields, "};")
    code.line("return &instance;")


def _temporary(code: CodeWriter, kernel: k.Kernel, axes: Axes, number: int, temporary: k.Temporary) -> str:
    numbers = [f"axis_number({axes.constant(axis)})" for axis in temporary.axes]
    fields = [
        write_array(code, "int", f"temporary_axes{number}", numbers),
        f"/*bytes=*/{temporary.dtype.size}",
    ]
    if copy := temporary.copy:
        place = [tensor.name for tensor in kernel.op.tensors].index
        fields += [
            f"/*copy_of=*/{place(copy.tensor)}",
            f"/*apart_from=*/{bit_set(map(place, copy.apart_from))}",
        ]
    if copy and copy.picked:
        fields += [f"/*picked=*/{axes.set(copy.picked)}", f"/*together=*/{axes.set(copy.together)}"]
    return f"{{{', '.join(fields)}}}"


def write_array(code: CodeWriter, kind: str, name: str, items: Sequence[str]) -> str:
    """Declares an array unless it would be empty, which C++ forbids. Gives its pointer and its length."""
    if not items:
        return "nullptr, 0"
    code.call(f"static const {kind} {name}[] = {{", items, "};")
    return f"{name}, {len(items)}"
