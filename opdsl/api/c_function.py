"""A C99 function around an instance: its prototype, the checks of its arguments, and its loads and stores."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opdsl.api.code import CodeWriter, Expression, c_comment, c_string
from opdsl.api.names import Namer, cpp_identifier
from opdsl.api.plans import c_fields, check_headers, write_c_plan, write_c_table
from opdsl.api.printer import C, StepPrinter, c_suffix, header_texts, literal
from opdsl.lower import kernel as k
from opdsl.model import LEADING, DType, spell_signature

_OWN_NAMES = ("call", "error", "operands", "tensors", "attributes", "plan", "dtypes", "int32_t", "int64_t")


def c_headers() -> dict[str, str]:
    """Gives the headers that printed C needs, by file name. Include `call.h` and `scalars.h`."""
    return header_texts("abi.h", "call.h", "scalars.h") | check_headers()


class CFunction:
    """Prints a C function on DLPack's tensors.

    It takes the op's parameters, then its results, then an `OpdslError*`, and gives an `OpdslStatus`.

    A tensor is a `const DLTensor*`, and an attribute a `double` or an `int64_t`.
    """

    def __init__(self, code: CodeWriter, kernel: k.Kernel) -> None:
        op = kernel.op
        self.code, self.kernel = code, kernel
        self.names = Namer(_OWN_NAMES)
        self._arguments = {each.name: self.fresh(each.name) for each in op.parameters + op.results}
        self._axes = {axis: at for at, axis in enumerate([LEADING, *(each.name for each in op.axes)])}
        self._positions = {axis: self.fresh("row" if axis == LEADING else axis) for axis in self._axes}
        operands = [*(each.name for each in op.tensors), *(each.name for each in kernel.temporaries)]
        self._operands = {name: f"operands[{number}]" for number, name in enumerate(operands)}

    def fresh(self, wanted: str) -> str:
        """A new local name. Its underscore keeps it apart from those of C's headers."""
        return self.names.fresh(f"{cpp_identifier(wanted).rstrip('_')}_")

    def position(self, axis: str) -> str:
        """The name that the loop over an axis must give its variable. That of `...` is one flat position."""
        return self._positions[axis]

    def size(self, *axes: str) -> str:
        return " * ".join(f"call.sizes[{self._axes[axis]}]" for axis in axes) or "1"

    @contextlib.contextmanager
    def define(self, name: str) -> Iterator[None]:
        """What is written inside runs once the arguments have passed their checks."""
        code, op = self.code, self.kernel.op
        kinds = {
            each.name: "double" if self._dtype(each.name).is_float else "int64_t" for each in op.attributes
        }
        parameters = (f"{kinds.get(own, 'const DLTensor*')} {each}" for own, each in self._arguments.items())
        code.blank()
        code.line(*c_comment(spell_signature(op)))
        code.call(f"OpdslStatus {name}(", [*parameters, "OpdslError* error"], ") {")
        with code.block(None):
            self._write_checks()
            code.blank()
            yield
            code.line("return opdsl_finish(&call, error);")

    def printer(self, stage: k.Stage, known: Mapping[k.Step, str]) -> StepPrinter:
        """For one scope. It prints every step but the reductions, whose variables go in `known`."""
        return _Printer(self, stage, known)

    def store(self, stage: k.Stage, stores: Sequence[k.Store], known: Mapping[k.Step, str]) -> None:
        """Computes all of the values before it writes one, since a result may lie where an input does."""
        values = self.printer(stage, known).evaluate([store.value for store in stores])
        names = [self.fresh("stored") for _ in stores]
        for name, value, store in zip(names, values, stores, strict=True):
            self.code.line(f"const {C.compute_types[store.value.dtype]} {name} = {value};")
        for name, access in zip(names, (store.access for store in stores), strict=True):
            guard = f"if ({self._operands[access.tensor]}.is_present) " * access.optional
            self.code.line(f"{guard}opdsl_store_{c_suffix(access.dtype)}({self._address(access)}, {name});")

    def leaf(self, step: k.Step, positions: Sequence[Expression]) -> str | None:
        """A step that comes from the call."""
        match step:
            case k.Attribute(parameter=name):
                kind = "real" if self._dtype(name).is_float else "integer"
                return f"opdsl_{kind}_to_{c_suffix(self._dtype(name))}({self._arguments[name]})"
            case k.Present(tensor=tensor):
                return f"{self._operands[tensor]}.is_present"
            case k.Size(of=axes):
                return f"(int64_t)({self.size(*axes)})"
            case k.Index(axis=axis):
                return self.position(axis)
            case k.Load(access=access):
                return f"opdsl_load_{c_suffix(access.dtype)}({self._address(access)})"
            case k.Gather(access=access, indexed=axes):
                pairs = [(axis, f"({at})") for axis, at in zip(axes, positions, strict=True)]
                inside = " && ".join(f"(uint64_t){at} < (uint64_t){self.size(axis)}" for axis, at in pairs)
                return f"({inside} ? opdsl_load_{c_suffix(access.dtype)}({self._address(access, pairs)}) : 0)"
        return None

    def _dtype(self, parameter: str) -> DType:
        return self.kernel.instance.resolve(self.kernel.op.parameter(parameter).element)

    def _address(self, access: k.Access, computed: Iterable[tuple[str, str]] = ()) -> str:
        operand = self._operands[access.tensor]
        positions = {axis: self.position(axis) for axis in access.axes} | dict(access.fixed) | dict(computed)
        row = positions.pop(LEADING, None)
        steps = (
            f"{at} * {operand}.strides[OPDSL_SLOT({self._axes[axis]})]" for axis, at in positions.items()
        )
        return " + ".join([f"opdsl_row(&call, &{operand}, {row})" if row else f"{operand}.data", *steps])

    def _write_checks(self) -> None:
        code, op = self.code, self.kernel.op
        write_c_plan(code, op, "plan")
        dtypes = (self._dtype(tensor.name) for tensor in op.tensors)
        rows = [c_fields(name=c_string(each), code=each.dlpack_code, bits=8 * each.size) for each in dtypes]
        write_c_table(code, "OpdslDType", "dtypes", rows)
        code.call("const DLTensor* tensors[] = {", (self._arguments[each.name] for each in op.tensors), "};")
        integers = {
            a.name: self._arguments[a.name] for a in op.attributes if not self._dtype(a.name).is_float
        }
        values = [integers.get(each.name, "0") for each in op.attributes]
        code.call("const long long attributes[] = {", values or ["0"], "};")
        code.line(f"OpdslOperand operands[{len(self._operands)}];", "OpdslCall call;")
        code.line(*(f"(void){self._arguments[each.name]};" for each in op.attributes))
        checks = ["opdsl_start(&call, &plan, operands, tensors, dtypes, attributes)"]
        for name, value in integers.items():
            dtype = self._dtype(name)
            bounds = ", ".join(
                str(literal(int(each), DType.I64, C)) for each in (dtype.lowest, dtype.highest)
            )
            checks.append(f"opdsl_check_range(&call, {c_string(name)}, {value}, {c_string(dtype)}, {bounds})")
        for each in self.kernel.temporaries:
            axes = "".join(f"{self._axes[axis]}, " for axis in reversed(each.axes))
            checks.append(f"opdsl_temporary(&call, {each.dtype.size}, (const int[]){{{axes}-1}})")
        code.line(*(f"if (!{check}) return opdsl_finish(&call, error);" for check in checks))


class _Printer(StepPrinter):
    def __init__(self, function: CFunction, stage: k.Stage, known: Mapping[k.Step, str]) -> None:
        super().__init__(stage, function.code, function.names, known, C)
        self._function = function

    def fresh(self, wanted: str) -> str:
        return self._function.fresh(wanted)

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        leaf = self._function.leaf(step, operands)
        return Expression(leaf) if leaf else super().expression(step, operands)
