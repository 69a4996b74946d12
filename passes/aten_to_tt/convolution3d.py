"""Convolution of volumes: ttnn's kernel, or a sum of convolutions of the frames."""

from __future__ import annotations

import math
from collections.abc import Callable

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.windows import Sizes
from ttc.passes.rewrite.images import from_rows, to_rows

Window = tuple[Sizes, Sizes, Sizes]  # The stride, the padding and the dilation.
# From images, a weight, a bias and the result's shape, to the result.
Convolve = Callable[[Value, Value, Value | None, Shape], Value]


def by_kernel(b: Lowering, x: Value, weight: Value, bias: Value | None, window: Window) -> Value | None:
    """ttnn's kernel, for one group of channels that fill whole tiles."""
    stride, padding, dilation = window
    (batch, channels, *size), (filters, _, *kernel) = shape_of(x), shape_of(weight)
    taps = math.prod(kernel)
    block = tt.channels_per_core(channels, taps, b.dtype, b.target)
    if block is None or set(dilation) != {1} or not b.has_kernel(tt.Conv3dOp):
        return None

    def in_whole_tiles(columns: Value) -> Value:
        spare = -filters % tt.TILE_SIZE
        return b.concat([columns, b.full((shape_of(columns)[0], spare), 0.0, b.dtype)], -1) if spare else columns

    by_blocks = b.permute(b.reshape(weight, (filters, channels // block, block, taps)), (1, 3, 2, 0))
    rows = b(
        tt.Conv3dOp,
        input_tensor=to_rows(b, x),
        weight_tensor=in_whole_tiles(b.reshape(by_blocks, (taps * channels, filters))),
        bias_tensor=None if bias is None else in_whole_tiles(b.reshape(bias, (1, filters))),
        batch_size=batch,
        input_size=size,
        kernel_size=kernel,
        stride=stride,
        padding=padding,
        in_block=block,
    )
    return from_rows(b, b.slice(rows, -1, 0, filters), b.shape)


def by_frames(b: Lowering, x: Value, weight: Value, bias: Value | None, window: Window, convolve: Convolve) -> Value:
    """Each tap in depth convolves the frames that it reads. With few channels, several taps' frames are one image."""
    (batch, channels, _, *size), (filters, group_size, taps, *kernel) = shape_of(x), shape_of(weight)
    (step, border, gap), (_, _, frames, *result_size) = (values[0] for values in window), b.shape
    together = max(tt.TILE_SIZE // channels, 1) if group_size == channels else 1
    # Rows of a few channels move slowly, so those stay first until they have been joined.
    if together > 1:
        depth_second = b.reshape(x, (batch * channels, shape_of(x)[2], *size))
    else:
        depth_second = b.reshape(to_rows(b, x), (batch, shape_of(x)[2], math.prod(size), channels))
    if border:
        depth_second = b(tt.PadOp, depth_second, [(border, border), (0, 0), (0, 0)])

    def images(chosen: range) -> Value:
        parts = [b.slice(depth_second, 1, tap * gap, tap * gap + (frames - 1) * step + 1, step) for tap in chosen]
        if together == 1:
            return from_rows(b, parts[0], (batch * frames, channels, *size))
        joined = b.concat([b.reshape(part, (batch, channels, frames, *size)) for part in parts], 1)
        return from_rows(b, to_rows(b, joined), (batch * frames, len(chosen) * channels, *size))

    total = None
    for first in range(0, taps, together):
        chosen = range(first, min(first + together, taps))
        by_tap = b.permute(b.slice(weight, 2, chosen.start, chosen.stop), (0, 2, 1, 3, 4))
        part = b.reshape(by_tap, (filters, len(chosen) * group_size, *kernel))
        term = to_rows(
            b, convolve(images(chosen), part, None if total else bias, (batch * frames, filters, *result_size))
        )
        total = b(tt.AddOp, total, term) if total else term
    assert total is not None
    return from_rows(b, total, b.shape)
