"""Generates text with SmolLM2 on the CPU, before and after its norm, activation and rope are swapped.

python swap.py [MODEL], where MODEL is a name on the Hugging Face hub or a folder.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.llama import modeling_llama as llama

import opdsl

QUESTION = "Why is the sky blue?"
ops = opdsl.build(Path(__file__).with_name("smollm2.opdsl"), target="cpu")


def norm(self: llama.LlamaRMSNorm, x: Tensor) -> Tensor:
    return ops.norm(x, self.weight, self.variance_epsilon)


def mlp(self: llama.LlamaMLP, x: Tensor) -> Tensor:
    return self.down_proj(ops.swiglu(self.gate_proj(x), self.up_proj(x)))


@contextlib.contextmanager
def swapped() -> Iterator[None]:
    with (
        patch.object(llama.LlamaRMSNorm, "forward", norm),
        patch.object(llama.LlamaMLP, "forward", mlp),
        patch.object(llama, "apply_rotary_pos_emb", ops.rope),
    ):
        yield


def main(name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")

    def answer() -> str:
        tokens = model.generate(**prompt, max_new_tokens=32, do_sample=False)
        return tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :])

    before = answer()
    with swapped():
        after = answer()
    print(f"before: {before}\nafter:  {after}")
    if before != after:
        raise SystemExit("the texts differ")


if __name__ == "__main__":
    main(*sys.argv[1:])
