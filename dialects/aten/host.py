"""The two ways in which an aten op stays in PyTorch. Conversion leaves none without one of these attributes.

%t = aten.t(%weight) {once} : tensor<3x2xf32>
%y = aten.lgamma(%x) {fallback = "ttc has no lowering for aten.lgamma"} : tensor<4xf32>
"""

from __future__ import annotations

from xdsl.ir import OpResult, SSAValue

from ttc.dialects.module import weight_name

ONCE = "once"  # The op depends on weights alone, so PyTorch computes it when they are uploaded.
FALLBACK = "fallback"  # PyTorch computes the op on each call, for the reason given.


def is_host_constant(value: SSAValue) -> bool:
    """Whether a torch tensor is a weight, or is computed once from weights."""
    if isinstance(value, OpResult):
        return ONCE in value.op.attributes
    return weight_name(value) is not None
