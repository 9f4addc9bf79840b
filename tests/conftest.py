import os

import pytest


def pytest_configure(config):
    # pytest's workers fill the cores already. Inductor's own would each import PyTorch again.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"):
        os.environ.setdefault(variable, "1")
    # Keeps the tests' builds out of the user's cache. They are kept by content, so none can be stale.
    if cache := getattr(config, "cache", None):
        (built := cache.mkdir("built")).chmod(0o700)
        os.environ.setdefault("OPDSL_CACHE_DIR", str(built))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
