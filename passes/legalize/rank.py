"""tt-legalize-rank: put ones before a shape that is too short, and merge the batch of one that is too long."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, broadcast, rank_of, shape_of
from ttc.passes.legalize.base import Legalizer
from ttc.passes.rewrite.builder import Builder


def _rank_limit(op: tt.TtOp) -> int | None:
    """The highest rank allowed, if an operand exceeds it."""
    return min((needs.max_rank for needs, value in op.tensors() if rank_of(value) > needs.max_rank), default=None)


def _batch_and_rest(value: SSAValue, limit: int) -> tuple[Shape, Shape]:
    """The leading dimensions that must become one for `value` to have rank `limit`, and the others."""
    shape = shape_of(value)
    return shape[: 1 - limit], shape[1 - limit :]


@dataclass(frozen=True)
class LegalizeRank(Legalizer):
    """Reshape each operand to a rank that its op takes."""

    name = "tt-legalize-rank"

    def obstacle(self, op: tt.TtOp, target: tt.Target) -> str | None:
        if (limit := _rank_limit(op)) is None:
            return None
        if op.inner_rank is None or op.inner_rank >= limit:
            return f"ttnn.{op.ttnn} takes at most {limit} dimensions, and these cannot be merged"
        return None

    def unmet(self, op: tt.TtOp, needs: tt.Operand, value: SSAValue, target: tt.Target) -> str | None:
        if rank_of(value) < needs.min_rank:
            return f"must have at least {needs.min_rank} dimensions"
        return f"must have at most {needs.max_rank} dimensions" if rank_of(value) > needs.max_rank else None

    def convert(self, b: Builder, op: tt.TtOp, needs: tt.Operand, value: SSAValue) -> SSAValue:
        batch, kept = _batch_and_rest(value, needs.max_rank)
        if math.prod(batch) > 1 and _rank_limit(op) == needs.max_rank:
            # A merged batch broadcasts whole or not at all, so first expand it to the batch of all the operands.
            merged = [x for other, x in op.tensors() if other.max_rank == needs.max_rank]
            batch = broadcast(*(_batch_and_rest(x, needs.max_rank)[0] for x in merged))
            value = b.expand(value, (*batch, *kept))
        if rank_of(value) <= needs.max_rank:
            return b.with_rank(value, needs.min_rank)
        return b.reshape(value, (math.prod(batch), *kept))

    def restore(self, b: Builder, op: tt.TtOp, result: SSAValue, spec: tt.Spec) -> SSAValue:
        return b.reshape(result, spec.shape)
