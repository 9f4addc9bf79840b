"""The sample of working ops, compiled once for all tests and all of pytest's workers."""

import pytest

import opdsl
from opdsl.host import replace_files, run_backend
from tests.ck_tile.driver import Device, driver_source
from tests.ck_tile.sample import AT_WAVE_32, WITH_EXAMPLE, sample_model
from tests.support.amd_on_cpu import device_ir, host_object, link_for_cpu
from tests.support.shared_builds import first_to_make, shared_folder
from tests.support.toolchains import IS_FULL


@pytest.fixture(scope="session")
def model():
    return sample_model()


@pytest.fixture(scope="session")
def reference(model):
    return opdsl.build(model, target="reference")


@pytest.fixture(scope="session")
def sample(tmp_path_factory, model):
    """The translation unit of the sample. Its host side is compiled, and lies beside it."""
    source = shared_folder(tmp_path_factory, "ck_tile-sample") / "sample.cpp"
    with first_to_make(source.with_suffix(".o")) as is_first:
        if is_first:
            files = run_backend("ck_tile", model.ops).files
            replace_files({source.parent / path: file for path, file in files.items()})
            source.write_text(driver_source(model.ops, WITH_EXAMPLE))
            host_object(source)
    return source


@pytest.fixture
def architecture():
    """A test asks for gfx1100 by a parameter of this name. That has only the ops of `AT_WAVE_32`."""
    return "gfx942"


@pytest.fixture
def device(sample, architecture, model):
    library = sample.with_name(f"on_{architecture}.{architecture}.so")
    with first_to_make(library) as is_first:
        if is_first:
            few = [f"{name}/{name}_api.cpp" for name in AT_WAVE_32]
            included = [sample.name] if architecture == "gfx942" or IS_FULL else few
            kernels = sample.with_name(f"on_{architecture}.cpp")
            kernels.write_text("".join(f'#include "{path}"\n' for path in included))
            link_for_cpu(sample.with_suffix(".o"), device_ir(kernels, architecture), architecture)
    return Device(library, model)
