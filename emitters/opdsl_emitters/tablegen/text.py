"""Users' text, which has to survive TableGen and then the C++ that mlir-tblgen pastes it into."""

import re

from opdsl.api import c_comment, c_string


def quoted(text: str) -> str:
    """A TableGen string. Unlike a `[{ }]` block, it can hold any printable text."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def prose_lines(text: str) -> list[str]:
    """Lines that are safe in the `///` comments that mlir-tblgen makes of summaries and descriptions."""
    return [line.removeprefix(" ") for line in c_comment(text, marker="")]


def first_sentence(doc: str) -> str:
    paragraph = re.sub(r"\s+", " ", doc.split("\n\n")[0].strip(), flags=re.ASCII)
    return re.split(r"(?<=[^.]{2}[.!?]) (?=[A-Z])", paragraph, maxsplit=1)[0]


def cpp_text(text: str) -> str:
    """A C++ string without `$` and `{`, which start mlir-tblgen's placeholders."""
    literal = c_string(text).replace("$", "\\044").replace("{", "\\173")
    return f"::llvm::StringRef({literal}, {len(text.encode())})" if "\0" in text else literal
