"""The C back end of docs/plugins.md, compiled as C99 and run against the reference."""

import ctypes
import re

import numpy as np
import pytest

from opdsl.runtime.arrays import NumpyTarget
from opdsl.runtime.ops import function_for
from opdsl.testing import check_tables, conformance_checks, run_emitter
from opdsl_emitters.hip.targets.library import pack
from opdsl_emitters.hip.targets.sim import view_of_array
from tests.support.toolchains import IS_FULL, ROOT, WARNINGS_ARE_ERRORS, run

(SOURCE,) = re.findall(
    r"# opdsl_plain_c.py\n(.*?)```", (ROOT / "docs/plugins.md").read_text("utf-8"), re.DOTALL
)
exec(SOURCE, plugin := {})
CHECKS = conformance_checks(plugin["EMITTER"], full=IS_FULL)
AWKWARD = "op exp(call: f32[row], sin: i8, NAN: f32[row]?) -> (error: f32[row]) { error = call * sin }\n"


class Compiled(NumpyTarget):
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def call(self, op, instance, tensors, attributes):
        views = {name: view_of_array(name, array) for name, array in tensors.items()}
        packed, error = pack(op, instance, views, attributes), ctypes.create_string_buffer(512)
        arguments = {tensor.name: packed.tensors[at] for at, tensor in enumerate(op.tensors)}
        for name, value in attributes.items():
            arguments[name] = (ctypes.c_double if isinstance(value, float) else ctypes.c_int64)(value)
        ordered = (arguments[each.name] for each in op.parameters + op.results)
        return self.library[f"op_{op.name}"](*ordered, error), error.value.decode()

    def run(self, call):
        self.require_writable(call)
        status, message = self.call(call.op, call.instance, call.tensors, call.attributes)
        if status:
            raise ValueError(message)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain_c")
    emitted = run_emitter(plugin["EMITTER"], "".join(check.source for check in CHECKS) + AWKWARD)
    emitted.write_to(folder)
    flags = ("-std=c99", "-pedantic", "-O1", "-shared", "-fPIC", *WARNINGS_ARE_ERRORS)
    run("gcc", *flags, "ops.c", "-lm", "-o", "ops.so", cwd=folder)
    return Compiled(folder / "ops.so"), emitted.model


def test_it_is_short_and_prints_all_that_it_claims():
    assert len([line for line in SOURCE.splitlines() if line]) <= 50
    check_tables(plugin["EMITTER"])


@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_conformance(built, check):
    assert check.run(function_for(check.op, built[0]), elements=2000)


def test_a_wrong_call_is_refused_and_writes_nothing(built):
    target, op, x = built[0], built[1].op("exp"), np.ones(4, np.float32)

    def outcome(sin=2, **tensors):
        return target.call(op, next(op.instances()), tensors, {"sin": sin})

    assert outcome(call=x) == (1, "exp: `error` is missing")
    assert outcome(call=x.astype(np.int32), error=x) == (1, "exp: `call` must be f32")
    assert outcome(call=x, error=x, sin=128) == (2, "exp: `sin` is 128, which does not fit in i8")
    assert "3 must be 4" in outcome(call=x, error=x[1:])[1]
    assert "overlaps `call`" in outcome(call=x[:3], error=x[1:])[1]
    assert x.tolist() == [1] * 4
    assert outcome(call=x, error=x)[0] == 0 and x.tolist() == [2] * 4
