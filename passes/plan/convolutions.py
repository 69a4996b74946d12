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

        @rules.on(tt.ConvolutionOp)
        def prepare(b: Builder, conv: tt.ConvolutionOp) -> SSAValue | None:
            if conv.is_prepared:
                return None
            conv.configure(rejections.config_for(conv))  # It has no config yet if this pass is run alone.
            settings = conv.arguments | {
                "input_layout": tt.spec_of(conv.input_tensor).layout,
                "input_dtype": tt.DType.BF8 if dtype_of(conv.input_tensor) == tt.DType.BF8 else None,
                "has_bias": conv.bias_tensor is not None,
            }
            weight, bias = (
                b(kind, **{name: settings[name] for name in kind.parameters}) if raw else None
                for kind, raw in zip(conv.preparations, (conv.weight_tensor, conv.bias_tensor), strict=True)
            )
            return b.copy(conv, weight_tensor=weight, bias_tensor=bias).result

        rewrite(ctx, op, rules, repeat=False)
