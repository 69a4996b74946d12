"""tt-insert-deallocations: let go of each device tensor after its last use.

ttnn frees a buffer when the last tensor that shares it has gone, so views and carries need no care here.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import control, tt
from ttc.dialects.module import functions


def _own_arguments(block: Block) -> tuple[SSAValue, ...]:
    """A function's arguments are the caller's, and the arguments of a loop's test are also its body's."""
    return block.args if isinstance(loop := block.parent_op(), control.LoopOp) and block is loop.body else ()


def _insert(block: Block) -> None:
    last_use: dict[SSAValue, Operation | None] = dict.fromkeys(_own_arguments(block))
    for op in block.ops:
        last_use |= {value: op for inner in op.walk() for value in inner.operands if value in last_use}
        last_use |= dict.fromkeys(op.results, op)
        for region in op.regions:
            _insert(region.block)
    for value, op in reversed(last_use.items()):
        on_device = tt.is_ttnn(value) and tt.spec_of(value).memory != tt.Memory.HOST
        if on_device and op and op is not block.last_op and not isinstance(op, tt.DeallocateOp):
            deallocation = tt.DeallocateOp.call({"input": value}, ())
            deallocation.location = op.location
            block.insert_op_after(deallocation, op)


@dataclass(frozen=True)
class InsertDeallocations(ModulePass):
    """Let go of each device tensor after its last use."""

    name = "tt-insert-deallocations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            _insert(function.body.block)
