"""tt-reuse-shards: let the sum of two images in shards overwrite the older one.

Otherwise each block of a residual network leaves its result lower in L1 than the one before, until the gaps above
it have taken the room of a kernel's buffers.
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


def _maker(op: tt.ArithmeticOp, x: SSAValue, liveness: Liveness) -> tt.TtOp | None:
    """The op that made `x`, if `x` is like the result, has its buffer to itself, and is not needed after `op`."""
    maker = producer(x, tt.TtOp)
    if maker is None or maker.memory_source is not None or maker.parent is not op.parent or x.type != op.result.type:
        return None
    has_view = any(isinstance(use.operation, tt.TtOp) and use.operation.memory_source is x for use in x.uses)
    return maker if not has_view and liveness.last_use(x) is op else None


@dataclass(frozen=True)
class ReuseShards(ModulePass):
    """Let arithmetic on two images in shards write its result over the older one."""

    name = "tt-reuse-shards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for liveness in map(Liveness, functions(op).values()):
            for call in (call for call in liveness.ops if isinstance(call, tt.ArithmeticOp)):
                result = tt.spec_of(call.result)
                if not result.is_sharded or result.shards or len(call.operands) != 2:
                    continue
                lhs, rhs = (_maker(call, x, liveness) for x in call.operands)
                if lhs and rhs:
                    call.set_literals(overwrites="lhs" if liveness.position[lhs] < liveness.position[rhs] else "rhs")
