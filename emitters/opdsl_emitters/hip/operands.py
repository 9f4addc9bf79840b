"""What a stage takes from outside and writes back, numbered as the C++ library wants it."""

from collections import Counter
from collections.abc import Hashable, Iterable

from attrs import frozen

from opdsl.api import LEADING, DType, c_string, compute_type, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.hip.naming import axis_number, axis_set

# The sizes of the arrays in `instance.hpp`.
_MAX_AXES, _MAX_TENSORS, _MAX_OPERANDS, _MAX_SUBSCRIPTS = 32, 64, 128, 8
_MAX_ARGUMENT_WORDS, _GEOMETRY_WORDS = 512, 12
_MAX_RANK = 8
_VECTOR_BYTES = 16


class TooLargeError(Exception):
    """An op exceeds a fixed size of the library."""


def _require(count: int, limit: int, what: str, cause: str = "") -> None:
    if count > limit:
        raise TooLargeError(f"it needs {count} {what}, and the limit is {limit}{cause and ': '}{cause}")


@frozen
class Operand:
    origin: k.Step | k.Store
    name: str
    """As the source would spell it."""
    variable: str
    """A name for its value, yet to be made safe and distinct."""
    kind: str
    """Its C++ type in `operands.hpp`."""
    value_type: str
    description: str
    """Its `opdsl::Operand`."""
    is_per_element: bool


