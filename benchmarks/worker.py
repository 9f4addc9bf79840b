"""An object in a process of its own, since a kernel that faults or hangs takes its process along."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class WorkerError(Exception):
    """A call raised, hung, or ended its process."""


class Worker:
    """The object's `is_sound` says whether it can go on after an exception. If not, it is made anew."""

    def __init__(self, create: Callable[[], Any]) -> None:
        self._create = create
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._create, theirs))
        self._process.start()
        theirs.close()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def call(self, method: str, *arguments: Any, patience: float | None = None) -> Any:
        if not self._process.is_alive():
            self._start()
        try:
            self._connection.send((method, arguments))
            answer = self._connection.recv() if self._connection.poll(patience) else None
        except (EOFError, ConnectionError):
            answer = None, "the process died", False
        result, failure, is_sound = answer or (None, f"no answer in {patience} s", False)
        if not is_sound:
            self.close()
        if failure:
            raise WorkerError(failure)
        return result


def _serve(create: Callable[[], Any], connection: Connection) -> None:
    served = create()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(served, method)(*arguments), None, True))
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__} in {where.name}: {str(error)[:2000]}"
            connection.send((None, message, served.is_sound()))
