"""Checks everything about an op but its body."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

from attrs import evolve

from opdsl import limits
from opdsl.check import constants
from opdsl.check.axes import AxisExtents, require_solvable
from opdsl.check.extents import instances_for
from opdsl.check.faults import (
    AlreadyReportedError,
    declarations_only,
    reporting,
    require_at_most,
    require_distinct,
    wrong_arity,
)
from opdsl.check.instances import require_resolvable
from opdsl.check.modules import DTYPES, Module
from opdsl.check.types import TypeResolver, with_plain_scalars
from opdsl.diagnostics import Reporter, did_you_mean, fault
from opdsl.model import (
    DType,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Op,
    Parameter,
    TensorType,
    TypeParameter,
    Verbatim,
)
from opdsl.syntax import tree

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_MARKS = {"inplace": "inplace(x)", "view": "view(x)", "intermediate": "intermediate", "size": 'size("…")'}


def check_signature(node: tree.Op, module: Module, reporter: Reporter) -> Op:
    """The op without its body. Raises if its signature has a fault."""
    return _Signature(node, module, reporter).check()


def _when(instance: Instance) -> str:
    return f" (when {instance})" if instance else ""


class _Signature:
    def __init__(self, node: tree.Op, module: Module, reporter: Reporter) -> None:
        self.node = node
        self.module = module
        self.reporter = reporter
        self.types = TypeResolver(module, [variable.name.text for variable in node.type_parameters])
        self.failed = False

    def each(self, check: Callable[[_In], _Out], items: Iterable[_In]) -> tuple[_Out, ...]:
        """Checks all the items, whichever fail."""
        checked = []
        for item in items:
            with reporting(self.reporter) as outcome:
                checked.append(check(item))
            self.failed |= outcome.failed
        return tuple(checked)

    def stop_if_failed(self) -> None:
        if self.failed:
            raise AlreadyReportedError

    def check(self) -> Op:
        node, at = self.node, self.node.name.span
        require_at_most(limits.TYPE_PARAMETERS, len(node.type_parameters), "type parameters", at)
        require_at_most(limits.PARAMETERS, len(node.parameters + node.results), "parameters and results", at)
        annotations = self.each(constants.annotation, node.annotations)
        self.each(require_distinct, [[annotation.backend for annotation in node.annotations]])
        variables = self.each(self.type_parameter, node.type_parameters)
        parameters = self.each(self.parameter, node.parameters)
        results = self.each(lambda result: self.result(result, parameters), node.results)
        axes = tuple(self.types.axes.values())
        require_at_most(limits.AXES, len(axes), "axes", at)
        names = [variable.name for variable in node.type_parameters]
        names += [parameter.name for parameter in node.parameters + node.results]
        names += [tree.Name(axis.span, axis.name) for axis in axes]
        self.each(require_distinct, [sorted(names, key=lambda name: name.span.start)])
        self.stop_if_failed()

        count = math.prod(len(variable.dtypes) for variable in variables)
        require_at_most(limits.INSTANCES, count, "dtype combinations", at)
        doc = self.module.file.doc(node)
        op = Op(node.name.text, doc, variables, parameters, results, axes, None, annotations, at)
        require_resolvable(op, [each.element for each in parameters + results if each.has_element])
        if node.body is not None:
            op = with_plain_scalars(op)
        pairs = zip(op.parameters + results, node.parameters + node.results, strict=True)
        self.each(lambda pair: self.check_instances(op, *pair), pairs)
        self.stop_if_failed()
        if self.types.extents:
            extents = AxisExtents(op, self.module)
            self.each(lambda stated: extents.state(*stated), self.types.extents)
            self.stop_if_failed()
            op = extents.finish()
        if node.body is not None:
            require_solvable(op)
        return op

    def type_parameter(self, node: tree.TypeParameter) -> TypeParameter:
        if node.name.text in DTYPES:
            raise fault(node.name.span, "duplicate-name", f"`{node.name.text}` is a built-in dtype")
        dtypes = self.module.dtypes(node.members)
        default = None
        if node.default is not None:
            default, *others = self.module.dtypes((node.default,))
            if others or default not in dtypes:
                message = f"the default of `{node.name.text}` must be one of {', '.join(dtypes)}"
                raise fault(node.default.span, "bad-default", message)
        for member in node.members if self.node.body else ():
            for dtype in self.module.dtypes((member,)):
                if not dtype.is_computable:
                    raise declarations_only(member.span, dtype)
        return TypeParameter(node.name.text, dtypes, default, self.module.file.doc(node), node.name.span)

    def common(self, node: tree.Parameter) -> Parameter:
        declared = self.types.type(node.type)
        if self.node.body is not None:
            is_scalar = isinstance(declared, FrameworkType) and declared.kind is FrameworkKind.SCALAR
            if isinstance(declared, ListType | FrameworkType) and not is_scalar:
                raise declarations_only(node.type.span, f"`{declared}`")
            if isinstance(declared, TensorType) and declared.shape is None:
                raise declarations_only(node.type.span, "the shape `[*]`")
            if not isinstance(declared, TensorType) and node.optional:
                raise declarations_only(node.span, "an optional scalar")
        doc = self.module.file.doc(node)
        return Parameter(node.name.text, declared, node.name.span, doc, node.optional, node.mutable)

    def parameter(self, node: tree.Parameter) -> Parameter:
        parameter = self.common(node)
        if node.marks:
            raise fault(
                node.marks[0].span,
                "bad-mark",
                f"`{node.marks[0].name.text}` is read as a mark, which only results have",
            )
        if node.mutable and not parameter.holds_tensors:
            raise fault(node.span, "bad-type", "only a tensor can be `mut`", "a 0-d tensor is written `T[]`")
        if node.default is None:
            return parameter
        if parameter.holds_tensors:
            raise fault(
                node.default.span, "bad-default", "a tensor has no default", "make it optional with `?`"
            )
        default = constants.constant(node.default)
        if isinstance(default, Verbatim) and self.node.body is not None:
            raise declarations_only(node.default.span, "`verbatim`")
        return evolve(parameter, default=default)

    def like(self, node: tree.Parameter, call: tree.TypeCall, parameters: tuple[Parameter, ...]) -> Parameter:
        if len(call.arguments) != 1:
            raise wrong_arity(call.function, 1, len(call.arguments))
        named = call.arguments[0].span
        tensors = {each.name: each for each in parameters if each.is_tensor}
        if named.text not in tensors:
            self.stop_if_failed()
            message = f"`like` takes a tensor parameter, and `{named.text}` is none"
            raise fault(named, "bad-type", message, did_you_mean(named.text, tensors))
        if node.optional:
            message = f"`{node.name.text}` is there exactly when `{named.text}` is"
            raise fault(node.span, "bad-type", message, "leave out the `?`")
        source, doc = tensors[named.text], self.module.file.doc(node)
        return Parameter(node.name.text, source.type, node.name.span, doc, source.optional, like=source.name)

    def result(self, node: tree.Parameter, parameters: tuple[Parameter, ...]) -> Parameter:
        if isinstance(node.type, tree.TypeCall) and node.type.function.text == "like":
            result = self.like(node, node.type, parameters)
        else:
            result = self.common(node)
        if not result.holds_tensors:
            raise fault(node.type.span, "bad-type", "a result is a tensor", f"a 0-d one is `{result.type}[]`")
        if node.mutable:
            raise fault(node.span, "bad-type", "a result cannot be `mut`", "make it a `mut` parameter")
        if node.default is not None:
            raise fault(node.default.span, "bad-default", "a result has no default")
        require_distinct([mark.name for mark in node.marks])
        for mark in node.marks:
            result = self.marked(result, mark)
        return result

    def marked(self, result: Parameter, mark: tree.Mark) -> Parameter:
        kind = mark.name.text
        if kind not in _MARKS:
            raise fault(mark.span, "bad-mark", f"unknown mark `{kind}`", did_you_mean(kind, _MARKS))
        if self.node.body is not None and kind == "size":
            raise declarations_only(mark.span, f"the mark `{kind}`")
        match kind, mark.argument:
            case "intermediate", None:
                return evolve(result, intermediate=True)
            case "size", tree.Literal(_, str(text)):
                return evolve(result, size=text)
            case "inplace" | "view", tree.Name(span, text):
                names = [parameter.name.text for parameter in self.node.parameters]
                if text not in names:
                    raise fault(
                        span, "unknown-name", f"unknown parameter `{text}`", did_you_mean(text, names)
                    )
                return evolve(result, inplace=text) if kind == "inplace" else evolve(result, view=text)
        raise fault(mark.span, "bad-mark", f"this mark is written `{_MARKS[kind]}`")

    def check_instances(self, op: Op, parameter: Parameter, node: tree.Parameter) -> None:
        """Its dtype exists, and holds its default, in every instance."""
        seen: set[DType | None] = set()
        for instance in instances_for(op, parameter):
            try:
                dtype = instance.resolve(parameter.element) if parameter.has_element else None
            except TypeError as error:
                raise fault(node.type.span, "no-promotion", f"{error}{_when(instance)}") from None
            if dtype in seen:
                continue
            seen.add(dtype)
            if dtype and self.node.body is not None and not dtype.is_computable:
                raise declarations_only(node.type.span, dtype)
            if node.default and not constants.suits(
                constants.constant(node.default), parameter.type, instance
            ):
                message = f"this default does not fit the type `{parameter.type}`{_when(instance)}"
                raise fault(node.default.span, "bad-default", message)
