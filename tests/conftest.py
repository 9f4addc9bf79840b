import os
import re

import pytest

# The everyday tier, by the starts of test ids. But for the last few, these tests compile nothing.
FAST = re.compile(
    r"""plugins/opdsl-markdown
    | tests/(
        authors | lower/test_against_reference
      | language/test_(?!limits|properties)
      | host/test_(?!ci|extensions|install|manual|new_plugin|nothing_lost|plain_c_plugin|tutorial)
      | runtime/test_(?!building|manual)(?!.*\[cpu)
      | verify/test_(cases|conformance|constructs|testing)
      | (aiter|ck_tile|hip|tablegen/dialect)/test_files
      | migraphx/test_(output|planner|settings)
      | paddle/test_(earlier_forms|import_faults|selection)
      | tablegen/test_(compat|defs|import)
      | hip/test_conformance.*\[sim64-(rotate|groups|cache)_
    )""",
    re.VERBOSE,
)


def pytest_configure(config):
    # pytest's workers fill the cores already. Inductor's own would each import PyTorch again.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"):
        os.environ.setdefault(variable, "1")
    # Keeps the tests' builds out of the user's cache. They are kept by content, so none can be stale.
    if cache := getattr(config, "cache", None):
        (built := cache.mkdir("built")).chmod(0o700)
        os.environ.setdefault("OPDSL_CACHE_DIR", str(built))


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if FAST.match(item.nodeid) and not item.get_closest_marker("gpu"):
            item.add_marker("fast")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
