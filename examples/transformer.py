"""Trains a small transformer with the ops of training.opdsl and in plain PyTorch, and compares the losses.

    python transformer.py                       # builds the ops for the GPU
    python transformer.py --target reference    # needs no GPU

`torch.compile` needs the ops as a package:

    opdsl emit --backend torch training.opdsl --option package=training_ops --option instances=f32
    pip install ./generated/torch && python transformer.py --package training_ops --compile
"""

import argparse
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import opdsl

VOCABULARY, WIDTH, HEADS, LAYERS = 32, 32, 2, 2
BATCH, LENGTH = 4, 8
IGNORED = -100
TOLERANCE = 1e-3


class PlainOps:
    """The same ops, by PyTorch."""

    @staticmethod
    def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return functional.rms_norm(total, weight.shape, weight, 1e-6), total

    @staticmethod
    def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    @staticmethod
    def softmax(x: Tensor) -> Tensor:
        return x.softmax(-1)

    @staticmethod
    def swiglu(gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up

    @staticmethod
    def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits, target, reduction="none")


class Layer(nn.Module):
    """It takes and gives the residual stream as two parts, which the next norm adds."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.Parameter(torch.ones(2, WIDTH))
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.expand, self.shrink = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(
        self, ops: Any, x: Tensor, residual: Tensor, cos: Tensor, sin: Tensor
    ) -> tuple[Tensor, Tensor]:
        x, residual = ops.add_rms_norm(x, residual, self.norms[0])
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).unbind(1)
        q, k, v = (
            each.unflatten(0, (BATCH, LENGTH)).transpose(1, 2)
            for each in (ops.rope(q, cos, sin), ops.rope(k, cos, sin), v)
        )
        future = x.new_full((LENGTH, LENGTH), -torch.inf).triu(1)
        attended = ops.softmax(q @ k.mT * q.shape[-1] ** -0.5 + future) @ v
        x, residual = ops.add_rms_norm(
            self.mix(attended.transpose(1, 2).reshape(-1, WIDTH)), residual, self.norms[1]
        )
        return self.shrink(ops.swiglu(*self.expand(x).chunk(2, -1))), residual


class Transformer(nn.Module):
    """Gives the mean loss of predicting the targets."""

    def __init__(self, ops: Any) -> None:
        super().__init__()
        self.ops = ops
        self.embedding, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.Parameter(torch.ones(WIDTH))
        frequencies = 100 ** -torch.linspace(0, 1, WIDTH // HEADS // 2)
        self.angles = nn.Buffer(torch.arange(LENGTH).repeat(BATCH)[:, None] * frequencies)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embedding(tokens.flatten())
        residual, cos, sin = torch.zeros_like(x), self.angles.cos(), self.angles.sin()
        for layer in self.layers:
            x, residual = layer(self.ops, x, residual, cos, sin)
        x, _ = self.ops.add_rms_norm(x, residual, self.norm)
        losses: Tensor = self.ops.cross_entropy(self.head(x), targets.flatten())
        return losses.sum() / (targets != IGNORED).sum()


def losses(
    ops: Any, device: str, steps: int, compiler: Callable[[nn.Module], Any] = lambda model: model
) -> Tensor:
    """Each sequence counts up in steps of 1 or of 2, so nothing foretells its second token."""
    torch.manual_seed(0)
    model = Transformer(ops).to(device)
    optimizer, loss_of = torch.optim.AdamW(model.parameters(), lr=1e-2), compiler(model)
    curve = []
    for _ in range(steps):
        starts, strides = torch.randint(VOCABULARY, (BATCH, 1)), torch.randint(1, 3, (BATCH, 1))
        sequences = (starts + strides * torch.arange(LENGTH + 1)).to(device) % VOCABULARY
        targets = sequences[:, 1:].clone()
        targets[:, 0] = IGNORED
        optimizer.zero_grad()
        (loss := loss_of(sequences[:, :-1], targets)).backward()
        optimizer.step()
        curve.append(loss.detach())
    return torch.stack(curve).cpu()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", default="gpu", help="as for opdsl.build (default: gpu)")
    parser.add_argument("--package", metavar="NAME", help="take the ops from this package instead")
    parser.add_argument("--compile", action="store_true", help="train under torch.compile(fullgraph=True)")
    parser.add_argument("--steps", type=int, default=60)
    arguments = parser.parse_args()
    if arguments.compile and not arguments.package:
        parser.error("--compile needs --package")
    device, source = (
        "cuda" if arguments.target == "gpu" else "cpu",
        Path(__file__).with_name("training.opdsl"),
    )
    ops = (
        importlib.import_module(arguments.package)
        if arguments.package
        else opdsl.build(source, arguments.target)
    )
    compiler = torch.compile(fullgraph=True, disable=not arguments.compile)
    ours, theirs = losses(ops, device, arguments.steps, compiler), losses(PlainOps, device, arguments.steps)
    print("step   opdsl  PyTorch")
    for step in range(0, arguments.steps, 5):
        print(f"{step:4}  {ours[step]:6.4f}   {theirs[step]:6.4f}")
    difference = float((ours - theirs).abs().max())
    print(f"The losses differ by {difference:.1e} at most.")
    return int(not difference <= TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
