"""Checks each `fn` on its own, so that a fault in one shows whether or not an op uses it."""

import graphlib
from collections.abc import Iterator

from opdsl.check.builtins import ARITY, require_arity
from opdsl.check.constants import NUMBERS
from opdsl.check.faults import not_a_value, reporting, require_distinct, wrong_arity
from opdsl.check.modules import DTYPES, PACKED_DTYPES, Module
from opdsl.diagnostics import Reporter, fault
from opdsl.syntax import tree


def check_helpers(module: Module, reporter: Reporter) -> None:
    """Reports the faulty helpers, and marks them as broken so that their uses say no more."""
    calls: dict[str, list[str]] = {}
    faulty: list[str] = []
    for name, (helper, owner) in module.functions.items():
        if owner is module:
            with reporting(reporter) as outcome:
                require_distinct(helper.parameters)
                calls[name] = list(_callees(helper.value, {p.text for p in helper.parameters}, module))
            if outcome.failed:
                faulty.append(name)
    while cycle := _find_cycle(calls):
        faulty += cycle
        for name in cycle[1:]:
            del calls[name]
        hint = f"a `fn` hides the built-in `{cycle[0]}`, in its own body too" if cycle[0] in ARITY else None
        message = f"helpers cannot recurse: {' calls '.join(f'`{name}`' for name in cycle)}"
        with reporting(reporter):
            raise fault(module.functions[cycle[0]][0].name.span, "recursion", message, hint)
    module.broken.update(faulty)


def _find_cycle(calls: dict[str, list[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _callees(root: tree.Expr, parameters: set[str], module: Module) -> Iterator[str]:
    known = (parameters, NUMBERS, DTYPES, PACKED_DTYPES, module.types)
    pending = [root]
    while pending:
        match expr := pending.pop():
            case tree.Name(_, text) if not any(text in names for names in known):
                hint = "a `fn` sees only its arguments; pass axes and dtypes to it as well"
                raise module.unknown(expr, "name", [name for names in known for name in names], hint)
            case tree.Call(_, function, arguments):
                if function.text in module.functions:
                    if len(arguments) != (arity := len(module.helper(function)[0].parameters)):
                        raise wrong_arity(function, arity, len(arguments))
                    yield function.text
                elif function.text in ARITY and function.text not in module.broken:
                    require_arity(expr)
                else:
                    raise module.unknown(function, "function", [*module.functions, *ARITY])
                pending += reversed(arguments)
            case tree.Unary(_, _, inner) | tree.Parenthesised(_, inner):
                pending.append(inner)
            case tree.Binary(_, _, left, right):
                pending += [right, left]
            case tree.Tuple(_, items):
                pending += reversed(items)
            case tree.Subscripted(_, base, subscripts):
                pending += [*(part for entry in subscripts for part in (entry.value, entry.key)), base]
            case tree.Literal(_, str()) | tree.List() | tree.Record():
                raise not_a_value(expr)
