"""The building blocks of transformers and residual networks, at any width."""

import math

import torch.nn.functional as F
from torch import nn

from ttc.dialects.tt.timing import streams
from ttc.passes.plan import attention, banks, choices


def make_shards_pay(monkeypatch):
    """They pay only at sizes that are slow to test. This makes them pay at any."""
    monkeypatch.setattr(choices, "DISPATCH", 0)
    monkeypatch.setattr(streams, "_SHARDED_NORM", 0)


def make_banks_pay(monkeypatch):
    """Likewise for weights that are sharded over DRAM."""
    monkeypatch.setattr(banks, "DISPATCH", -math.inf)


def make_parts_pay(monkeypatch):
    """Likewise for attention in parts."""
    monkeypatch.setattr(attention, "_time_in_l1", lambda *_: math.inf)


class Layer(nn.Module):
    def __init__(self, width, norm=nn.LayerNorm, *, is_norm_first=True, head=32):
        super().__init__()
        self.joint, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.norms, self.is_norm_first, self.head = nn.ModuleList([norm(width), norm(width)]), is_norm_first, head

    def attend(self, x, **options):
        heads = (part.unflatten(-1, (-1, self.head)).transpose(1, 2) for part in self.joint(x).chunk(3, -1))
        return self.out(F.scaled_dot_product_attention(*heads, **options).transpose(1, 2).flatten(2))

    def forward(self, x, **options):
        for step, norm in zip((lambda x: self.attend(x, **options), self.feed), self.norms, strict=True):
            x = x + step(norm(x)) if self.is_norm_first else norm(x + step(x))
        return x


class Bottleneck(nn.Module):
    def __init__(self, channels, inner=64):
        super().__init__()
        narrow, window = nn.Conv2d(channels, inner, 1), nn.Conv2d(inner, inner, 3, padding=1)
        self.branch = nn.Sequential(narrow, nn.ReLU(), window, nn.ReLU(), nn.Conv2d(inner, channels, 1))

    def forward(self, x):
        return (self.branch(x) + x).relu()
