"""The def of one op."""

from opdsl.api import CodeWriter, Parameter, spell_signature
from opdsl_emitters.tablegen.dialect.attributes import attribute_constraint
from opdsl_emitters.tablegen.dialect.definitions import Definition, is_list, is_variadic
from opdsl_emitters.tablegen.dialect.elements import constraint
from opdsl_emitters.tablegen.effects import has_known_effects
from opdsl_emitters.tablegen.text import first_sentence, prose_lines, quoted


def op_def(definition: Definition, prefix: str) -> str:
    op, code = definition.op, CodeWriter("  ", 100)
    base = "Lowered" if op.body else "Inferred" if definition.infers_types else "Verified"
    parent = f"{prefix}_{base * definition.has_signature}Op"
    traits = f", [{', '.join(found)}]" if (found := _traits(definition)) else ""
    with code.block(f"def {prefix}_{definition.class_name} : {parent}<{quoted(op.name)}{traits}> {{"):
        summary = first_sentence(op.doc)
        if summary:
            code.line(f"let summary = {_one_line(summary)};")
        _write_description(code, definition, summary)
        arguments = op.parameters + definition.type_attributes
        for field, dag, listed in (("arguments", "ins", arguments), ("results", "outs", definition.results)):
            if listed:
                with code.block(f"let {field} = ({dag}", ");"):
                    code.line(",\n".join(_argument(each, definition, prefix, dag) for each in listed))
        code.line(f"let assemblyFormat = {quoted(_assembly_format(definition))};")
    return code.text()


def _traits(definition: Definition) -> list[str]:
    op, traits = definition.op, []
    # An op without results can only be there for its effects.
    if has_known_effects(op) and definition.results:
        traits += ["NoMemoryEffect", *["ConditionallySpeculatable"] * bool(op.body)]
    if sum(map(is_variadic, op.inputs)) > 1:
        traits.append("AttrSizedOperandSegments")
    if sum(map(is_variadic, definition.results)) > 1:
        traits.append("AttrSizedResultSegments")
    return traits


def _write_description(code: CodeWriter, definition: Definition, summary: str) -> None:
    op = definition.op
    prose = op.doc.strip().removeprefix(summary).strip()
    lines = [*prose_lines(prose), *[""] * bool(prose), "```", *prose_lines(spell_signature(op)), "```"]
    for attribute in op.attributes:
        if attribute.doc:
            lines += ["", *prose_lines(f"`{definition.names[attribute.name]}`: {attribute.doc}")]
    if any("}]" in line or line.endswith("}") for line in lines):  # A code block could not hold it.
        code.line(f"let description = {quoted(chr(10).join(lines))};")
    else:
        with code.block("let description = [{", "}];"):
            code.line(*lines)


def _one_line(text: str) -> str:
    return quoted(" ".join(prose_lines(text)))


def _argument(parameter: Parameter, definition: Definition, prefix: str, dag: str) -> str:
    doc = parameter.doc
    if not parameter.holds_tensors:
        return f"{attribute_constraint(parameter, definition, prefix)}:${definition.names[parameter.name]}"
    if parameter.mutable and parameter.like:
        doc = f"`{definition.names[parameter.like]}` after the writes."
    element = definition.element_of(parameter)
    dtypes = definition.instances.dtypes(element) if element else []
    kind = "RankedTensorOf" if definition.has_shape(parameter) else "TensorOf"
    found = f"{kind}<[{', '.join(map(constraint, dtypes)) or 'AnyType'}]>"
    if is_variadic(parameter):
        found = f"{'Variadic' if is_list(parameter) else 'Optional'}<{found}>"
    if doc:
        found = f"{'Arg' if dag == 'ins' else 'Res'}<{found}, {_one_line(doc)}>"
    return f"{found}:${definition.names[parameter.name]}"


def _assembly_format(definition: Definition) -> str:
    """The operands that are always there come by position, and the others by name."""
    names = {definition.names[each.name]: is_variadic(each) for each in definition.op.inputs}
    positional = " `,` ".join(f"${name}" for name, is_named in names.items() if not is_named)
    named = [f"(`{name}` `(` ${name}^ `)`)?" for name, is_named in names.items() if is_named]
    return " ".join([positional, *named, "attr-dict `:` functional-type(operands, results)"]).strip()
