import pytest
import torch

from tests.torch_backend.calls import INSTANCES, MODEL
from tests.torch_backend.packages import DEVICES, EXAMPLE_FILES, FORMS, emit, install, load


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """Where it is the CPU, the real kernels run on a simulated GPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="session")
def package(device, tmp_path_factory):
    name = f"test_ops_{device}"
    options = ["--option", f"package={name}", "--option", f"instances={INSTANCES}"]
    options += ["--option", "derivatives=0"]  # They have a package of their own, in tests/grad.
    folder = emit(tmp_path_factory.mktemp(name), *EXAMPLE_FILES, FORMS, *options)
    package = load(install(folder, device), name)
    assert len(package.__all__) == sum(op.body is not None for op in MODEL.ops)
    return package


@pytest.fixture
def ops(package):
    return getattr(torch.ops, package.__name__)
