"""Along which dimensions each op can be split, written as in an einsum.

Dimensions with one label go together. One with none must be whole. A label that the result lacks is summed over.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import singledispatch

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of

Labels = tuple[Hashable | None, ...]
Signature = tuple[list[Labels], Labels]  # Each operand's, and the results'.


def _from_the_end(value: SSAValue, whole: Collection[int] = ()) -> Labels:
    return tuple(None if dim in whole else dim for dim in range(-rank_of(value), 0))


def _aligned(op: tt.TtOp, *whole: int) -> Signature:
    return [_from_the_end(value, whole) for value in op.operands], _from_the_end(op.results[0], whole)


@singledispatch
def signature(op: tt.TtOp) -> Signature:
    """An op that is not listed here runs whole on each chip."""
    return _aligned(op, *range(-max(map(rank_of, (*op.operands, *op.results))), 0))


@signature.register
def _each_element(op: tt.ElementwiseOp | tt.TypecastOp | tt.ToLayoutOp) -> Signature:
    return _aligned(op)


@signature.register
def _along_one(
    op: tt.SoftmaxOp | tt.CumulativeOp | tt.ArgmaxOp | tt.ConcatOp | tt.NarrowOp | tt.ScatterOp,
) -> Signature:
    return _aligned(op, op.dim)


@signature.register
def _along_rows(op: tt.NormOp | tt.SortOp | tt.SoftmaxGradientOp) -> Signature:
    return _aligned(op, -1)


@signature.register
def _attention(op: tt.AttentionOp) -> Signature:
    return _aligned(op, -2, -1)


def _resized(op: tt.TtOp, other: SSAValue) -> list[int]:
    return [dim for dim in range(-rank_of(other), 0) if shape_of(op.operands[0])[dim] != shape_of(other)[dim]]


@signature.register
def _where_the_size_stays(op: tt.SliceOp | tt.RepeatOp | tt.PadOp | tt.ReductionOp) -> Signature:
    operands, result = _aligned(op, *_resized(op, op.result))
    return [_from_the_end(op.input)] if isinstance(op, tt.SumOp | tt.MeanOp) else operands, result


@signature.register
def _permute(op: tt.PermuteOp) -> Signature:
    return [tuple(range(len(op.dims)))], op.dims


@signature.register
def _gather(op: tt.GatherOp) -> Signature:
    narrower = set(_resized(op, op.index)) - {op.dim}
    index = _from_the_end(op.index, narrower)
    return [_from_the_end(op.input, {op.dim, *narrower}), index], index


@signature.register
def _embedding(op: tt.EmbeddingOp) -> Signature:
    index = _from_the_end(op.index)
    return [index, (None, "columns")], (*index, "columns")


@signature.register
def _product(op: tt.MatmulOp | tt.LinearOp) -> Signature:
    rows, batch = _from_the_end(op.operands[0])[:-1], _from_the_end(op.operands[1])[:-2]
    terms = None if op.arguments.get("activation") else "terms"
    return [(*rows, terms), (*batch, terms, "columns"), ("columns",)][: len(op.operands)], (*rows, "columns")


@signature.register
def _window(op: tt.Conv2dOp | tt.PoolOp) -> Signature:
    images = (None, None, "images", None)
    return [images, *((None,) * rank_of(value) for value in op.operands[1:])], images
