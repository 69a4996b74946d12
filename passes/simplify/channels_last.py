"""tt-keep-channels-last: do the work between two convolutions on channels-last data.

Conversion brackets each convolution and pooling with permutes. This pass pushes the closing permute
past the ops that follow, until it meets the next opening one and they cancel.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.images import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, from_rows, to_rows
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()


def _is_channels_last(value: SSAValue) -> bool:
    """Whether `value` is a channels-last image that has been permuted to PyTorch's order."""
    permute = producer(value, tt.PermuteOp)
    return permute is not None and permute.dims == TO_CHANNELS_FIRST


def _dim_in_channels_last(dim: int) -> int:
    """Where a dimension, counted from the end, stands once the channels are last."""
    return TO_CHANNELS_LAST.index(dim + 4) - 4


@rules.on(tt.ElementwiseOp, tt.TypecastOp)
def elementwise(b: Builder, op: tt.TtOp) -> SSAValue | None:
    shape = shape_of(op.result)
    if not any(_is_channels_last(value) and shape_of(value) == shape for value in op.operands):
        return None
    # With one row for each pixel, an operand can broadcast over all pixels or over none.
    row_shapes = (shape, (1, shape[1], 1, 1), (1, 1, 1, 1))
    in_rows = all((1,) * (4 - rank_of(value)) + shape_of(value) in row_shapes for value in op.operands)

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, SSAValue):
            return leaf
        image = b.with_rank(leaf, 4)
        return to_rows(b, image) if in_rows else b.permute(image, TO_CHANNELS_LAST)

    arguments = {name: map_leaves(convert, value) for name, value in op.arguments.items()}
    return from_rows(b, b.copy(op, **arguments).result, shape)


@rules.on(tt.ConcatOp)
def concat(b: Builder, op: tt.ConcatOp) -> SSAValue | None:
    if not any(map(_is_channels_last, op.inputs)):
        return None
    if _dim_in_channels_last(op.dim) == -1:
        joined = b.concat([to_rows(b, image) for image in op.inputs], -1)
    else:
        joined = b.concat([b.permute(image, TO_CHANNELS_LAST) for image in op.inputs], _dim_in_channels_last(op.dim))
    return from_rows(b, joined, shape_of(op.result))


@rules.on(tt.ReductionOp)
def reduction(b: Builder, op: tt.ReductionOp) -> SSAValue | None:
    if not _is_channels_last(op.input):
        return None
    batch, channels, height, width = shape_of(op.input)
    pixel_dims = {dim for dim in (-2, -1) if shape_of(op.input)[dim] > 1}
    if set(op.dims) == pixel_dims:  # Reducing over all the pixels of an image is reducing over its rows.
        images = b.reshape(to_rows(b, op.input), (batch, 1, height * width, channels))
        return from_rows(b, b.copy(op, input=images, dims=[-2]).result, shape_of(op.result))
    reduced = b.copy(op, input=b.permute(op.input, TO_CHANNELS_LAST), dims=sorted(map(_dim_in_channels_last, op.dims)))
    return from_rows(b, reduced.result, shape_of(op.result))


@rules.on(tt.SliceOp)
def slice_(b: Builder, op: tt.SliceOp) -> SSAValue | None:
    if not _is_channels_last(op.input):
        return None
    bounds = ([given[dim] for dim in TO_CHANNELS_LAST] for given in (op.starts, op.ends, op.steps))
    return from_rows(b, b(tt.SliceOp, b.permute(op.input, TO_CHANNELS_LAST), *bounds), shape_of(op.result))


@rules.on(tt.PadOp)
def pad(b: Builder, op: tt.PadOp) -> SSAValue | None:
    if not _is_channels_last(op.input):
        return None
    padding = [op.full_padding[dim] for dim in TO_CHANNELS_LAST[1:]]
    return from_rows(b, b(tt.PadOp, b.permute(op.input, TO_CHANNELS_LAST), padding), shape_of(op.result))


@dataclass(frozen=True)
class KeepChannelsLast(RulePass):
    """Cancel the permutes between convolutions."""

    name = "tt-keep-channels-last"
    rules = rules
