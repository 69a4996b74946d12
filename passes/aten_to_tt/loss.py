"""Negative log likelihood, which is also the second half of cross entropy."""

from __future__ import annotations

import math

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce

_REDUCTIONS = ("none", "mean", "sum")


def _by_gather(b: Lowering, scores: Value, target: Value, weight: Value | None, reduction: str, ignored: int) -> Value:
    """The loss without ttnn's kernel: gather the score of each row's target, and negate it."""
    count, _ = shape_of(scores)
    target = b.reshape(target, (count, 1))
    counted = b(tt.NeOp, target, ignored)
    index = b(tt.MultiplyOp, target, counted)  # An ignored target may be out of range, so it reads class 0.
    losses = b(tt.NegOp, b(tt.GatherOp, scores, -1, index))
    weights = b.promote(counted)
    if weight is not None:
        picked = b(tt.GatherOp, b.with_rank(weight, 2), -1, b.reshape(index, (1, count)))
        weights = b(tt.MultiplyOp, weights, b.reshape(picked, (count, 1)))
        losses = b(tt.MultiplyOp, losses, weights)
    losses = b(tt.WhereOp, counted, losses, 0.0)
    if reduction == "none":
        return losses
    total = reduce(tt.SumOp, b, losses)
    return total if reduction == "sum" else b(tt.DivideOp, total, reduce(tt.SumOp, b, weights))


@lowers("nll_loss_nd", "nll_loss")
def nll_loss(b: Lowering, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int) -> Value:
    x = b.move_dim(b.with_rank(x, 2), 1, -1)
    count, classes = math.prod(shape_of(target)), shape_of(x)[-1]
    ignored = b.promote(ignored, tt.DType.I32)
    b.check_indices(target, 0, classes, ignored)
    scores, target = b.reshape(x, (count, classes)), b.reshape(target, (count,))
    name = _REDUCTIONS[reduction]
    if dtype_of(scores) != tt.DType.BF16:  # The kernel reads 16 bits of each score.
        return _by_gather(b, scores, target, weight, name, ignored)
    # For a mean, the kernel needs a tensor to write the total weight into.
    divisor = b(tt.EmptyOp, (1,), dtype=tt.DType.BF16) if name == "mean" else None
    return b(tt.NllLossOp, scores, target, name, weight_tensor=weight, divisor_tensor=divisor, ignore_index=ignored)
