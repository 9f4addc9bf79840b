"""Prints the tables of docs/performance.md, and draws its chart, from the JSON of gpu.py and training.py.

python -m benchmarks.gpu_report benchmarks/results docs/performance.svg
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Rows = dict[str, Row]

# In the order of drawing.
SERIES = {
    "eager": ("PyTorch eager", "#8c8c8c"),
    "compiled_dynamic": ("torch.compile, dynamic", "#cc79a7"),
    "compiled": ("torch.compile", "#56b4e9"),
    "liger": ("Liger-Kernel", "#e69f00"),
    "flashinfer": ("FlashInfer", "#009e73"),
    "opdsl": ("opdsl", "#b2182b"),
}
TICKS = (0.6, 1, 1.5, 2, 3, 5, 8, 13)
LEFT, WIDTH, TOP, LINE = 190, 560, 56, 17
DRAWN = ("llm", "layouts", "serving", "training")
BEHIND = 1.1
"""A case is listed if it takes longer than this, in times of its best peer."""
LARGE = 16e6
"""The survey's means leave out cases that move fewer bytes, whose time is that of a launch."""


def ratio(row: Row, column: str) -> float:
    return row["microseconds"][column] / row["microseconds"]["floor"]


def _ratios(rows: Rows, column: str) -> list[float]:
    return [ratio(row, column) for row in rows.values() if column in row["microseconds"]]


def _columns(rows: Rows) -> list[str]:
    return [column for column in SERIES if _ratios(rows, column)]


def _counted(suite: str, rows: Rows) -> Rows:
    timed = {name: row for name, row in rows.items() if "opdsl" in row["microseconds"]}
    return {name: row for name, row in timed.items() if suite != "survey" or row["bytes"] >= LARGE}


def _groups(rows: Rows) -> dict[str, Rows]:
    """The survey's cases by their kind of body, and again by their layout."""
    groups: dict[str, Rows] = {}
    for tag in ("kind", "layout"):
        for name, row in rows.items():
            groups.setdefault(row[tag], {})[name] = row
    return groups


def summary(suites: dict[str, Rows]) -> str:
    lines = []
    for suite, every in suites.items():
        rows = _counted(suite, every)
        for title, group in ({suite: rows} | (_groups(rows) if suite == "survey" else {})).items():
            means = [(column, _ratios(group, column)) for column in _columns(group)]
            cells = (
                f"{column} {statistics.geometric_mean(each):.3f} of {len(each)}" for column, each in means
            )
            lines.append(f"{title:20} geometric means: {', '.join(cells) or 'none'}")
        for fault in ("failed", "wrong"):
            if names := [name for name, row in every.items() if fault in row]:
                lines.append(f"{suite}: {len(names)} {fault}, such as {'; '.join(names[:5])}")
    return "\n".join(lines)


def _mean(rows: Rows, column: str) -> str:
    """A mean over only some of the cases would not compare with its neighbours."""
    ratios = _ratios(rows, column)
    return f"{statistics.geometric_mean(ratios):.2f}" if len(ratios) == len(rows) else ""


def _markdown(lines: list[list[str]]) -> str:
    titles, *body = lines
    return "".join(
        f"| {' | '.join(cells)} |\n" for cells in (titles, ["---", *["---:"] * (len(titles) - 1)], *body)
    )


def overview(suites: dict[str, Rows], without_early_start: dict[str, Rows]) -> str:
    lines = [["Suite", "Cases", "opdsl", "Without the early start", "torch.compile", "Eager"]]
    for suite, rows in suites.items():
        ours = _mean(rows, "opdsl"), _mean(without_early_start[suite], "opdsl")
        lines.append([f"`{suite}`", str(len(rows)), *ours, _mean(rows, "compiled"), _mean(rows, "eager")])
    return _markdown(lines)


def table(rows: Rows, columns: list[str]) -> str:
    lines = [["Case", *(SERIES[column][0] for column in columns)]]
    for name, row in rows.items():
        times = row["microseconds"]
        lines.append([name, *(f"{ratio(row, column):.2f}" if column in times else "" for column in columns)])
    return _markdown(lines)


def _is_behind(row: Row) -> bool:
    times = row["microseconds"]
    return times["opdsl"] > BEHIND * min(times[column] for column in SERIES if column in times)


def survey_table(rows: Rows) -> str:
    columns = [column for column in _columns(rows) if _mean(rows, column)]
    lines = [["Cases", "Count", *(SERIES[column][0] for column in columns), "Worst", "Above 2"]]
    for title, group in (_groups(rows) | {"**All**": rows}).items():
        ours = _ratios(group, "opdsl")
        tail = [f"{max(ours):.2f}", str(sum(each > 2 for each in ours))]
        lines.append([title.capitalize() if title.islower() else title, str(len(group))])
        lines[-1] += [*(_mean(group, column) for column in columns), *tail]
    return _markdown(lines)


def position(value: float) -> float:
    share = math.log(min(value, TICKS[-1]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + WIDTH * share, 1)


def chart(rows: Rows, device: str) -> str:
    bottom, right = TOP + LINE * len(rows), LEFT + WIDTH

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    def dot(x: float, y: float, key: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="{3.5 if key == "opdsl" else 5}" fill="{SERIES[key][1]}"/>'

    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    shapes.append(text(LEFT, 18, f"Time over the floor on an {device}; further left is faster"))
    x = 20
    for key in _columns(rows):
        shapes += [dot(x + 5, 36, key), text(x + 15, 40, SERIES[key][0])]
        x += 30 + 7 * len(SERIES[key][0])
    for tick in TICKS:
        colour = "#444" if tick == 1 else "#ddd"
        shapes.append(f'<path d="M{position(tick)} {TOP}V{bottom}" stroke="{colour}"/>')
        shapes.append(text(position(tick), bottom + 16, f"{tick}{'+' * (tick == TICKS[-1])}", "middle"))
    for number, (name, row) in enumerate(rows.items()):
        y = TOP + LINE * number + 8
        shapes += [f'<path d="M{LEFT} {y}H{right}" stroke="#eee"/>', text(LEFT - 10, y + 4, name, "end")]
        shapes += [dot(position(ratio(row, key)), y, key) for key in _columns({name: row})]
    size = f'width="{right + 24}" height="{bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _read(*paths: Path) -> tuple[dict[str, Rows], str]:
    """The cases that count, by suite, and the device."""
    runs = [json.loads(path.read_text(encoding="utf-8")) for path in paths]
    suites = {suite: _counted(suite, rows) for run in runs for suite, rows in run["suites"].items()}
    return suites, runs[0]["device"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    (suites, device), (without_early_start, _) = (
        _read(*(arguments.results / f"{name}{ending}.json" for name in ("kernels", "training")))
        for ending in ("", "_no_early_start")
    )
    named = {
        f"{name}, training" if suite == "training" else name: row
        for suite in DRAWN
        for name, row in suites[suite].items()
    }
    behind = {name: row for name, row in named.items() if _is_behind(row)}
    tables = (
        overview(suites, without_early_start),
        survey_table(suites["survey"]),
        table(behind, _columns(behind)),
    )
    print(*tables, sep="\n", end="")
    arguments.chart.write_text(chart(named, device), encoding="utf-8")


if __name__ == "__main__":
    main()
