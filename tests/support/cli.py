"""Running the command line, in this process or in another, and looking at what it left."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from opdsl.cli import main
from opdsl.cli.commands import COMMANDS, Group


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def opdsl(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def opdsl_process(*arguments, env=None, **keywords):
    command = [sys.executable, "-m", "opdsl", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **keywords)
    return Outcome(done.returncode, done.stdout, done.stderr)


def every_command(table=COMMANDS):
    for word in table.words():
        yield (word,)
        if isinstance(entry := table[word], Group):
            yield from ((word, *rest) for rest in every_command(entry))


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def contents(folder):
    """The bytes of every file under a folder, hidden ones included, by relative path."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stamps(folder):
    """What changes when anything under a folder is touched."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path(folder).rglob("*")}
