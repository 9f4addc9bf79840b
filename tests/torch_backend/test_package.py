"""The emitted package, as pip builds it with the real compilers for AMD and NVIDIA GPUs."""

import os
import re
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
import torch

from opdsl import SourceError
from opdsl.testing import run_emitter
from opdsl_emitters.torch.runtime.platform import check_gpu, device_type_of
from tests.support.toolchains import EXAMPLES, ROCM, ROOT, run
from tests.torch_backend.packages import FORMS, OFFLINE, PIP, emit, load

ONE_OP = (EXAMPLES / "binary.opdsl", "--op=add", "--option=instances=f32_f32", "--option=package=my_ops")
COPY = "op {}({}) -> (out: f32[n]) {{ out = x }}\n"

WITHOUT_OPDSL = """
import sys
sys.modules.update(opdsl=None, opdsl_emitters=None, numpy=None)
import torch, my_ops
out = my_ops.add(torch.empty(5, 1, device="meta"), torch.empty(3, device="meta"))
print(out.shape, my_ops.add(torch.ones(2), torch.ones(2)).tolist())
"""


def unpacked_wheel(source, folder):
    run("env", "CXXFLAGS=-O0", "NVCC_APPEND_FLAGS=-O0", *PIP, "wheel", *OFFLINE, "-w", folder, source)
    (wheel,) = folder.glob("my_ops-0.1.0-cp310-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    assert (folder / "my_ops/py.typed").exists()
    native = folder / "my_ops/_native.abi3.so"
    needed = re.findall(r"NEEDED +(.*)", run("objdump", "-p", native))
    assert "libc.so.6" in needed
    assert not re.search(r"torch|c10|\bat::", "\n".join([*needed, run("nm", "-DCu", native)]))
    return native


@pytest.mark.skipif(bool(torch.version.hip), reason="a PyTorch for ROCm refuses a package for CUDA")
def test_a_wheel_for_cuda_needs_no_opdsl(tmp_path, monkeypatch):
    monkeypatch.setenv("OPDSL_ARCHITECTURES", "sm_90")
    unpacked_wheel(emit(tmp_path / "a package", *ONE_OP), tmp_path / "site")
    printed = run(sys.executable, "-W", "ignore", "-c", WITHOUT_OPDSL, cwd=tmp_path / "site")
    assert printed == "torch.Size([5, 3]) [2.0, 2.0]\n"


def test_without_a_gpu_it_installs_for_the_cpu_and_trains(tmp_path, monkeypatch):
    monkeypatch.setenv("OPDSL_ARCHITECTURES", "cpu")
    options = ("--op", "rms_norm", "--option", "package=cpu_ops", "--option", "instances=f32")
    source = emit(tmp_path / "source", EXAMPLES / "llm.opdsl", *options)
    run("env", "CXXFLAGS=-O0", *PIP, "install", *OFFLINE, "--target", tmp_path / "site", source)
    assert [path.name for path in tmp_path.glob("site/cpu_ops/*.so")] == ["_cpu.abi3.so"]
    ours = torch.compile(load(tmp_path / "site", "cpu_ops").rms_norm, fullgraph=True, backend="aot_eager")
    x, weight = (torch.randn(shape, requires_grad=True) for shape in ((300, 100), (100,)))
    results = ours(x, weight), torch.nn.functional.rms_norm(x, [100], weight, 1e-6)
    found, expected = ((y, *torch.autograd.grad(y.square().sum(), (x, weight))) for y in results)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_wheel_for_two_amd_gpus_builds_from_an_sdist(tmp_path, monkeypatch):
    monkeypatch.setenv("OPDSL_ARCHITECTURES", "gfx942;gfx1100")
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    run(
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        "--sdist",
        "-o",
        tmp_path,
        emit(tmp_path / "source", *ONE_OP),
    )
    binary = unpacked_wheel(tmp_path / "my_ops-0.1.0.tar.gz", tmp_path / "site").read_bytes()
    for text in (b"amdgcn-amd-amdhsa--gfx942", b"amdgcn-amd-amdhsa--gfx1100", b"gfx942+gfx1100", b"ROCm 6"):
        assert text in binary


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"CXX": ""}, "found no c++: install a C++17 compiler"),
        ({"OPDSL_ARCHITECTURES": "gfx942,sm_90"}, "must name GPUs of one maker"),
        ({"OPDSL_ARCHITECTURES": "sm_90", "CUDACXX": "absent"}, "found no absent: install the CUDA toolkit"),
    ],
)
def test_a_build_that_cannot_start_says_why(tmp_path, environment, message):
    environment = (
        os.environ | {"PATH": "", "ROCM_PATH": str(tmp_path), "OPDSL_ARCHITECTURES": ""} | environment
    )
    command = [sys.executable, "setup.py", "build_ext"]
    done = subprocess.run(
        command, cwd=emit(tmp_path, *ONE_OP), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]


