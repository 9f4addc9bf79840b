"""Fuzzes one reader with atheris (`pip install atheris`). Keep each finding as a test.

python -m tests.fuzz.fuzz check|fmt|paddle-yaml|phi-kernels CORPUS -max_total_time=60

CORPUS is a folder of small inputs, to which the fuzzer adds. Other flags are libFuzzer's.
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["opdsl"]):
    import opdsl_emitters.paddle.importer.command
    import opdsl_emitters.tablegen.importer.command  # noqa: F401, as the command line would import it too late
    from opdsl.diagnostics import SourceError
    from opdsl.host import load_plugin, run_backend
    from tests.support import cli
    from tests.support.front_end_properties import assert_checks_cleanly, assert_formats_faithfully
    from tests.support.language import check

SPARE_PARTS = b"""
    0 -1 1e39 0.5 nan true null ... bool i8 c64 any let out (d,) [] {} "" ** << == ?? , ; ? # ##
    x[d=0] x[d=index(d)] sum(x,d) (x??1) cast(x,i8) size(...) present(x)
""".split()
BACKENDS = {
    "paddle-yaml": [load_plugin("paddle"), load_plugin("paddle_yaml")],
    "phi-kernels": [load_plugin("tablegen")],
}


def assert_imports_cleanly(importer, text):
    """It is refused with a message, or else what it gives is valid, and crashes no back end."""
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "input"), Path(folder, "out.opdsl")
        given.write_text(text, encoding="utf-8")
        status, _, err = cli.opdsl("import", importer, given, "-o", written)
        if status:
            assert "error[" in err
            return
        model, diagnostics = check(written.read_text(encoding="utf-8"))
    assert diagnostics == ()
    for backend in BACKENDS[importer]:
        try:
            run_backend(backend, model.ops)
        except SourceError as error:
            assert "plugin-failed" not in str(error), error


def mutate(data, max_size, seed):
    """Mostly puts a word or a line of the input in place of another, since changed bytes seldom parse."""
    dice = random.Random(seed)
    parts = list(re.finditer(dice.choice([rb"\w+", rb"\w+", rb"[-+*/<>=&|?%]+", rb".+\n", rb"\W"]), data))
    if not parts or dice.random() < 0.2:
        return atheris.Mutate(data, max_size)
    old, new = dice.choice(parts), dice.choice([dice.choice(parts)[0], dice.choice(SPARE_PARTS)])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


def main():
    program, target, *flags = sys.argv
    own = {"check": assert_checks_cleanly, "fmt": assert_formats_faithfully}.get(target)

    def run(data):
        # Line ends are translated, as when a file is read.
        text = data.decode(errors="ignore").replace("\r", "\n")
        if own:
            own(text)
        else:
            assert_imports_cleanly(target, text)

    atheris.Setup([program, *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
