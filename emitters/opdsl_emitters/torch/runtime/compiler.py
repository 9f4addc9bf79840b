"""What `torch.compile` must be told, beyond schemas and fake kernels."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from .signature import Signature


def untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """As `torch.compiler.disable`, but with no cost per call, and without importing Dynamo."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def prepare_compiler(op: Any, signature: Signature) -> None:
    """Works round PyTorch's faults with ops that write to a tensor.

    The fake kernel calls this, since it runs before Inductor does, and importing Inductor takes seconds.
    """
    if op._schema.is_mutable and torch._guards.TracingContext.try_get():
        from torch._inductor import lowering

        _count_offsets_from_storage()
        _slice_only_from_the_start_of_storage()
        if op not in lowering.lowerings:
            lowering.make_fallback(op, warn=False)
            lowering.lowerings[op] = functools.partial(_after_reads, signature, lowering.lowerings[op])


@functools.cache
def _count_offsets_from_storage() -> None:
    """A written tensor reaches its op through `as_strided`, whose offset counts from the start of storage.

    Inductor counts from the start of the graph's input, and so misses an input such as `cache[1]`. PyTorch
    2.13 corrects for that, but still gets a symbolic offset wrong. The fake tensors have the true offsets.
    """
    from torch._inductor.lowering import lowerings
    from torch._inductor.virtualized import V

    lower = lowerings[view := torch.ops.aten.as_strided.default]
    if getattr(lower, "is_repaired", False):  # By another package.
        return

    def offset_of(node: Any) -> Any:
        offset = node.meta["val"].storage_offset()
        return offset.node.expr if isinstance(offset, torch.SymInt) else offset

    def repaired(x: Any, size: Any, stride: Any, storage_offset: Any = None) -> Any:
        if storage_offset is not None and V.graph.current_node.target is view:
            storage_offset = offset_of(V.graph.current_node)
            if not hasattr(V.graph, "graph_input_storage_offsets"):
                inputs = V.graph.graph.find_nodes(op="placeholder")
                storage_offset -= sum(offset_of(each) for each in inputs if each.name == x.maybe_get_name())
        return lower(x, size, stride, storage_offset)

    vars(repaired)["is_repaired"] = True
    lowerings[view] = repaired


@functools.cache
def _slice_only_from_the_start_of_storage() -> None:
    """PyTorch takes a written view for a slice of its base, and forgets the offset of that base."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    views = vars(importlib.import_module("torch._higher_order_ops.auto_functionalize"))
    as_slice = views.get("try_use_slice")

    def repaired(base: torch.Tensor, view: torch.Tensor) -> Any:
        return (
            as_slice(base, view) if as_slice and statically_known_true(base.storage_offset() == 0) else None
        )

    views["try_use_slice"] = repaired


def _after_reads(
    signature: Signature, fallback: Callable[..., Any], /, *positional: Any, **keywords: Any
) -> Any:
    """Keeps Inductor from reading a tensor's new values where the program read the old ones.

    Inductor puts off cheap expressions, such as `x * 2`, until they are used. It does compute them when it
    meets a custom op that writes `x`, but PyTorch 2.13 schedules them behind that op.
    """
    from torch._inductor.virtualized import V

    given = signature.passed(positional, keywords)
    for tensor in signature.tensors:
        if tensor.is_written and tensor.name in given:
            given[tensor.name].realize()
            V.graph.mark_buffer_mutated(given[tensor.name].get_name())
    return fallback(*positional, **keywords)
