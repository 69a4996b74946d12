"""tt-compress-weights and tt-compress-feed-forward: keep weights as block floats."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import producer
from ttc.dialects.tensors import shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

_BY_ELEMENT = (tt.ElementwiseOp, tt.TypecastOp)

rules, feed_forward_rules = Rules(), Rules()


def _constant_upload(value: SSAValue) -> tt.FromTorchOp | None:
    upload = producer(value, tt.FromTorchOp)
    return upload if upload and upload.dtype == tt.DType.BF16 and is_host_constant(upload.input) else None


def _with_weight_as(b: Builder, op: tt.ProductOp, dtype: tt.DType) -> SSAValue | None:
    needs, weight = list(op.tensors())[1]  # The right-hand factor.
    if (upload := _constant_upload(weight)) is None:
        return None
    return b.copy(op, **{needs.name: b.copy(upload, dtype=dtype).result}).result


@rules.on(tt.ProductOp)
def product(b: Builder, op: tt.ProductOp) -> SSAValue | None:
    return _with_weight_as(b, op, tt.DType.BF8)


@rules.on(tt.Conv2dOp)
def convolution(b: Builder, op: tt.Conv2dOp) -> SSAValue | None:
    """Only note the dtype here: a convolution's weights are cast after they have been prepared."""
    if op.weights_dtype or not _constant_upload(op.weight_tensor):
        return None
    return b.copy(op, weights_dtype=tt.DType.BF8).result


@dataclass(frozen=True)
class CompressWeights(RulePass):
    """Keep the weights of matrix products and convolutions as bfloat8."""

    name = "tt-compress-weights"
    rules = rules


def _opens_feed_forward(op: tt.ProductOp) -> bool:
    """Whether it widens the rows, and they only go through an activation or a gate to products that narrow them again.

    Stacked experts are wide together, so each may be narrow.
    """
    width, hidden = shape_of(op.operands[1])[-2:]
    if hidden <= width and not op.is_batched:
        return False
    is_activated, is_closed = bool(op.arguments.get("activation")), False
    values, seen = [op.result], set()
    while values:
        for use in values.pop().uses:
            user = use.operation
            if isinstance(user, tt.ProductOp):
                if use.index != 0 or not _constant_upload(user.operands[1]) or shape_of(user.result)[-1] != width:
                    return False
                is_closed = True
            elif not isinstance(user, tt.TtOp) or not (user.only_moves or isinstance(user, _BY_ELEMENT)):
                return False
            elif user not in seen:
                seen.add(user)
                values += user.results
                is_activated |= isinstance(user, tt.ElementwiseOp)
    return is_activated and is_closed


@feed_forward_rules.on(tt.ProductOp)
def widening_product(b: Builder, op: tt.ProductOp) -> SSAValue | None:
    return _with_weight_as(b, op, tt.DType.BF4) if _opens_feed_forward(op) else None


@dataclass(frozen=True)
class CompressFeedForward(RulePass):
    """Keep as bfloat4 the weights with which a feed-forward block begins, as Tenstorrent's language models do."""

    name = "tt-compress-feed-forward"
    rules = feed_forward_rules
