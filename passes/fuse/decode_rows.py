"""The rules of `tt-fuse-decode` for the ops around attention, where each sequence has a single row.

They put the rows of a batch into shared tiles, and drop the casts around the norms.
"""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.passes.analysis.constants import is_constant
from ttc.passes.fuse.neighbors import norm_in_bfloat16
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, private_producer

rules = Rules()

rules.on(tt.TypecastOp)(norm_in_bfloat16)  # Now, before a reshape to heads comes between a cast and its norm.


@rules.on(tt.TypecastOp)
def round_the_gain(b: Builder, op: tt.TypecastOp) -> SSAValue | None:
    """Some models apply a norm's weight before they cast back. In bfloat16, as others have it, it needs no cast."""
    product = private_producer(op.input, tt.MultiplyOp, op)
    if product is None or len(product.operands) != 2 or op.dtype != tt.DType.BF16:
        return None
    for normed, gain in (product.operands, product.operands[::-1]):
        norm = private_producer(normed, tt.NormOp, product)
        widened = producer(norm.input, tt.TypecastOp) if norm else None
        if widened and dtype_of(widened.input) == op.dtype and is_constant(gain):
            return b(tt.MultiplyOp, b.cast(normed, op.dtype), b.cast(gain, op.dtype))
    return None


def _packed(shape: Shape) -> Shape:
    """The shape with its ones in front. In [batch, 1, width], each row would have a row of tiles to itself."""
    return (*sorted(shape[:-1], key=lambda size: size > 1), *shape[-1:])


def _wastes_tiles(value: SSAValue) -> bool:
    shape = shape_of(value)
    return shape[-2:-1] == (1,) and math.prod(shape[:-1]) > 1


def _comes_packed(value: SSAValue) -> bool:
    reshape = producer(value, tt.ReshapeOp)
    return reshape is not None and not _wastes_tiles(reshape.input)


def _goes_packed(value: SSAValue) -> bool:
    users = (use.operation for use in value.uses)
    return all(isinstance(op, tt.ReshapeOp) and op.shape == _packed(shape_of(value)) for op in users)


@rules.on(tt.LinearOp, tt.NormOp, tt.ElementwiseOp, tt.TypecastOp)
def pack_rows(b: Builder, op: tt.TtOp) -> SSAValue | None:
    """Products and norms start it, and elementwise ops follow."""
    leading = shape_of(op.result)[:-1]
    rows = op.operands[:1] if isinstance(op, tt.LinearOp) else list(filter(_wastes_tiles, op.operands))
    others = (x for x in op.operands if x not in rows and not isinstance(op, tt.LinearOp))
    if not _wastes_tiles(op.result) or any(shape_of(x)[:-1] != leading for x in rows):
        return None
    if any(math.prod(shape_of(x)[:-1]) > 1 for x in others):
        return None
    if not (isinstance(op, tt.LinearOp | tt.NormOp) or any(map(_comes_packed, rows)) or _goes_packed(op.result)):
        return None

    packed = b.copy_with_operands(op, lambda x: b.reshape(x, _packed(shape_of(x))) if x in rows else x)
    return b.reshape(packed.result, shape_of(op.result))


@rules.on(tt.SliceOp)
def pack_columns(b: Builder, op: tt.SliceOp) -> SSAValue | None:
    shape = shape_of(op.input)
    if not _wastes_tiles(op.input) or not _comes_packed(op.input) or shape_of(op.result)[:-1] != shape[:-1]:
        return None
    columns = b.slice(b.reshape(op.input, _packed(shape)), -1, op.starts[-1], op.ends[-1], op.steps[-1])
    return b.reshape(columns, shape_of(op.result))
