"""tt-split-products: where a linear's result is only cut into columns, cut its weight instead.

A gated unit does that with its two halves, and so does a block that sends half of its channels through convolutions.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite

_MOST_PARTS = 4  # Each reads the input again.


def _column_slices(linear: tt.LinearOp) -> list[tt.SliceOp]:
    """The linear's users, if all of them take columns of their own."""
    users = [use.operation for use in linear.result.uses]
    slices = [op for op in users if isinstance(op, tt.SliceOp) and op.parent is linear.parent]
    if len(slices) != len(users) or any(op.resized_dims(op.result) != [-1] for op in slices):
        return []
    slices.sort(key=lambda op: op.starts[-1])
    are_apart = all(left.ends[-1] <= right.starts[-1] for left, right in pairwise(slices))
    return slices if are_apart and len(slices) <= _MOST_PARTS else []


@dataclass(frozen=True)
class SplitProducts(ModulePass):
    """Make a linear for each slice of a linear's columns."""

    name = "tt-split-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        linears = (x for x in op.walk() if isinstance(x, tt.LinearOp) and all(map(is_constant, x.operands[1:])))
        sources = {cut: linear for linear in linears for cut in _column_slices(linear)}
        rules = Rules()

        @rules.on(tt.SliceOp)
        def split(b: Builder, cut: tt.SliceOp) -> SSAValue | None:
            if (linear := sources.get(cut)) is None:
                return None
            bounds = cut.starts[-1], cut.ends[-1], cut.steps[-1]
            bias = b.slice(linear.bias, -1, *bounds) if linear.bias else None
            return b.copy(linear, weight=b.slice(linear.weight, -1, *bounds), bias=bias).result

        if sources:
            rewrite(ctx, op, rules)
