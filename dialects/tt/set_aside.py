"""A move that the memory plan may or may not make."""

from __future__ import annotations

from collections.abc import Set

from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.streams import move_time
from ttc.dialects.tt.types import ON_DEVICE, DType, Memory


class SetAsideOp(TtOp):
    """The same tensor, for which the plan chooses an interleaved place of its own. It lasts only until the plan.

    %y = tt.set_aside(%x) : !tt.tensor<1x1x64x32xbf16, tile, dram>
    """

    name = "tt.set_aside"
    ttnn = "to_memory_config"
    only_moves = True

    input = operand(dtypes=tuple(DType), layout=None, memories=ON_DEVICE)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [Memory.L1]

    def time(self, run: Run, target: Target) -> float:
        before, after = run.tensors
        return 0 if before == after else move_time(before, after, target)
