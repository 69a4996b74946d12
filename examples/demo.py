"""Classify sentences with a pretrained DistilBERT, through ttc and in eager PyTorch: `make demo`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import bundled_model
import torch
import transformers

import ttc

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = [
    "A warm, funny and wonderful film.",
    "The plot was dull and the acting was worse.",
    "I loved every minute, and I would recommend it to anyone.",
    "What a waste of an evening.",
]


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask).logits


def load(sentences: list[str]) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...], list[str]]:
    """The model, its inputs and its labels."""
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    except OSError:
        print(f"The model hub cannot be reached, so a small bundled model stands in for {MODEL}.\n")
        return bundled_model.train(), bundled_model.tokenize(sentences), bundled_model.LABELS
    print(f"{MODEL}\n")
    batch = tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")
    return Logits(model).eval(), (batch["input_ids"], batch["attention_mask"]), list(model.config.id2label.values())


@torch.no_grad()
def compare(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...], labels: list[str], sentences: list[str]) -> None:
    compiled = torch.compile(model, backend="ttc", options={"fallback": "error"})
    got, want = compiled(*inputs), model(*inputs)
    print(f"{'ttc':18}{'eager':18}sentence")
    for sentence, *rows in zip(sentences, got.softmax(-1), want.softmax(-1), strict=True):
        print("".join(f"{labels[row.argmax()]:9}{row.max():<9.4f}" for row in rows) + sentence)
    print(f"\nRelative error of the logits: {(got - want).norm() / want.norm():.4f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--output", type=Path, default=Path("build/demo"), help="the folder for the IR and the program")
    args = parser.parse_args()
    model, inputs, labels = load(args.sentences)
    compare(model, inputs, labels, args.sentences)

    program = ttc.compile(model, inputs, fallback="error")
    print(f"{program.report}\n")
    args.output.mkdir(parents=True, exist_ok=True)
    files = {"aten.mlir": program.ir("aten"), "tt.mlir": program.ir("tt"), "program.py": program.source}
    for name, text in files.items():
        (args.output / name).write_text(text, encoding="utf-8")
        print(f"wrote {args.output / name}")


if __name__ == "__main__":
    main()
