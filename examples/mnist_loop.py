"""An MNIST network inside `torch.while_loop`, whose batch norms update their statistics on the device.

python examples/mnist_loop.py
"""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

import ttc


class Mnist(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(1, 10, 5, padding=2),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.BatchNorm2d(10),
            nn.Conv2d(10, 20, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.BatchNorm2d(20),
            nn.Flatten(),
            nn.Linear(500, 50),
            nn.ReLU(),
            nn.Linear(50, 10),
            nn.LogSoftmax(1),
        )


class Calibration(nn.Module):
    """Shows the network the first `count` batches, and gives its scores for the last of them."""

    def __init__(self) -> None:
        super().__init__()
        self.net = Mnist()

    def forward(self, count: Tensor, batches: Tensor) -> Tensor:
        def body(step: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
            return step + 1, self.net(batches.index_select(0, step.reshape(1)).squeeze(0))

        start = torch.zeros_like(count), batches.new_zeros(batches.shape[1], 10)
        scores: Tensor = torch.while_loop(lambda step, _: step < count, body, start)[1]
        return scores


def build() -> tuple[Calibration, tuple[Tensor, Tensor]]:
    """The model, in training mode, and its inputs."""
    torch.manual_seed(0)
    return Calibration().train(), (torch.tensor(3), torch.rand(4, 16, 1, 28, 28))


@torch.no_grad()
def main() -> None:
    model, (count, batches) = build()
    eager = copy.deepcopy(model.net)
    program = ttc.compile(model, (count, batches), fallback="error")
    scores = program(count, batches)
    for batch in batches[:count]:
        eager_scores = eager(batch)

    print(f"{program.report}\n\nRelative error, against a Python loop in PyTorch:")
    results = {"scores": (scores, eager_scores)}
    results |= {name: (buffer, eager.get_buffer(name)) for name, buffer in model.net.named_buffers()}
    for name, (got, want) in results.items():
        print(f"  {name:24}{(got - want).double().norm() / want.double().norm():.4f}")


if __name__ == "__main__":
    main()
