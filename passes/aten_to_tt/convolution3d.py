"""Convolution of volumes: ttnn's kernel, or a sum of convolutions of the frames."""

from __future__ import annotations

import math
from collections.abc import Callable

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, is_float, shape_of, with_size
from ttc.passes.aten_to_tt.filters import by_taps
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.windows import Sizes, Window
from ttc.passes.rewrite.images import from_rows, to_rows

# From images, a weight, a bias and the result's shape, to the result.
Convolve = Callable[[Value, Value, Value | None, Shape], Value]


def _in_whole_tiles(b: Lowering, x: Value, dim: int) -> Value:
    spare = -shape_of(x)[dim] % tt.TILE_SIZE
    return b.concat([x, b.full(with_size(shape_of(x), dim, spare), 0.0, b.dtype)], dim) if spare else x


def kernel_block(b: Lowering, channels: int, kernel: Sizes) -> int | None:
    """How many channels each core of ttnn's kernel would take, or None if the kernel cannot serve."""
    if not is_float(b.dtype) or not b.has_kernel(tt.Conv3dOp):
        return None
    return tt.channels_per_core(tt.whole_tiles(channels), math.prod(kernel), b.dtype, b.target)


def by_kernel(b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window) -> Value:
    """ttnn's kernel, for one group that has a `kernel_block`. It takes images and signals as thin volumes."""
    (batch, channels, *size), (filters, _, *kernel) = shape_of(x), shape_of(weight)
    block, padded, taps = kernel_block(b, channels, kernel), tt.whole_tiles(channels), math.prod(kernel)
    assert block is not None

    def of_volume(values: Sizes, neutral: int) -> Sizes:
        return (neutral,) * (3 - len(values)) + tuple(values)

    matrix = _in_whole_tiles(b, by_taps(b, weight), -2)
    if block < padded:
        matrix = b.permute(b.reshape(matrix, (taps, padded // block, block, filters)), (1, 0, 2, 3))
    rows = to_rows(b, x)
    rows = b(
        tt.Conv3dOp,
        input_tensor=b(tt.PadOp, rows, [(0, padded - channels)]) if padded > channels else rows,
        weight_tensor=_in_whole_tiles(b, b.reshape(matrix, (taps * padded, filters)), -1),
        bias_tensor=None if bias is None else _in_whole_tiles(b, b.reshape(bias, (1, filters)), -1),
        batch_size=batch,
        input_size=of_volume(size, 1),
        kernel_size=of_volume(kernel, 1),
        stride=of_volume(window.stride, 1),
        padding=of_volume(window.padding, 0),
        dilation=of_volume(window.dilation, 1),
        in_block=block,
    )
    return from_rows(b, b.slice(rows, -1, 0, filters), shape)


def by_frames(
    b: Lowering, x: Value, weight: Value, bias: Value | None, shape: Shape, window: Window, convolve: Convolve
) -> Value:
    """Each tap in depth convolves the frames that it reads. With few channels, several taps' frames are one image."""
    (batch, channels, _, *size), (filters, group_size, taps, *kernel) = shape_of(x), shape_of(weight)
    (step, border, gap), (_, _, frames, *result_size) = (values[0] for values in window), shape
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
    return from_rows(b, total, shape)
