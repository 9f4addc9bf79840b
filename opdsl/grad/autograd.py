"""Makes ops take part in PyTorch's autograd. An emitted package holds a copy of this file."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad
from torch.autograd import forward_ad

from .passes import Backward, Passes

Arguments = dict[str, Any]
"""By name. None of them is None."""
Run = Callable[[str, Arguments], Mapping[str, Tensor]]
"""Calls the op of that name, and gives the results that it allocates."""
Refusal = Callable[[Tensor, list[int], torch.dtype, str], Tensor]

_AUTOCAST_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def is_differentiated(positional: Iterable[Any], keywords: Mapping[str, Any]) -> bool:
    if forward_ad._current_level >= 0:
        tensors = (each for each in (*positional, *keywords.values()) if isinstance(each, Tensor))
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
            return True
    return is_grad_enabled() and _any_requires_grad(*positional, **keywords)


def obstacle(passes: Passes | str, given: Arguments) -> str | None:
    """Why a call cannot take part. A text in place of the passes is that reason."""
    if isinstance(passes, str):
        return passes
    passed = (f"its result `{name}` was passed in" for name in passes.required if name in given)
    return next(passed, None)


def record(passes: Passes, run: Run, given: Arguments) -> dict[str, Tensor]:
    """Runs a call, and gives the results that it allocates.

    The tensors that it writes are replaced by copies and written afterwards, so that autograd rebases their
    views, and the backward pass finds the values that they had on entry.
    """
    _refuse_transforms(passes.name)
    entries = {name: given[name].clone() for name in passes.mutated if name in given}
    arguments = {**given, **entries}
    outputs = _Call.apply(passes, run, arguments, *map(arguments.get, passes.inputs))  # type: ignore[no-untyped-call]
    written = zip((*passes.results, *passes.mutated), outputs, strict=True)
    results = {name: tensor for name, tensor in written if tensor is not None}
    # Autograd forbids a write to a leaf, which must come to light before any other.
    for name in sorted(
        results.keys() & given.keys(), key=lambda name: (not _is_tracked_leaf(given[name]), name)
    ):
        given[name].copy_(results.pop(name))
    return results


def _is_tracked_leaf(tensor: Tensor) -> bool:
    base = tensor if tensor._base is None else tensor._base
    return base.is_leaf and base.requires_grad


class _Blank:
    """The shape, the dtype and the device of a tensor."""

    def __init__(self, tensor: Tensor) -> None:
        self.shape, self.dtype, self.device = tensor.shape, tensor.dtype, tensor.device

    def fits(self, tensor: "Tensor | _Blank | None") -> bool:
        return tensor is not None and tensor.dtype == self.dtype and tensor.shape == self.shape

    def repeating(self, make: Callable[..., Tensor]) -> Tensor:
        """One element, which takes no memory to speak of."""
        return make((), dtype=self.dtype, device=self.device).expand(self.shape)


class _Call(torch.autograd.Function):
    """Its outputs are the results, and then the new values of the `mut` tensors."""

    @staticmethod
    def forward(context: Any, passes: Passes, run: Run, given: Arguments, *inputs: Tensor | None) -> Any:
        tensors = {name: each for name, each in zip(passes.inputs, inputs, strict=True) if each is not None}
        unread = passes.backward.unread
        written = {name: torch.empty_like(given[name]) for name in passes.results if name in given}
        for name in tensors.keys() & passes.mutated:
            written[name] = tensors[name].detach() if name in unread else tensors[name].clone()
        written |= run(passes.forward, given | tensors | written)

        saved = {name: tensor for name, tensor in tensors.items() if name not in unread}
        saved |= {name: written.pop(name) for name in passes.backward.statistics}
        context.save_for_backward(*saved.values())
        context.set_materialize_grads(False)
        context.passes, context.run, context.saved_names = passes, run, list(saved)
        context.inputs = {name: _Blank(tensor) for name, tensor in tensors.items()}
        context.outputs = {name: _Blank(tensor) for name, tensor in written.items()}
        context.settings = {name: written[of].dtype for name, of in passes.typed_by.items() if of in written}
        context.settings |= {name: value for name, value in given.items() if not isinstance(value, Tensor)}
        return tuple(map(written.get, (*passes.results, *passes.mutated)))

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        passes: Passes = context.passes
        named = zip((*passes.results, *passes.mutated), gradients, strict=True)
        incoming = {name: gradient.resolve_neg() for name, gradient in named if gradient is not None}
        needs = zip(passes.inputs, context.needs_input_grad[3:], strict=True)
        wanted = [name for name, is_needed in needs if is_needed]
        backward = passes.differentiable if is_grad_enabled() and passes.differentiable else passes.backward
        found = _gradients(context, backward, incoming, wanted) if incoming else {}
        return None, None, None, *map(found.get, passes.inputs)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> None:
        raise RuntimeError(f"{context.passes.name} has no forward-mode derivative")


def _gradients(
    context: Any, backward: Backward, incoming: Mapping[str, Tensor], wanted: Collection[str]
) -> dict[str, Tensor]:
    """By input."""
    for name in sorted({*wanted} - backward.outgoing.keys() | incoming.keys() - backward.incoming.keys()):
        raise RuntimeError(
            f"{context.passes.name}: its backward op `{backward.op}` has no gradient for `{name}`"
        )
    known = {backward.incoming[name]: gradient for name, gradient in incoming.items()}
    sources: dict[str, str] = {}
    """For each input, the tensor that is its gradient."""
    computed: dict[str, str] = {}
    """The inputs, by the results that the backward op must give."""
    for name in wanted:
        gradient, blank = backward.outgoing[name], context.inputs[name]
        if gradient.result is not None:
            twins = (
                each
                for each in gradient.equals
                if blank.fits(context.inputs[computed[each]] if each in computed else known.get(each))
            )
            sources[name] = next(twins, gradient.result)
            if sources[name] == gradient.result:
                computed[gradient.result] = name
    if computed:
        for name, blank in context.outputs.items():
            if name in backward.incoming and name not in incoming and name not in backward.optional:
                known[backward.incoming[name]] = blank.repeating(torch.zeros)
        known |= context.run(backward.op, _arguments(context, backward, computed.values()) | known)
    return {
        name: known[sources[name]] if name in sources else context.inputs[name].repeating(torch.zeros)
        for name in wanted
    }


def _arguments(context: Any, backward: Backward, wanted: Iterable[str]) -> Arguments:
    saved = dict(zip(context.saved_names, context.saved_tensors, strict=True))
    own = {
        name: saved[name] if name in saved else each.repeating(torch.empty)
        for name, each in context.inputs.items()
    }
    arguments = {backward.renamed.get(name, name): value for name, value in (context.settings | own).items()}
    arguments |= {name: saved[name] for name in backward.statistics}
    arguments |= {switch: own[name].detach() for name in wanted if (switch := backward.outgoing[name].switch)}
    return arguments


def cut_off(
    op: str, reason: str, written: Iterable[Tensor], read: Iterable[Tensor], refuse: Refusal | None = None
) -> None:
    """Makes an error the way from each written tensor back to those that were read."""
    _refuse_transforms(op)
    sources = list(read)
    for tensor in written:
        others = (source for source in sources if source is not tensor)
        _DeadEnd.apply(tensor, op, reason, refuse or refuse_gradient, *others)  # type: ignore[no-untyped-call]


def refuse_gradient(gradient: Tensor, shape: list[int], dtype: torch.dtype, message: str) -> Tensor:
    raise RuntimeError(message)


def _refuse_transforms(op: str) -> None:
    if torch._C._are_functorch_transforms_active():
        raise RuntimeError(
            f"{op} has no derivative for torch.func to use: call backward(), or detach its inputs"
        )


class _DeadEnd(torch.autograd.Function):
    """It takes one written tensor, since a function that writes to a view may have no other output."""

    @staticmethod
    def forward(
        context: Any, written: Tensor, op: str, reason: str, refuse: Refusal, *sources: Tensor
    ) -> Tensor:
        context.op, context.reason, context.refuse = op, reason, refuse
        context.inputs = [(list(tensor.shape), tensor.dtype) for tensor in (written, *sources)]
        context.mark_dirty(written)
        return written

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        first, _, _, _, *others = context.needs_input_grad
        message = f"{context.op} has no backward pass: {context.reason}"
        written, *sources = (
            context.refuse(gradient, shape, dtype, message) if is_needed else None
            for (shape, dtype), is_needed in zip(context.inputs, (first, *others), strict=True)
        )
        return written, None, None, None, *sources

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> None:
        raise RuntimeError(f"{context.op} has no forward-mode derivative")


def autocast_dtypes(
    instances: Iterable[Mapping[str, torch.dtype]],
    given: Mapping[str, torch.dtype | None],
    read: Iterable[str],
    narrow: torch.dtype,
) -> dict[str, torch.dtype]:
    """For the inputs to convert: none if the op takes them as they are, and else the fewest narrowed."""
    convertible = {name for name in read if given.get(name) in _AUTOCAST_DTYPES}
    options = []
    for instance in instances:
        changes = {name: instance[name] for name in given if instance[name] != given[name]}
        if changes.keys() <= convertible and set(changes.values()) <= {torch.float32, narrow}:
            options.append(changes)
    return min(
        options, key=lambda each: (sum(to != torch.float32 for to in each.values()), len(each)), default={}
    )
