"""tt-insert-deallocations: let go of each device tensor after its last use.

ttnn frees a buffer when the last tensor that shares it has gone, so views and carries need no care here.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import control, tt
from ttc.dialects.module import functions
from ttc.passes.analysis.liveness import Liveness


def _owned_values(block: Block) -> list[SSAValue]:
    """The values that the block must free: its ops' results, and its arguments if it is a loop's body.

    A function's arguments belong to the caller, and those of a loop's test are still needed by the body.
    """
    loop = block.parent_op()
    arguments = block.args if isinstance(loop, control.LoopOp) and block is loop.body else ()
    return [*arguments, *(result for op in block.ops for result in op.results)]


def _needs_deallocation(value: SSAValue) -> bool:
    on_device = tt.is_ttnn(value) and tt.spec_of(value).memory != tt.Memory.HOST
    return on_device and not any(isinstance(use.operation, tt.DeallocateOp) for use in value.uses)


def _insert(block: Block, liveness: Liveness) -> None:
    for value in reversed(list(filter(_needs_deallocation, _owned_values(block)))):
        last = liveness.last_use(value)
        if last is not None and last is not block.last_op:
            deallocation = tt.DeallocateOp.call({"input": value}, ())
            deallocation.location = last.location
            block.insert_op_after(deallocation, last)


@dataclass(frozen=True)
class InsertDeallocations(ModulePass):
    """Let go of each device tensor after its last use."""

    name = "tt-insert-deallocations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            liveness = Liveness(function)
            for region in (region for parent in liveness.ops for region in parent.regions):
                _insert(region.block, liveness)
