"""What a lowered op reads and writes, under the names that its kernel and its pipeline share."""

from collections.abc import Hashable

from attrs import frozen

from opdsl.api import LEADING, DType, Element, Namer, Op, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.ck_tile.names import OpNames, local_name

# With more, the kernel's arguments could pass HIP's limit of 4 KiB.
_MOST_OPERANDS = 40
_TAKEN = """
    Problem Problem_ Policy Policy_ Pipeline_ Shape Block Window Vector block column i index_t exchange tiling
    long_index_t L_ctermid L_cuserid L_tmpnam P_tmpdir
"""


def obstacle(kernel: k.Kernel) -> str | None:
    """Why a body gets no working op, if it does not."""
    steps = [step for stage in kernel.stages for step in stage.steps]
    if any(isinstance(step, k.Gather) for step in steps):
        return "it gathers, and tile windows are strided"
    if not kernel.stages:
        return "it writes nothing"
    if len(kernel.stages) > 1:
        return "it takes more than one kernel, since its writes and reductions do not all share their rows"
    (stage,) = kernel.stages
    if len(stage.inner) > 1 or LEADING in stage.inner:
        return "it reduces over several dimensions at once"
    for access in _accesses(stage):
        if stage.varies(access) and access.axes[-1] not in stage.inner:
            return f"it reduces over `{stage.inner[0]}`, which is not the last axis of `{access.tensor}`"
    if len(set(_accesses(stage))) + sum(isinstance(step, k.Index) for step in steps) > _MOST_OPERANDS:
        return f"it takes more than {_MOST_OPERANDS} views of its tensors"
    return None


def _accesses(stage: k.Stage) -> list[k.Access]:
    loads = [step.access for step in stage.steps if isinstance(step, k.Load)]
    return loads + [store.access for store in stage.stores]


def key_of(item: k.Step | k.Access) -> Hashable | None:
    """The same in all instances. None for a step that is computed from others, or is a constant."""
    match item:
        case k.Load(access=access):
            return key_of(access)
        case k.Access(tensor, _, _, fixed):
            return "Access", tensor, fixed
        case k.Index(axis=name) | k.Attribute(parameter=name) | k.Present(tensor=name):
            return type(item).__name__, name
        case k.Size(of=axes):
            return "Size", axes
    return None


@frozen
class View:
    """A tensor with some axes fixed, or the positions along an axis."""

    source: k.Access | k.Index
    name: str
    window: str
    """The pipeline's parameter."""


class Operands:
    """What one stage reads and writes, as tile windows."""

    def __init__(self, op: Op, names: OpNames, stage: k.Stage) -> None:
        self.op = op
        self.names = names
        self.stage = stage
        self.taken = {*_TAKEN.split(), *names.data_types.values()}
        namer = Namer(self.taken)
        self.scalars: dict[Hashable, tuple[k.Step, str]] = {}
        """The attributes, sizes and presences that the host passes, with their names."""
        for step in stage.steps:
            if isinstance(step, k.Attribute | k.Present | k.Size):
                self.scalars[key_of(step)] = step, namer.fresh(local_name(_wanted_name(step)))

        self.views: dict[Hashable, View] = {}
        """The last is written, and has all the axes that any written one has."""
        stores = sorted((store.access for store in stage.stores), key=lambda access: len(access.axes))
        sources: list[k.Access | k.Index] = [step for step in stage.steps if isinstance(step, k.Index)]
        sources += [*(access for access in _accesses(stage) if access != stores[-1]), stores[-1]]
        members = Namer(self.taken | {name for _, name in self.scalars.values()})
        for source in sources:
            if key_of(source) not in self.views:
                name = members.fresh(local_name(_wanted_name(source)))
                self.views[key_of(source)] = View(source, name, namer.fresh(f"{name.rstrip('_')}_window"))
        self.taken |= {name for _, name in self.scalars.values()} | {v.window for v in self.views.values()}

    def is_tiled(self, item: k.Step | k.Access) -> bool:
        """Whether it has a value for each element of a tile, and not one for each row."""
        return not self.stage.inner or self.stage.varies(item)

    def data_type(self, name: str) -> str:
        """That of a tensor or an attribute."""
        return self.spell(self.op.parameter(name).element)

    def spell(self, element: Element) -> str:
        return stored_type(element) if isinstance(element, DType) else self.names.data_types[element]


def _wanted_name(item: k.Step | k.Access) -> str:
    match item:
        case k.Access(tensor, _, _, fixed):
            return "_".join([tensor, *(f"{axis}{position}" for axis, position in fixed)])
        case k.Index(axis=axis):
            return f"{axis}_index"
        case k.Present(tensor=tensor):
            return f"has_{tensor}"
        case k.Size(of=axes):
            return "_".join([*("leading" if axis == LEADING else axis for axis in axes), "size"])
    assert isinstance(item, k.Attribute)
    return item.parameter
