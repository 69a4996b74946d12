"""Converts between PyTorch's [N, C, H, W] images and ttnn's [1, 1, N * H * W, C], with one row for each pixel."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ttc.dialects.tensors import Shape, shape_of
from ttc.passes.rewrite.builder import Builder

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def to_rows(b: Builder, image: SSAValue) -> SSAValue:
    batch, channels, height, width = shape_of(image)
    return b.reshape(b.permute(image, TO_CHANNELS_LAST), (1, 1, batch * height * width, channels))


def from_rows(b: Builder, rows: SSAValue, shape: Shape) -> SSAValue:
    batch, channels, height, width = shape
    return b.permute(b.reshape(rows, (batch, height, width, channels)), TO_CHANNELS_FIRST)
