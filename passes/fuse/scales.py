"""The rule that leaves it to attention's kernel to scale the query or the key."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, private_producer

rules = Rules()


def _unscaled(b: Builder, value: SSAValue, user: Operation) -> tuple[SSAValue, float] | None:
    """`value` without the number that it was multiplied by before it was rearranged, and that number."""
    op = private_producer(value, tt.TtOp, user)
    if op is None or not value.has_one_use():
        return None
    if isinstance(op, tt.MultiplyOp) and isinstance(op.rhs, int | float) and not op.all_activations:
        return op.lhs, op.rhs
    if not isinstance(op, tt.ReshapeOp | tt.PermuteOp) or (inner := _unscaled(b, op.input, op)) is None:
        return None
    return b.copy(op, input=inner[0]).result, inner[1]


@rules.on(tt.AttentionOp)
def take_the_scale(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    for name in ("query", "key"):
        found = _unscaled(b, op.argument(name), op)
        if found and tt.SCALES[0] <= op.scale * found[1] <= tt.SCALES[1]:
            return b.copy(op, **{name: found[0], "scale": op.scale * found[1]}).result
    return None
