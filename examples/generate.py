"""Generate text with Hugging Face's `generate()`, with the model and its cache on the device.

python examples/generate.py "Once upon a time"
"""

from __future__ import annotations

import argparse
from typing import Any

import torch
import transformers

import ttc


def generate(model: Any, tokens: torch.Tensor, count: int, capacity: int) -> Any:
    """`model.forward` must be compiled. Its decode step is compiled once for each `capacity`."""
    cache = ttc.static_cache(model, capacity)  # This line keeps the keys and values on the device.
    mask = torch.ones_like(tokens)
    return model.generate(tokens, attention_mask=mask, cache=cache, max_new_tokens=count, do_sample=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=["The best way to learn is", "In the middle of the night,"])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=20, help="how many to generate")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(args.model)
    model.forward = torch.compile(model.forward, backend="ttc", fullgraph=True, options={"fallback": "error"})

    prompts = [tokenizer(prompt, return_tensors="pt")["input_ids"] for prompt in args.prompts]
    capacity = max(tokens.shape[1] for tokens in prompts) + args.tokens
    for tokens in prompts:
        print(repr(tokenizer.decode(generate(model, tokens, args.tokens, capacity)[0])))


if __name__ == "__main__":
    main()
