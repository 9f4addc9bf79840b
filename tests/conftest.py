import os

import pytest


def pytest_configure(config):
    # Keeps the tests' builds out of the user's cache. They are kept by content, so none can be stale.
    if cache := getattr(config, "cache", None):
        (built := cache.mkdir("built")).chmod(0o700)
        os.environ.setdefault("OPDSL_CACHE_DIR", str(built))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
