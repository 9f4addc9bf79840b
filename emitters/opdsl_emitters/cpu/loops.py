"""Prints the loops of a stage, and chooses the steps that end one."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from opdsl.api import (
    CodeWriter,
    DType,
    Namer,
    StepPrinter,
    compute_type,
    cpp_identifier,
    literal,
    stored_type,
)
from opdsl.api import kernel as k

POINTWISE = (k.Apply, k.Cast, k.ToBits, k.FromBits)

_WHOLE_LOOPS = ("sin", "cos", "power", "uniform")
_ALWAYS_SCALAR = ("floor_divide", "remainder", "power", "atan2")
_TRANSCENDENTAL = (
    *("exp", "exp2", "expm1", "log", "log2", "log1p"),
    *("sin", "cos", "tanh", "erf", "normal_cdf", "sigmoid"),
)
_OWN_NAMES = ("length", "runs", "run", "at", "opdsl", "cpu", "Each", "Same", "i64", "OPDSL_EACH", "IsSteady")


class Input(NamedTuple):
    """How a loop reads a node."""

    dtype: DType
    """As it lies in memory."""
    conversion: str = ""
    """A function that gives the step's value."""


class Output(NamedTuple):
    """What a loop writes."""

    step: k.Step
    dtype: DType
    conversion: str = ""
    name: str = "result"


def stands_alone(step: k.Step) -> bool:
    """Whether it would keep a compiler from vectorising the other steps of its loop."""
    match step:
        case k.Apply(function="power", operands=(_, k.Immediate(value=2))):
            return False
        case k.Apply(function="floor_divide" | "remainder", operands=(_, k.Immediate(value=int(divisor)))):
            return divisor <= 0 or not math.log2(divisor).is_integer()
        case k.Apply(function=function):
            return function in _ALWAYS_SCALAR + _WHOLE_LOOPS or (
                step.dtype is DType.F64 and function in _TRANSCENDENTAL
            )
        case k.Cast(operands=(source,)):
            return {source.dtype, step.dtype} in ({DType.I64, DType.F32}, {DType.I64, DType.F64})
    return False


def is_slow_to_widen(dtype: DType) -> bool:
    return dtype.is_float and dtype.size < 4 and dtype is not DType.BF16


def _is_one_instruction(step: k.Step) -> bool:
    """On operands that are at hand."""
    return (
        isinstance(step, k.Apply)
        and step.function in ("add", "subtract", "multiply", "negative")
        and not any(
            isinstance(each, POINTWISE)
            or (isinstance(each, k.Load | k.Gather) and is_slow_to_widen(each.access.dtype))
            for each in step.operands
        )
    )


def computed_apart(stage: k.Stage, ends: Sequence[tuple[Hashable, k.Step, frozenset[str]]]) -> set[k.Step]:
    """The pointwise steps that get a loop and an array of their own.

    `ends` has a key, a step and axes for each value that a loop must write anyway. The key tells those loops
    apart, and is None for one that only gives the step.
    """
    apart = {step for key, step, _ in ends if key is None}
    users: dict[k.Step, dict[Hashable, frozenset[str]]] = {step: {} for step in stage.steps}
    for key, step, axes in ends:
        users[step][key] = axes
    for step in (each for each in reversed(stage.steps) if isinstance(each, POINTWISE) and users[each]):
        # A processor overlaps few iterations of a loop whose steps form one long chain.
        is_long = isinstance(step, k.Apply) and step.function in _TRANSCENDENTAL and step.axes
        if stands_alone(step) or is_long:
            apart.add(step)
            computed = (each for each in step.operands if isinstance(each, POINTWISE))
            apart.update(each for each in computed if stands_alone(step) or not _is_one_instruction(each))
        if len(users[step]) > 1 or step.axes not in users[step].values():
            apart.add(step)
        for operand in step.operands:
            users[operand] |= {step: step.axes} if step in apart else users[step]
    return apart


