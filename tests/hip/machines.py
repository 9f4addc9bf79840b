"""Where the emitted kernels run: sim at either wave size, under UBSan, or the GPU."""

import contextlib
import dataclasses
import functools
import itertools

import numpy as np
from attrs import evolve

import opdsl
from opdsl.model import Instance
from opdsl.model.shapes import full_shape
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.runtime.binding import bind
from opdsl.runtime.ops import function_for
from opdsl.verify.case import Case
from opdsl.verify.memory import Layout, NumpyMemory, Placed, TorchMemory, lay_out
from opdsl.verify.samples import Data, sample
from opdsl_emitters.hip.targets.sim import SimTarget
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.support.random_cases import assert_agrees
from tests.support.toolchains import EXAMPLES, QUICK_SIM

# Debian packages clang's runtime apart, and gcc's serves as well.
UBSAN = dataclasses.replace(
    QUICK_SIM,
    compiler=(
        *QUICK_SIM.compiler,
        *("-fsanitize=undefined,float-cast-overflow", "-fno-sanitize=function", "-fno-sanitize-link-runtime"),
    ),
    link_flags=(*QUICK_SIM.link_flags, "-lubsan"),
)
OPS = {
    op.name: op
    for op in opdsl.load(*(EXAMPLES / f"{name}.opdsl" for name in ("binary", "llm", "variants"))).ops
}


class Machine:
    def __init__(self, target, memory, compute_units, wave_size):
        self.target = target
        self.memory = memory
        self.compute_units = compute_units
        self.wave_size = wave_size

    def check(self, case):
        """Holds the kernels against the reference, and gives the plan that they ran by."""
        plans = []

        def explained(**arguments):
            plans.append(self.target.explain(bind(case.op, self.target, (), arguments)))
            return function_for(case.op, self.target)(**arguments)

        assert_agrees(case, explained, self.memory)
        return plans[0]

    def bind(self, case):
        views = {name: self.memory.upload(each.buffer, each.layout)[1] for name, each in case.tensors.items()}
        return bind(case.op, self.target, (), case.keywords(views))

    @contextlib.contextmanager
    def drawing_schedules(self, seed):
        """It takes any of the schedules that a call allows, or with 0 the fastest."""
        usual = self.target.gpu
        self.target.gpu = evolve(usual, schedule_seed=seed)
        try:
            yield
        finally:
            self.target.gpu = usual

    def drawn_plans(self, case, seeds):
        """Gives each seed with the plan that it draws."""
        call = self.bind(case)
        for seed in seeds:
            with self.drawing_schedules(seed):
                plan = self.target.explain(call)
            yield seed, plan

    def new_ways(self, cases, seeds, way_of):
        """Gives each new way that `way_of` finds in a drawn plan, and its case, under that schedule."""
        seen = {None}
        for case in cases:
            for seed, plan in self.drawn_plans(case, seeds):
                if (way := way_of(plan)) not in seen:
                    seen.add(way)
                    with self.drawing_schedules(seed):
                        yield way, case

    def check_ways(self, cases, seeds, way_of):
        """Checks a drawn schedule for each way, and gives those."""
        checked = set()
        for way, case in self.new_ways(cases, seeds, way_of):
            self.check(case)
            checked.add(way)
        return checked

    def check_schedules(self, case, trait, seeds, most):
        """Checks the first few drawn schedules whose plans have a trait, and gives their number."""
        found = (seed for seed, plan in self.drawn_plans(case, seeds) if trait in plan)
        chosen = list(itertools.islice(found, most))
        for seed in chosen:
            with self.drawing_schedules(seed):
                self.check(case)
        return len(chosen)

    def function(self, op):
        return function_for(OPS[op] if isinstance(op, str) else op, self.target)

    def tensor(self, values, layout=None):
        placed = Placed.holding(values, layout or lay_out(values.shape), written=False)
        return self.memory.upload(placed.buffer, placed.layout)[1]

    def values(self, tensor):
        return self.memory.download("the result", tensor)

    def call(self, op, *arguments, **keywords):
        """From NumPy arrays to one."""
        moved = [self.tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
        return self.values(self.function(op)(*moved, **keywords))


def simulated(wave_size, **sizes):
    gpu = SimulatedGpu(**sizes)
    return Machine(SimTarget(wave_size, gpu, UBSAN), NumpyMemory(), gpu.compute_units, wave_size)


@functools.cache
def machine_named(name):
    if name != "gpu":
        return simulated(int(name.removeprefix("sim")))
    import torch

    from opdsl_emitters.hip.targets.gpu import GpuTarget

    card = torch.cuda.get_device_properties()
    return Machine(GpuTarget(), TorchMemory("cuda"), card.multi_processor_count, card.warp_size)


def instance_of(op, dtypes):
    """`dtypes` is as in "bf16 f8e4m3fn"."""
    names = (variable.name for variable in op.type_parameters)
    return Instance(tuple(zip(names, map(opdsl.model.DType, dtypes.split()), strict=True)))


def case_of(op, dtypes, data=Data.WHOLE, **arguments):
    """A tensor is given by its shape or its layout. Other results are row-major, among markers."""
    op = OPS[op] if isinstance(op, str) else op
    instance, rng = instance_of(op, dtypes), np.random.default_rng(0)
    attributes = {each.name: arguments.pop(each.name) for each in op.attributes if each.name in arguments}
    tensors = {}
    for name, given in arguments.items():
        tensor, layout = op.parameter(name), given if isinstance(given, Layout) else lay_out(given)
        dtype = instance.resolve(tensor.element)
        if tensor in op.inputs:
            values = sample(rng, data, dtype, layout.shape)
            tensors[name] = Placed.holding(values, layout, written=tensor.mutable)
        else:
            tensors[name] = Placed.blank(NUMPY_DTYPES[dtype], layout)
    call = Case("", op, instance, attributes, tensors).bound()
    for result in op.results:
        shape = (
            call.tensors[result.name].shape if result.like else full_shape(result, call.leading, call.extents)
        )
        layout = lay_out(shape)
        tensors.setdefault(result.name, Placed.blank(NUMPY_DTYPES[instance.resolve(result.element)], layout))
    return Case("as given", op, instance, attributes, tensors)
