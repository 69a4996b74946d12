"""tt-fuse-sums: a sum of products is one product with more terms."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer

rules = Rules()


@rules.on(tt.SumOp)
def groups_of_products(b: Builder, op: tt.SumOp) -> SSAValue | None:
    """A sum of several `x.mT @ y` is one of their rows stacked. So it is for a key that several heads share."""
    reshape = private_producer(op.input, tt.ReshapeOp, op)
    product = private_producer(reshape.input, tt.MatmulOp, reshape) if reshape else None
    if product is None or list(op.dims) != [-3] or not product.transpose_a or product.transpose_b:
        return None
    *batch, group, rows, columns = shape_of(op.input)
    terms = shape_of(product.lhs)[-2]
    if shape_of(product.result)[-2:] != (rows, columns) or terms % tt.TILE_SIZE or rank_of(product.rhs) < 3:
        return None
    lhs, rhs = (b.reshape(x, (*batch, group * terms, shape_of(x)[-1])) for x in product.operands)
    return b.reshape(b.copy(product, lhs=lhs, rhs=rhs).result, shape_of(op.result))


@dataclass(frozen=True)
class FuseSums(TrainingPass):
    """In training, let a product do the sum over a batch of its results."""

    name = "tt-fuse-sums"
    rules = rules