def write_loop(
    code: CodeWriter,
    name: str,
    stage: k.Stage,
    axes: frozenset[str],
    inputs: Mapping[k.Step, Input],
    outputs: Sequence[Output],
) -> dict[str, object]:
    """Gives the fields of its node."""
    names, known = Namer(_OWN_NAMES), {}
    arrays = {step: names.fresh(cpp_identifier(_name_of(step), _OWN_NAMES)) for step in inputs}
    results = [names.fresh(cpp_identifier(output.name, _OWN_NAMES)) for output in outputs]
    innermost = _likely_innermost(stage, axes)
    steady = [step for step in inputs if step.axes and innermost not in step.axes]
    if any(output.step in steady for output in outputs):  # Such a one is copied as it lies in memory.
        steady.clear()
    code.blank()
    code.line(*["template <bool IsSteady>"] * bool(steady))
    with code.block(f"void {name}(i64 length, const Runs& runs) {{"):
        declarations = []
        for port, (step, source) in enumerate(inputs.items()):
            stored, array = stored_type(source.dtype), arrays[step]
            if step.axes:
                each = f"cpu::Steady<{stored}, IsSteady>" if step in steady else f"cpu::Each<{stored}>"
                declarations.append(f"const {each} {array}(runs.start({port}, run));")
                known[step] = _converted(source.conversion, f"{array}[at]")
            else:
                value = _converted(source.conversion, f"cpu::Each<{stored}>(runs.start({port}, 0))[0]")
                code.line(f"const {compute_type(step.dtype)} {array} = {value};")
                known[step] = array
        for port, (result, output) in enumerate(zip(results, outputs, strict=True), len(inputs)):
            declarations.append(
                f"const cpu::Each<{stored_type(output.dtype)}> {result}(runs.start({port}, run));"
            )
        with code.block("for (i64 run = 0; run < runs.count; ++run) {"):
            code.line(*declarations)
            first = outputs[0].step
            if isinstance(first, k.Apply) and first not in inputs and _takes_whole_loop(first, inputs):
                operands = (arrays[each] if each.axes else _same(each, known) for each in first.operands)
                code.call(f"cpu::{first.function}_loop(", ["length", results[0], *operands], ");")
            else:
                with code.block("OPDSL_EACH for (i64 at = 0; at < length; ++at) {"):
                    _write_steps(
                        code, StepPrinter(stage, code, names, known), results, outputs, inputs, arrays
                    )
    if not steady:
        return {"loop": name}
    places = [port for port, step in enumerate(inputs) if step in steady]
    return {"loop": f"{name}<false>", "steady": places, "steady_loop": f"{name}<true>"}


def _likely_innermost(stage: k.Stage, axes: frozenset[str]) -> str | None:
    """The one along which a loop over these axes runs, if the tensors are contiguous."""
    orders = [step.access.axes for step in stage.steps if isinstance(step, k.Load)]
    orders += (store.access.axes for store in stage.stores)
    order = next((each for each in orders if axes.issubset(each)), (*stage.outer, *stage.inner))
    return next((axis for axis in reversed(order) if axis in axes), None)


def _write_steps(
    code: CodeWriter,
    printer: StepPrinter,
    results: Sequence[str],
    outputs: Sequence[Output],
    inputs: Mapping[k.Step, Input],
    arrays: Mapping[k.Step, str],
) -> None:
    copied = [
        o.step.axes and inputs.get(o.step) == (o.dtype, o.conversion) and o.dtype is not DType.BOOL
        for o in outputs
    ]
    copied = [is_copy and not output.conversion for is_copy, output in zip(copied, outputs, strict=True)]
    computed = iter(
        printer.evaluate([o.step for o, is_copy in zip(outputs, copied, strict=True) if not is_copy])
    )
    stores = []
    for result, output, is_copy in zip(results, outputs, copied, strict=True):
        value = (
            f"{arrays[output.step]}.bits[at]"
            if is_copy
            else _converted(output.conversion, str(next(computed)))
        )
        # A result may lie where an operand does, so all reads come before the first write.
        if len(outputs) > 1:
            code.line(f"const auto {(name := printer.names.fresh(f'new_{result}'))} = {value};")
            value = name
        stores.append(f"{result}.bits[at] = {value};" if is_copy else f"{result}.set(at, {value});")
    code.line(*stores)


def _takes_whole_loop(step: k.Apply, inputs: Mapping[k.Step, Input]) -> bool:
    is_plain = not any(
        inputs[operand].conversion for operand in step.operands if operand.axes and operand in inputs
    )
    return stands_alone(step) and step.function in _WHOLE_LOOPS and step.dtype is DType.F32 and is_plain


def _same(step: k.Step, known: Mapping[k.Step, str]) -> str:
    value = literal(step.value, step.dtype) if isinstance(step, k.Immediate) else known[step]
    return f"cpu::Same<{compute_type(step.dtype)}>{{{value}}}"


def _converted(conversion: str, value: str) -> str:
    return f"{conversion}({value})" if conversion else value


def _name_of(step: k.Step) -> str:
    if step.name:
        return step.name
    if isinstance(step, k.Load | k.Gather) and step.access.tensor.isidentifier():
        return step.access.tensor
    if isinstance(step, k.Attribute):
        return step.parameter
    return f"{step.function}_of" if isinstance(step, k.Reduce | k.Scan | k.Apply) else "operand"
