"""The emitted dialects, built with CMake and driven through their opt tool."""

import re
import subprocess

import pytest

from opdsl_emitters.tablegen.names import RESERVED_ACCESSORS, RESERVED_NAMES
from tests.support.cli import opdsl
from tests.support.kernel_registry import MADE_UP, saved
from tests.support.manual import blocks
from tests.support.mlir import MLIR, build_dialects
from tests.support.toolchains import EXAMPLES, ROOT, run

TYPES = """
!c = !phi.context
!f32 = !phi.dense_tensor<"CPU", "FLOAT32", "NCHW">
!f64 = !phi.dense_tensor<"CPU", "FLOAT64", "NCHW">
!i16 = !phi.dense_tensor<"GPU", "INT16", "NCHW">
!gpu = !phi.dense_tensor<"GPU", "FLOAT32", "NCHW">
!nhwc = !phi.dense_tensor<"CPU", "FLOAT32", "NHWC">
"""
UNARY = ": (!c, !f32) -> !f32"
REQUIRED = "fill = -3 : si16, number = true, shape = [2, 3], third = 5.000000e-01 : f32"
DEFAULTS = """
    anything = 3 : si64, axes = [], bounds = [2.500000e-01], byte = 255 : ui8, bytes = [0 : ui8, 200 : ui8],
    count = 7 : si64, device = "CPU", flag = true, half = 5.000000e-01 : f32,
    least = -9223372036854775808 : si64, low = 0xFF800000 : f32, masks = [true, false],
    missing = 0x7FF8000000000000 : f64, most = 18446744073709551615 : ui64, number = 1.000000e-05 : f64,
    numbers = [1 : si64, 2.500000e+00], order = "NHWC", pairs = [[1 : i32, 2 : i32], []],
    precision = "BFLOAT16", precisions = ["FLOAT32"], root = [1.500000e+00, 0.000000e+00],
    scales = [1.000000e-01 : f32, 1.000000e+09 : f32, 0x7F800000 : f32], shape = [2, -1], shapes = [[3]],
    small = -128 : si8, spelled = "1e-5", strides = [1 : i32, 1 : i32], truth = false,
    whole = 2.000000e+00 : f32
"""
TEXT = r'hostile = "*/ }] \22q\22 ${x} $_self $0 {0}, ??/ \C3\A9\00\0A\\", words = ["a, b", "{$}"]'


def function(*ops):
    arguments = "%c: !c, %f32: !f32, %f64: !f64, %gpu: !gpu, %nhwc: !nhwc"
    return "\n".join([TYPES, f"func.func @f({arguments}) {{", *ops, "return", "}"])


def call(name, operands="", results="!f32", attributes=""):
    """An op whose results nothing uses. Each operand is named after its type."""
    values = ["c", *operands.split()]
    uses, types = (", ".join(sigil + value for value in values) for sigil in "%!")
    return f'"phi_{name}"({uses}) {{{attributes}}} : ({types}) -> ({results})'


