"""The code that the ops replace, as plain functions."""

from types import SimpleNamespace

from torch import Tensor
from torch.nn.functional import silu
from transformers.models.llama import modeling_llama as llama

rope = llama.apply_rotary_pos_emb


def norm(x: Tensor, w: Tensor, eps: float) -> Tensor:
    return llama.LlamaRMSNorm.forward(SimpleNamespace(weight=w, variance_epsilon=eps), x)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return silu(gate) * up
