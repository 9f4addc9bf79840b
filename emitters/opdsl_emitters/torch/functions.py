"""The package's `__init__.py`: a typed and documented function for each op."""

import textwrap
from collections.abc import Callable, Mapping

from opdsl.api import CodeWriter, Op, printable, spell_signature
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.torch.interface import Interface, optional_written
from opdsl_emitters.torch.names import function_name, parameter_name


def functions_text(package: str, interfaces: Mapping[Op, Interface]) -> str:
    code = CodeWriter()
    code.line(
        f"# {BANNER}",
        f'"""GPU ops for PyTorch. Importing this package registers them as `torch.ops.{package}`."""',
        "",
        "import torch",
        "from torch import Tensor",
        "",
        "from . import _definitions  # noqa: F401",
        "from ._runtime import calling as _calling",
        "",
    )
    code.call("__all__ = [", (f'"{function_name(op.name)}"' for op in interfaces), "]")
    code.line("", f"_ops = torch.ops.{package}")
    for op, interface in interfaces.items():
        code.line("", "")
        code.call(f"def {function_name(op.name)}(", _parameters(interface), f") -> {_returns(interface)}:")
        with code.block(None, None):
            code.line(docstring(op, parameter_name))
            _write_body(code, op, interface)
    return code.text()


def _parameters(interface: Interface) -> list[str]:
    words = []
    for at, each in enumerate(interface.positional):
        follows_default = any(earlier.default for earlier in interface.positional[:at])
        default = each.default or ("_calling.REQUIRED" if follows_default else "")
        words.append(f"{each.name}: {each.hint}" + (f" = {default}" if default else ""))
    keywords = [f"{result.name}: Tensor | None = None" for result in interface.results]
    keywords += [f"{dtype.name}: {dtype.hint} = None" for dtype in interface.dtypes]
    return words + ["*"] * bool(keywords) + keywords


def _returns(interface: Interface) -> str:
    hints = [result.hint for result in interface.results]
    return f"tuple[{', '.join(hints)}]" if len(hints) > 1 else "".join(hints) or "None"


def docstring(op: Op, rename: Callable[[str], str]) -> str:
    docs = {each.name: each.doc for each in op.parameters + op.results}
    docs |= {each.name: each.doc for each in op.type_parameters}
    arguments = [
        f"    {rename(name)}: {textwrap.indent(doc, ' ' * 8).lstrip()}" for name, doc in docs.items() if doc
    ]
    signature = textwrap.fill(spell_signature(op), 100, subsequent_indent="    ", break_long_words=False)
    paragraphs = [op.doc, signature, arguments and "\n".join(["Args:", *arguments])]
    text = "\n".join(map(printable, "\n\n".join(each for each in paragraphs if each).split("\n")))
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{escaped}\n"""' if "\n" in text else f'"""{escaped}"""'


def _are_none(names: list[str]) -> str:
    return " and ".join(f"{name} is None" for name in names)


def _write_body(code: CodeWriter, op: Op, interface: Interface) -> None:
    name = function_name(op.name)
    allocated = [result.name for result in interface.results if result.is_allocated]
    given = [each.name for each in interface.positional]
    given += [
        f"{each.name}={each.name}" for each in interface.results + interface.dtypes if not each.is_allocated
    ]
    for attribute in (each.name for each in interface.positional if each.is_attribute):
        with code.block(f"if {attribute} is None:", None):
            code.line(f'raise _calling.not_a_value("{name}", "{attribute}")')
    if not allocated:
        code.call(f"_ops.{name}.default(", given, ")")
    else:
        by_name = [f"{result}={result}" for result in allocated]
        opening = "if"
        if optional := optional_written(op):
            with code.block(f"if {_are_none(allocated + optional)}:", None):
                pure = [word for word in given if word not in (f"{each}={each}" for each in optional)]
                code.call(f"{', '.join(allocated)} = _ops.{name}.pure(", pure, ")")
            opening = "elif"
        with code.block(f"{opening} {_are_none(allocated)}:", None):
            code.call(f"{', '.join(allocated)} = _ops.{name}.default(", given, ")")
        with code.block("else:", None):
            if len(allocated) > 1:
                _write_all_passed(code, name, interface)
            code.call(f"_ops.{name}.out(", given + by_name, ")")
    returned = (f"None if {r.like} is None else {r.name}" if r.like else r.name for r in interface.results)
    if interface.results:
        code.line(f"return {', '.join(returned)}")


def _write_all_passed(code: CodeWriter, name: str, interface: Interface) -> None:
    required = [result.name for result in interface.results if not result.default]
    if required:
        pairs = [f'"{result}": {result}' for result in required]
        code.call(f'[{", ".join(required)}] = _calling.all_passed("{name}", {{', pairs, "})")
    for result in interface.results:
        if result.like:
            with code.block(f"if {result.like} is not None:", None):
                code.line(f'_calling.all_passed("{name}", {{"{result.name}": {result.name}}})')
