"""An op's lowering: its body, as calls of the support library's `Body`. One function serves all instances."""

from collections.abc import Iterable, Sequence
from typing import assert_never

from opdsl.api import (
    CodeWriter,
    DType,
    Element,
    Namer,
    TypeVariable,
    c_string,
    centering_means,
    cpp_identifier,
    infer_types,
    later,
)
from opdsl.api import body as nodes
from opdsl_emitters.tablegen.dialect.definitions import Definition
from opdsl_emitters.tablegen.dialect.elements import (
    BUILTIN_TYPES,
    braced,
    enumerator,
    name_list,
    number_literal,
)

_RESERVED = ("b", "Body", "DType", "Expr", "Number", "kInfinity", "kNaN", *map(enumerator, BUILTIN_TYPES))


def lowering_function(definition: Definition) -> str:
    return _Lowering(definition).text()


class _Lowering:
    def __init__(self, definition: Definition) -> None:
        assert definition.op.body is not None
        self.definition = definition
        self.body = definition.op.body
        self.instances = definition.instances.all
        self.types = list(zip(*(infer_types(definition.op, each) for each in self.instances), strict=True))
        """For each value, its typing in each instance."""
        self.centering = centering_means(self.body)
        self.code = CodeWriter("  ")
        self.namer = Namer(_RESERVED)
        self.variables: dict[str, str] = {}
        """By the code that they stand for."""
        self.spelled: dict[nodes.ValueId, str] = {}
        self.unwritten = list(self.body.writes)

    def text(self) -> str:
        op = self.definition.op
        with self.code.block(f"static void lower{self.definition.class_name}(Body &b) {{"):
            for target in self.body.locals:
                dtype, axes = self.element(target.element), name_list(target.shape.axes)
                self.code.line(f"b.zeros({self.name(target.name)}, {dtype}, {axes});")
            for result in op.results:
                if self.body.is_scattered(result.name):
                    self.code.line(f"b.clear({self.name(result.name)});")
            for place in self.live_values():
                self.spelled[place] = self.value(place)
            self.write(write.tensor for write in self.body.writes)
        return self.code.text()

    def live_values(self) -> list[nodes.ValueId]:
        """Those that reach a write, less the parts of constants."""
        live = {operand for write in self.body.writes for operand in write.operands}
        for place in reversed(range(len(self.body.values))):
            if place in live and self.types[place][0].constant is None:
                live.update(nodes.operands_of(self.body.values[place].node))
        return sorted(live)

    def name(self, parameter: str) -> str:
        # A local target has no name in MLIR, and must not take that of a renamed parameter.
        return c_string(self.definition.names.get(parameter, f"local {parameter}"))

    def declare(self, kind: str, wanted: str, code: str) -> str:
        if code not in self.variables:
            self.variables[code] = self.namer.fresh(cpp_identifier(wanted))
            self.code.line(f"{kind} {self.variables[code]} = {code};")
        return self.variables[code]

    def choice(self, kind: str, rows: Sequence[str]) -> str:
        """What is `rows[i]` in the instance `i`."""
        variables, table = self.definition.instances.table(rows)
        if not variables:
            return table[0]
        names = name_list(variables)
        return self.declare(kind, kind.lower(), f"b.choose<{kind}>({names}, {braced(table)})")

    def dtype(self, rows: Iterable[DType]) -> str:
        return self.choice("DType", list(map(enumerator, rows)))

    def element(self, element: Element) -> str:
        if isinstance(element, TypeVariable):
            return f"b.dtype({c_string(element.name)})"
        return self.dtype(instance.resolve(element) for instance in self.instances)

    def converted(self, place: nodes.ValueId, dtypes: Sequence[DType]) -> str:
        if all(typing.result is dtype for typing, dtype in zip(self.types[place], dtypes, strict=True)):
            return self.spelled[place]
        return f"b.cast({self.spelled[place]}, {self.dtype(dtypes)})"

    def subscripts(self, positions: nodes.Positions) -> str:
        wide = [DType.I64] * len(self.instances)
        return braced(braced([c_string(axis), self.converted(at, wide)]) for axis, at in positions)

    def value(self, place: nodes.ValueId) -> str:
        """The code of a constant, or else the name of a variable."""
        value, typings = self.body.values[place], self.types[place]
        if typings[0].constant is not None:
            numbers = [number_literal(each.constant) for each in typings if each.constant is not None]
            dtype = self.dtype(typing.result for typing in typings)
            return f"b.constant({self.choice('Number', numbers)}, {dtype})"
        match value.node:
            case nodes.Load(name) | nodes.Stored(name) | nodes.Attribute(name):
                wanted = name
            case nodes.Apply(name) | nodes.Reduce(name) | nodes.Scan(name):
                wanted = name
            case _:
                wanted = type(value.node).__name__.lower()
        return self.declare("Expr", value.name or wanted, self.expression(place, value.node))

    def operands(self, place: nodes.ValueId, node: nodes.Apply | nodes.Reduce | nodes.Scan) -> list[str]:
        wanted = zip(*(typing.operands for typing in self.types[place]), strict=True)
        return [self.converted(*pair) for pair in zip(node.operands, wanted, strict=True)]

    def expression(self, place: nodes.ValueId, node: nodes.Node) -> str:
        match node:
            case nodes.Immediate() | nodes.Limit():
                raise AssertionError("a constant has no expression")
            case nodes.Attribute(name):
                return f"b.attribute({self.name(name)})"
            case nodes.Present(name):
                return f"b.present({self.name(name)})"
            case nodes.Size(axes):
                return f"b.size({name_list(axes)})"
            case nodes.Index(axis):
                return f"b.index({c_string(axis)})"
            case nodes.Stored(name):
                self.write([name])
                return f"b.stored({self.name(name)})"
            case nodes.Load(name, fixed, gathered):
                code = f"b.load({self.name(name)})"
                for axis, position in fixed:
                    code = f"b.slice({code}, {_fixed(axis, position)})"
                return f"b.gather({code}, {self.subscripts(gathered)})" if gathered else code
            case nodes.Slice(operand, axis, position):
                return f"b.slice({self.spelled[operand]}, {_fixed(axis, position)})"
            case nodes.Gather(operand, gathered):
                return f"b.gather({self.spelled[operand]}, {self.subscripts(gathered)})"
            case nodes.Apply(function):
                return f"b.apply({c_string(function)}, {braced(self.operands(place, node))})"
            case nodes.Cast(operand, element):
                return f"b.cast({self.spelled[operand]}, {self.element(element)})"
            case nodes.ToBits(operand, element):
                return f"b.toBits({self.spelled[operand]}, {self.element(element)})"
            case nodes.FromBits(operand, element):
                return f"b.fromBits({self.spelled[operand]}, {self.element(element)})"
            case nodes.Reduce(function, _, over):
                operands = self.operands(place, node)
                if place in self.centering:
                    return f"b.centeringMean({operands[0]}, {name_list(over)})"
                return f"b.reduce({c_string(function)}, {braced(operands)}, {name_list(over)})"
            case nodes.Scan(function, _, along):
                terms = braced(self.operands(place, node))
                return f"b.scan({c_string(function)}, {terms}, {c_string(along)})"
            case nodes.TopK(operand, over, along):
                return f"b.topK({self.spelled[operand]}, {name_list(over)}, {c_string(along)})"
        assert_never(node)

    def write(self, targets: Iterable[str]) -> None:
        """Makes the writes to these that have not been made."""
        names = set(targets)
        due = [write for write in self.unwritten if write.tensor in names]
        self.unwritten = [write for write in self.unwritten if write.tensor not in names]
        for write in due:
            value = self.summand(write) if write.adds else self.spelled[write.value]
            arguments = [self.name(write.tensor), value]
            if write.fixed or write.scattered:
                arguments.append(braced(_fixed(*each) for each in write.fixed))
            if write.scattered:
                arguments.append(self.subscripts(write.scattered))
            self.code.line(f"b.{'add' if write.adds else 'store'}({', '.join(arguments)});")

    def summand(self, write: nodes.Store) -> str:
        """A `+=` adds in the later of its value's type and its target's compute type."""
        element = self.definition.op.parameter(write.tensor).element
        pairs = zip(self.types[write.value], self.instances, strict=True)
        summed = [later(typing.result, instance.resolve(element).compute) for typing, instance in pairs]
        return self.converted(write.value, summed)


def _fixed(axis: str, position: int) -> str:
    return braced([c_string(axis), str(position)])
