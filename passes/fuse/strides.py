"""tt-fold-strides: a strided convolution of few channels takes each block of pixels as one pixel of more channels.

ttnn moves an image pixel by pixel. So three channels cost almost what twelve do, and a stride of two leaves a quarter
of the pixels. Tenstorrent's own ResNet folds its stem in this way.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import ceil_div, dtype_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.images import TO_CHANNELS_LAST
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()

_FEWEST_PIXELS = 256  # For each core. With fewer, the second permute costs more than it saves.


def _folded_image(b: Builder, image: SSAValue, down: int, across: int) -> SSAValue:
    """The new channels are in the order: column, channel, row. Two permutes keep the rows long until the last."""
    batch, channels, height, width = shape_of(image)
    rows, columns, depth = height // down, width // across, across * channels * down
    by_columns = b.permute(b.reshape(image, (batch, channels, rows, down, width)), (0, 4, 1, 3, 2))
    by_rows = b.permute(b.reshape(by_columns, (batch, columns, depth, rows)), (0, 3, 1, 2))
    return b.reshape(by_rows, (1, 1, batch * rows * columns, depth))


def _folded_weight(b: Builder, op: tt.Conv2dOp, shifts: list[int], window: list[int]) -> SSAValue:
    """The window, moved by `shifts` within the larger one that whole blocks make."""
    upload, (down, across), dtype = op.weight_tensor.owner, op.stride, dtype_of(op.weight_tensor)
    filters, channels, height, width = shape_of(op.weight_tensor)
    tall, wide = window[0] * down, window[1] * across
    sides = (shifts[1], wide - width - shifts[1], shifts[0], tall - height - shifts[0])
    host = b.once("reshape", upload.shape, dtype_of(upload.input), upload.input, upload.shape)
    host = b.once("constant_pad_nd", (filters, channels, tall, wide), dtype_of(host), host, sides)
    blocks = b(tt.FromTorchOp, host, (filters, channels, window[0], down, window[1], across), dtype)
    return b.reshape(b.permute(blocks, (0, 5, 1, 3, 2, 4)), (filters, across * channels * down, *window))


@rules.on(tt.Conv2dOp)
def fold(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    reshape = producer(op.input_tensor, tt.ReshapeOp)
    permute = producer(reshape.input, tt.PermuteOp) if reshape else None
    size, block = (op.input_height, op.input_width), math.prod(op.stride)
    if permute is None or permute.dims != TO_CHANNELS_LAST or shape_of(permute.input)[1:] != (op.in_channels, *size):
        return None
    is_plain = op.groups == 1 and set(op.dilation) == {1} and len(op.padding) == 2 and is_constant(op.weight_tensor)
    is_large = op.batch_size * math.prod(size) >= _FEWEST_PIXELS * b.target.cores
    if not is_plain or not is_large or min(op.stride) == 1 or op.in_channels * block > tt.TILE_SIZE:
        return None
    shifts, window = [], []
    padding: list[int] = []
    for pixels, taps, step, border in zip(size, op.kernel_size, op.stride, op.padding, strict=True):
        shifts.append(-border % step)
        window.append(ceil_div(shifts[-1] + taps, step))
        before, results = ceil_div(border, step), (pixels + 2 * border - taps) // step + 1
        padding += (before, results + window[-1] - 1 - before - pixels // step)
        if pixels % step or taps <= step or padding[-1] < 0:
            return None
    return b.copy(
        op,
        input_tensor=_folded_image(b, permute.input, *op.stride),
        weight_tensor=_folded_weight(b, op, shifts, window),
        in_channels=op.in_channels * block,
        input_height=size[0] // op.stride[0],
        input_width=size[1] // op.stride[1],
        kernel_size=window,
        stride=(1, 1),
        padding=padding,
    ).result


@dataclass(frozen=True)
class FoldStrides(RulePass):
    """Fold the stride of a convolution of few channels into those channels."""

    name = "tt-fold-strides"
    rules = rules
