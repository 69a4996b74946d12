"""tt-reuse-shards: let arithmetic and norms in shards overwrite an operand that is not needed again.

Otherwise each block of a residual network leaves its result lower in L1 than the one before, until the gaps above
it have taken the room of a kernel's buffers. And making new shards takes the host longer than the rest of the call.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.module import functions
from ttc.passes.analysis.liveness import Liveness


def _producer_if_reusable(op: tt.TtOp, x: SSAValue, liveness: Liveness) -> tt.TtOp | None:
    """The op that made `x`, if `x` is like the result, has its buffer to itself, and is not needed after `op`."""
    maker = producer(x, tt.TtOp)
    if maker is None or maker.memory_source is not None or maker.parent is not op.parent or x.type != op.result.type:
        return None
    has_view = any(isinstance(use.operation, tt.TtOp) and use.operation.memory_source is x for use in x.uses)
    return maker if not has_view and liveness.last_use(x) is op else None


def _operand_to_overwrite(op: tt.TtOp, liveness: Liveness) -> str | None:
    """The name of the operand whose buffer the result can take."""
    if isinstance(op, tt.NormOp):  # With a residual, as in Tenstorrent's BERT.
        can_overwrite = op.residual_input_tensor and tt.spec_of(op.result).shards
        return "input" if can_overwrite and _producer_if_reusable(op, op.input, liveness) else None
    if not isinstance(op, tt.ArithmeticOp) or len(op.operands) != 2 or not tt.spec_of(op.result).is_sharded:
        return None
    makers = {side: _producer_if_reusable(op, op.argument(side), liveness) for side in ("lhs", "rhs")}
    positions = {side: liveness.position[maker] for side, maker in makers.items() if maker}
    if len(positions) < 2 and not tt.spec_of(op.result).shards:  # Shards that are left to ttnn may differ unseen.
        return None
    return min(positions, key=positions.__getitem__, default=None)


@dataclass(frozen=True)
class ReuseShards(ModulePass):
    """Let arithmetic and norms in shards write their result over the oldest operand that is not needed again."""

    name = "tt-reuse-shards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for liveness in map(Liveness, functions(op).values()):
            for call in liveness.ops:
                if isinstance(call, tt.TtOp) and (name := _operand_to_overwrite(call, liveness)):
                    call.set_literals(overwrites=name)
