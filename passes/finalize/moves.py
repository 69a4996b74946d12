"""tt-share-moves: spare moves of small tensors into shards, such as those for each layer's rotary."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.passes.rewrite.rules import private_producer

_SHARE = 0.05  # Of each core's L1, for all that stays there longer. It comes out of the plan's room for gaps.


def _fuse_into_norm(move: tt.ToMemoryOp) -> None:
    """The kernel for interleaved rows can write shards of whole rows, though no kernel of a norm reads them."""
    norm, place = private_producer(move.input, tt.NormOp, move), tt.spec_of(move.result).place
    is_one_row_per_core = place.memory == tt.Memory.L1_HEIGHT_SHARDED and place.shards and place.shards.height == 1
    if norm and is_one_row_per_core and not tt.spec_of(norm.result).is_sharded:
        norm.place_results(place)
        Rewriter.replace_op(move, (), [Rewriter.replace_value_with_new_type(norm.result, move.result.type)])


@dataclass(frozen=True)
class ShareMoves(ModulePass):
    """Merge the equal moves of a small tensor into shards, and let a norm of heads write its own shards."""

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
            elif not others:
                _fuse_into_norm(first)
