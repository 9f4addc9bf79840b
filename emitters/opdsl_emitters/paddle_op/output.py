"""Writes the package: the kernels, their registration, the Python side, and the build."""

from pathlib import Path

from opdsl.api import Context, Namer, PublicNames
from opdsl_emitters.hip.output import choose_instances
from opdsl_emitters.paddle_op.functions import functions_text, python_name
from opdsl_emitters.paddle_op.gradients import Gradient, gradient_of
from opdsl_emitters.paddle_op.kernels import cpu_sources, glue, gpu_sources
from opdsl_emitters.paddle_op.registration import registration_text
from opdsl_emitters.torch.packaging import building_files, check_package, pyproject_text


def emit(context: Context) -> None:
    package, version = context.options["package"], context.options["version"]
    check_package("paddle_op", package, version, "Paddle", ["paddle", "numpy", "opdsl"])
    chosen = choose_instances(context, context.options["instances"])
    names = Namer(op.name for op in chosen)
    gradients = {op: gradient_of(op, each, names.fresh(f"{op.name}_gradient")) for op, each in chosen.items()}
    wanted = {**chosen, **{each.op: each.instances for each in gradients.values() if each and each.op}}
    # The GPU's limits are the narrower, and both dispatchers must number the ops alike.
    on_gpu, gpu = gpu_sources(context, wanted)
    served, cpu = cpu_sources(context, {op: wanted[op] for op in on_gpu})
    if served != on_gpu:
        gpu = gpu_sources(context, {op: wanted[op] for op in served})[1]
    too_large = Gradient(None, reason="its derivative is too large for the kernels")
    gradients = {
        op: too_large if each and each.op and each.op not in served else each
        for op, each in gradients.items()
        if op in served
    }
    if not gradients:
        return
    functions = PublicNames(context.report, "Python function")
    for op in gradients:
        functions.claim(python_name(op.name), op.span)
        arguments = PublicNames(context.report, "Python argument")
        for name, span in ((each.name, each.span) for each in op.parameters + op.results):
            arguments.claim(python_name(name), span)

    cpu |= glue("paddle_custom_op.h") | {"custom_ops.cpp": registration_text(package, gradients, served)}
    folders = {
        "csrc/cpu/": cpu,
        "csrc/gpu/": gpu,
        f"src/{package}/": {
            "__init__.py": functions_text(package, list(gradients)),
            "_calling.py": _read("_calling"),
        },
        "": building_files()
        | {
            "pyproject.toml": pyproject_text(package, version, "Custom ops for Paddle", []),
            "setup.py": _read("setup"),
        },
    }
    for folder, files in folders.items():
        for path, text in files.items():
            context.write(folder + path, text)


def _read(stem: str) -> str:
    return (Path(__file__).with_name("package") / f"{stem}.py.in").read_text(encoding="utf-8")
