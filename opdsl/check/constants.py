"""Defaults, the values of annotations, and arithmetic on literals."""

import math
from collections.abc import Sequence

from opdsl.check.faults import require_distinct
from opdsl.check.modules import DTYPES
from opdsl.diagnostics import Span, did_you_mean, fault
from opdsl.model import (
    Annotation,
    AnnotationEntry,
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Record,
    ScalarType,
    Type,
    Verbatim,
)
from opdsl.model.dtypes import fits
from opdsl.model.folding import accepts, fold
from opdsl.model.functions import OPERATORS, Function
from opdsl.model.terms import Number
from opdsl.syntax import tree

NUMBERS = {"inf": math.inf, "nan": math.nan}


def folded(function: Function, numbers: Sequence[Number], span: Span) -> Number | None:
    """None if the function does not take numbers of those kinds."""
    try:
        return fold(function, numbers) if accepts(function, numbers) else None
    except ArithmeticError as error:
        raise fault(span, "out-of-range", str(error)) from None


def _arithmetic(function: Function, operands: Sequence[Constant], span: Span) -> Number | None:
    numbers = [each for each in operands if isinstance(each, int | float) and not isinstance(each, bool)]
    return folded(function, numbers, span) if len(numbers) == len(operands) else None


def constant(expr: tree.Expr) -> Constant:
    match expr:
        case tree.Literal(_, value):
            return value
        case tree.Name(_, text):
            if (known := NUMBERS.get(text, DTYPES.get(text))) is not None:
                return known
            hint = (
                did_you_mean(text, [*NUMBERS, *DTYPES, "true", "false"]) or f'a string takes quotes: "{text}"'
            )
            raise fault(expr.span, "not-constant", f"`{text}` is not a constant", hint)
        case tree.Parenthesised(_, inner):
            return constant(inner)
        case tree.Unary(_, "+", operand):
            if (number := _arithmetic(OPERATORS["*", 2], [constant(operand), 1], expr.span)) is not None:
                return number
        case tree.Unary(_, operator, operand):
            if (number := _arithmetic(OPERATORS[operator, 1], [constant(operand)], expr.span)) is not None:
                return number
        case tree.Binary(_, operator, left, right, at) if operator != "??":
            if (
                number := _arithmetic(OPERATORS[operator, 2], [constant(left), constant(right)], at)
            ) is not None:
                return number
        case tree.Call(_, tree.Name(_, "highest" | "lowest" as end), (argument,)):
            dtype = DType.F4E2M1FN if argument.span.text == DType.F4E2M1FN else constant(argument)
            if isinstance(dtype, DType) and (dtype.is_computable or dtype.is_packed):
                return dtype.highest if end == "highest" else dtype.lowest
        case tree.List(_, items):
            return tuple(map(constant, items))
        case tree.Record(_, entries):
            require_distinct([entry.key for entry in entries])
            return Record(tuple((entry.key.text, constant(entry.value)) for entry in entries))
        case tree.Call(_, tree.Name(_, "verbatim"), (tree.Literal(_, str(text)),)):
            return Verbatim(text)
    hint = 'write a number, a bool, a string, a dtype, a [list], a {key = value} or verbatim("…")'
    raise fault(expr.span, "not-constant", "this is not a constant", hint)


def annotation(node: tree.Annotation) -> Annotation:
    require_distinct([entry.key for entry in node.entries])
    entries = tuple(AnnotationEntry(e.key.text, constant(e.value), e.span) for e in node.entries)
    return Annotation(node.backend.text, entries, node.span)


def suits(value: Constant, declared: Type, instance: Instance) -> bool:
    """Whether `value` can be the default of a parameter of that type."""
    if isinstance(value, Verbatim):
        return True
    match declared:
        case ScalarType(element):
            return _is_of(value, instance.resolve(element))
        case ListType(item):
            return isinstance(value, tuple) and all(suits(each, item, instance) for each in value)
        case FrameworkType(FrameworkKind.DTYPE):
            return isinstance(value, DType)
        case FrameworkType(FrameworkKind.INT_ARRAY):
            return suits(value, ListType(ScalarType(DType.I64)), instance)
        case FrameworkType(FrameworkKind.SCALAR):
            return type(value) in (bool, int, float, str)
        case FrameworkType():
            return type(value) is str
    return False


def _is_of(value: Constant, dtype: DType) -> bool:
    if dtype is DType.STR:
        return type(value) is str
    if dtype is DType.BOOL or isinstance(value, bool):
        return dtype is DType.BOOL and isinstance(value, bool)
    if not isinstance(value, int | float):
        return False
    return fits(value, dtype) if dtype.is_float or dtype.is_integer else True
