"""Builds, checks and times cases. All that touches the GPU is here."""

import functools
import gc
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from benchmarks.checking import check
from benchmarks.suites import Selection
from benchmarks.suites.case import Case, Peer, Tensors
from opdsl.bench.timing import cpu_microseconds, gpu_microseconds, set_count
from opdsl.runtime.binding import bind
from opdsl.runtime.finding import target_named
from opdsl.runtime.ops import function_for

Key = tuple[str, str]


class Bench:
    def __init__(self, selection: Selection, target: str) -> None:
        self._cases = selection.cases()
        self._target = target_named(target)
        self._device = self._target.device or "cpu"
        self._functions: dict[int, Peer] = {}

    def describe(self) -> tuple[list[Key], dict[str, str]]:
        """The cases, and the machine."""
        device = torch.cuda.get_device_name() if self._device == "cuda" else "CPU"
        return list(self._cases), {"device": device, "torch": str(torch.__version__)}

    def ops(self) -> dict[str, set[str]]:
        """The names of the cases' ops, by file."""
        names: dict[str, set[str]] = {}
        for case in self._cases.values():
            names.setdefault(str(case.source), set()).add(case.op_name)
        return names

    def is_sound(self) -> bool:
        try:
            torch.ones(1, device=self._device).item()
        except RuntimeError:
            return False
        return True

    def build(self) -> tuple[int, dict[Key, str]]:
        """Builds all instances side by side. Gives their number, and the failures by case."""
        wanted = {key: (case.op, case.instance()) for key, case in self._cases.items()}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            jobs = {each: pool.submit(self._target.prepare, *each) for each in dict.fromkeys(wanted.values())}
        gc.freeze()  # Some versions of PyTorch collect garbage before each graph.
        failures = {key: jobs[each].exception() for key, each in wanted.items()}
        return len(jobs), {
            key: f"{type(error).__name__}: {error}"[-2000:] for key, error in failures.items() if error
        }

    def examine(self, key: Key) -> dict[str, Any]:
        """All about a case but its times."""
        case = self._cases[key]
        call = bind(case.op, self._target, case.inputs(self._device), {})
        return {
            "op": case.op_name,
            **case.tags,
            "arguments": _spelled(case),
            "explain": self._target.explain(call),
        }

    def check(self, key: Key) -> dict[str, Any]:
        return check(self._cases[key], self._ours(self._cases[key]), self._device)

    def time(self, key: Key, size: int, columns: Sequence[str]) -> dict[str, float]:
        case, times = self._cases[key], {}
        sets = [case.inputs(self._device) for _ in range(set_count(size) if self._device == "cuda" else 1)]
        for column in columns:
            function, inputs = self._contender(case, column, sets, size)
            if function:
                calls = [functools.partial(function, *each) for each in inputs]
                times[column] = (
                    gpu_microseconds(calls) if self._device == "cuda" else cpu_microseconds(calls, 1)
                )
        return times

    def compile(self, key: Key, column: str) -> None:
        """Fills the caches of torch.compile."""
        case = self._cases[key]
        _compiled(case, column)(*case.inputs(self._device))
        torch.cuda.empty_cache()

    def _ours(self, case: Case) -> Peer:
        if id(case.op) not in self._functions:
            self._functions[id(case.op)] = function_for(case.op, self._target)
        return self._functions[id(case.op)]

    def _contender(
        self, case: Case, column: str, sets: list[Tensors], size: int
    ) -> tuple[Peer | None, list[Tensors]]:
        match column:
            case "floor":
                return torch.neg, [(torch.randn(size // 8, device=self._device),) for _ in sets]
            case "opdsl":
                return self._ours(case), sets
            case "eager":
                return case.peer, sets
            case "flashinfer":
                from benchmarks.suites import flashinfer

                return flashinfer.kernel_for(case), [flashinfer.arguments_for(case, each) for each in sets]
        return _compiled(case, column), sets


def _compiled(case: Case, column: str) -> Peer:
    torch.compiler.reset()
    return torch.compile(case.peer, dynamic=column == "compiled_dynamic")


def _spelled(case: Case) -> str:
    """As `opdsl explain` takes them."""
    return " ".join(
        f"{name}={each.dtype}{list(each.shape)}:{list(each.strides)}+{each.offset}".replace(" ", "")
        for name, each in case.layouts().items()
    )
