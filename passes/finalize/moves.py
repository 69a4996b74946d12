"""tt-share-moves: move a small tensor into shards once for all the ops that read it so, such as each layer's rotary."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt

_SHARE = 0.05  # Of each core's L1, for all that stays there longer. It comes out of the plan's room for gaps.


@dataclass(frozen=True)
class ShareMoves(ModulePass):
    """Merge the equal moves of a small tensor into shards."""

    name = "tt-share-moves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        alike: dict[object, list[tt.ToMemoryOp]] = {}
        for move in op.walk():
            if isinstance(move, tt.ToMemoryOp) and move.enters_shards:
                alike.setdefault((move.input, move.memory, move.parent), []).append(move)
        room = _SHARE * target.l1
        for first, *others in sorted(alike.values(), key=len, reverse=True):
            size = tt.bytes_per_core(tt.spec_of(first.result), target)
            if others and size <= room:
                room -= size
                for move in others:
                    Rewriter.replace_op(move, (), first.results)
