"""An opdsl back end that writes a Python package of Triton kernels."""

from importlib import resources
from typing import TYPE_CHECKING

from opdsl.api import (
    BASIC_FUNCTIONS,
    Context,
    DType,
    Emitter,
    Feature,
    Kind,
    Option,
    PublicNames,
    TargetSpec,
    check_module,
    lower,
)
from opdsl.api import kernel as k
from opdsl_triton.package import KernelModule, arguments_of, public_module, python_name

if TYPE_CHECKING:
    from opdsl.targets import Target

_LIBRARY = ("_functions.py", "_launching.py", "_runtime.py", "_tensors.py")


def emit(context: Context) -> None:
    tile = context.options["tile"]
    if not 16 <= tile <= 1 << 20 or tile & (tile - 1):
        message = f"the triton back end's `tile` must be a power of two from 16 to 1048576, and is {tile}"
        context.report.error(None, "bad-option", message)
        return
    module, served = KernelModule(), []
    functions = PublicNames(context.report, "Python function")
    for op in context.ops:
        kernels = [lower(op, instance) for instance in op.instances()]
        if any(map(_raises_f64_to_a_power, kernels)):
            context.skip(op, "`**` on f64 needs libdevice, which is not portable in Triton")
            continue
        functions.claim(python_name(op.name), op.span)
        arguments = PublicNames(context.report, "Python parameter")
        for each in arguments_of(op):
            arguments.claim(python_name(each.name), each.span)
        module.add(op, kernels, tile)
        served.append(op)
    context.write("__init__.py", public_module(served))
    context.write("_kernels.py", module.code.text())
    context.write("checks.py", check_module())
    for name in _LIBRARY:
        context.write(name, resources.files(__name__).joinpath("library", name).read_text("utf-8"))


def _raises_f64_to_a_power(kernel: k.Kernel) -> bool:
    steps = (step for stage in kernel.stages for step in stage.steps if isinstance(step, k.Apply))
    return any(step.function == "power" and step.dtype is DType.F64 for step in steps)


EMITTER = Emitter(
    api_version=1,
    summary="a Python package of Triton kernels for PyTorch tensors",
    emit=emit,
    functions=BASIC_FUNCTIONS | {"atan2"},
    options=(Option("tile", Kind.INTEGER, "elements that a program works on at a time", default=1024),),
    features=frozenset(Feature) - {Feature.DECLARATIONS},
)


def _create_target() -> "Target":
    from opdsl_triton.target import TritonTarget

    return TritonTarget()


TARGET = TargetSpec(
    api_version=1,
    summary="the emitted Triton kernels, for PyTorch tensors",
    create=_create_target,
    backend="triton",
)
