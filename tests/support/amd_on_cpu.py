"""Runs HIP programs for AMD GPUs on the CPU.

The host side is compiled as it is, and linked to a stand-in for the HIP runtime. The device side is compiled
and optimised for the real architecture, and its LLVM IR is then retargeted: each AMD intrinsic becomes a call
into `amd_on_cpu.cpp`, which gives every work-item a fibre. Kernels must take one struct.
"""

import re
from pathlib import Path

from tests.support.toolchains import ROCM, WARNINGS_ARE_ERRORS, WAVE_SIZES, hip_compiler, run

RUNTIME = Path(__file__).with_suffix(".cpp")
LINK_FLAGS = ("-Wl,-z,defs", "-Wl,-Bsymbolic")
_DROPPED_LINES = re.compile(
    r"^(\$|!|target |attributes |@llvm\.compiler\.used|@__hip_cuid"
    r"|declare .*@llvm\.amdgcn\.raw\.buffer\.|.*@llvm\.experimental\.noalias).*\n",
    re.MULTILINE,
)
_DROPPED_WORDS = re.compile(
    r", addrspace\(5\)$| ?addrspace\(\d+\)|,? ![\w.]+ !\d+| #\d+|,? comdat\b| immarg\b"
    r'| syncscope\("[^"]*"\)'
    r'| (amdgpu_kernel|protected|hidden)(?= )| byref\((%"[^"]*"|%[\w.]+)\)',
    re.MULTILINE,
)
_BLANKING = re.compile(r'(?:tail )?call (i32|<\d x i32>) asm sideeffect "", "=v(,0)?".*')
_KERNEL_START = re.compile(r"^define .*amdgpu_kernel .* (#\d+).*{\n(?:entry:\n)?", re.MULTILINE)
_BUFFER_ACCESS = re.compile(r"declare (.+) @llvm\.amdgcn\.raw\.buffer\.(load|store)\.(\w+)\((.+?), ")


def device_ir(source, architecture):
    output = source.with_suffix(f".{architecture}.ll")
    flags = ("--offload-device-only", "-S", "-emit-llvm", *WARNINGS_ARE_ERRORS)
    run(*hip_compiler(architecture), *flags, source, "-o", output)
    return output


def host_object(source):
    """One serves every architecture, as in a real fat binary."""
    output = source.with_suffix(".o")
    flags = ("--offload-host-only", "-fuse-cuid=none", "-O0", "-fPIC", "-c", *WARNINGS_ARE_ERRORS)
    run(*hip_compiler("gfx942"), *flags, source, "-o", output)
    return output


def cpu_compiler(architecture):
    return (
        *("clang++-22", "-fPIC", "-Wno-override-module", f"-I{ROCM}/include", "-D__HIP_PLATFORM_AMD__"),
        *("-march=native", "-mno-avx512bf16", "-mno-avxneconvert"),  # Those flush subnormals.
        *(f"-DWAVE_SIZE={WAVE_SIZES[architecture]}", f"-DFP8_IS_FNUZ={architecture == 'gfx942':d}"),
    )


def link_for_cpu(host, ir, architecture):
    """Gives a shared library of both sides."""
    retargeted = ir.with_suffix(".cpu.ll")
    retargeted.write_text(retarget(ir.read_text()))
    library = ir.with_suffix(".so")
    run(*cpu_compiler(architecture), "-shared", *LINK_FLAGS, RUNTIME, retargeted, host, "-o", library)
    return library


def _checking_bounds(ir):
    """The host's pass of the compiler works out a kernel's bound by itself, and might get another."""
    bounds = dict(
        re.findall(r'^attributes (#\d+) .*"amdgpu-flat-work-group-size"="\d+,(\d+)"', ir, re.MULTILINE)
    )
    checked = _KERNEL_START.sub(
        lambda start: f"{start[0]}  call void @require_bound(i32 {bounds[start[1]]})\n", ir
    )
    return checked + "declare void @require_bound(i32)\n"


def retarget(ir):
    ir = _checking_bounds(ir)
    accesses = [
        _buffer_access(kind, suffix, returned if kind == "load" else first)
        for returned, kind, suffix, first in _BUFFER_ACCESS.findall(ir)
    ]
    # The host side has a handle of the same name as each kernel.
    ir = re.sub(r"(amdgpu_kernel void @)", r"\1device.", ir)
    for line, name in re.findall(r"^((@\S+) = external .*addrspace\(3\).*)", ir, re.MULTILINE):
        ir = ir.replace(line, "").replace(name, "@dynamic_shared_memory")
    ir += "@dynamic_shared_memory = external global [0 x i8], align 16\n"
    ir = _DROPPED_WORDS.sub("", _DROPPED_LINES.sub("", ir))
    ir = ir.replace('asm "", "=v,0"', 'asm "", "=x,0"')  # `opdsl::rounded`, in a register of the CPU.
    ir = ir.replace('"=v,=v,0,1"', '"=r,=r,0,1"')  # `Team::hide_numbers`.
    ir = re.sub(r'.*call void asm sideeffect "", "v".*', "", ir)  # `InFlight::land` and `settle`.
    # The registers of a load that is skipped hold zeros, or else the pattern that sim leaves in them.
    ir = _BLANKING.sub(lambda found: _filled(found[1], 0 if found[2] else 0x7FC17B7B), ir)
    ir = ir.replace('"=s,0"', '"=r,0"')  # `opdsl::afresh`.
    ir = re.sub(r"\baddrspacecast\b", "bitcast", ir)
    ir = re.sub(r"@llvm\.amdgcn\.([\w.]+)", lambda match: "@amdgcn_" + match[1].replace(".", "_"), ir)
    ir = re.sub(r"(@llvm\.(?:mem\w+|lifetime\.\w+))([\w.]*)", lambda m: m[1] + re.sub(r"p\d", "p0", m[2]), ir)
    declarations = dict.fromkeys(re.findall(r"^declare .*\n", ir, re.MULTILINE))
    ir = re.sub(r"^declare .*\n", "", ir, flags=re.MULTILINE)
    return "".join([ir, *declarations, "declare ptr @buffer_address(<4 x i32>, i32, i32, i32)\n", *accesses])


def _filled(kind, word):
    return f"or {kind} zeroinitializer, {word if kind == 'i32' else f'splat (i32 {word})'}"


def _buffer_access(kind, suffix, data):
    count, bits = re.fullmatch(r"(?:v(\d+))?[a-z]+(\d+)", suffix).groups(1)
    size = int(count) * int(bits) // 8
    is_store = kind == "store"
    return f"""
define internal {"void" if is_store else data} @amdgcn_raw_buffer_{kind}_{suffix}(
    {f"{data} %value, " * is_store}<4 x i32> %resource, i32 %offset, i32 %wave_offset, i32 %cache) {{
  %sum = add i32 %offset, %wave_offset
  %address = call ptr @buffer_address(<4 x i32> %resource, i32 %sum, i32 {size}, i32 {is_store:d})
  {f"store {data} %value" if is_store else f"%value = load {data}"}, ptr %address, align 1
  ret {"void" if is_store else f"{data} %value"}
}}
"""
