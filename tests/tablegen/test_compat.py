"""`style=infrt`, and `opdsl compat pten-tablegen` on top of it."""

import re
import sys

import pytest

from opdsl.testing import run_emitter
from tests.support.cli import contents, opdsl, stamps
from tests.support.kernel_registry import (
    MADE_UP,
    REAL_REGISTRY,
    REGISTRY_OF_2022,
    SHARED,
    kernel,
    needs_paddle_data,
    saved,
)
from tests.support.mlir import defs, generated_ops
from tests.support.toolchains import EXAMPLES, run

FILES = ["phi_cpu_kernels.td", "phi_gpu_kernels.td"]
INFRT = "paddle/infrt/dialect/phi/ir"
DOT = """
def dotGPUANYINT64 : PDTGPU_Kernel<"dot.any.int64", [NoSideEffect]> {
  let summary = "dot.GPU.ANY.INT64";
  let arguments = (ins Context:$dev_ctx, DenseTensor<"GPU","INT64","NCHW">:$in0,
                       DenseTensor<"GPU","INT64","NCHW">:$in1);
  let results = (outs DenseTensor<"GPU","INT64","NCHW">:$out0);
}
"""
REGISTRY = {
    "dot": [kernel("int64", "GPU", inputs=2)],
    "sign": [kernel(), kernel(target="ONEDNN", layout="ONEDNN")],
    "newer": [kernel(attributes=["AnUnknownType"])],
}


def paddle_tree(root):
    """The folder that the generator is run from, and the one that it writes to."""
    for folder in "tools/infrt", INFRT:
        (root / folder).mkdir(parents=True)
    return root / "tools/infrt", root / INFRT


def test_the_default_paths_and_kernels(tmp_path, monkeypatch):
    tools, output = paddle_tree(tmp_path)
    (output / FILES[0]).write_text("the old generator's output")
    monkeypatch.chdir(tools)
    outcome = opdsl("compat", "pten-tablegen", saved(tmp_path, REGISTRY))
    assert outcome.status == 0
    assert re.search(r"kernels.json:\d+:\d+: warning\[unsupported\].*target ONEDNN", outcome.err)
    assert "has no CPU or GPU kernel for digamma, conj" in outcome.err
    assert list(contents(output)) == FILES
    cpu, gpu = ((output / name).read_text() for name in FILES)
    assert list(defs(cpu)) == ["signCPUANYFLOAT32"]
    assert defs(gpu) == defs(DOT)
    before = stamps(output)
    opdsl("compat", "pten-tablegen", tmp_path / "kernels.json")
    assert stamps(output) == before


def test_a_fault_writes_nothing(tmp_path):
    outcome = opdsl("compat", "pten-tablegen", saved(tmp_path, REGISTRY), "--all-ops", "-o", tmp_path / "out")
    assert outcome.status == 1
    assert "unknown attribute type `AnUnknownType`" in outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("registry", "flags"),
    [
        ({}, []),
        ({"abs": [kernel()]}, []),
        ({"sign": [kernel(target="XPU")]}, []),
        ({"abs": [kernel(target="XPU")]}, ["--all-ops"]),
    ],
)
def test_a_registry_that_gives_no_def_does_not_wipe_the_output(tmp_path, registry, flags):
    outcome = opdsl("compat", "pten-tablegen", saved(tmp_path, registry), *flags, "-o", tmp_path / "out")
    assert outcome.status == 1
    assert "error[no-input]" in outcome.err
    assert not (tmp_path / "out").exists()


def test_declarations_give_the_same_defs_as_a_registry():
    emitted = run_emitter(
        "tablegen", EXAMPLES / "declarations.opdsl", options={"style": "infrt"}, only=["dot"]
    )
    assert list(emitted.files) == FILES
    assert defs(emitted.files[FILES[1]])["dotGPUANYINT64"] == defs(DOT)["dotGPUANYINT64"]


def test_all_ops_pass_tblgen_in_one_unit(tmp_path):
    """With the forms that the old generator got wrong: no inputs, float attributes, `_` in a name."""
    registry = MADE_UP | {"full": [kernel(inputs=0, attributes=["f", "Scalar"])], "add_grad": [kernel()]}
    assert (
        opdsl("compat", "pten-tablegen", saved(tmp_path, registry), "--all-ops", "-o", tmp_path).status == 0
    )
    assert 'DenseTensor<"UNK","BOOL","NCHW">' in (tmp_path / FILES[0]).read_text()

    # A stand-in for infrt's base file, which today's MLIR cannot read: ours, less what infrt lacks.
    base = run_emitter("tablegen", "op f()").files["phi_base.td"]
    (tmp_path / INFRT).mkdir(parents=True)
    (tmp_path / INFRT / "infrt_phi_kernel.td").write_text(
        re.sub(r"#ifndef PHI_ATTRIBUTES.*// PHI_ATTRIBUTES", "", base, flags=re.DOTALL)
    )
    (tmp_path / "both.td").write_text("".join(f'include "{name}"\n' for name in FILES * 2))
    classes, _ = generated_ops(15, tmp_path / "both.td")
    assert len(set(classes)) == 8
    assert {"abs_gradCPUANYFLOAT8_E4M3FN", "add_gradCPUANYFLOAT32", "notGPUANYUINT16"} < set(classes)


@needs_paddle_data
@pytest.mark.parametrize(("registry", "count"), [(REGISTRY_OF_2022, 10), (REAL_REGISTRY, 23)])
def test_token_for_token_what_the_old_generator_writes(tmp_path, registry, count):
    tools, theirs = paddle_tree(tmp_path)
    run(sys.executable, SHARED / "reference/pten_tablegen_generator.py.txt", registry, cwd=tools)
    assert opdsl("compat", "pten-tablegen", registry, "-o", tmp_path / "ours").status == 0

    def declarations(folder):
        texts = [(folder / name).read_text() for name in FILES]
        return [(re.findall(r'include ".*"', text), list(defs(text).items())) for text in texts]

    assert declarations(tmp_path / "ours") == declarations(theirs)
    assert sum(len(found) for _, found in declarations(theirs)) == count
