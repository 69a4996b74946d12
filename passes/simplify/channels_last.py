"""tt-keep-channels-last: do the work between two convolutions on channels-last data.

Conversion brackets each convolution and pooling with permutes. This pass pushes the closing permute
past the ops that follow, until it meets the next opening one and they cancel.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import Shape, rank_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.images import from_rows, to_channels_first, to_channels_last, to_rows, to_rows_by_image
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()


def _is_channels_last(value: SSAValue) -> bool:
    """Whether `value` is a channels-last image that has been permuted to PyTorch's order.

    With one dimension of pixels that is any transposition, so it counts only if it comes from ttnn's rows.
    """
    permute, rank = producer(value, tt.PermuteOp), rank_of(value)
    if permute is None or rank not in (3, 4, 5) or permute.dims != to_channels_first(rank):
        return False
    reshape = producer(permute.input, tt.ReshapeOp)
    return rank == 4 or (reshape is not None and shape_of(reshape.input)[1::2] == (1, shape_of(value)[1]))


def _channels_last(b: Builder, image: SSAValue) -> SSAValue:
    return b.permute(image, to_channels_last(rank_of(image)))


def _dim_in_channels_last(dim: int, rank: int) -> int:
    """Where a dimension, counted from the end, stands once the channels are last."""
    return to_channels_last(rank).index(dim + rank) - rank


def _has_all_pixels_or_one(operand: Shape, result: Shape) -> bool:
    return operand[2:] == result[2:] or math.prod(operand[2:]) == 1


@rules.on(tt.ElementwiseOp, tt.TypecastOp)
def elementwise(b: Builder, op: tt.TtOp) -> SSAValue | None:
    shape = shape_of(op.result)
    if not any(_is_channels_last(value) and shape_of(value) == shape for value in op.operands):
        return None
    shapes = [(1,) * (len(shape) - rank_of(value)) + shape_of(value) for value in op.operands]
    if all((x[0], x[2:]) == (shape[0], shape[2:]) or x[0] * math.prod(x[2:]) == 1 for x in shapes):
        arranged = to_rows  # With one row for each pixel, an operand can broadcast over all pixels or over none.
    elif all(_has_all_pixels_or_one(x, shape) for x in shapes):
        arranged = to_rows_by_image
    else:
        arranged = _channels_last

    def convert(leaf: Any) -> Any:
        return arranged(b, b.with_rank(leaf, len(shape))) if isinstance(leaf, SSAValue) else leaf

    arguments = {name: map_leaves(convert, value) for name, value in op.arguments.items()}
    return from_rows(b, b.copy(op, **arguments).result, shape)


@rules.on(tt.ReshapeOp)
def reshape(b: Builder, op: tt.ReshapeOp) -> SSAValue | None:
    """One that only regroups each image's pixels, as on the way to tokens or to a 1-D convolution, moves no row."""
    if not _is_channels_last(op.input) or len(op.shape) not in (3, 4, 5) or op.shape[:2] != shape_of(op.input)[:2]:
        return None
    return from_rows(b, to_rows(b, op.input), op.shape)


@rules.on(tt.ConcatOp)
def concat(b: Builder, op: tt.ConcatOp) -> SSAValue | None:
    if not any(map(_is_channels_last, op.inputs)):
        return None
    dim = _dim_in_channels_last(op.dim, rank_of(op.result))
    arranged = to_rows if dim == -1 else _channels_last
    return from_rows(b, b.concat([arranged(b, image) for image in op.inputs], dim), shape_of(op.result))


@rules.on(tt.ReductionOp)
def reduction(b: Builder, op: tt.ReductionOp) -> SSAValue | None:
    if not _is_channels_last(op.input):
        return None
    rank = rank_of(op.input)
    dims = sorted(_dim_in_channels_last(dim, rank) for dim in op.dims)
    if set(op.dims) == {dim for dim in range(2 - rank, 0) if shape_of(op.input)[dim] > 1}:
        reduced = b.copy(op, input=to_rows_by_image(b, op.input), dims=[-2])
    else:
        reduced = b.copy(op, input=to_rows(b, op.input) if dims == [-1] else _channels_last(b, op.input), dims=dims)
    return from_rows(b, reduced.result, shape_of(op.result))


@rules.on(tt.SliceOp)
def slice_(b: Builder, op: tt.SliceOp) -> SSAValue | None:
    if not _is_channels_last(op.input):
        return None
    rank = rank_of(op.input)
    if op.resized_dims(op.result) == [1 - rank]:
        part = b.slice(to_rows(b, op.input), -1, op.starts[1], op.ends[1], op.steps[1])
    else:
        bounds = ([given[dim] for dim in to_channels_last(rank)] for given in (op.starts, op.ends, op.steps))
        part = b(tt.SliceOp, _channels_last(b, op.input), *bounds)
    return from_rows(b, part, shape_of(op.result))


@rules.on(tt.PadOp)
def pad(b: Builder, op: tt.PadOp) -> SSAValue | None:
    rank = rank_of(op.input)
    if not _is_channels_last(op.input) or rank > 4:
        return None
    padding = [op.full_padding[dim] for dim in to_channels_last(rank)[-3:]]
    return from_rows(b, b(tt.PadOp, _channels_last(b, op.input), padding), shape_of(op.result))


@rules.on(tt.PermuteOp)
def spread_over_pixels(b: Builder, op: tt.PermuteOp) -> SSAValue | None:
    """The gradient of a mean repeats one pixel, which is best done with the channels last already."""
    repeat = producer(op.input, tt.RepeatOp)
    if repeat is None or rank_of(op.input) != 4 or op.dims != to_channels_last(4):
        return None
    batch, channels, *sizes = shape_of(op.input)
    if shape_of(repeat.input) != (batch, channels, 1, 1):
        return None
    pixel = b.reshape(repeat.input, (batch, 1, 1, channels))
    return b.reshape(b.expand(pixel, (batch, 1, math.prod(sizes), channels)), shape_of(op.result))


@dataclass(frozen=True)
class KeepChannelsLast(RulePass):
    """Cancel the permutes between convolutions."""

    name = "tt-keep-channels-last"
    rules = rules
