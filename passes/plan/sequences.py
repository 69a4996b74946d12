"""Sequences that are extended to whole tiles once, and stay so from one layer to the next.

The added rows start as zeros, and then go through each op as tokens of their own. So they stay finite, which lets a
mask hide them from attention with no further filling of the padding.
"""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.rewrite.builder import Builder

_FURTHEST_BACK = 2  # Ops before the first joint linear that are extended too, such as a norm and a sum.


def _keeps_rows_finite(op: tt.TtOp | None) -> bool:
    """Whether the op works on each row by itself, and makes finite numbers of any finite ones."""
    match op:
        case tt.LinearOp():
            return True
        case tt.NormOp():
            return bool(op.epsilon > 0)
        case tt.UnaryOp():
            return op.as_activation in tt.PRODUCT_ACTIVATIONS
        case tt.ArithmeticOp() if op.ttnn != "divide":
            return set(op.all_activations) <= set(tt.PRODUCT_ACTIVATIONS)
    return False


def _sequences_of(op: tt.TtOp) -> dict[str, SSAValue]:
    """The operands that have a row for each of the result's."""
    named = ((needs.name, x) for needs, x in op.tensors() if needs.name != "weight" and rank_of(x) > 1)
    return {name: x for name, x in named if shape_of(x)[-2] == shape_of(op.result)[-2]}


class Sequences:
    """Each extended tensor is cut back for its users. `carry_on` moves that cut past each user that can do without."""

    def __init__(self) -> None:
        self._uncut: dict[SSAValue, SSAValue] = {}
        self._extended: dict[tuple[SSAValue, Block | None], SSAValue] = {}

    def uncut(self, x: SSAValue) -> SSAValue:
        return self._uncut.get(x, x)

    def cut(self, b: Builder, x: SSAValue, length: int) -> SSAValue:
        short = b.slice(x, -2, 0, length)
        if short is not x:
            self._uncut[short] = x
        return short

    def extended(self, b: Builder, x: SSAValue, depth: int = _FURTHEST_BACK) -> SSAValue:
        """What this builds is remembered, so the rewrite must not be given up afterwards."""
        if x in self._uncut or shape_of(x)[-2] % tt.TILE_SIZE == 0:
            return self.uncut(x)
        if (key := (x, b.source.parent)) not in self._extended:
            self._extended[key] = self._extend(b, x, depth)
        return self._extended[key]

    def _extend(self, b: Builder, x: SSAValue, depth: int) -> SSAValue:
        op, is_private = producer(x, tt.TtOp), x.has_one_use()
        costs_nothing = is_private or isinstance(op, tt.ElementwiseOp)  # That one takes the place of a copy.
        if op and depth and costs_nothing and op.parent is b.source.parent and _keeps_rows_finite(op):
            return self._on_extended_rows(b, op, depth - 1)
        # Whatever shares its buffer may overwrite the padding.
        own = x if is_private and op and op.memory_source is None else b(tt.AddOp, x, 0.0)
        return b(tt.ExtendRowsOp, b(tt.FillPaddingOp, own, 0.0))

    def _on_extended_rows(self, b: Builder, op: tt.TtOp, depth: int) -> SSAValue:
        return b.copy(op, **{name: self.extended(b, x, depth) for name, x in _sequences_of(op).items()}).result

    def carry_on(self, b: Builder, op: tt.TtOp) -> SSAValue | None:
        if not any(x in self._uncut for x in op.operands):
            return None
        if isinstance(op, tt.SliceOp):
            return b.copy(op, input=self._uncut[op.input]).result
        if not _keeps_rows_finite(op) or not any(x in self._uncut for x in _sequences_of(op).values()):
            return None
        return self.cut(b, self._on_extended_rows(b, op, 0), shape_of(op.result)[-2])
