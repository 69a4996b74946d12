"""tt-mask-in-softmax: softmax's kernel scales and masks attention's scores, which saves a pass over them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, rank_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, TrainingPass, private_producer

rules = Rules()


def _can_be_overwritten(value: SSAValue, user: Operation) -> bool:
    """Whether `value` is a product, or a reshape of one, that only `user` reads."""
    op = private_producer(value, tt.TtOp, user)
    if op is None or not value.has_one_use():
        return False
    return _can_be_overwritten(op.input, op) if isinstance(op, tt.ReshapeOp) else isinstance(op, tt.MatmulOp)


def _exact_scale(op: tt.ArithmeticOp) -> float | None:
    """The factor of the first term, if that is the op's only activation. The kernel would round all but 2**n."""
    if op.all_activations != op.input_tensor_a_activations or len(op.all_activations) > 1:
        return None
    name, _, number = (op.all_activations or ("times 1",))[0].partition(" ")
    return float(number) if name == "times" and math.frexp(float(number))[0] == 0.5 else None


@rules.on(tt.SoftmaxOp)
def masked_softmax(b: Builder, op: tt.SoftmaxOp) -> SSAValue | None:
    total, shape = private_producer(op.input, tt.AddOp, op), shape_of(op.result)
    if total is None or op.dim != -1 or len(shape) != 4 or len(total.operands) != 2:
        return None
    (batch, heads, queries, keys), (scores, mask) = shape, total.operands
    if queries != keys or keys % tt.TILE_SIZE or keys > tt.MOST_MASKED_KEYS or not b.has_kernel(tt.MaskedSoftmaxOp):
        return None
    if {dtype_of(x) for x in (scores, mask, op.result)} != {tt.DType.F32} or shape_of(scores) != shape:
        return None
    masks, *rest = (1,) * (4 - rank_of(mask)) + shape_of(mask)
    if rest != [1, keys, keys] or (scale := _exact_scale(total)) is None or not _can_be_overwritten(scores, total):
        return None
    by_mask = b.reshape(scores, (masks, batch * heads // masks, keys, keys))
    return b.reshape(b(tt.MaskedSoftmaxOp, by_mask, scale, b.with_rank(mask, 4)), shape)


@dataclass(frozen=True)
class MaskInSoftmax(TrainingPass):
    """In training, let softmax scale attention's scores and add their mask."""

    name = "tt-mask-in-softmax"
    rules = rules
