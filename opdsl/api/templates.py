"""Files that are mostly fixed text, as jinja2 templates."""

import functools
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


class Templates:
    """The templates in one folder. A block tag's line leaves no trace, and an unknown name is an error.

    `{% print statements | lines(4) %}` writes any number of lines, each indented by four spaces.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def render(self, name: str, /, **values: object) -> str:
        return self._environment.get_template(name).render(values)

    @functools.cached_property
    def _environment(self) -> "jinja2.Environment":
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(self._folder),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        environment.filters["lines"] = _lines
        return environment


def _lines(lines: str | Iterable[str], indent: int = 0) -> str:
    text = "".join(f"{line}\n" for line in ([lines] if isinstance(lines, str) else lines))
    return textwrap.indent(text, " " * indent)
