"""Scalar device functions: from elements as they lie in memory, through the steps, and back."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import frozen

from opdsl.api import (
    C_OPERATORS,
    CodeWriter,
    DType,
    Expression,
    Namer,
    StepPrinter,
    compute_type,
    cpp_identifier,
    stored_type,
)
from opdsl.api import kernel as k
from opdsl_emitters.migraphx.launch import Launch, Operand

# Bools and fp8 are bytes: MIGraphX cannot put its own types for them in a vector.
_MEMORY_TYPES = {
    DType.I8: "int8_t",
    DType.I16: "int16_t",
    DType.I32: "int32_t",
    DType.I64: "int64_t",
    DType.F16: "half",
    DType.BF16: "bf16",
    DType.F32: "float",
    DType.F64: "double",
}
_OWN_NAMES = ("opdsl", "migraphx", "make_tuple", "op", "r", "out_idx", "half", "bf16")


def memory_type(dtype: DType) -> str:
    return _MEMORY_TYPES.get(dtype, "uint8_t")


class Scope(Namer):
    """The names of one function: valid in C++, and hiding none that the generated code uses."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        super().__init__([*_OWN_NAMES, *reserved])

    def fresh(self, wanted: str) -> str:
        return super().fresh(cpp_identifier(wanted))


def _is_plain(dtype: DType) -> bool:
    return dtype in (DType.I32, DType.F32, DType.F64)


def _to_memory(value: Expression, dtype: DType) -> Expression:
    if _is_plain(dtype):
        return value
    return C_OPERATORS.call(f"opdsl::fused::store<{stored_type(dtype)}, {memory_type(dtype)}>", value)


class Printer(StepPrinter):
    """Also prints loads, gathers and indices, given an expression for the element of each one's operand."""

    def __init__(self, launch: Launch, code: CodeWriter, names: Namer, known: Mapping[k.Step, str]) -> None:
        super().__init__(launch.stage, code, names, known)
        self.sources = launch.sources
        self.elements: dict[k.Step, str] = {}

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        if step not in self.sources:
            return super().expression(step, operands)
        source, element = self.sources[step], self.elements[step]
        if source.tensor is None:
            return Expression(f"opdsl::fused::position({element})")
        if source.subscripts:
            subscripts = (
                f"opdsl::fused::subscript{{{index}, {extent}, {stride}}}"
                for index, (extent, stride) in zip(operands, source.subscripts, strict=True)
            )
            element = f"opdsl::fused::gather({element}, {', '.join(subscripts)})"
        dtype = source.view.dtype
        return Expression(
            element if _is_plain(dtype) else f"opdsl::fused::load<{stored_type(dtype)}>({element})"
        )


@frozen(kw_only=True)
class ScalarFunction:
    """Its parameters are `values`, then `elements`, then the anchor."""

    name: str
    values: Sequence[k.Step] = ()
    """Steps that the caller has computed."""
    elements: Sequence[k.Step]
    """Steps whose operand's element the caller passes."""
    anchor: Operand | None = None
    results: Sequence[k.Step | k.Store]
    """A store is returned as it lies in memory."""
    returns_tuple: bool = False

    def write(self, code: CodeWriter, launch: Launch) -> None:
        names = Scope()
        known = {step: names.fresh(step.name or "value") for step in self.values}
        parameters = [f"{compute_type(step.dtype)} {name}" for step, name in known.items()]
        printer = Printer(launch, code, names, known)
        loads: dict[k.Step, str] = {}
        for step in self.elements:
            operand = launch.sources[step]
            kind, name = memory_type(operand.view.dtype), names.fresh(operand.name)
            if isinstance(step, k.Load) and _is_plain(operand.view.dtype):
                printer.known[step] = Expression(name)
            elif isinstance(step, k.Load):
                loads[step], name = name, names.fresh(f"{operand.name}_in")
            printer.elements[step] = name
            parameters.append(f"const {kind}& {name}" if operand.view.by_address else f"{kind} {name}")
        if self.anchor:
            parameters.append(memory_type(self.anchor.view.dtype))

        code.blank()
        code.call(f"inline __device__ auto {self.name}(", parameters, ")")
        with code.block("{"):
            for step, name in loads.items():
                code.line(f"const {compute_type(step.dtype)} {name} = {printer.expression(step, [])};")
                printer.known[step] = Expression(name)
            results = evaluate(printer, self.results)
            code.call(
                "return make_tuple(" if self.returns_tuple else "return ",
                results,
                ");" if self.returns_tuple else ";",
            )


def evaluate(printer: Printer, results: Sequence[k.Step | k.Store]) -> list[str]:
    values = printer.evaluate([each.value if isinstance(each, k.Store) else each for each in results])
    return [
        str(_to_memory(value, each.access.dtype) if isinstance(each, k.Store) else value)
        for each, value in zip(results, values, strict=True)
    ]
