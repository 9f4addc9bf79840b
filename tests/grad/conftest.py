import pytest
import torch

import opdsl
from tests.support.toolchains import EXAMPLES, ROOT
from tests.torch_backend.packages import emit, install, load

TRAINING = opdsl.load(EXAMPLES / "training.opdsl")
FILES = (EXAMPLES / "training.opdsl", ROOT / "tests/grad/forms.opdsl")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(scope="session")
def package(device, tmp_path_factory):
    """Where the device is the CPU, the real kernels run on a simulated GPU."""
    name = f"training_ops_{device}"
    options = ["--option", f"package={name}", "--option", "instances=f32,times:*"]
    return load(install(emit(tmp_path_factory.mktemp(name), *FILES, *options), device), name)


@pytest.fixture(scope="session", params=["build", "package"])
def ops(request, device):
    if request.param == "package":
        return request.getfixturevalue("package")
    return opdsl.build(opdsl.load(*FILES), "gpu" if device == "cuda" else "reference")