class StageOperands:
    def __init__(self, kernel: k.Kernel, stage: k.Stage) -> None:
        self.kernel = kernel
        self.op = kernel.op
        self.stage = stage
        self.layouts = {each.name: each.axes for each in kernel.temporaries}
        self.sources = [*(tensor.name for tensor in self.op.tensors), *self.layouts]
        self.views: dict[tuple[Hashable, tuple[str, ...]], int] = {}
        kinds = (k.Load, k.Gather, k.Index, k.Attribute, k.Size, k.Present)
        origins = [step for step in stage.steps if isinstance(step, kinds)]
        self.value_count = len(origins) + len(stage.stores)
        self.inputs = [self.input(number, step) for number, step in enumerate(origins)]
        self.outputs = [self.output(number, store) for number, store in enumerate(stage.stores, len(origins))]

        # A pointwise kernel walks its two fastest loops itself.
        self.ranks = self.rank(stage.inner) if stage.inner else 2, self.rank(stage.outer)
        self.check_limits()

    def check_limits(self) -> None:
        operands, views, loops = self.inputs + self.outputs, len(self.views), sum(self.ranks)
        _require(len(self.op.axes), _MAX_AXES, "axes")
        _require(len(self.op.type_parameters), _MAX_TENSORS, "type parameters")
        cause = f"{len(self.layouts)} values wait in memory for a later kernel" if self.layouts else ""
        _require(len(self.sources), _MAX_TENSORS, "tensors and temporaries", cause)
        ((tensor, slices),) = Counter(each.name.partition("[")[0] for each in operands).most_common(1)
        cause = f"{slices} are slices of `{tensor}`" if slices > 1 else "each tensor and attribute is one"
        _require(len(operands), _MAX_OPERANDS, "operands in one kernel", cause)
        words = _GEOMETRY_WORDS + len(operands) + self.value_count + views + loops * (3 + views)
        cause = f"one kernel has {len(operands)} operands, with {views} sets of up to {loops} strides"
        _require(8 * words, 8 * _MAX_ARGUMENT_WORDS, "bytes of kernel arguments", cause)

    @property
    def arguments_type(self) -> str:
        sizes = (len(self.inputs) + len(self.outputs), len(self.views), self.value_count, *self.ranks)
        return f"opdsl::Arguments<{', '.join(map(str, sizes))}>"

    @property
    def width(self) -> int:
        """Elements per chunk: a full vector of the widest of the operands with the most axes."""
        loads = [step.access for step in self.stage.steps if isinstance(step, k.Load)]
        accesses = loads + [store.access for store in self.stage.stores]
        most = max(len(access.axes) for access in accesses)
        return _VECTOR_BYTES // max(access.dtype.size for access in accesses if len(access.axes) == most)

    def rank(self, axes: tuple[str, ...]) -> int:
        return max(1, len(axes) + (_MAX_RANK - 1) * (LEADING in axes))

    def is_per_element(self, axes: Iterable[str]) -> bool:
        return not self.stage.inner or any(axis in self.stage.inner for axis in axes)

    def view(self, tensor: str, axes: tuple[str, ...]) -> int:
        """Temporaries with the same axes have the same strides, and so share a view."""
        return self.views.setdefault((self.layouts.get(tensor, tensor), axes), len(self.views))

    def input(self, number: int, step: k.Step) -> Operand:
        match step:
            case k.Load(access=access):
                is_shared = self.is_per_element(access.axes) and not set(self.stage.outer) <= set(access.axes)
                return self.memory(
                    number, step, "Load", access, is_shared=is_shared and bool(self.stage.inner)
                )
            case k.Gather(access=access):
                return self.memory(number, step, "Gather", access, step.indexed)
            case k.Index(axis=axis):
                view = self.view("", (axis,))
                fields = f"index, {axis_number(self.op, axis)}, {axis_set(self.op, [axis])}, {view}"
                kind = f"opdsl::Index<{number}, {view}>"
                return self.operand(step, f"index({axis})", f"{axis}_index", kind, fields, [axis])
            case k.Attribute(parameter=name):
                place = [attribute.name for attribute in self.op.attributes].index(name)
                dtype = self.kernel.instance.resolve(self.op.parameter(name).element)
                return self.uniform(number, step, name, name, dtype, f"attribute, {place}, 0")
            case k.Size(of=axes):
                variable = "_".join([*axes, "size"]).replace(LEADING, "leading")
                fields = f"size, 0, {axis_set(self.op, axes)}"
                return self.uniform(number, step, f"size({', '.join(axes)})", variable, DType.I64, fields)
        assert isinstance(step, k.Present)
        fields = f"presence, {self.sources.index(step.tensor)}, 0"
        return self.uniform(number, step, f"present({step.tensor})", f"has_{step.tensor}", DType.BOOL, fields)

    def output(self, number: int, store: k.Store) -> Operand:
        return self.memory(number, store, "Store", store.access)

    def uniform(
        self, number: int, step: k.Step, name: str, variable: str, dtype: DType, fields: str
    ) -> Operand:
        return self.operand(
            step, name, variable, f"opdsl::Uniform<{number}, {stored_type(dtype)}>", fields, []
        )

    def memory(
        self,
        number: int,
        origin: k.Step | k.Store,
        role: str,
        access: k.Access,
        indexed: tuple[str, ...] = (),
        is_shared: bool = False,
    ) -> Operand:
        view, element = self.view(access.tensor, access.axes), stored_type(access.dtype)
        arguments = [str(number), element, str(view)]
        if indexed:
            arguments += [str(len(indexed)), str(self.value_count)]
            self.value_count += 2 * len(indexed)
        elif traits := ["opdsl::optional"] * access.optional + ["opdsl::shared_by_rows"] * is_shared:
            arguments.append(" | ".join(traits))

        subscripts = [*((axis, "opdsl::gathered") for axis in indexed), *access.fixed]
        _require(len(subscripts), _MAX_SUBSCRIPTS, f"subscripts on `{access.tensor}`")
        source, axes = self.sources.index(access.tensor), axis_set(self.op, access.axes)
        fields = f"{role.lower()}, {source}, {axes}, {view}, {access.dtype.size}"
        name = access.tensor.replace("%", "temporary_")
        variable = "_".join([name, *(f"{axis}{position}" for axis, position in access.fixed)])
        if subscripts:
            pairs = ", ".join(
                f"{{{axis_number(self.op, axis)}, {position}}}" for axis, position in subscripts
            )
            fields += f", {len(subscripts)}, {{{pairs}}}"
            name += f"[{', '.join([*indexed, *(f'{axis} = {position}' for axis, position in access.fixed)])}]"
        if isinstance(origin, k.Store) and access.tensor in (tensor.name for tensor in self.op.inputs):
            variable = f"new_{variable}"
        table = f"opdsl::Table<{element}, {len(indexed)}>" if indexed else None
        return self.operand(
            origin, name, variable, f"opdsl::{role}<{', '.join(arguments)}>", fields, access.axes, table
        )

    def operand(
        self,
        origin: k.Step | k.Store,
        name: str,
        variable: str,
        kind: str,
        fields: str,
        axes: Iterable[str],
        value_type: str | None = None,
    ) -> Operand:
        value_type = value_type or compute_type(
            (origin.value if isinstance(origin, k.Store) else origin).dtype
        )
        description = f"{{{c_string(name)}, opdsl::Role::{fields}}}"
        return Operand(origin, name, variable, kind, value_type, description, self.is_per_element(axes))
