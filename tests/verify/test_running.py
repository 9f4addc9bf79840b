"""`opdsl verify` on the hip back end's kernels, as they are and with faults planted in their source."""

import re

import numpy as np
import pytest

import opdsl as package
from opdsl.verify import worker
from opdsl.verify.errors import RELATIVE_ERRORS
from opdsl_emitters.hip import output as hip_output
from tests.support.arrays import assert_same
from tests.support.cli import opdsl
from tests.support.toolchains import EXAMPLES, ROOT
from tests.verify.planting import Stray, Unstable, use_target, with_library

SOURCE = """
op add(x: bf16[...], y: bf16[...]) -> (out: bf16[...]) { out = x + y }
op total(x: f32[..., d]) -> (out: f32[...]) { out = sum(x, d) }
op declared(x: f32[*]) -> (out: f32[*])
"""
DROPPED_STRIDE = (
    "long long stride = footprint->strides[d];",
    "long long stride = d + 1 == footprint->rank ? 1 : footprint->strides[d];",
)


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / 'my "ops".opdsl').write_text(SOURCE)
    return path


@pytest.fixture
def plant(monkeypatch):
    """Makes a replacement in the kernels' library, wherever the hip back end emits it."""

    def replace(old, new):
        files = hip_output.library_files()
        assert sum(text.count(old) for text in files.values()) == 1, f"the library has changed: {old}"
        planted = {path: text.replace(old, new) for path, text in files.items()}
        monkeypatch.setattr(hip_output, "library_files", lambda: planted)
        use_target(monkeypatch, with_library, planted)

    return replace


def rows(printed):
    """The cells of each row of the table, by op and wave size."""
    lines = printed.partition("\n\n")[0].splitlines()[2:]
    return {(cells[0], cells[1]): cells[2:] for cells in (re.split(r"\s{2,}", line) for line in lines)}


def reproduce(printed, target=None):
    """Runs the one script that was printed, perhaps on another target. Gives its result and its variables."""
    (script,) = re.findall(r"(?ms)^from math .*?^print\(.*?$", printed)
    if target:
        script = re.sub(r'"sim", wave_size=\d+', f'"{target}"', script)
    results = []
    exec(script, variables := {"print": results.append})
    return results[0], variables


def test_correct_kernels_pass_at_both_wave_sizes(source):
    status, out, err = opdsl("verify", source)
    assert (status, err, out.splitlines()[-1]) == (0, "", "4 passed")
    table = rows(out)
    assert table.pop(("declared", "-"))[-1] == "not checked: it has no body"
    assert list(table) == [("add", "32"), ("add", "64"), ("total", "32"), ("total", "64")]
    for instances, cases, *_, result in table.values():
        assert (instances, int(cases) > 50, result) == ("1 of 1", True, "passed")
    assert table["add", "32"][2:5] == ["100.0%", "0.0%", "0.0%"]


@pytest.mark.parametrize(
    ("op", "old", "new", "results", "largest"),
    [
        pytest.param(
            "total",
            *DROPPED_STRIDE,
            ["FAILED", "FAILED"],
            8,
            id="a dropped stride",
        ),
        pytest.param(
            "add",
            "bits + 0x7fff + (bits >> 16 & 1)",
            "bits",
            ["FAILED", "FAILED"],
            4,
            id="a truncating bf16 conversion",
        ),
        pytest.param(
            "total",
            "? abreast : wave_size();",
            "? abreast : 64;",
            ["FAILED", "passed"],
            1100,
            id="an assumed wave size",
        ),
    ],
)
def test_a_planted_fault_is_caught_and_reproduced(source, plant, op, old, new, results, largest):
    plant(old, new)
    status, out, _ = opdsl("verify", source, "--op", op)
    assert status == 1
    assert [cells[-1].partition(":")[0] for cells in rows(out).values()] == results
    (found, variables), (expected, _) = reproduce(out), reproduce(out, "reference")
    assert variables["x"].size <= largest
    with pytest.raises(AssertionError):
        assert_same(found, expected)


def test_a_crash_or_a_hang_fails_its_case_and_the_rest_run(source, monkeypatch):
    sound = rows(opdsl("verify", source, "--wave-size", 32).out)
    use_target(monkeypatch, Unstable)
    monkeypatch.setattr(worker, "PATIENCE", 4)
    status, out, _ = opdsl("verify", source, "--wave-size", 32)
    table = rows(out)
    assert (status, out.splitlines()[-1]) == (1, "2 FAILED")
    assert [cells[:2] for cells in table.values()] == [cells[:2] for cells in sound.values()]
    assert re.search(r"(?m)^add fails the case .*: it crashes: Segmentation fault\nTo reproduce it", out)
    assert re.search(r"(?m)^total fails the case .*: it hangs: .* within 4 s\nTo reproduce it", out)


