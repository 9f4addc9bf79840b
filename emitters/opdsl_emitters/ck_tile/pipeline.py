"""The body of an op's pipeline: its passes over the tiles of a block's rows."""

import contextlib
import copy
import math
from collections.abc import Iterator, Sequence

from opdsl.api import (
    C_OPERATORS,
    CodeWriter,
    DType,
    Expression,
    Instance,
    Namer,
    StepPrinter,
    compute_type,
    pascal_case,
    stored_type,
)
from opdsl.api import kernel as k
from opdsl_emitters.ck_tile.names import local_name
from opdsl_emitters.ck_tile.operands import Operands, key_of

_EACH_ELEMENT = "#pragma unroll\nfor(index_t i = 0; i < Shape::Vector_N; ++i)\n{"


def pipeline_call(operands: Operands, kernels: Sequence[k.Kernel]) -> str:
    """The pipeline's `operator()`, with one branch for each group of instances that compute alike."""
    groups: dict[str, list[Instance]] = {}
    everywhere = set.intersection(*map(_rounded_to, kernels))
    for kernel in kernels:
        data_types = reversed(operands.names.data_types.items())
        aliases = {kernel.instance.resolve(element): alias for element, alias in data_types}
        aliases = {dtype: alias for dtype, alias in aliases.items() if dtype not in everywhere}
        groups.setdefault(_Passes(operands, kernel.stages[0], aliases).text(), []).append(kernel.instance)
    *special, (usual, _) = sorted(groups.items(), key=lambda group: len(group[1]))

    code = CodeWriter(width=100)
    code.call("CK_TILE_DEVICE void operator()(", _parameters(operands), ") const")
    with code.block("{"):
        for number, (text, instances) in enumerate(special):
            code.line(f"{'else ' * bool(number)}if constexpr({_condition(operands, instances)})")
            with code.block("{"):
                code.line(text)
        with code.block("else\n{") if special else contextlib.nullcontext():
            code.line(usual)
    return code.text().rstrip()


def _rounds(cast: k.Cast) -> bool:
    """False for one that only takes a value to a later compute type."""
    return cast.to is not cast.dtype or cast.to is cast.operands[0].dtype


def _rounded_to(kernel: k.Kernel) -> set[DType]:
    return {step.to for step in kernel.stages[0].steps if isinstance(step, k.Cast) and _rounds(step)}


def _parameters(operands: Operands) -> Iterator[str]:
    yield "const Block& block"
    for view in operands.views.values():
        if isinstance(view.source, k.Access):
            yield f"Window<{operands.data_type(view.source.tensor)}> {view.window}"
        else:
            yield f"opdsl::tile::Positions<Block> {view.window}"
    for step, name in operands.scalars.values():
        if isinstance(step, k.Attribute) and not isinstance(
            operands.op.parameter(step.parameter).element, DType
        ):
            yield f"opdsl::Compute<{operands.data_type(step.parameter)}> {name}"
        else:
            yield f"{compute_type(step.dtype)} {name}"
    if operands.stage.inner:
        yield "opdsl::tile::Exchange<Shape>& exchange"


def _condition(operands: Operands, instances: list[Instance]) -> str:
    variables = operands.op.type_parameters
    choices = [list(dict.fromkeys(instance[each.name] for instance in instances)) for each in variables]
    if math.prod(map(len, choices)) > len(instances):
        return " ||\n    ".join(f"({_condition(operands, [instance])})" for instance in instances)
    return " &&\n    ".join(
        f"opdsl::tile::is_one_of<{', '.join([data_type, *map(stored_type, dtypes)])}>"
        for variable, data_type, dtypes in zip(
            variables, operands.names.data_types.values(), choices, strict=False
        )
        if len(dtypes) < len(variable.dtypes)
    )


class _Printer(StepPrinter):
    """Spells a rounding by the problem's name for its dtype, so that instances can share their text."""

    def __init__(self, stage: k.Stage, code: CodeWriter, names: Namer, aliases: dict[DType, str]) -> None:
        super().__init__(stage, code, names, {})
        self.aliases = aliases

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        if isinstance(step, k.Cast) and step.to in self.aliases and _rounds(step):
            return C_OPERATORS.call(f"opdsl::cast<{self.aliases[step.to]}>", *operands)
        return super().expression(step, operands)


