"""tt-prepare-convolutions: arrange each convolution's weights in an op of their own, which can then run once."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite


@dataclass(frozen=True)
class PrepareConvolutions(ModulePass):
    """Split off the preparation of each convolution's weights, for the way in which it is sharded or sliced."""

    name = "tt-prepare-convolutions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules, rejections = Rules(), tt.Rejections(op)

        @rules.on(tt.Conv2dOp)
        def prepare(b: Builder, conv: tt.Conv2dOp) -> SSAValue | None:
            if conv.is_prepared:
                return None
            conv.configure(rejections.config_for(conv))  # It has no config yet if this pass is run alone.
            shared = {name: conv.argument(name) for name in tt.PrepareConvOp.parameters.keys() & conv.parameters.keys()}
            shared["input_layout"] = tt.spec_of(conv.input_tensor).layout
            shared["input_dtype"] = tt.DType.BF8 if dtype_of(conv.input_tensor) == tt.DType.BF8 else None
            has_bias = conv.bias_tensor is not None
            weight = b(tt.PrepareConvWeightsOp, weight_tensor=conv.weight_tensor, has_bias=has_bias, **shared)
            bias = b(tt.PrepareConvBiasOp, bias_tensor=conv.bias_tensor, **shared) if has_bias else None
            return b.copy(conv, weight_tensor=weight, bias_tensor=bias).result

        rewrite(ctx, op, rules, repeat=False)