def test_a_package_for_another_platform_is_refused(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.1.2")
    assert device_type_of("my_ops", "ROCm 7") == "cuda"
    for built_for in ("ROCm 6", "CUDA"):
        with pytest.raises(ImportError, match=f"my_ops was built for {built_for}, and PyTorch for ROCm 7"):
            device_type_of("my_ops", built_for)


@pytest.mark.parametrize(
    ("hip", "suitable", "unsuitable"),
    [("6.4", ["gfx90a", "gfx942"], ["gfx950"]), (None, ["sm_80"], ["sm_75", "sm_89", "sm_90"])],
)
def test_a_package_for_another_gpu_is_refused(monkeypatch, hip, suitable, unsuitable):
    gpu = SimpleNamespace(gcnArchName="gfx942:sramecc+:xnack-", major=8, minor=6)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)
    check_gpu("my_ops", suitable, 0)
    with pytest.raises(RuntimeError, match=f"OPDSL_ARCHITECTURES={'gfx942' if hip else 'sm_86'}"):
        check_gpu("my_ops", unsuitable, 0)


@pytest.mark.parametrize(
    "source",
    [
        COPY.format("lambda", "x: f32[n]") + COPY.format("lambda_", "x: f32[n]"),
        COPY.format("_copy", "x: f32[n]") + COPY.format("v_copy", "x: f32[n]"),
        COPY.format("copy", "x: f32[n], from: i32,\nfrom_: i32"),
        "op copy<self: f32 | f16>(x: self[n],\nself_: i32) -> (out: self[n]) { out = x }",
    ],
)
def test_names_that_collide(source):
    with pytest.raises(SourceError, match=r"test.opdsl:2:\d+: error\[name-collision\]"):
        run_emitter("torch", source)


@pytest.mark.parametrize(
    "options",
    [
        *({"package": name} for name in ("", "My ops", "../up", 'a"b', "ops\n", "torch", "json", "lambda")),
        *({"version": version} for version in ("", "one", '1"\nname = "other')),
    ],
)
def test_bad_options(options):
    with pytest.raises(SourceError, match=f"bad-option.*`{next(iter(options))}`"):
        run_emitter("torch", COPY.format("copy", "x: f32[n]"), options=options)


def test_an_op_with_too_many_arguments_is_left_out():
    wide = COPY.format("wide", ", ".join(["x: f32[n]", *(f"a{number}: i32" for number in range(63))]))
    emitted = run_emitter("torch", wide + COPY.format("copy", "x: f32[n]"))
    assert "it has 65 arguments, and PyTorch takes 64" in emitted.diagnostics[-1].message
    assert not any("wide" in path or "def wide" in text for path, text in emitted.files.items())


def test_the_emitted_python_is_clean_and_holds_no_path(tmp_path):
    emitted = run_emitter("torch", FORMS)
    assert not any(str(ROOT) in text for text in emitted.files.values())
    run(
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        "--select=E4,E9,F",
        emitted.write_to(tmp_path),
    )
