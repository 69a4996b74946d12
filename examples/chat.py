"""Chat with a language model on the device. Ctrl-C stops a reply, and Ctrl-D ends the chat.

python examples/chat.py
"""

from __future__ import annotations

import argparse
import time
from typing import Any

import torch
import transformers

import ttc


class CacheFull(Exception):
    pass


class Chat:
    """A conversation. Each turn goes on from the cache, so the model reads only what is new."""

    def __init__(self, model: Any, tokenizer: Any, capacity: int) -> None:
        self.model, self.tokenizer, self.capacity = model, tokenizer, capacity
        self.cache = ttc.static_cache(model, capacity)
        self.messages: list[dict[str, str]] = []
        self.tokens = torch.zeros(0, dtype=torch.long)  # The last prompt and its reply.

    def reply(self, text: str, max_new_tokens: int, **settings: Any) -> int:
        """Add the user's text and the model's reply to `messages`. Gives the number of tokens in the reply."""
        messages = [*self.messages, {"role": "user", "content": text}]
        inputs = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        prompt = inputs["input_ids"][0]
        if len(prompt) >= self.capacity:
            raise CacheFull
        count = min(max_new_tokens, self.capacity - len(prompt))
        (self.tokens,) = self.model.generate(**inputs, cache=self.cache, max_new_tokens=count, **settings)
        answer = self.tokenizer.decode(self.tokens[len(prompt) :], skip_special_tokens=True)
        self.messages = [*messages, {"role": "assistant", "content": answer}]
        return len(self.tokens) - len(prompt)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--cache", type=int, default=1024, help="how many tokens the whole chat may have")
    parser.add_argument("--tokens", type=int, default=200, help="how many a reply may have")
    parser.add_argument("--temperature", type=float, default=0.0, help="above zero, the reply is sampled")
    parser.add_argument("--precision", default="keep")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args(arguments)
    transformers.logging.set_verbosity_error()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model)
    ttc.for_generation(model, max_cache_len=args.cache, device=args.device, precision=args.precision, fallback="error")

    chat = Chat(model, tokenizer, args.cache)
    sampling = {"do_sample": True, "temperature": args.temperature} if args.temperature else {"do_sample": False}
    print("The first reply compiles the model. No later one does.")
    while True:
        try:
            text = input("> ")
        except (EOFError, KeyboardInterrupt):
            return
        streamer = transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
        start = time.perf_counter()
        try:
            count = chat.reply(text, args.tokens, streamer=streamer, **sampling)
            print(f"[{count} tokens in {time.perf_counter() - start:.1f} s]")
        except KeyboardInterrupt:
            print("\n[Stopped. The model forgets this turn.]")
        except CacheFull:
            chat.messages.clear()
            print("[The cache is full, so the chat starts again. --cache sets its size.]")


if __name__ == "__main__":
    main()
