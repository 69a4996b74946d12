"""Converts between PyTorch's [N, C, ...] images and ttnn's [1, 1, pixels, C], with one row for each pixel."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.passes.rewrite.builder import Builder


def to_channels_last(rank: int) -> Shape:
    return 0, *range(2, rank), 1


def to_channels_first(rank: int) -> Shape:
    return 0, rank - 1, *range(1, rank - 1)


TO_CHANNELS_LAST, TO_CHANNELS_FIRST = to_channels_last(4), to_channels_first(4)


def to_rows(b: Builder, image: SSAValue) -> SSAValue:
    batch, channels, *sizes = shape_of(image)
    return b.reshape(b.permute(image, to_channels_last(rank_of(image))), (1, 1, batch * math.prod(sizes), channels))


def to_rows_by_image(b: Builder, image: SSAValue) -> SSAValue:
    """[batch, 1, pixels, channels]."""
    batch, channels, *sizes = shape_of(image)
    return b.reshape(b.permute(image, to_channels_last(rank_of(image))), (batch, 1, math.prod(sizes), channels))


def from_rows(b: Builder, rows: SSAValue, shape: Shape) -> SSAValue:
    batch, channels, *sizes = shape
    return b.permute(b.reshape(rows, (batch, *sizes, channels)), to_channels_first(len(shape)))
