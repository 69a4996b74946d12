"""Two networks that no installed library has: a one-stage detector, and a U-Net."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def _unit(
    given: int, made: int, kernel: int = 1, stride: int = 1, activation: Callable[[], nn.Module] = nn.SiLU
) -> nn.Module:
    convolution = nn.Conv2d(given, made, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(made), activation())


class _Branching(nn.Module):
    """Half of the channels go through a chain of blocks, and every step's result is kept."""

    def __init__(self, given: int, made: int, blocks: int = 1, *, is_residual: bool = False) -> None:
        super().__init__()
        half = made // 2
        self.enter, self.leave, self.is_residual = _unit(given, made), _unit((2 + blocks) * half, made), is_residual
        self.blocks = nn.ModuleList(nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.is_residual else block(parts[-1]))
        joined: Tensor = self.leave(torch.cat(parts, 1))
        return joined


class _PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave, self.pool = _unit(width, width // 2), _unit(2 * width, width), nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        joined: Tensor = self.leave(torch.cat(parts, 1))
        return joined


def _stage(width: int, blocks: int) -> nn.Module:
    return nn.Sequential(_unit(width // 2, width, 3, 2), _Branching(width, width, blocks, is_residual=True))


def _heads(made: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(_unit(width, made, 3), _unit(made, made, 3), nn.Conv2d(made, made, 1)) for width in (64, 128, 256)
    )


class Detector(nn.Module):
    """The size and shape of the smallest YOLO models, without the decoding of boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_unit(3, 16, 3, 2), _stage(32, 1), _stage(64, 2))
        self.middle, self.coarse = _stage(128, 2), nn.Sequential(_stage(256, 1), _PoolPyramid(256))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.shrink = nn.ModuleList([_unit(64, 64, 3, 2), _unit(128, 128, 3, 2)])
        self.mix = nn.ModuleList(_Branching(*widths) for widths in ((384, 128), (192, 64), (192, 128), (384, 256)))
        self.boxes, self.classes = _heads(64), _heads(80)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.mix[0](torch.cat([self.enlarge(coarse), middle], 1))
        fine = self.mix[1](torch.cat([self.enlarge(middle), fine], 1))
        middle = self.mix[2](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.mix[3](torch.cat([self.shrink[1](middle), coarse], 1))
        scales = zip((fine, middle, coarse), self.boxes, self.classes, strict=True)
        return torch.cat([torch.cat([boxes(y), classes(y)], 1).flatten(2) for y, boxes, classes in scales], 2)


def _pair(given: int, made: int) -> nn.Module:
    return nn.Sequential(_unit(given, made, 3, 1, nn.ReLU), _unit(made, made, 3, 1, nn.ReLU))


class UNet(nn.Module):
    """Its levels go down by pooling, and up by transposed convolutions."""

    def __init__(self, widths: Sequence[int] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        *down, self.bottom = (_pair(given, made) for given, made in pairwise((3, *widths)))
        self.down = nn.ModuleList(down)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(_pair(2 * width, width) for width in widths[-2::-1])
        self.pool, self.head = nn.MaxPool2d(2), nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for block in self.down:
            skipped.append(block(x))
            x = self.pool(skipped[-1])
        x = self.bottom(x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), skipped.pop()], 1))
        scores: Tensor = self.head(x)
        return scores
