"""Decode greedily inside one `torch.while_loop`. For each token, the host reads only whether to go on.

python examples/decode_loop.py "Once upon a time"
"""

from __future__ import annotations

import argparse
from typing import Any

import torch
import transformers
from torch import Tensor


class GreedyDecoder(torch.nn.Module):
    def __init__(self, model: Any, count: int, end_token: int) -> None:
        super().__init__()
        self.model, self.count, self.end_token = model, count, end_token

    def forward(self, prompt: Tensor) -> Tensor:
        """The prompt and up to `count` more tokens, filled up with the end token."""
        length, capacity = prompt.shape[1], prompt.shape[1] + self.count
        cache = transformers.StaticCache(self.model.config, capacity)

        def next_token(tokens: Tensor, positions: Tensor) -> Tensor:
            mask = torch.arange(capacity) <= positions.reshape(1, 1, -1, 1)
            result = self.model(
                tokens, cache=cache, position_ids=positions[None], attention_mask=mask, logits_to_keep=1
            )
            token: Tensor = result.logits.argmax(-1)
            return token

        def goes_on(position: Tensor, token: Tensor, _: Tensor) -> Tensor:
            return ((position < capacity - 1) & (token != self.end_token)).all()

        def step(position: Tensor, token: Tensor, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            token = next_token(token, position)  # It updates the cache in place.
            return position + 1, token, text.index_copy(1, position + 1, token)

        first = next_token(prompt, torch.arange(length))
        text = torch.cat([prompt, first, prompt.new_full((1, self.count - 1), self.end_token)], 1)
        result: Tensor = torch.while_loop(goes_on, step, (torch.tensor([length]), first, text))[2]
        return result


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn is")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=20, help="how many to generate")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model)
    decoder = GreedyDecoder(model, args.tokens, tokenizer.eos_token_id)

    compiled = torch.compile(decoder, backend="ttc", fullgraph=True, options={"fallback": "error"})
    text = compiled(tokenizer(args.prompt, return_tensors="pt")["input_ids"])
    print(repr(tokenizer.decode(text[0], skip_special_tokens=True)))


if __name__ == "__main__":
    main()
