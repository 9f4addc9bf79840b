"""Runs kernels in a process of their own, so that one that crashes or hangs fails only its case."""

import multiprocessing
import resource
import signal
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from attrs import evolve

from opdsl.model import Op
from opdsl.runtime.ops import function_for
from opdsl.runtime.target import Target
from opdsl.verify.case import Case, Effects, effects_or_error
from opdsl.verify.memory import memory_for

PATIENCE = 60.0
"""Seconds that a call may take, without compiling. A case of more than `_USUAL_POINTS` gets more."""
_USUAL_POINTS = 1 << 22


TargetMakers = Mapping[int | None, Callable[[], Target]]
"""By wave size. They are pickled."""


class Worker:
    """Its process starts with the first case, and again after each one that it did not survive."""

    def __init__(self, makers: TargetMakers, device: str | None) -> None:
        self.makers = makers
        self.device = device
        self.running: tuple[BaseProcess, Connection] | None = None

    def run(self, wave_size: int | None, case: Case) -> Effects:
        process, connection = self.running = self.running or self.start()
        seconds = PATIENCE * max(1, case.points // _USUAL_POINTS)
        try:
            connection.send((wave_size, case, seconds))
            effects: Effects = connection.recv()
        except (EOFError, ConnectionError):
            process.join()
            self.stop()
            if (status := process.exitcode or 0) == -signal.SIGALRM:
                return Effects(f"it hangs: the call does not end within {seconds:g} s", hangs=True)
            return Effects(
                f"it crashes: {signal.strsignal(-status) if status < 0 else f'exit status {status}'}"
            )
        if effects.fault and self.device:
            self.stop()  # After some errors, a GPU fails every later call of the process.
        return effects

    def start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")  # A GPU's driver does not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self.makers, self.device), daemon=True)
        with theirs:
            process.start()
        return process, ours

    def stop(self) -> None:
        if self.running:
            (process, connection), self.running = self.running, None
            process.kill()
            process.join()
            connection.close()


def _serve(connection: Connection, makers: TargetMakers, device: str | None) -> None:
    # These two end the process even while it is inside a kernel.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    targets, memory = {wave_size: make() for wave_size, make in makers.items()}, memory_for(device)
    ops: dict[str, Op] = {}
    functions: dict[tuple[int | None, str], Callable[..., Any]] = {}
    while True:
        try:
            wave_size, case, seconds = connection.recv()
        except EOFError:
            return
        # Each case brings a copy of its op, and a target knows ops by identity.
        case = evolve(case, op=ops.setdefault(case.op.name, case.op))
        if (key := (wave_size, case.op.name)) not in functions:
            functions[key] = function_for(case.op, targets[wave_size])
        targets[wave_size].prepare(case.op, case.instance)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        effects = effects_or_error(case, functions[key], memory)
        signal.setitimer(signal.ITIMER_REAL, 0)
        connection.send(effects)
