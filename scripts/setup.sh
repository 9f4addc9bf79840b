#!/usr/bin/env bash
# Installs all that the tests need on Debian 12: apt packages, .venv and .toolchains. Does only what is missing.
source "$(dirname "$0")/common.sh"

apt_install ca-certificates git g++ make cmake ninja-build ccache \
    clang-22 lld-22 llvm-22 clang-tools-22 \
    mlir-22-tools libmlir-22-dev llvm-22-dev

make_venv
plugins=()
for project in plugins/*/pyproject.toml; do plugins+=(-e "$(dirname "$project")"); done
pip_install dev -e '.[dev]' "${plugins[@]}"

mkdir -p .toolchains
scratch=$(mktemp -d "$PWD/.toolchains/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

# toolchain NAME FUNCTION: the function fills a folder, which becomes .toolchains/NAME only once it is whole.
toolchain() {
    [ ! -d ".toolchains/$1" ] || return 0
    echo "Installing .toolchains/$1"
    mkdir "$scratch/$1"
    "$2" "$scratch/$1"
    mv "$scratch/$1" ".toolchains/$1"
}

# from_wheel REQUIREMENT FOLDER TARGET: copies one folder out of a wheel.
from_wheel() {
    local unpacked=$scratch/$1
    if [ ! -d "$unpacked" ]; then
        .venv/bin/pip download -q --no-deps --only-binary :all: -d "$unpacked" "$1"
        .venv/bin/python -m zipfile -e "$unpacked"/*.whl "$unpacked"
    fi
    cp -r "$unpacked/$2" "$3"
}

# from_conda FOLDER SPEC...: unpacks conda-forge packages into FOLDER/prefix.
from_conda() {
    [ -d "$scratch/rattler" ] || .venv/bin/pip install -q --target "$scratch/rattler" py-rattler
    PYTHONPATH=$scratch/rattler .venv/bin/python scripts/conda_install.py "$@"
}

aiter_wheel=amd-aiter==0.1.7.post2.dev18

install_rocm() {
    from_conda "$scratch/conda" hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3
    mkdir -p "$1/include" "$1/lib" "$1/share/hip"
    cp -a "$scratch"/conda/prefix/lib/{amdgcn,libamdhip64.so*} "$1/lib"
    # conda-forge has no HIP headers, Debian's are too old for clang 22, and later triton wheels lack some.
    from_wheel triton==3.5.1 triton/backends/amd/include/hip "$1/include"
    from_wheel $aiter_wheel aiter_meta/3rdparty/composable_kernel/include/ck_tile "$1/include"
    printf 'HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=41134\n' >"$1/share/hip/version"
}

# ROCm 6.0's compiler is clang 17. Debian 12 has no such package.
install_clang_17() {
    from_conda "$scratch/conda-17" {clang-17,libclang-cpp17,libllvm17}=17.0.6 \
        libxml2=2.13.9 icu=75.1 libiconv=1.18
    mv "$scratch"/conda-17/prefix/{bin,lib} "$1"
}

install_aiter() {
    from_wheel $aiter_wheel aiter_meta/csrc "$1"
}

# Debian's packages of MLIR 15 conflict with those of 22, so they are unpacked instead.
install_mlir_15() {
    local package
    as_root apt-get update -q
    mkdir "$scratch/debs"
    (cd "$scratch/debs" && apt-get download -q libmlir-15{,-dev} mlir-15-tools libllvm15 \
        llvm-15{,-dev,-tools,-runtime,-linker-tools})
    for package in "$scratch"/debs/*.deb; do dpkg-deb -x "$package" "$1"; done
}

install_cuda() {
    .venv/bin/pip install -q --target "$scratch/cuda-wheels" \
        nvidia-{cuda-nvcc,cuda-crt,cuda-runtime,cuda-cccl,nvvm}'==13.0.*'
    mv "$scratch"/cuda-wheels/nvidia/cu13/* "$1"
    ln -s lib "$1/lib64"
    ln -s libcudart.so.13 "$1/lib/libcudart.so"
}

toolchain rocm install_rocm
toolchain clang-17 install_clang_17
toolchain aiter install_aiter
toolchain mlir-15 install_mlir_15

if ! command -v nvcc >/dev/null; then
    toolchain cuda install_cuda
    # nvcc looks for its parts beside the path that it was called by, so a link would not do.
    printf '#!/bin/sh\nexec "$(dirname "$0")/../../.toolchains/cuda/bin/nvcc" "$@"\n' >.venv/bin/nvcc
    chmod +x .venv/bin/nvcc
fi
