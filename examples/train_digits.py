"""Train a small CNN on scikit-learn's 8 x 8 handwritten digits, with ttc and in eager PyTorch, and plot the losses.

The digits are the UCI Machine Learning Repository's, by E. Alpaydin and C. Kaynak. Needs `pip install ".[examples]"`.
"""

from __future__ import annotations

import argparse
import copy
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn
from tqdm import tqdm

BATCH, HELD_OUT = 64, 517  # That leaves 20 batches.


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, 10)),
    )


def train(name: str, model: nn.Module, run: Callable[..., Tensor], batches: list[Tensor], *data: Tensor) -> list[float]:
    (images, labels), losses = data, []
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in (progress := tqdm(batches, name, disable=None)):
        optimizer.zero_grad()
        loss = F.cross_entropy(run(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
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
    data = pixels[order].float().reshape(-1, 1, 8, 8) / 16, labels[order]
    epochs = (HELD_OUT + torch.randperm(len(labels) - HELD_OUT) for _ in range(args.epochs))
    batches = [batch for epoch in epochs for batch in epoch.split(BATCH)]

    twin = copy.deepcopy(model := network())
    compiled = torch.compile(model, backend="ttc", fullgraph=True, options={"fallback": "error"})
    axes = (figure := Figure()).subplots()
    axes.plot(train("ttc", model, compiled, batches, *data), label="ttc")
    axes.plot(train("eager", twin, twin, batches, *data), "--", label="eager")
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    axes.legend()
    args.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.plot)
    print(f"The losses are plotted in {args.plot}")


if __name__ == "__main__":
    main()
