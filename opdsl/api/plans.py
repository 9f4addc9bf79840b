"""Prints an op's plan of checks as data, for the C headers or the Python module that carry it out."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from opdsl.api.code import CodeWriter, c_string
from opdsl.api.printer import header_texts
from opdsl.model import LEADING, Op, checks
from opdsl.model.shapes import Rename, plan_checks


def check_headers() -> dict[str, str]:
    """Gives the C99 headers that check a call, by file name. They are C++ too."""
    return header_texts("checks.h", "overlaps.h")


def check_module() -> str:
    """Gives the text of the Python module that checks a call. It needs only the standard library."""
    return Path(checks.__file__).read_text(encoding="utf-8")


def c_fields(**fields: object) -> list[str]:
    """The items of a designated initializer."""
    return [f".{name} = {str(v).lower() if isinstance(v, bool) else v}" for name, v in fields.items()]


def write_c_table(code: CodeWriter, kind: str, name: str, rows: Sequence[str | list[str]]) -> str:
    """Defines an array of values, or of `c_fields`. Gives its name, or NULL, as C has no empty arrays."""
    if rows and isinstance(rows[0], str):
        code.call(f"static const {kind} {name}[] = {{", map(str, rows), "};")
    elif rows:
        with code.block(f"static const {kind} {name}[] = {{", "};"):
            for row in rows:
                code.fill("{", row, "},")
    return name if rows else "NULL"


def write_c_plan(code: CodeWriter, op: Op, name: str, storage: str = "static const") -> None:
    """Defines an op's plan of checks as an `OpdslPlan`. The names of its arrays start with `name`."""
    plan = plan_checks(op)
    axis_numbers = {axis: number for number, axis in enumerate([LEADING, *(axis.name for axis in op.axes)])}
    attributes = [attribute.name for attribute in op.attributes]
    numbers = {"size": axis_numbers, "attribute": {each: at for at, each in enumerate(attributes)}}
    terms = [
        c_fields(
            kind=f"OPDSL_{term.kind.upper()}",
            value=numbers[term.kind][term.value] if term.kind in numbers else _c_integer(term.value),
            left=term.left,
            right=term.right,
        )
        for term in plan.terms
    ]
    axes = [
        c_fields(
            name=c_string(axis.name),
            declared=c_string(axis.declared),
            term=-1 if axis.term is None else axis.term,
            must_be_positive=axis.must_be_positive,
        )
        for axis in plan.axes
    ]
    steps = [
        c_fields(axis=0, tensor=step.tensor, dimension=step.dimension)
        if isinstance(step, checks.Fit)
        else c_fields(axis=step.axis + 1, tensor=0, dimension=0)
        for step in plan.steps
    ]
    tensors = [
        _c_tensor(code, plan, at, f"{name}_tensor{at}", axis_numbers) for at in range(len(plan.tensors))
    ]
    fields = c_fields(
        name=c_string(op.name),
        tensors=write_c_table(code, "OpdslTensor", f"{name}_tensors", tensors),
        tensor_count=len(tensors),
        attributes=write_c_table(code, "char* const", f"{name}_attributes", list(map(c_string, attributes))),
        attribute_count=len(attributes),
        axes=write_c_table(code, "OpdslAxis", f"{name}_axes", axes),
        axis_count=len(axes),
        terms=write_c_table(code, "OpdslTerm", f"{name}_terms", terms),
        steps=write_c_table(code, "OpdslStep", f"{name}_steps", steps),
        step_count=len(steps),
    )
    code.fill(f"{storage} OpdslPlan {name} = {{", fields, "};")


def _c_integer(value: int) -> str:
    return "INT64_MIN" if value == -(2**63) else str(value)


def _c_tensor(
    code: CodeWriter, plan: checks.Plan, number: int, name: str, axis_numbers: dict[str, int]
) -> list[str]:
    tensor, names = plan.tensors[number], [each.name for each in plan.tensors]
    axes = [str(axis) for axes in tensor.dimensions for axis in (*map(axis_numbers.get, axes), 0)]
    may_be = [str(names.index(source)) for source in tensor.may_be]
    return c_fields(
        name=c_string(tensor.name),
        declared=c_string(tensor.declared),
        use="OPDSL_RESULT" if tensor.result else "OPDSL_MUTATED" if tensor.mutable else "OPDSL_INPUT",
        is_optional=tensor.optional,
        has_leading=tensor.leading,
        rank=len(tensor.dimensions),
        axes=write_c_table(code, "int", f"{name}_axes", axes),
        like=names.index(tensor.like) if tensor.like else -1,
        may_be=write_c_table(code, "int", f"{name}_may_be", may_be and [*may_be, "-1"]),
    )


def write_python_plan(code: CodeWriter, op: Op, opening: str, closing: str, rename: Rename = str) -> None:
    """Prints an op's `checks.Plan(…)` between the two texts. `check_module` must go by `checks` there."""
    plan = plan_checks(op, rename)
    with code.block(f"{opening}checks.Plan(", f"){closing}"):
        for field, records in zip(plan._fields, plan, strict=True):
            code.call(f"{field}=[", _python_records(records), "],")


def _python_records(records: Iterable[Any]) -> Iterable[str]:
    for record in records:
        fields = (
            f"{name}={json.dumps(value) if isinstance(value, str | tuple) else value}"
            for name, value in record._asdict().items()
            if value != record._field_defaults.get(name, ...)
        )
        yield f"checks.{type(record).__name__}({', '.join(fields)})"
