"""A plug-in for ttc, with two ops of its own, a ttnn call that ttc lacks, and a pass that fuses that call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.universe import Universe

import ttc
from ttc import plugins


@torch.library.custom_op("example::smoothstep", mutates_args=())
def smoothstep(x: torch.Tensor) -> torch.Tensor:
    """It goes through NumPy, so no compiler can look into it."""
    t = x.float().numpy().clip(0, 1)
    return torch.from_numpy(t * t * (3 - 2 * t)).to(x.dtype)


@ttc.decomposes(smoothstep)
def smoothstep_formula(x: torch.Tensor) -> torch.Tensor:
    t = x.clamp(0, 1)
    return t * t * (3 - 2 * t)


@torch.library.custom_op("example::squared_difference", mutates_args=())
def squared_difference(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x - y) ** 2


squared_difference.register_fake(lambda x, y: (x - y) ** 2)


class SquaredDifferenceOp(plugins.TtnnOp):
    """`ttnn.squared_difference`, for tensors of one shape: `%2 = example.squared_difference(%0, %1)`."""

    name = "example.squared_difference"

    x = plugins.operand(dtypes=(plugins.DType.BF16, plugins.DType.F32))
    y = plugins.operand(dtypes=(plugins.DType.BF16, plugins.DType.F32))

    @staticmethod
    def semantics(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (x - y) ** 2

    def dimension_labels(self) -> Any:
        """A mesh may split any dimension."""
        return self.splits_except()


@plugins.lowers(squared_difference)
def lower_squared_difference(b: Any, x: SSAValue, y: SSAValue) -> Any:
    if plugins.shape_of(x) != plugins.shape_of(y):
        raise plugins.Unsupported("the example's kernel does not broadcast")
    return b(SquaredDifferenceOp, b.promote(x), b.promote(y))


@dataclass(frozen=True)
class FuseSquaredDifference(ModulePass):
    """Make one call of a difference that is multiplied by itself."""

    name = "example-fuse-squared-difference"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product in list(op.walk()):
            if product.name != "tt.multiply" or len(product.operands) != 2 or len(set(product.operands)) != 1:
                continue
            difference = product.operands[0].owner
            if not isinstance(difference, plugins.op_named("tt.subtract")) or len(difference.operands) != 2:
                continue
            x, y = difference.operands
            has_settings = len(product.properties) > 2 or len(difference.properties) > 2  # Such as an activation.
            if has_settings or x.type != y.type or plugins.dtype_of(x) not in SquaredDifferenceOp.x.dtypes:
                continue
            fused = SquaredDifferenceOp.infer({"x": x, "y": y})
            fused.location = product.location  # So that errors name the user's line.
            Rewriter.replace_op(product, fused)


plugins.add_pass("simplify", FuseSquaredDifference())

UNIVERSE = Universe(all_passes={FuseSquaredDifference.name: lambda: FuseSquaredDifference})  # For `ttc-opt -p`.
