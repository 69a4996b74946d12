"""Rearranges a convolution's filters on the device, where they lie while they are trained.

There they are a matrix, with a row for each input channel of each tap and a column for each filter. Each function takes
and gives PyTorch's [out, in, *window], and the permutes between the two forms cancel.
"""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.look_ups import look_up
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.rewrite.tables import Table


def by_taps(b: Lowering, weight: Value) -> Value:
    """The filters as [taps, in, out]."""
    filters, channels, *kernel = shape_of(weight)
    return b.reshape(b.permute(weight, (*range(2, rank_of(weight)), 1, 0)), (math.prod(kernel), channels, filters))


def from_taps(b: Lowering, taps: Value, shape: Shape) -> Value:
    """Undo `by_taps`, for filters of this shape."""
    filters, channels, *kernel = shape
    rank = len(shape)
    return b.permute(b.reshape(taps, (*kernel, channels, filters)), (rank - 1, rank - 2, *range(rank - 2)))


def mirrored(b: Lowering, weight: Value) -> Value:
    """The filters of the transposed convolution: the taps are reversed, and the two kinds of channel change places."""
    filters, channels, *kernel = shape_of(weight)
    taps = math.prod(kernel)
    rows = Table.arange(b, taps, 0, 2) * -channels + Table.arange(b, channels, 1, 2) + (taps - 1) * channels
    matrix = b.reshape(by_taps(b, weight), (taps * channels, filters))
    reversed_taps = look_up(b, matrix, rows, None, exact=False)
    return from_taps(b, b.permute(reversed_taps, (0, 2, 1)), (channels, filters, *kernel))


def _same_group(b: Lowering, groups: int, filters: int, shape: Shape, dtype: str) -> Value:
    """Whether each filter belongs to each group: [groups, filters], uploaded in this shape."""
    group_of_filter = Table.arange(b, filters, 1, 2) // (filters // groups)
    return (group_of_filter - Table.arange(b, groups, 0, 2)).in_range(1).upload(shape, dtype)


def ungrouped(b: Lowering, weight: Value, groups: int) -> Value:
    """Filters over all the channels, with zeros for those of the other groups."""
    if groups == 1:
        return weight
    filters, channels, *kernel = shape_of(weight)
    taps = by_taps(b, weight)
    mask_shape: Shape = (groups, filters)
    if channels > 1:
        taps, mask_shape = b.reshape(taps, (math.prod(kernel), 1, channels, filters)), (groups, 1, filters)
    spread = b(tt.MultiplyOp, taps, _same_group(b, groups, filters, mask_shape, dtype_of(weight)))
    return from_taps(b, spread, (filters, groups * channels, *kernel))


def tap_selectors(b: Lowering, channels: int, kernel: Shape) -> Value:
    """Constant filters that each copy one channel of one tap, in the order of the matrix's rows."""
    taps = math.prod(kernel)
    row = Table.arange(b, taps, 2, 3) * channels + Table.arange(b, channels, 1, 3)
    is_selected = (Table.arange(b, taps * channels, 0, 3) - row).in_range(1)
    return is_selected.upload((taps * channels, channels, *kernel), b.dtype)
