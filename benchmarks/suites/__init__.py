"""The cases that the GPU benchmarks run. Each module has a function `cases`."""

import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.suites.case import Case

NAMES = (
    "llm",
    "odd",
    "layouts",
    "serving",
    "fusions",
    "short_axes",
    "selections",
    "scatters",
    "survey",
    "gallery",
)


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str]
    pattern: str = ""
    """A regular expression, searched for in each case's name."""
    seed: int = 0
    count: int = 320
    """Of the survey's cases."""
    is_tiny: bool = False
    """Whether the tensors are cut down to what a CPU gets through."""

    def cases(self) -> dict[tuple[str, str], "Case"]:
        """By suite and name."""
        return {
            (suite, case.name): case
            for suite in self.suites
            for case in importlib.import_module(f"{__name__}.{suite}").cases(self)
            if re.search(self.pattern, case.name)
        }
