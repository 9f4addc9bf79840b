"""PyTorch's autograd of a user's function, called as the op's derivative is."""

from typing import Any

from attrs import frozen

from opdsl.grad.signature import Names, incoming_gradients
from opdsl.model import Op
from opdsl.verify.against.calling import Caller
from opdsl.verify.case import Case
from opdsl.verify.recipes import Recipe
from opdsl.verify.samples import Data


@frozen
class GradientCaller(Caller):
    """Its adapter is that of the op itself."""

    derivative: Op

    @property
    def op(self) -> Op:
        return self.derivative

    @property
    def incoming(self) -> dict[str, str]:
        """By written tensor, the name of its gradient."""
        gradients = incoming_gradients(self.adapter.op, Names.beside(self.adapter.op))
        return {tensor: gradient.name for tensor, gradient in gradients.items()}

    def takes(self, name: str) -> bool:
        if name in self.incoming.values():
            return True
        return all(result.name != name for result in self.op.results) and self.adapter.takes(name)

    def is_extreme(self, case: Case, recipe: Recipe) -> bool:
        """So are ties, zeros and empty rows, where a derivative is a matter of convention."""
        is_plain = recipe.data in (Data.NORMAL, Data.POSITIVE) and not recipe.filled and all(recipe.sizes)
        return not is_plain or super().is_extreme(case, recipe)

    def outputs(self, arguments: dict[str, Any]) -> dict[str, Any]:
        import torch

        wanted = {result.name: result.like for result in self.op.results if result.like in arguments}
        leaves = {name: arguments[name].detach().requires_grad_() for name in wanted.values()}
        passed = arguments | {name: leaf.clone() for name, leaf in leaves.items()}  # It may write to them.
        for result in self.adapter.op.results:
            if (gradient := arguments.get(self.incoming.get(result.name, ""))) is not None:
                passed[result.name] = torch.zeros_like(gradient)
        outputs = super().outputs(passed)
        pairs = [
            (outputs[tensor], arguments[gradient])
            for tensor, gradient in self.incoming.items()
            if tensor in outputs and gradient in arguments
        ]
        if not (pairs := [pair for pair in pairs if pair[0].requires_grad]):
            raise TypeError("none of its results has a gradient")
        total = sum(
            (_shaped(output, gradient).double() * gradient.double()).sum() for output, gradient in pairs
        )
        assert isinstance(total, torch.Tensor)
        found = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        return dict(zip(wanted, found, strict=True))


def _shaped(output: Any, gradient: Any) -> Any:
    """A result may have kept a reduced dimension. Otherwise the two broadcast."""
    return output.reshape(gradient.shape) if output.squeeze().shape == gradient.squeeze().shape else output
