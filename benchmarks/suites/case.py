"""A case is an op, the PyTorch expression that means the same, and its inputs."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import opdsl
from benchmarks.suites import Selection
from opdsl.model import Instance, Model, Op
from opdsl.runtime.instances import choose_instance
from opdsl.runtime.target import TensorLayout
from opdsl.runtime.tensors import TORCH_DTYPES

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
BF16, F16, F32, FP8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
DTYPES = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}

Tensors = tuple[Tensor, ...]
Peer = Callable[..., Any]


@functools.cache
def model_of(source: Path) -> Model:
    return opdsl.load(source)


@dataclass(frozen=True)
class Case:
    """The peer changes the inputs that the op does, or else gives their new values as its first results."""

    name: str
    sources: tuple[Path, ...]
    op_name: str
    peer: Peer
    make: Callable[[int], Tensors]
    """Takes `rows`, and gives the op's first arguments, on PyTorch's default device."""
    rows: int
    """The extent that sets the size."""
    extra_bytes: Callable[..., int] = lambda *inputs: 0
    """What the op must move beyond the size of its inputs and results, or less if negative."""
    tolerance: float = 0
    """For an op in which a rounding may decide a choice; otherwise the result's dtype sets it."""
    is_random: bool = False
    """Whether the op and its peer draw different numbers, so that only shapes and dtypes are compared."""
    precise_peer: Peer | None = None
    """What the results are checked against, if that is not the peer."""
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def source(self) -> Path:
        """The first that has an op of this name."""
        return next(path for path in self.sources for op in model_of(path).ops if op.name == self.op_name)

    @property
    def op(self) -> Op:
        return model_of(self.source).op(self.op_name)

    def inputs(self, device: str) -> Tensors:
        with torch.device(device):
            return self.make(self.rows)

    def layouts(self) -> dict[str, TensorLayout]:
        return {
            parameter.name: TensorLayout(DTYPES[x.dtype], tuple(x.shape), x.stride(), int(x.storage_offset()))
            for parameter, x in zip(self.op.parameters, self.inputs("meta"), strict=False)
            if parameter.is_tensor
        }

    def instance(self) -> Instance:
        return choose_instance(self.op, {name: each.dtype for name, each in self.layouts().items()}, {})

    def bytes_moved(self, inputs: Tensors, peer_results: Tensors) -> int:
        return sum(size_of(x) for x in inputs + peer_results if isinstance(x, Tensor)) + self.extra_bytes(
            *inputs
        )


class Suite:
    """Collects cases whose ops are in the given files."""

    def __init__(self, *sources: Path) -> None:
        self._sources = sources
        self._cases: list[tuple[Case, int]] = []

    def add(
        self,
        name: str,
        peer: Peer,
        rows: int,
        make: Callable[[int], Tensors],
        *,
        op: str = "",
        tiny: int = 2,
        **rest: Any,
    ) -> None:
        """The op is the first word of the name, after "decode". `tiny` is `rows` in a dry run."""
        op = op or name.removeprefix("decode ").split()[0]
        self._cases.append((Case(name, self._sources, op, peer, make, rows, **rest), tiny))

    def peer(
        self, name: str, rows: int, make: Callable[[int], Tensors], **rest: Any
    ) -> Callable[[Peer], None]:
        return lambda peer: self.add(name, peer, rows, make, **rest)

    def cases(self, selection: Selection) -> Iterator[Case]:
        return (replace(case, rows=tiny) if selection.is_tiny else case for case, tiny in self._cases)

    def cases_in_f32(self, selection: Selection) -> Iterator[Case]:
        """With peers that compute in f32, as the ops do."""
        for case in self.cases(selection):
            yield replace(case, peer=computed_in(F32, case.peer, case.op, case.instance()))


def size_of(tensor: Tensor) -> int:
    """In bytes, counting a repeated element once."""
    distinct_elements = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    return distinct_elements.numel() * tensor.element_size()


def as_tuple(result: Any) -> Tensors:
    return () if result is None else tuple(result) if isinstance(result, tuple) else (result,)


def rand(*shape: int, dtype: torch.dtype = BF16) -> Tensor:
    return torch.randn(shape).to(dtype) if dtype.itemsize == 1 else torch.randn(shape, dtype=dtype)


def shaped(*shapes: tuple[Any, ...], dtype: torch.dtype = BF16) -> Callable[[int], Tensors]:
    """In a shape, `...` stands for the rows."""
    return lambda rows: tuple(
        rand(*(rows if extent is ... else extent for extent in shape), dtype=dtype) for shape in shapes
    )


def ints(high: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(high, shape, dtype=dtype)


def narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    """As a write does it, which saturates fp8."""
    if dtype.is_floating_point and dtype.itemsize == 1:
        x = x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return x.to(dtype)


def computed_in(wide: torch.dtype, peer: Peer, op: Op, instance: Instance) -> Peer:
    """Widens a peer's floats, except those that it changes, and narrows its results as the op does."""
    is_changed = [each.mutable for each in op.parameters]
    dtypes = [TORCH_DTYPES[instance.resolve(result.element)] for result in op.results]

    def widened(*inputs: Any) -> Tensors:
        floats = [isinstance(x, Tensor) and x.is_floating_point() for x in inputs]
        results = peer(
            *(x.to(wide) if floats[at] and not is_changed[at] else x for at, x in enumerate(inputs))
        )
        return tuple(narrowed(x, dtypes[at]).contiguous() for at, x in enumerate(as_tuple(results)))

    return widened
