"""Embed sentences of many lengths with all-MiniLM-L6-v2, in a handful of programs, and find the closest to a query."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, LENGTH_STEP = 32, 32
SUBJECTS = ["The baker", "My neighbour's old dog", "A tired engineer", "The orchestra", "Nobody in the village"]
DEEDS = ["slept", "crossed the frozen river", "repaired a bicycle", "waited for the last train", "ate all the plums"]
TIMES = [
    "today",
    "at dawn",
    "before the storm",
    "on a Sunday in March",
    "while the others were arguing about money",
    "long after the lamps in the harbour had been put out for the night",
    "during the week in which the bridge was closed and the post came by boat, if it came at all",
    "in the year when the summer was so dry that the wells gave out, the mill stood still, and half of the valley "
    "moved to the coast to look for work",
]
SENTENCES = [f"{subject} {deed} {time}." for subject, deed, time in product(SUBJECTS, DEEDS, TIMES)]


class Embedder(torch.nn.Module):
    """The mean of a sentence's tokens, at length 1."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return torch.nn.functional.normalize((tokens * attention_mask[..., None]).sum(1))


@torch.no_grad()
def encode(model: Callable[..., torch.Tensor], tokenizer: Any, sentences: list[str]) -> torch.Tensor:
    """Each shape is a program of its own, so the lengths are padded to a few, and the last batch is filled up."""
    order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    texts = [sentences[index] for index in order] + [""] * (-len(sentences) % BATCH)
    rows = []
    for start in range(0, len(texts), BATCH):
        batch = tokenizer(
            texts[start : start + BATCH],
            padding=True,
            pad_to_multiple_of=LENGTH_STEP,
            truncation=True,
            return_tensors="pt",
        )
        rows.append(model(batch["input_ids"], batch["attention_mask"]))
    return torch.cat(rows)[torch.tensor(order).argsort()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="Some musicians fixed a bike early in the morning.")
    query = parser.parse_args().query
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = Embedder(transformers.AutoModel.from_pretrained(MODEL)).eval()
    compiled = torch.compile(model, backend="ttc", options={"fallback": "error"})

    got, want = (encode(run, tokenizer, [query, *SENTENCES]) for run in (compiled, model))
    print(f"{len(SENTENCES)} sentences. The closest to: {query}")
    for similarity, index in zip(*(got[1:] @ got[0]).topk(3), strict=True):
        print(f"  {similarity:.3f}  {SENTENCES[index]}")
    print(f"Relative error against eager: {(got - want).norm() / want.norm():.4f}")


if __name__ == "__main__":
    main()
