"""A case for each op of examples/gallery. Each module has the peers of the file of its name.

A peer is given its floats in f32, except those that it changes. Its results are narrowed for it.
"""

import importlib
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.suites import Selection
from benchmarks.suites.case import EXAMPLES, F32, Case, computed_in

SOURCES = sorted(path for path in (EXAMPLES / "gallery").glob("*.opdsl") if path.stem != "common")


def cases(selection: Selection) -> Iterator[Case]:
    for source in SOURCES:
        for case in importlib.import_module(f"{__name__}.{source.stem}").SUITE.cases(selection):
            yield replace(case, peer=computed_in(F32, case.peer, case.op, case.instance()))