class _Passes:
    """One instance's statements. A thread has one row, so a row's own values are plain variables."""

    def __init__(self, operands: Operands, stage: k.Stage, aliases: dict[DType, str]) -> None:
        self.operands = operands
        self.stage = stage
        self.code = CodeWriter()
        self.names = Namer(operands.taken)
        self.aliases = aliases
        self.row = _Printer(self.stage, self.code, self.names, self.aliases)

    def text(self) -> str:
        for step in self.stage.steps:
            if (key := key_of(step)) in self.operands.scalars:
                self.row.known[step] = Expression(self.operands.scalars[key][1])
            elif key and not self.operands.is_tiled(step):
                view = self.operands.views[key]
                self.declare(step, view.name, f"{view.window}.load_row()")
        for reductions in self.stage.passes():
            self.reduce(reductions)
        if stores := [store for store in self.stage.stores if self.operands.is_tiled(store.access)]:
            self.store(stores)
        for store in self.stage.stores:
            if store not in stores:
                (value,) = self.row.evaluate([store.value])
                self.code.line(f"{self.operands.views[key_of(store.access)].window}.store_row({value});")
        return self.code.text().rstrip()

    def declare(self, step: k.Step, wanted_name: str, value: object) -> None:
        name = self.names.fresh(local_name(wanted_name))
        self.code.line(f"const {compute_type(step.dtype)} {name} = {value};")
        self.row.known[step] = Expression(name)

    def reduce(self, reductions: Sequence[k.Reduce]) -> None:
        terms = [reduction.operands[0] for reduction in reductions]
        self.hoist(terms)
        partials = [self.names.fresh(f"partial_{reduction.function}") for reduction in reductions]
        for partial, reduction in zip(partials, reductions, strict=True):
            kind = f"opdsl::tile::{pascal_case(reduction.function)}<{compute_type(reduction.dtype)}>"
            self.code.line(f"opdsl::tile::Partial<Block, {kind}> {partial};")
        with self.each_tile(terms) as element:
            self.code.line("if(!block.has_data(column))", "    continue;")
            with self.code.block(_EACH_ELEMENT):
                for partial, term in zip(partials, element.evaluate(terms), strict=True):
                    self.code.line(f"{partial}.add({term});")
        for partial, reduction in zip(partials, reductions, strict=True):
            self.declare(
                reduction, reduction.name or f"row_{reduction.function}", f"{partial}.finish(exchange)"
            )

    def store(self, stores: Sequence[k.Store]) -> None:
        values = [store.value for store in stores]
        self.hoist(values)
        views = [self.operands.views[key_of(store.access)] for store in stores]
        with self.each_tile(values) as element:
            tiles = [element.names.fresh(f"new_{view.name}") for view in views]
            for tile, value in zip(tiles, values, strict=True):
                self.code.line(f"Vector<{compute_type(value.dtype)}> {tile};")
            with self.code.block(_EACH_ELEMENT):
                for tile, result in zip(tiles, element.evaluate(values), strict=True):
                    self.code.line(f"{tile}[i] = {result};")
            for tile, view in zip(tiles, views, strict=True):
                self.code.line(f"{view.window}.store(column, {tile});")

    def hoist(self, wanted: Sequence[k.Step]) -> None:
        """Computes, ahead of a pass, what it needs that is the same along the row."""
        self.code.blank()
        tiled = [
            step for step in self.stage.needed_for(wanted, self.row.known) if self.operands.is_tiled(step)
        ]
        for step in [*(operand for user in tiled for operand in user.operands), *wanted]:
            if not self.operands.is_tiled(step):
                (value,) = self.row.evaluate([step])
                if not (value.text.isidentifier() or isinstance(step, k.Immediate)):
                    self.declare(step, "row_value", value)

    @contextlib.contextmanager
    def each_tile(self, wanted: Sequence[k.Step]) -> Iterator[_Printer]:
        """Loads the tiles that `wanted` need, and gives a printer for one of their elements."""
        if self.stage.inner:
            self.code.line("for(long_index_t column = 0; column < block.columns; column += Shape::Block_N)")
        else:
            self.code.line("const long_index_t column = block.first_column;")
        with self.code.block("{") if self.stage.inner else contextlib.nullcontext():
            element = _Printer(self.stage, self.code, copy.deepcopy(self.names), self.aliases)
            element.known = dict(self.row.known)
            for step in self.stage.needed_for(wanted, self.row.known):
                if view := self.operands.views.get(key_of(step)):
                    tile = element.names.fresh(f"{view.name.rstrip('_')}_tile")
                    self.code.line(f"const auto {tile} = {view.window}.load(column);")
                    element.known[step] = Expression(f"{tile}[i]")
            yield element
