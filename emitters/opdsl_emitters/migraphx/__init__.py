"""Fused pointwise and reduce kernels in MIGraphX's form, for shapes that are fixed at compile time."""

from pathlib import Path

from opdsl.api import (
    CPP_FUNCTIONS,
    Context,
    Emitter,
    Feature,
    Kind,
    Option,
    PublicNames,
    SourceError,
    fault,
    lower,
    scalar_headers,
)
from opdsl_emitters.migraphx import settings
from opdsl_emitters.migraphx.files import op_files
from opdsl_emitters.migraphx.launch import plan_launch
from opdsl_emitters.migraphx.planner import Device
from opdsl_emitters.migraphx.problem import Problem, Unspecified, bind
from opdsl_emitters.migraphx.specialise import specialise
from opdsl_emitters.migraphx.views import View, row_major

_DEVICE_OPTIONS = (
    Option("wave_size", Kind.INTEGER, "64 for gfx9, 32 for gfx10 and later", 64),
    Option("compute_units", Kind.INTEGER, "the GPU's; vector width and grid then follow its size"),
    Option("work_items_per_unit", Kind.INTEGER, "how many one compute unit runs at once", 2048),
)


def emit(context: Context) -> None:
    device = _device(context)
    items = settings.option_items(context)
    folders = PublicNames(context.report, "folder", fold_case=True)
    for op in context.ops:
        try:
            files = _compile(bind(op, settings.settings_for(op, items)), device)
        except Unspecified as missing:
            reason = (
                f"{missing}; give one in `@migraphx({missing.key} = {{…}})` or `--option {missing.key}=…`"
            )
            if op.annotation("migraphx"):
                context.report.error(missing.span, "bad-annotation", reason)
            else:
                context.skip(op, reason, missing.span)
        except SourceError as error:
            context.report.add(*error.diagnostics)
        else:
            folder = folders.claim(op.name, op.span)
            for path, text in files.items():
                context.write(f"{folder}/{path}", text)
    context.report.raise_errors()
    if context.files:
        context.write("fused.hpp", Path(__file__).with_name("fused.hpp").read_text(encoding="utf-8"))
        for name, text in scalar_headers().items():
            context.write(name, text)


def _device(context: Context) -> Device:
    wave_size, units, per_unit = (context.options[option.name] for option in _DEVICE_OPTIONS)
    if wave_size not in (32, 64):
        raise fault(None, "bad-option", "the option `wave_size` of the migraphx back end must be 32 or 64")
    for name, value in (("compute_units", units), ("work_items_per_unit", per_unit)):
        if value is not None and value < 1:
            raise fault(None, "bad-option", f"the option `{name}` of the migraphx back end must be positive")
    return Device(wave_size, units and units * per_unit)


def _compile(problem: Problem, device: Device) -> dict[str, str]:
    kernel = lower(problem.op, problem.instance)
    stages = specialise(kernel, problem)
    launches = [plan_launch(stage, problem, kernel.temporaries, device) for stage in stages]
    filled = {store.access.tensor for stage in stages for store in stage.stores}
    arguments = dict(problem.tensors)
    for temporary in kernel.temporaries:
        if temporary.name in filled:
            lens = problem.lens(temporary.axes)
            arguments[temporary.name] = View(temporary.dtype, lens, row_major(lens))
    return op_files(problem, arguments, launches, device)


EMITTER = Emitter(
    api_version=1,
    summary="fused pointwise and reduce kernels for MIGraphX, at fixed shapes",
    emit=emit,
    functions=CPP_FUNCTIONS,
    options=settings.OPTIONS + _DEVICE_OPTIONS,
    annotation=settings.ANNOTATION,
    features=frozenset(Feature) - {Feature.DECLARATIONS},
)
