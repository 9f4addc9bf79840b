"""The names that the package's users write."""

from opdsl.api import PYTHON_RESERVED

# Keywords of schemas, and the parameters of PyTorch's own functions that pass an op's arguments on.
_TAKEN_BY_PYTORCH = {"NoneType", "Ellipsis", "self", "cls", "keyset", "kernel"}
# The module's annotations need these, and a namespace in `torch.ops` has a `name` of its own.
_TAKEN_BY_MODULE = {"torch", "Tensor", "bool", "int", "float", "tuple", "name"}
TAKEN_PACKAGES = """
    torch triton numpy opdsl aten prim prims rngprims debugprims c10d export inductor profiler quantized
    sparse static_runtime mkl mkldnn onednn higher_order import_module load_library loaded_libraries
"""


def parameter_name(name: str) -> str:
    """PyTorch's tracers have names of their own that start with an underscore."""
    if name.startswith("_"):
        return f"v{name}"
    return f"{name}_" if name in PYTHON_RESERVED or name in _TAKEN_BY_PYTORCH else name


def function_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN_BY_MODULE else parameter_name(name)
