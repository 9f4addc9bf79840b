"""The seven files of a ck_tile op, and the parts that a scaffold and a working op have in common."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from opdsl.api import DType, Instance, Op, Templates, c_comment, cpp_names, spell_signature, without_macros
from opdsl_emitters.ck_tile.names import OpNames, local_name, source_names

TEMPLATES = Templates(Path(__file__).with_name("templates"))
_PATHS = {
    "api.hpp": "{name}_api.hpp",
    "{kind}/api.cpp": "{name}_api.cpp",
    "op.hpp": "include/ck_tile/ops/{name}.hpp",
    "{kind}/kernel.hpp": "include/ck_tile/ops/{name}/kernel/{name}_kernel.hpp",
    "{kind}/pipeline.hpp": "include/ck_tile/ops/{name}/pipeline/{name}_pipeline.hpp",
    "{kind}/policy.hpp": "include/ck_tile/ops/{name}/pipeline/{name}_policy.hpp",
    "{kind}/problem.hpp": "include/ck_tile/ops/{name}/pipeline/{name}_problem.hpp",
}


def op_files(
    op: Op,
    names: OpNames,
    kind: str,
    values: Mapping[str, str | Iterable[str]],
    more: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Texts by their paths. `kind` is a folder of templates; `more` adds files."""
    doc = [*c_comment(op.doc, "///"), "///"] if op.doc else []
    signature = textwrap.fill(spell_signature(op), 100, subsequent_indent="    ", break_long_words=False)
    common = {
        "name": names.file,
        "function": names.function,
        "traits": f"{names.stem}_traits",
        "kargs": f"{names.stem}_kargs",
        "Op": names.struct,
        "doc": doc + c_comment(signature, "///"),
        "trait_members": _trait_members(op),
        "type_parameters": "".join(f"typename {name}_, " for name in names.data_types.values()),
        "type_aliases": [
            f"using {name} = remove_cvref_t<{name}_>; // {element}"
            for element, name in names.data_types.items()
        ],
    }
    chosen = source_names(op) | {names.function}
    files = {}
    for template, path in {**_PATHS, **(more or {})}.items():
        text = TEMPLATES.render(f"{template.format(kind=kind)}.jinja", **{**common, **values})
        is_cpp = template.endswith((".hpp", ".cpp"))
        files[f"{names.file}/{path.format(name=names.file)}"] = _shielded(text, chosen) if is_cpp else text
    return files


def _shielded(text: str, names: set[str]) -> str:
    """Keeps macros away from these names in all that follows the file's includes."""
    *_, last_include = re.finditer(r"^#include .*\n\n?", text, re.MULTILINE)
    head, code = text[: last_include.end()], text[last_include.end() :]
    return head + without_macros(code, names & cpp_names(code))


def _trait_members(op: Op) -> list[str]:
    lines = []
    for variable in op.type_parameters:
        start = f' = "{variable.default}"' if variable.default else ""
        choices = " | ".join(variable.dtypes)
        lines += [
            *c_comment(variable.doc, "///"),
            f"std::string {local_name(variable.name)}{start}; // {choices}",
        ]
    return lines


def dispatch(op: Op, names: OpNames, spell: Callable[[DType], str], otherwise: str) -> list[str]:
    """Statements that run the instance which the traits `t` name, or else end in `otherwise`."""

    def run(instance: Instance) -> str:
        types = ", ".join(spell(instance.resolve(element)) for element in names.data_types)
        return f"return run<ck_tile::{names.struct}Problem<{types}>>(a, s);"

    if not op.type_parameters:
        return ["static_cast<void>(t);", run(Instance())]
    lines = []
    for instance in op.instances():
        tests = " && ".join(f't.{local_name(name)} == "{dtype}"' for name, dtype in instance.bindings)
        lines += [f"if({tests})", f"    {run(instance)}"]
    return [*lines, otherwise]