class Opt:
    def __init__(self, *command):
        self.command = list(map(str, command))

    def accepts(self, text, *flags):
        done = subprocess.run([*self.command, *flags], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rejects(self, op):
        done = subprocess.run(self.command, input=function(op), capture_output=True, text=True)
        assert done.returncode == 1, done.stdout
        return done.stderr


def emit_sample(folder):
    """Every form, an imported registry, every reserved name, and an op of the examples."""
    names = [*RESERVED_NAMES, "getX", "setX", "x", "xTy"]
    names += [word[0].lower() + word[1:] for word in RESERVED_ACCESSORS if not word.endswith("Mutable")]
    attributes = ", ".join(f"{name}: i32" for name in sorted(set(names)))
    (folder / "names.opdsl").write_text(f'@tablegen(targets = ["GPU"]) op names({attributes})')
    assert opdsl("import", "phi-kernels", saved(folder, MADE_UP), "-o", folder / "kernels.opdsl").status == 0
    sources = [ROOT / "tests/tablegen/forms.opdsl", folder / "names.opdsl", folder / "kernels.opdsl"]
    ops = [name for source in sources for name in re.findall(r"\bop (\w+)[<(]", source.read_text())]
    outcome = opdsl(
        *("emit", "--backend", "tablegen", *sources, EXAMPLES / "declarations.opdsl"),
        *(f"--op={name}" for name in [*ops, "trace"]),
        *("--option", "dialect=true", "-o", folder / "with space"),
    )
    assert outcome.status == 0, outcome.err
    return folder / "with space"


def check_round_trip(opt, version):
    segments = {
        15: "operand_segment_sizes = dense<[1, 1, 2]> : vector<3xi32>, "
        "result_segment_sizes = dense<[0, 1]> : vector<2xi32>",
        22: "operandSegmentSizes = array<i32: 1, 1, 2>, resultSegmentSizes = array<i32: 0, 1>",
    }[version]
    printed = opt.accepts(
        function(
            call("cpu.trace.any.float64", "f64", "!f64", "offset = -1 : si32"),
            call("gpu.required.any.int16", "", "!i16", REQUIRED),
            call("cpu.segments.any.any", "f64 f32 f32", "!f32", segments),
        )
    )
    assert re.search(r'"phi_cpu.trace.any.float64"\(%arg0, %arg2\) <?\{.*offset = -1 : si32', printed)
    assert REQUIRED in printed
    assert '-> !phi.dense_tensor<"GPU", "INT16", "NCHW">' in printed
    assert opt.accepts(printed) == printed


def check_rejections(opt):
    for wrong in "f64", "gpu", "nhwc", "c":
        message = opt.rejects(call("cpu.trace.any.float32", wrong))
        assert "operand #1 must be dense_tensor<CPU, FLOAT32, NCHW>" in message
    assert "result #0 must be" in opt.rejects(call("cpu.trace.any.float32", "f32", "!f64"))
    assert "'offset' failed" in opt.rejects(call("cpu.trace.any.float32", "f32", attributes="offset = 1.5"))
    assert "requires attribute" in opt.rejects(call("gpu.required.any.int16", "", "!i16"))
    assert "'number' failed" in opt.rejects(
        call("gpu.required.any.int16", "", "!i16", REQUIRED.replace("true", "[1]"))
    )
    assert "unregistered" in opt.rejects(call("cpu.trace.any.int8", "f32"))


def check_only_pure_ops_are_dropped(opt):
    unused = function(
        call("cpu.trace.any.float32", "f32"),
        call("cpu.twice.any.float32", "f32"),
        call("cpu.update.any.float32", "f32 f32", ""),
        call("cpu.update_.any.float32", "f32"),
        call("cpu.random.any.float32"),
        call("cpu.random.any.float32"),
        call("cpu.barrier.any.any", "", ""),
    )
    kept = re.findall(r'"phi_cpu\.(\w+)', opt.accepts(unused, "--cse", "--canonicalize"))
    assert kept == ["update", "update_", "random", "random", "barrier"]


def check_only_equal_values_are_merged(opt):
    def calls_left(name, between=(), after=()):
        first, second = (
            f"%{value} = {call(f'cpu.{name}.any.float32', 'f32' * (name == 'twice'))}" for value in "ab"
        )
        sums = [f'%{value}2 = "phi_cpu.twice.any.float32"(%c, %{value}) {UNARY}' for value in "ab"]
        text = function(first, *between, second, *after, *sums, update("a2", "b2"))
        return opt.accepts(text, "--cse").count(f'"phi_cpu.{name}.') - 2 * (name == "twice")

    def update(target, step="f32"):
        return f'"phi_cpu.update.any.float32"(%c, %{target}, %{step}) : (!c, !f32, !f32) -> ()'

    assert calls_left("twice") == 1
    assert calls_left("random") == 2
    assert calls_left("twice", between=[update("f32")]) == 2
    assert calls_left("twice", between=[call("cpu.update_.any.float32", "f32")]) == 2
    assert calls_left("twice", between=[call("cpu.barrier.any.any", "", "")]) == 2
    assert calls_left("twice", after=[update("a")]) == 2
    assert calls_left("twice", after=[update("b")]) == 2


def check_tensor_types(opt):
    words = {"target": "MY_NPU", "precision": "BFLOAT16", "layout": "TILED"}

    def declaration(**changed):
        listed = ", ".join(f'"{word}"' for word in (words | changed).values())
        return f"func.func private @g(!phi.dense_tensor<{listed}>)"

    assert "MY_NPU" in opt.accepts(declaration())
    for part in words:
        assert f"unknown {part} 'BANANA'" in opt.rejects(declaration(**{part: "BANANA"}))


def check_defaults(opt):
    printed = opt.accepts(function(call("cpu.defaults.any.float32"), call("cpu.text.any.float32", "f32")))
    assert re.findall(r"<\{(.*)\}> :", printed) == [" ".join(DEFAULTS.split()), TEXT]


@pytest.mark.parametrize("version", MLIR)
def test_the_dialects_build_and_run(version, tmp_path):
    """One test, so that parallel workers do not each build the tool."""
    build = build_dialects(version, emit_sample(tmp_path))
    opt = Opt(build / "phi-opt")
    assert f"LLVM version {version}." in run(build / "phi-opt", "--version")
    check_round_trip(opt, version)
    assert "offset = 1 : si32" in opt.accepts(*blocks("tablegen.md", "mlir"))
    check_rejections(opt)
    check_tensor_types(opt)
    check_only_pure_ops_are_dropped(opt)
    check_only_equal_values_are_merged(opt)
    if version > 15:  # MLIR 15 has no plugins, and applies defaults only in the C++ accessors.
        check_defaults(opt)
        check_defaults(Opt(MLIR[version] / "bin/mlir-opt", f"--load-dialect-plugin={build}/libphi_plugin.so"))
