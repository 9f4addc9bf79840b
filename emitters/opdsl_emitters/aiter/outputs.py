"""Fits an op to the outputs that aiter passes, whose dtype need not be that of the op's result."""

from collections.abc import Iterator

from attrs import evolve

from opdsl.api import (
    LEADING,
    DType,
    Floating,
    Instance,
    Namer,
    Op,
    Promoted,
    Span,
    TensorType,
    TypeParameter,
    TypeVariable,
    infer_types,
)
from opdsl.api import body as nodes


class Outputs:
    """aiter allocates the promoted dtype of the inputs, or else passes the first input itself.

    Where the result's dtype is derived from others, these two are served as well, through one more type
    parameter. A dtype that the source names outright is a rounding point, and stays the only one.
    """

    def __init__(self, op: Op) -> None:
        self._source = op
        (result,) = op.results
        self._is_derived = isinstance(result.element, Promoted | Floating)
        self._variable = Namer(each.name for each in op.type_parameters).fresh("Output")
        self.op = op
        """The signature that the dispatcher has."""
        if self._is_derived:
            dtypes = tuple(dtype for dtype in DType if dtype.is_computable)
            variable = TypeParameter(self._variable, dtypes, None, "", result.span)
            output = evolve(result, type=TensorType(TypeVariable(self._variable), result.shape))
            self.op = evolve(op, type_parameters=(*op.type_parameters, variable), results=(output,))

    def instances(self, source: Instance) -> Iterator[Instance]:
        """Those of `self.op` that stand for one of the source's."""
        if not self._is_derived:
            yield source
            return
        first, second, own = (source.resolve(tensor.element) for tensor in self._source.tensors)
        try:
            promoted = source.resolve(Promoted(first, second))
        except TypeError:
            promoted = own
        for dtype in dict.fromkeys((own, promoted, first)):
            yield Instance((*source.bindings, (self._variable, dtype)))

    def op_for(self, instance: Instance) -> Op:
        if self._is_derived and not instance[self._variable].is_float:
            return _Truncation(self._source, instance).applied_to(self.op)
        return self.op


class _Truncation:
    """Casts what is written to an output of integers. A quotient of integers passes through no float."""

    def __init__(self, source: Op, instance: Instance) -> None:
        assert source.body is not None
        self._body = source.body
        self._types = infer_types(source, instance)
        self._values = list(source.body.values)
        self._order = (LEADING, *(axis.name for axis in source.axes))

    def applied_to(self, op: Op) -> Op:
        (output,) = op.results
        writes = []
        for write in self._body.writes:
            if write.tensor == output.name:
                rounding = nodes.Cast(self._exact(write.value), output.element)
                write = evolve(write, value=self._add(rounding, write.span))
            writes.append(write)
        return evolve(op, body=evolve(self._body, values=tuple(self._values), writes=tuple(writes)))

    def _exact(self, place: nodes.ValueId) -> nodes.ValueId:
        value = self._values[place]
        if not isinstance(value.node, nodes.Apply) or value.node.function != "divide":
            return place
        dtypes = set(map(self._own_type, value.node.operands))
        if any(dtype.is_float for dtype in dtypes):
            return place

        def call(function: str, *operands: nodes.ValueId) -> nodes.ValueId:
            return self._add(nodes.Apply(function, operands), value.span)

        def zero() -> nodes.ValueId:
            return self._add(nodes.Immediate(0), value.span)

        common = DType.I64 if DType.I64 in dtypes else DType.I32
        a, b = (self._add(nodes.Cast(each, common), value.span) for each in value.node.operands)
        floor = call("floor_divide", a, b)
        is_inexact = call("not_equal", call("remainder", a, b), zero())
        return call("add", floor, call("logical_and", is_inexact, call("less", floor, zero())))

    def _own_type(self, place: nodes.ValueId) -> DType:
        """A constant has taken the type of the division, which is a float."""
        if isinstance(number := self._types[place].constant, int):
            fitting = (each for each in (DType.I32, DType.I64) if each.lowest <= number <= each.highest)
            return next(fitting, DType.F64)
        return self._types[place].result

    def _add(self, node: nodes.Node, span: Span) -> nodes.ValueId:
        axes = {axis for each in nodes.operands_of(node) for axis in self._values[each].axes}
        self._values.append(nodes.Value(node, tuple(axis for axis in self._order if axis in axes), span))
        return len(self._values) - 1
