"""tt-drop-key-bias: a bias of the keys adds the same to all of a query's scores, which softmax ignores.

Nothing in training holds such a bias back, and it can grow until a bfloat16 key keeps few bits of anything else.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.fuse.heads import is_plain
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, private_producer, rewrite

rules = Rules()


def _is_only_a_key(value: SSAValue) -> bool:
    return all(isinstance(use.operation, tt.AttentionOp) and use.index == 1 for use in value.uses)


@rules.on(tt.SplitHeadsOp, tt.ToHeadsOp)
def unbiased_keys(b: Builder, op: tt.SplitHeadsOp | tt.ToHeadsOp) -> list[SSAValue] | None:
    is_joint = isinstance(op, tt.SplitHeadsOp)  # Its input has the queries and the values beside the keys.
    key = op.results[1 if is_joint else 0]
    reshape = private_producer(op.input, tt.ReshapeOp, op)
    rows = reshape.input if reshape else op.input
    linear = private_producer(rows, tt.LinearOp, reshape or op)
    if not linear or not linear.bias or not is_plain(linear) or not _is_only_a_key(key):
        return None
    if (width := shape_of(rows)[-1]) != shape_of(op.input)[-1]:
        return None
    bias = None
    if is_joint:
        _, heads, _, size = shape_of(key)
        start, end = width - 2 * heads * size, width - heads * size
        zeros = b.full((end - start,), 0, dtype_of(linear.bias))
        bias = b.concat([b.slice(linear.bias, -1, 0, start), zeros, b.slice(linear.bias, -1, end, width)], -1)
    return list(b.copy(op, input=b.reshape(b.copy(linear, bias=bias).result, shape_of(op.input))).results)


@dataclass(frozen=True)
class DropKeyBias(ModulePass):
    """Leave out the bias of a linear whose result goes straight to attention as its keys."""

    name = "tt-drop-key-bias"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(ctx, op, rules, repeat=False)
