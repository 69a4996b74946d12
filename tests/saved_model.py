"""The models behind fixtures/format1 and fixtures/format2, with one of everything that each format holds."""

from typing import NamedTuple

import torch
from torch import nn


class Pair(NamedTuple):
    best: torch.Tensor
    rest: torch.Tensor


def ramp(*shape):
    """Unlike random numbers, these are the same in every PyTorch."""
    return torch.arange(torch.Size(shape).numel()).mul(0.37).sin().reshape(shape)


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 8), nn.Linear(8, 11, bias=False)
        self.head.weight = nn.Parameter(ramp(11, 8))
        self.embedding.weight = nn.Parameter(self.head.weight.detach())
        self.conv = nn.Conv2d(1, 1, 3, padding=1, bias=False)
        self.conv.weight = nn.Parameter(ramp(1, 1, 3, 3))
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))

    def forward(self, batch, total, scale):
        self.calls.add_(1)
        h = self.conv(self.embedding(batch["tokens"])[:, None])[:, 0]
        start = torch.zeros_like(batch["steps"]), h
        _, h = torch.while_loop(lambda i, h: i < batch["steps"], lambda i, h: (i + 1, (h + 0.5).tanh()), start)
        h = torch.cond(self.calls > 1, lambda h: h * 2, lambda h: h.neg(), (h,))
        total.add_(h.sum(-1))
        logits = self.head(h + torch.tensor([1.0, -1.0] * 4)) * scale
        return {
            "logits": logits.transpose(1, 2),
            "pair": Pair(logits.amax(-1), (h + 4).lgamma()),
            "calls": [self.calls + 0, None, 3],
        }


def inputs(steps=2):
    return {"tokens": torch.arange(6).reshape(2, 3), "steps": torch.tensor(steps)}, torch.ones(2, 3), 0.5


class Remembering(nn.Module):
    """A call with several rows fills `memory`, which one with a single row only reads. Each call counts."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8, bias=False)
        self.layer.weight = nn.Parameter(ramp(8, 8))
        self.register_buffer("memory", torch.zeros(8))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, *, gate, scale=1.0):
        self.calls.add_(1)
        if len(x) > 1:
            self.memory.copy_(x.sum(0))
        offset = torch.tensor([float(len(x))] * 8)  # Each shape has another constant of this name.
        return (self.layer(x) + self.memory) * gate * scale + offset + torch.tensor([1.0, -1.0] * 4) * self.calls


def rows(count):
    return (ramp(count, 8),), {"scale": 0.5, "gate": ramp(count, 1) + 2}
