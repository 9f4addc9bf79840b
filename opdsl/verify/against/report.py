"""Compares an op with a function on every case, and prints the outcome."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import define, field

from opdsl.model import Instance, Op, TypeVariable
from opdsl.model.types import variables_of
from opdsl.runtime.arrays import NUMPY_DTYPES, dtype_of, widen
from opdsl.runtime.progress import shown_progress
from opdsl.verify.against.calling import Caller, RefusalError
from opdsl.verify.against.cases import Cases, halves, largest
from opdsl.verify.against.comparison import Difference, Finding, compare
from opdsl.verify.case import Case
from opdsl.verify.catalogue import covering_instances
from opdsl.verify.memory import lay_out
from opdsl.verify.recipes import Recipe
from opdsl.verify.table import Result, Table

_HEADINGS = ["dtypes", "compared", "refused", "worst ulps", "nearer to f64"]
_MOST_UNJUDGED = 0.1
_SHRINK_ATTEMPTS = 200
_FEWEST_POINTS = 8
_PLAIN_ULPS = 8
_MODERATE = 16
_NAMES_SHOWN = 12
_VALUES_SHOWN = 64
_ROUNDING = """\
Only the rounding points differ. An op computes in f32 or f64, and rounds where it writes. To round where the
function does, write `cast(value, T)` there."""


@define
class _Row:
    """What one instance gave."""

    most_points: int = 0
    """Of the largest case, refused or not."""
    findings: list[Finding] = field(factory=list)
    ordinary: list[Finding] = field(factory=list)
    """Those that are not of extreme values."""
    refusals: list[tuple[str, str]] = field(factory=list)
    """The name of each case, with the reason."""

    @property
    def moderate(self) -> list[Finding]:
        """Without the large inputs that pass, since a result that underflows is off by many ulps."""
        return [
            f for f in self.ordinary if f.difference is Difference.MEANING or largest(f.case) <= _MODERATE
        ]


def report(title: str, callers: Sequence[Caller], *, quick: bool) -> list[Result]:
    """The first caller that takes a case is used."""
    op = callers[0].op
    instances = _instances(op, callers[0], quick)
    caller = next((each for each in callers if _takes_any(op, each, instances)), callers[0])
    print(f"{op.name} against {title}({caller.adapter}), on {caller.kind}")
    cases = _cases(op, caller)
    table = Table(_HEADINGS, map(_label, instances))
    rows, results = [], []
    for instance in instances:
        rows.append(row := _Row())
        with shown_progress(
            lambda: f"{op.name}: dtypes {len(rows)} of {len(instances)}, case {len(rows[-1].findings)}"
        ):
            for case, recipe in cases.of(instance):
                if not _try(case, recipe, caller, row) and (flat := cases.flattened(recipe, instance)):
                    _try(flat, recipe, caller, row)
        results.append(table.row([_label(instance), *_figures(row)], *_verdict(row)))
    for paragraph in _paragraphs(rows, caller, cases):
        print(f"\n{paragraph}")
    # A function for some of the op's dtypes can pass. The others are listed as refused.
    return [result for result, row in zip(results, rows, strict=True) if row.findings] or [Result.NOT_CHECKED]


def _cases(op: Op, caller: Caller) -> Cases:
    return Cases(op, caller.takes, has_negative_strides=caller.device is None)


def _instances(op: Op, caller: Caller, quick: bool) -> list[Instance]:
    """A type parameter that nothing tells the function stays at its default."""
    told = {v for each in op.tensors if caller.takes(each.name) for v in variables_of(each.element)}
    untold = [v for v in op.type_parameters if TypeVariable(v.name) not in told and not caller.takes(v.name)]
    fixed = {variable.name: variable.default or variable.dtypes[0] for variable in untold}
    chosen = covering_instances(op) if quick else op.instances()
    return list(dict.fromkeys(Instance(tuple((dict(each) | fixed).items())) for each in chosen))


def _takes_any(op: Op, caller: Caller, instances: list[Instance]) -> bool:
    """Empty tensors do not count, since a function that launches nothing takes them on any device."""
    for instance in instances[::-1]:
        for case, _ in _cases(op, caller).of(instance):
            with contextlib.suppress(RefusalError):
                if all(placed.values.size for placed in case.tensors.values()):
                    return bool(caller(case))
    return False


def _try(case: Case, recipe: Recipe, caller: Caller, row: _Row) -> bool:
    extreme = caller.is_extreme(case, recipe)
    row.most_points = max(row.most_points, case.points)
    try:
        row.findings.append(finding := compare(case, caller, extreme))
    except RefusalError as refusal:
        row.refusals.append((case.name, str(refusal)))
        return False
    if not extreme and finding.difference is not Difference.EXTREME:
        row.ordinary.append(finding)
    return True


def _label(instance: Instance) -> str:
    return " ".join(instance.values()) or "-"


def _figures(row: _Row) -> list[object]:
    shown = row.moderate
    ours, theirs = sum(f.op_nearer for f in shown), sum(f.function_nearer for f in shown)
    side = "op" if ours >= theirs else "function"
    nearer = f"{side} {max(ours, theirs) / (ours + theirs):.0%}" if ours + theirs else "-"
    worst = f"{max(finding.ulps for finding in shown):.5g}" if shown else "-"
    return [len(row.findings), len(row.refusals), worst, nearer]


def _verdict(row: _Row) -> tuple[Result, str]:
    if failed := sum(finding.difference is Difference.MEANING for finding in row.findings):
        return Result.FAILED, f"the meaning differs in {failed} case{'s' * (failed > 1)}"
    if not row.findings:
        return Result.NOT_CHECKED, "the function refuses every case"
    if not any(
        finding.elements and finding.case.points >= min(_FEWEST_POINTS, row.most_points)
        for finding in row.ordinary
    ):
        return Result.NOT_CHECKED, "the function takes only the smallest cases"
    elements = sum(finding.elements for finding in row.ordinary)
    if sum(finding.unjudged for finding in row.ordinary) >= _MOST_UNJUDGED * elements:
        return Result.NOT_CHECKED, "too many of the differences cannot be judged"
    if any(finding.difference for finding in row.moderate):
        return Result.PASSED, "only rounding differs"
    is_same = not any(finding.difference for finding in row.findings)
    return Result.PASSED, "the same values" if is_same else "the same values, but for large inputs"


def _paragraphs(rows: list[_Row], caller: Caller, cases: Cases) -> Iterator[str]:
    findings = [finding for row in rows for finding in row.findings]
    if remarks := sorted({remark for finding in findings for remark in finding.remarks}):
        yield "\n".join(remarks)
    if refusals := [refusal for row in rows for refusal in row.refusals]:
        yield "\n".join(["The function refuses these cases, which do not count:", *_refusal_lines(refusals)])
    if cases.positions.check.subscripts:
        yield "Every computed position was in range. Outside it, an op reads 0 and writes nothing."
    if failures := [finding for finding in findings if finding.difference is Difference.MEANING]:
        heading = f"The meaning differs in {_names(failures)}.\nThe smallest input that differs:"
        yield f"{heading}\n{_example(_smallest(failures, caller, cases))}"
        return
    if extreme := [finding for finding in findings if finding.difference is Difference.EXTREME]:
        heading = "They differ on unusual values, where equal formulas may part. That does not count:"
        yield f"{heading}\n  {_names(extreme)}\nFor example:\n{_example(_smallest(extreme, caller, cases))}"
    if rounded := [finding for row in rows for finding in row.moderate if finding.difference]:
        yield f"{_ROUNDING}\nThe smallest input that differs:\n{_example(_smallest(rounded, caller, cases))}"


def _refusal_lines(refusals: list[tuple[str, str]]) -> Iterator[str]:
    """Reasons that differ only in their numbers are one."""
    groups: dict[str, tuple[str, list[str]]] = {}
    for name, reason in refusals:
        groups.setdefault(re.sub(r"[\d,\- ]+", " ", reason), (reason, []))[1].append(name)
    for reason, names in groups.values():
        yield f"  {reason}"
        yield f"    {_listed(names)}"


def _names(findings: list[Finding]) -> str:
    return _listed([finding.case.name for finding in findings])


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_NAMES_SHOWN]) + more


def _smallest(findings: list[Finding], caller: Caller, cases: Cases) -> Finding:
    """Of a difference that is more than rounding, one that plainly looks so."""

    def is_faint(finding: Finding) -> bool:
        return finding.difference > Difference.ROUNDING and finding.ulps < _PLAIN_ULPS

    best = min(findings, key=lambda finding: (is_faint(finding), finding.case.points))
    candidates = halves(best.case)
    for _ in range(_SHRINK_ATTEMPTS):
        if (case := next(candidates, None)) is None:
            break
        with contextlib.suppress(RefusalError, ValueError):
            if cases.positions.check.fault(case.bound()):
                continue
            found = compare(case, caller, is_extreme=best.difference is Difference.EXTREME)
            if found.difference is best.difference and is_faint(found) <= is_faint(best):
                best, candidates = found, halves(case)
    return best


def _example(finding: Finding) -> str:
    case, lines = finding.case, []
    for name, placed in case.tensors.items():
        if case.op.parameter(name) in case.op.inputs:
            shape, strides = placed.layout.shape, placed.layout.strides
            view = f":{list(strides)}" if strides != lay_out(shape).strides else ""
            text = np.array2string(
                widen(placed.values),
                sys.maxsize,
                separator=", ",
                threshold=_VALUES_SHOWN,
                formatter={"all": str},
            )
            lines.append(f"{name} = {dtype_of(placed.buffer)}{list(shape)}{view} {' '.join(text.split())}")
    for name, value in case.attributes.items():
        dtype = case.instance.resolve(case.op.parameter(name).element)
        lines.append(f"{name} = {NUMPY_DTYPES[dtype.compute].type(value)!s}")
    return "\n".join(f"  {line}" for line in [*lines, finding.detail])
