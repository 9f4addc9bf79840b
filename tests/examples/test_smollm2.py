"""The page on porting a model, step by step. It downloads SmolLM2-135M-Instruct."""

import re
import runpy
import shlex
import sys

import pytest

from opdsl.bench import timing
from tests.support.cli import opdsl
from tests.support.manual import blocks
from tests.support.toolchains import EXAMPLES

FOLDER = EXAMPLES / "smollm2"
COMMANDS = re.findall(r"(?m)^opdsl (.*)", "".join(blocks("porting.md", "sh")))


def test_the_page_quotes_the_example():
    for language, name in (("opdsl", "smollm2.opdsl"), ("python", "swap.py")):
        (quoted,) = blocks("porting.md", language)
        assert quoted in (FOLDER / name).read_text()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(command.split()[:3]))
def test_the_commands(command, monkeypatch):
    monkeypatch.chdir(FOLDER)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("opdsl.verify.against.cases._ELEMENTS", 1 << 8)
    monkeypatch.setattr(timing, "ROTATED_BYTES", 1)
    status, out, err = opdsl(*shlex.split(command))
    assert (status, err) == (0, ""), out
    assert ("2 passed" if command.startswith("verify") else "moves 9,439,488 bytes") in out


def test_the_model_gives_the_same_text_through_the_ops(capsys):
    example = runpy.run_path(str(FOLDER / "swap.py"))
    ops, calls = example["ops"], dict.fromkeys(example["ops"], 0)

    def counting(name, function):
        def call(*arguments):
            calls[name] += 1
            return function(*arguments)

        return call

    for name in calls:
        setattr(ops, name, counting(name, ops[name]))
    example["main"]()
    before, after = (line.partition(":")[2].strip() for line in capsys.readouterr().out.splitlines())
    assert before == after
    assert before.startswith("The sky is blue because")
    layers, steps = 30, 32
    assert calls == {"norm": (2 * layers + 1) * steps, "swiglu": layers * steps, "rope": layers * steps}
