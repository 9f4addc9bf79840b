"""Turns a stage into the nodes of `instance.hpp`, and prints the loops that those need."""

import math
import struct
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, assert_never

from opdsl.api import LEADING, CodeWriter, DType, Namer, c_fields, literal, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.cpu.folds import folds, reducer, tests_for_constant_rows
from opdsl_emitters.cpu.loops import (
    POINTWISE,
    Input,
    Output,
    computed_apart,
    is_slow_to_widen,
    stands_alone,
    write_loop,
)
from opdsl_emitters.cpu.reuse import overwritten

_KEYS = {"argmax": "cpu::rising_key", "argmin": "cpu::falling_key", "cutoff": "cpu::exact_key"}


def listed(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


class Numbering:
    """The numbers by which the runtime knows a kernel's axes, tensors and attributes."""

    def __init__(self, kernel: k.Kernel) -> None:
        op = kernel.op
        self.kernel = kernel
        self.axes = _numbered([LEADING, *(a.name for a in op.axes), *(a.name for a in kernel.derived_axes)])
        self.tensors = _numbered([*(t.name for t in op.tensors), *(t.name for t in kernel.temporaries)])
        self.attributes = _numbered(attribute.name for attribute in op.attributes)

    def axis_set(self, axes: Iterable[str]) -> str:
        return bin(sum(1 << self.axes[axis] for axis in set(axes)))

    def axis_list(self, axes: Iterable[str]) -> str:
        return listed(self.axes[axis] for axis in axes)

    def access(self, access: k.Access, indexed: Sequence[str] = (), is_whole: bool = False) -> str:
        fields = c_fields(
            tensor=self.tensors[access.tensor], bytes=access.dtype.size, axes=self.axis_set(access.axes)
        )
        if access.fixed:
            fields += c_fields(fixed=listed(listed([self.axes[axis], at]) for axis, at in access.fixed))
        fields += (
            c_fields(indexed=self.axis_list(indexed)) * bool(indexed) + c_fields(is_whole=True) * is_whole
        )
        return listed(fields)


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


class Node(NamedTuple):
    """One row of a stage's table."""

    fields: list[str]
    label: str
    operands: Sequence[int]
    reducing_pass: int
    array: tuple[frozenset[str], int] | None = None


class Graph:
    """Building it prints the stage's loops."""

    def __init__(self, stage: k.Stage, numbers: Numbering, code: CodeWriter, names: Namer) -> None:
        self.stage, self.numbers, self._code, self._names = stage, numbers, code, names
        self.nodes: list[Node] = []
        self._arrays: dict[k.Step, tuple[int, Input]] = {}
        """The steps that loops read, and do not compute."""
        self._conversions: dict[Output, int] = {}
        self._bounds = tests_for_constant_rows(stage)
        self._passes: dict[k.Step, int] = {}
        for step in stage.steps:
            before = max((self._passes[operand] for operand in step.operands), default=0)
            self._passes[step] = before + isinstance(step, k.Reduce | k.TopK)
        self.pass_count = max(self._passes.values(), default=0)

        apart = computed_apart(stage, list(self._loop_ends()))
        for step in stage.steps:
            if step in apart or not isinstance(step, POINTWISE):
                self._add_step(step)
        for store in stage.stores:
            if isinstance(store, k.Scatter):
                self._add_scatter(store)
        for stores in self._plain_stores().values():
            self._add_stores(stores)
        for number, operand in overwritten(self.nodes, frozenset(stage.outer + stage.inner)):
            self.nodes[number].fields.extend(c_fields(overwrites=operand))

    def _plain_stores(self) -> dict[bool, list[k.Store]]:
        """By whether they vary along a row. A `TopK` stores itself."""
        groups: dict[bool, list[k.Store]] = {}
        for store in self.stage.stores:
            if not isinstance(store, k.Scatter) and not isinstance(store.value, k.TopK):
                groups.setdefault(self.stage.varies(store), []).append(store)
        return groups

    def _loop_ends(self) -> Iterator[tuple[Hashable, k.Step, frozenset[str]]]:
        wanted = [
            each
            for step in self.stage.steps
            if not isinstance(step, POINTWISE)
            for each in _operands(step, self._bounds)
        ]
        wanted += (
            each for store in self.stage.stores if isinstance(store, k.Scatter) for each in _scattered(store)
        )
        for output in wanted:
            yield (None if output == _plain(output.step) else output), output.step, output.step.axes
        for varies, stores in self._plain_stores().items():
            yield from ((varies, store.value, store.axes) for store in stores)

    def _add(self, kind: str, label: str, axes: Iterable[str], varies: bool, **fields: Any) -> int:
        given = {"kind": f"Kind::{kind}", "axes": self.numbers.axis_set(axes), "varies": varies, **fields}
        spelled = {
            name.rstrip("_"): listed(v) if isinstance(v, list) else v for name, v in given.items() if v
        }
        self.nodes.append(
            Node(c_fields(**spelled), label, fields.get("operands", ()), fields.get("pass_", 0))
        )
        return len(self.nodes) - 1

    def _add_array(self, step: k.Step, kind: str, source: Input | None = None, **fields: object) -> None:
        source = source or Input(step.dtype)
        label = step.name or getattr(step, "function", "")
        if isinstance(step, k.Load | k.Gather):
            label = step.access.tensor
        number = self._add(kind, label, step.axes, self.stage.varies(step), bytes=source.dtype.size, **fields)
        self._arrays[step] = number, source

    def _add_step(self, step: k.Step) -> None:
        numbers = self.numbers
        operands = (
            []
            if isinstance(step, POINTWISE)
            else [self._array_of(each) for each in _operands(step, self._bounds)]
        )
        match step:
            case k.Immediate():
                pass
            case k.Attribute(parameter=name):
                declared = numbers.kernel.instance.resolve(numbers.kernel.op.parameter(name).element)
                kind, wide = ("real", DType.F64) if declared.is_float else ("integer", DType.I64)
                source = Input(wide, f"opdsl::cast<{stored_type(declared)}>")
                self._add_array(step, kind, source, of=[numbers.attributes[name]])
            case k.Present(tensor=tensor):
                self._add_array(step, "present", of=[numbers.tensors[tensor]])
            case k.Size(of=axes) | k.FlatIndex(of=axes):
                kind = "size" if isinstance(step, k.Size) else "index"
                self._add_array(step, kind, of=[numbers.axes[axis] for axis in axes])
            case k.Index(axis=axis):
                self._add_array(step, "index", of=[numbers.axes[axis]])
            case k.Load(access=access):
                self._add_array(step, "load", Input(access.dtype), accesses=[numbers.access(access)])
            case k.Gather(access=access, indexed=indexed):
                accesses = [numbers.access(access, indexed)]
                self._add_array(step, "gather", Input(access.dtype), operands=operands, accesses=accesses)
            case k.Apply() | k.Cast() | k.ToBits() | k.FromBits():
                self._arrays[step] = self._add_map(_plain(step)), Input(step.dtype)
            case k.Reduce():
                self._add_reduction(step, operands)
            case k.Scan():
                flags = f"{str(step.reverse).lower()}, {str(step.exclusive).lower()}"
                self._add_array(step, "scan", operands=operands, scan=f"scan<{reducer(step)}, {flags}>")
            case k.TopK(along=along):
                accesses = [numbers.access(store.access) for store in self.stage.stores]
                more = {"accesses": accesses, "of": [numbers.axes[along]], "pass_": self._passes[step]}
                self._add_array(step, "top_k", None, operands=operands, **more)
            case _:
                assert_never(step)

    def _add_reduction(self, step: k.Reduce, operands: list[int]) -> None:
        fields: dict[str, object] = {"operands": operands, "pass_": self._passes[step]}
        if step.function == "cutoff":
            facts = c_fields(
                top=literal(_highest_key(step.dtype), DType.I64),
                has_float_values=step.dtype.is_float,
                has_float_weights=step.operands[1].dtype.is_float,
            )
            source = Input(DType.I64, f"cpu::from_key<opdsl::Compute<{stored_type(step.dtype)}>>")
            self._add_array(step, "cutoff", source, **fields, cutoff=facts)
        elif step.function in _KEYS:
            self._add_array(step, "best", None, **fields)
        else:
            chosen = folds(step, is_bound=step in self._bounds)
            self._add_array(step, "reduce", None, **fields, fold=chosen.plain, first_fold=chosen.first)

    def _array_of(self, output: Output) -> int:
        """The node that holds a step in that form."""
        number, source = self._arrays.get(output.step, (None, None))
        # Any byte but 0 is true in a tensor.
        is_raw_bool = output.dtype is DType.BOOL and isinstance(output.step, k.Load | k.Gather)
        if number is not None and source == Input(output.dtype) and not output.conversion and not is_raw_bool:
            return number
        if output not in self._conversions:
            self._conversions[output] = self._add_map(output)
            # Later loops read it too, unless it is as cheap to widen again.
            if (
                output == _plain(output.step)
                and source
                and source.dtype.is_float
                and source.dtype is not DType.BF16
            ):
                self._arrays[output.step] = self._conversions[output], Input(output.dtype)
        return self._conversions[output]

    def _add_map(self, output: Output) -> int:
        step = output.step
        operands, loop = self._loop(step.name or getattr(step, "function", "value"), step.axes, [output])
        varies = self.stage.varies(step)
        number = self._add("map", "", step.axes, varies, bytes=output.dtype.size, operands=operands, **loop)
        # A function that takes a whole loop may go back to its operand, and so must not write over it.
        if step.axes and not stands_alone(step):
            self.nodes[number] = self.nodes[number]._replace(array=(step.axes, output.dtype.size))
        return number

    def _add_scatter(self, store: k.Scatter) -> None:
        operands = [self._array_of(each) for each in _scattered(store)]
        types = ", ".join(map(stored_type, (store.access.dtype, store.value.dtype)))
        self._add(
            "scatter",
            store.access.tensor,
            store.axes,
            self.stage.varies(store),
            operands=operands,
            accesses=[self.numbers.access(store.access, store.indexed)],
            add=store.update is not k.Update.REPLACE and f"add_to<{types}>",
            may_repeat=store.update is not k.Update.ADD,
        )

    def _add_stores(self, stores: Sequence[k.Store]) -> None:
        names = [each.access.tensor if each.access.tensor.isidentifier() else "saved" for each in stores]
        outputs = [Output(s.value, s.access.dtype, name=name) for s, name in zip(stores, names, strict=True)]
        operands, loop = self._loop(f"store_{names[0]}", stores[0].axes, outputs)
        accesses = [
            self.numbers.access(each.access, is_whole=isinstance(each, k.WholeStore)) for each in stores
        ]
        varies = self.stage.varies(stores[0])
        self._add("store", "", stores[0].axes, varies, operands=operands, accesses=accesses, **loop)

    def _loop(
        self, purpose: str, axes: frozenset[str], outputs: Sequence[Output]
    ) -> tuple[list[int], dict[str, Any]]:
        """The nodes that it reads, and the fields that name it."""
        wanted = [output.step for output in outputs]
        used = {
            *wanted,
            *(each for step in self.stage.needed_for(wanted, self._arrays) for each in step.operands),
        }
        read = self.stage.in_order(step for step in used if step in self._arrays)
        for step in read:
            # Each element of one that is broadcast is widened once, and not at every use.
            if (
                step.axes
                and step.axes < axes
                and step not in wanted
                and is_slow_to_widen(self._arrays[step][1].dtype)
            ):
                self._array_of(_plain(step))
        name = self._names.fresh(f"loop_{purpose.strip('_')}")
        fields = write_loop(
            self._code, name, self.stage, axes, {step: self._arrays[step][1] for step in read}, outputs
        )
        return [self._arrays[step][0] for step in read], fields


def _plain(step: k.Step) -> Output:
    return Output(step, step.dtype)


def _operands(step: k.Step, bounds: Container[k.Step]) -> list[Output]:
    """In the form in which the runtime takes them."""
    outputs = [_plain(operand) for operand in step.operands]
    if isinstance(step, k.TopK) or (isinstance(step, k.Reduce) and step.function in _KEYS):
        values, function = step.operands[0], "argmax" if isinstance(step, k.TopK) else step.function
        outputs[0] = Output(
            values, DType.I64 if values.dtype.size == 8 else DType.I32, _KEYS[function], "keys"
        )
    elif isinstance(step, k.Reduce):
        return [folds(step, is_bound=step in bounds).terms]
    return outputs


def _scattered(store: k.Scatter) -> list[Output]:
    dtype = store.access.dtype if store.update is k.Update.REPLACE else store.value.dtype
    return [*map(_plain, store.positions), Output(store.value, dtype)]


def _highest_key(dtype: DType) -> int:
    if not dtype.is_float:
        return int(dtype.highest)
    return int.from_bytes(struct.pack(">f" if dtype is DType.F32 else ">d", math.inf))
