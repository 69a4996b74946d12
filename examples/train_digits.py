"""Train a small CNN on scikit-learn's 8 x 8 handwritten digits, with ttc and in eager PyTorch, and plot the losses.

The digits are the UCI Machine Learning Repository's, by E. Alpaydin and C. Kaynak. Needs `pip install ".[examples]"`.
"""

from __future__ import annotations

import argparse
import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn
from tqdm import tqdm

import ttc

BATCH, HELD_OUT = 64, 517  # That leaves 20 batches.


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(512, 10),
    )


def train(
    name: str, model: nn.Module, compile: Callable[[Any], Any], batches: list[Tensor], images: Tensor, labels: Tensor
) -> list[float]:
    """Train `model`, with it and its optimizer's step passed through `compile`, and give the loss of each step."""
    losses = []
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    run, step = compile(model), compile(optimizer.step)
    progress = tqdm(batches, name, disable=None)
    for batch in progress:
        optimizer.zero_grad()
        loss = F.cross_entropy(run(images[batch]), labels[batch])
        loss.backward()
        step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}")
    model.eval()
    with torch.no_grad():
        right = run(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]
    print(f"{name}: {right.float().mean():.1%} of {HELD_OUT} held-out digits")
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("build/losses.png"))
    args = parser.parse_args()
    torch.manual_seed(0)
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(labels))
    images, labels = pixels[order].float().reshape(-1, 1, 8, 8) / 16, labels[order]
    epochs = (HELD_OUT + torch.randperm(len(labels) - HELD_OUT) for _ in range(args.epochs))
    batches = [batch for epoch in epochs for batch in epoch.split(BATCH)]

    model = network()
    eager_model = copy.deepcopy(model)
    ttc.to_device(model)  # Its weights, their gradients and the optimizer's state stay there.
    with_ttc = partial(torch.compile, backend="ttc", options={"fallback": "error"})
    figure = Figure()
    axes = figure.subplots()
    axes.plot(train("ttc", model, with_ttc, batches, images, labels), label="ttc")
    axes.plot(train("eager", eager_model, lambda same: same, batches, images, labels), "--", label="eager")
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    axes.legend()
    args.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.plot)
    print(f"The losses are plotted in {args.plot}")


if __name__ == "__main__":
    main()
