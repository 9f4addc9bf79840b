"""The C++ that describes an op's signature, and its plan of checks, to the support library."""

from collections.abc import Iterator

from attrs import evolve

from opdsl.api import (
    LEADING,
    CodeWriter,
    DType,
    Parameter,
    TypeVariable,
    c_string,
    checks,
    plan_checks,
)
from opdsl_emitters.tablegen.dialect.attributes import has_number_type, saturated
from opdsl_emitters.tablegen.dialect.definitions import Definition, is_list
from opdsl_emitters.tablegen.dialect.elements import (
    BUILTIN_TYPES,
    braced,
    enumerator,
    name_list,
    number_literal,
)


def signature_function(definition: Definition) -> str:
    code = CodeWriter("  ")
    calls = [*_type_parameters(definition), *_parameters(definition), *_steps(definition)]
    with code.block(f"const Signature &{definition.class_name}::signature() {{"):
        has_body = str(bool(definition.op.body)).lower()
        with code.block(f"static const Signature signature = Signature(/*hasBody=*/{has_body})", None):
            code.line("\n".join(f"  .{call}" for call in calls) + ";")
        code.line("return signature;")
    return code.text()


def _type_parameters(definition: Definition) -> Iterator[str]:
    for variable in definition.op.type_parameters:
        if BUILTIN_TYPES.keys() >= set(variable.dtypes):
            name = c_string(variable.name)
            default = f", {enumerator(variable.default)}" if variable.default else ""
            call = f"typeParameter({name}, {braced(map(enumerator, variable.dtypes))}{default})"
            attribute = definition.names.get(variable.name)
            yield f"{call}.givenBy({c_string(attribute)})" if attribute else call


def _parameters(definition: Definition) -> Iterator[str]:
    names = {name: c_string(renamed) for name, renamed in definition.names.items()}
    for tensor in definition.op.inputs:
        call = f"operand({names[tensor.name]}{_element(tensor, definition)})"
        yield call + _marks(tensor, definition) + ".written()" * tensor.mutable
    for attribute in definition.op.attributes:
        if has_number_type(attribute, definition):
            default = attribute.default
            dtypes = definition.instances.dtypes(attribute.element)
            if isinstance(default, int | float) and len(dtypes) == 1:
                default = saturated(default, dtypes[0])
            fallback = f", {number_literal(default)}" if isinstance(default, int | float) else ""
            yield f"attribute({names[attribute.name]}{_element(attribute, definition)}{fallback})"
    for result in definition.results:
        if result.like:
            yield f"resultLike({names[result.name]}, {names[result.like]})"
        else:
            yield f"result({names[result.name]}{_element(result, definition)}){_marks(result, definition)}"


def _element(parameter: Parameter, definition: Definition) -> str:
    element = definition.element_of(parameter)
    if element is None:
        return ""
    if isinstance(element, DType):
        return f", {enumerator(element)}"
    if isinstance(element, TypeVariable):
        return f", {c_string(element.name)}"
    instances = definition.instances
    variables, rows = instances.table([instance.resolve(element) for instance in instances.all])
    listed = name_list(variables)
    return f", Element({c_string(str(element))}, {listed}, {braced(map(enumerator, rows))})"


def _marks(tensor: Parameter, definition: Definition) -> str:
    if is_list(tensor):
        return ".list()"
    shape = ""
    if definition.has_shape(tensor):
        dimensions = [*[(LEADING,)] * tensor.shape.leading, *tensor.shape.dimensions]
        shape = f".shape({braced(name_list(axes) if axes else 'Names{}' for axes in dimensions)})"
    return shape + ".optional()" * tensor.optional


def _steps(definition: Definition) -> Iterator[str]:
    op = definition.op
    shaped = evolve(
        op,
        parameters=tuple(filter(definition.has_shape, op.inputs)) + op.attributes,
        results=tuple(filter(definition.has_shape, op.results)),
    )
    plan = plan_checks(shaped, definition.names.__getitem__)
    for step in plan.steps:
        if isinstance(step, checks.Fit):
            yield f"fit({c_string(plan.tensors[step.tensor].name)}, {step.dimension})"
        elif (axis := plan.axes[step.axis]).term is not None:
            least = ", /*least=*/1" * axis.must_be_positive
            yield f"compute({c_string(axis.name)}, {_formula(plan, axis.term)}{least})"


def _formula(plan: checks.Plan, number: int) -> str:
    term = plan.terms[number]
    if term.kind == "constant":
        return f"Formula({number_literal(term.value)})"
    if term.kind in ("attribute", "size"):
        return f"Formula({c_string(term.kind)}, {c_string(term.value)})"
    return f"Formula({c_string(term.kind)}, {_formula(plan, term.left)}, {_formula(plan, term.right)})"
