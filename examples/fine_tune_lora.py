"""Fine-tune distilgpt2 with LoRA under Hugging Face's Trainer, on a text file or on Python's own help topics.

The weights, the logits, the gradients and the optimizer's state stay on the device. Needs `pip install ".[examples]"`.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import peft
import torch
import transformers

import ttc

LENGTH, BATCH, HELD_OUT = 64, 4, 8


class CompiledAdamW(torch.optim.AdamW):
    """The Trainer makes its optimizer from a class."""

    step = torch.compile(torch.optim.AdamW.step, backend="ttc")


def examples_of(text: str, tokenizer: Any) -> list[dict[str, torch.Tensor]]:
    """Pieces of one length, so that one program serves them all."""
    tokens = tokenizer(text, return_tensors="pt", verbose=False)["input_ids"][0]
    pieces = tokens.unfold(0, LENGTH, LENGTH)
    return [{"input_ids": piece, "labels": piece} for piece in pieces[torch.randperm(len(pieces))]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--output", default="build/lora")
    args = parser.parse_args()
    torch.manual_seed(0)
    text = args.text.read_text(encoding="utf-8") if args.text else "\n".join(topics.values())
    examples = examples_of(text, transformers.AutoTokenizer.from_pretrained(args.model))

    base = transformers.AutoModelForCausalLM.from_pretrained(args.model, use_cache=False)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=32))
    ttc.to_device(model).compile(backend="ttc", options={"fallback": "error"})

    settings = transformers.TrainingArguments(
        args.output,
        max_steps=args.steps,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        prediction_loss_only=True,
        logging_steps=5,
        save_strategy="no",
        use_cpu=True,  # The tensors are on PyTorch's CPU, as far as it knows.
    )
    trainer = transformers.Trainer(
        model,
        settings,
        train_dataset=examples[HELD_OUT:],
        eval_dataset=examples[:HELD_OUT],
        optimizer_cls_and_kwargs=(CompiledAdamW, {"lr": 2e-3}),
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    print(f"loss on held-out text: {before:.3f} before, {trainer.evaluate()['eval_loss']:.3f} after")
    model.save_pretrained(args.output)
    print(f"The adapters are in {args.output}")


if __name__ == "__main__":
    main()
