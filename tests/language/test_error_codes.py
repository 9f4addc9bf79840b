"""`opdsl.codes` lists exactly the codes that the source reports."""

import ast
import re
from pathlib import Path

from opdsl.codes import CODES
from tests.support.cli import opdsl

ROOT = Path(__file__).parents[2]
SOURCES = ["opdsl/**/*.py", "emitters/**/*.py", "plugins/*/opdsl_*/**/*.py"]
CODE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")


def code_positions(trees):
    """For each function that has a parameter `code: str`, its places among the arguments."""
    positions = {"Diagnostic": {1}, "say": {1}}
    for node in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        parameters = [ast.unparse(each) for each in node.args.args if each.arg not in ("self", "cls")]
        if "code: str" in parameters:
            positions.setdefault(node.name, set()).add(parameters.index("code: str"))
    return positions


def code_expressions(node, positions):
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, keywords):
            yield from (arguments[place] for place in positions.get(name, ()) if place < len(arguments))
            yield from (keyword.value for keyword in keywords if keyword.arg == "code")
        case ast.Assign([ast.Name("code" | "_UNKNOWN_CODES")], ast.Dict(_, values)):
            yield from values
        case ast.Assign([ast.Name("code")], value) | ast.Assign(
            [ast.Tuple([ast.Name("code"), *_])], ast.Tuple([value, *_])
        ):
            yield value


def texts(expression):
    match expression:
        case ast.Constant(str(text)) if CODE.fullmatch(text):
            yield text
        case ast.IfExp(_, first, second):
            yield from (*texts(first), *texts(second))


def test_the_listed_codes_are_those_in_use():
    trees = [ast.parse(path.read_bytes()) for pattern in SOURCES for path in ROOT.glob(pattern)]
    positions = code_positions(trees)
    expressions = [
        each for tree in trees for node in ast.walk(tree) for each in code_expressions(node, positions)
    ]
    used = {text for expression in expressions for text in texts(expression)}
    listed = [code for group in CODES.values() for code in group]
    assert {"not listed": used - set(listed), "not used": set(listed) - used} == {
        "not listed": set(),
        "not used": set(),
    }
    assert len(listed) == len(used)


def test_the_command_gives_the_causes():
    assert opdsl("codes", "not-utf8") == (0, "not-utf8: A file is not UTF-8 text.\n", "")
    assert len(opdsl("codes").out.splitlines()) == sum(map(len, CODES.values()))
    status, out, err = opdsl("codes", "not-utf8", "unknwon-name")
    assert (status, out) == (2, "")
    assert "did you mean `unknown-name`?" in err