def test_a_read_outside_the_tensors_fails_its_case(source, monkeypatch):
    use_target(monkeypatch, Stray)
    status, out, _ = opdsl("verify", source, "--op", "add", "--wave-size", 32)
    assert (status, out.splitlines()[-1]) == (1, "1 FAILED")
    assert re.search(r"(?m)^add fails the case .*: a kernel read outside its tensors\nTo reproduce it", out)


def test_a_result_that_can_hardly_be_judged_is_not_checked(source):
    source.write_text("op f(x: f32[n]) -> (y: f32[n], z: f32[n]) { y = x  z = sqrt(exp(x) - exp(x)) }")
    status, out, _ = opdsl("verify", source, "--wave-size", 32)
    assert status == 1
    assert re.fullmatch(r"not checked: 9\d\.\d% of `z` cannot be judged", rows(out)["f", "32"][-1])


def test_a_kernel_that_does_not_build_fails(source, plant):
    plant("#define OPDSL_ABI_H", '#error "planted"')
    status, out, _ = opdsl("verify", source, "--op", "add")
    assert (status, rows(out)["add", "-"][-1]) == (1, "FAILED: it does not build")
    assert "planted" in out


def test_quick_takes_each_dtype_once(source):
    source.write_text("op f<A: f16 | i8, B: f16 | i8>(x: A[n], y: B[n]) -> (z: f32[n]) { z = x - y }")
    status, out, _ = opdsl("verify", source, "--quick", "--wave-size", 32)
    assert status == 0
    assert [(key, cells[0]) for key, cells in rows(out).items()] == [(("f", "32"), "2 of 4")]


def test_without_a_compiler_nothing_passes(source, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, out, _ = opdsl("verify", source)
    assert (status, "passed" in out) == (1, False)
    assert out.startswith("sim: not checked: found no no-such-compiler")


def test_without_a_gpu_nothing_passes(source, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    status, out, _ = opdsl("verify", source, "--target", "gpu")
    assert (status, "passed" in out) == (1, False)
    assert out.startswith('gpu: not checked: the target "gpu" needs a GPU')


def test_declarations_alone_do_not_pass():
    status, out, _ = opdsl("verify", EXAMPLES / "declarations.opdsl")
    assert (status, out.splitlines()[-1]) == (1, "nothing was checked")


def test_a_fault_in_the_input_is_located(source):
    assert "did you mean `total`" in opdsl("verify", source, "--op", "totl").err
    source.write_text("op f(x: f32[n]) -> (y: f32[n]) { y = z }")
    status, out, err = opdsl("verify", source)
    assert (status, out) == (1, "")
    assert err.startswith(f"{source}:1:38: error[unknown-name]")


@pytest.mark.parametrize(
    "words",
    [
        "--arch gfx942",
        "--option instances=f16",
        "--target gpu --wave-size 32",
        "--backend hip --quick",
        "--backend hip --arch=-O3",
        "--backend hip -I no-such-folder",
        "--backend hpi",
    ],
)
def test_a_wrong_call(source, words):
    assert opdsl("verify", source, *words.split())[:2] == (2, "")


def test_the_manual_has_every_error_bound():
    manual = (ROOT / "docs/verify.md").read_text("utf-8")
    for function, bound in RELATIVE_ERRORS.items():
        name = re.escape(function.replace("power", "**"))
        assert re.search(rf"(?m)^\| [^|]*[` ]{name}[` ][^|]*\|.*\b{bound}\b.* ε", manual), function


@pytest.mark.gpu
def test_on_the_gpu(source):
    status, out, _ = opdsl("verify", source, "--target", "gpu")
    assert (status, out.splitlines()[-1]) == (0, "2 passed")


@pytest.mark.gpu
def test_a_planted_fault_is_caught_on_the_gpu(source, plant):
    plant(*DROPPED_STRIDE)
    status, out, _ = opdsl("verify", source, "--target", "gpu", "--op", "total")
    assert status == 1
    found, variables = reproduce(out)
    expected = package.build(source).total(variables["x"].cpu().numpy())
    assert not np.allclose(found.cpu().numpy(), expected)
