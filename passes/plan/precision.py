"""tt-compress-weights: keep the weights of matrix products and convolutions as bfloat8."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.aten.host import is_host_constant
from ttc.dialects.call import producer
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()


def _constant_upload(value: SSAValue) -> tt.FromTorchOp | None:
    upload = producer(value, tt.FromTorchOp)
    return upload if upload and upload.dtype == tt.DType.BF16 and is_host_constant(upload.input) else None


@rules.on(tt.ProductOp)
def product(b: Builder, op: tt.ProductOp) -> SSAValue | None:
    needs, weight = list(op.tensors())[1]  # The right-hand factor.
    if (upload := _constant_upload(weight)) is None:
        return None
    return b.copy(op, **{needs.name: b.copy(upload, dtype=tt.DType.BF8).result}).result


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
