"""The device function of a fused reduction: inner values along the row, passes over them, and row values."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

from opdsl.api import CodeWriter, DType, Expression, compute_type, literal
from opdsl.api import kernel as k
from opdsl_emitters.migraphx.launch import Launch
from opdsl_emitters.migraphx.scalars import Printer, ScalarFunction, Scope, evaluate
from opdsl_emitters.migraphx.specialise import identity


def write_reduction(code: CodeWriter, launch: Launch, name: str) -> None:
    """Writes `name(operands…, r, out_idx)`, after the scalar functions that it applies along the row."""
    body = _Body(launch)
    body.write()
    for function in body.functions:
        function.write(code, launch)
    names = [*body.tensors.values(), "r", "out_idx"]
    parameters = [f"{kind} {each}" for kind, each in zip(body.types, names, strict=True)]
    code.blank()
    code.line(f"template <{', '.join(f'class {each}' for each in body.types)}>")
    code.call(f"__device__ auto {name}(", [*parameters[:-1], f"[[maybe_unused]] {parameters[-1]}"], ")")
    with code.block("{"):
        code.line(body.code.text().rstrip("\n"))


def _accumulator(reduction: k.Reduce) -> DType:
    """Lanes exchange whole 32-bit words."""
    return DType.I32 if reduction.dtype is DType.BOOL else reduction.dtype


def _functor(reduction: k.Reduce) -> str:
    return f"opdsl::fused::{reduction.function}<{compute_type(_accumulator(reduction))}>"


def _start(reduction: k.Reduce) -> str:
    value = identity(reduction)
    return str(literal(value if reduction.dtype.is_float else int(value), _accumulator(reduction)))


class _Body:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.stage = stage = launch.stage
        self.code = CodeWriter(width=106)
        tensor_count = len(launch.inputs) + len(launch.written)
        self.types = [*(f"Tensor{at}" for at in range(tensor_count)), "Reducer", "Index"]
        self.names = Scope(self.types)
        self.tensors = {each: self.names.fresh(each.name) for each in launch.inputs}
        self.tensors |= {each: self.names.fresh(f"{each.name}_out") for each in launch.written.values()}
        self.rows = Printer(launch, self.code, self.names, {})
        self.rows.elements = {step: f"{self.tensors[each]}[out_idx]" for step, each in launch.sources.items()}
        self.functions: list[ScalarFunction] = []
        self.wide = [store for store in stage.stores if stage.varies(store.access)]
        self.shared = self.find_shared()
        self.kept: dict[k.Step, str] = {}
        """The shared steps that are in registers by now. A load is there as it lay in memory."""
        self.constants: set[k.Step] = set()
        for step in stage.steps:
            if isinstance(step, k.Immediate | k.Apply | k.Cast) and self.constants.issuperset(step.operands):
                self.constants.add(step)
        self.at_hand = {step for step in stage.steps if not stage.varies(step)} - self.constants
        """What a scalar function is passed, and does not compute."""

    def find_shared(self) -> set[k.Step]:
        """The values along the row that one loop computes and a later one needs again."""
        loops = [[each.operands[0] for each in group] for group in self.stage.passes()]
        earlier = {step for step in self.stage.steps if not self.stage.varies(step)}
        shared: set[k.Step] = set()
        for wanted in [*loops, [store.value for store in self.wide]]:
            own = self.stage.needed_for(wanted, earlier)
            used = (*wanted, *(operand for step in own for operand in step.operands))
            shared.update(step for step in used if step in earlier and self.stage.varies(step))
            earlier.update(own)
        return shared

    def write(self) -> None:
        for group in self.stage.passes():
            self.reduce(group)
        self.keep_shared(store.value for store in self.wide)
        results = {store: self.inner(store, f"{self.launch.output(store).name}_row") for store in self.wide}
        narrow = [store for store in self.stage.stores if store not in results]
        results.update(zip(narrow, evaluate(self.rows, narrow), strict=True))
        if self.launch.written:
            self.write_together([results[store] for store in self.launch.written])
        self.code.call("return make_tuple(", [results[store] for store in self.launch.returned], ");")

    def reduce(self, group: Sequence[k.Reduce]) -> None:
        """One pass over the row, for reductions that do not depend on each other."""
        terms = [each.operands[0] for each in group]
        self.keep_shared(terms)
        values: dict[k.Step, str] = {
            term: self.kept[term] for term in terms if term in self.kept and not isinstance(term, k.Load)
        }
        for term in terms:
            values[term] = values.get(term) or self.inner(term, term.name or "terms")
        # MIGraphX keeps one shared buffer per type of reduction, so each pass has a type of its own.
        kind, totals = self.names.fresh("pass"), self.names.fresh("totals")
        self.code.call(f"struct {kind} : opdsl::fused::together<", map(_functor, group), "> {};")
        starts = f"{kind}::of({', '.join(map(_start, group))})"
        read = f"opdsl::fused::read<{self.launch.plan.vector_size}>({kind}{{}})"
        inputs = ", ".join(values[term] for term in terms)
        self.code.call(f"const auto {totals} = r.reduce(", [f"{kind}{{}}", starts, read], f")({inputs});")
        for at, each in enumerate(group):
            name = self.names.fresh(each.name or "total")
            self.code.line(f"const {compute_type(each.dtype)} {name} = {kind}::template get<{at}>({totals});")
            self.rows.known[each] = Expression(name)
        self.code.blank()

    def keep_shared(self, wanted: Iterable[k.Step]) -> None:
        for step in self.stage.needed_for(wanted, ChainMap[k.Step, Any](self.kept, self.rows.known)):
            if step in self.shared and isinstance(step, k.Load):
                operand = self.launch.sources[step]
                self.kept[step] = self.names.fresh(f"{operand.name}_kept")
                self.code.line(
                    f"const auto {self.kept[step]} = r.inner(op::id{{}})({self.tensors[operand]});"
                )
            elif step in self.shared:
                self.kept[step] = self.inner(step, step.name or "kept")
                self.at_hand.add(step)

    def inner(self, result: k.Step | k.Store, wanted_name: str) -> str:
        """Declares a value along the row, and gives its name."""
        stage, sources = self.stage, self.launch.sources
        root = result.value if isinstance(result, k.Store) else result
        steps = stage.needed_for([root], self.at_hand)
        used = stage.in_order(
            self.at_hand & {root, *(operand for step in steps for operand in step.operands)}
        )
        captured = [step for step in used if step not in self.kept]
        kept = [step for step in used if step in self.kept]
        elements = [step for step in steps if step in sources]
        anchor = None if kept or elements else self.launch.anchor

        function = self.names.fresh(f"pointwise{len(self.functions)}")
        self.functions.append(
            ScalarFunction(
                name=function, values=captured + kept, elements=elements, anchor=anchor, results=[result]
            )
        )
        bound = [f"MIGRAPHX_LIFT({function})", *map(str, self.rows.evaluate(captured))]
        inputs = [self.kept.get(step) or self.tensors[sources[step]] for step in kept + elements]
        inputs += [self.tensors[anchor]] if anchor else []
        # A lazy value that holds row values spills scalar registers.
        is_kept = result in self.shared and result not in self.kept
        method = "inner" if captured or is_kept else "lazy_inner"
        name = self.names.fresh(wanted_name)
        self.code.call(
            f"const auto {name} = r.{method}(opdsl::fused::lanewise(", bound, f"))({', '.join(inputs)});"
        )
        return name

    def write_together(self, values: list[str]) -> None:
        outputs = [self.tensors[operand] for operand in self.launch.written.values()]
        pairs = [(self.names.fresh(f"to{at}"), self.names.fresh(f"from{at}")) for at in range(len(values))]
        parameters = [f"auto& {to}" for to, _ in pairs] + [f"auto {value}" for _, value in pairs]
        self.code.line("// In one loop, so that each element is read before any result overwrites it.")
        with self.code.block(
            f"r.inner([]({', '.join(parameters)}) {{", f"}})({', '.join(outputs + values)});"
        ):
            self.code.line(*(f"{to} = {value};" for to, value in pairs))
