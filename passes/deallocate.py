"""tt-insert-deallocations: free each device buffer after its last use.

Which buffer a carry or a branch's result holds is known only at run time. So each tensor that may share a buffer
with one of those, or with the caller's, only lets go of it, and ttnn counts the references.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ttc.dialects import control, tt
from ttc.dialects.program import functions


def _values(function: FuncOp) -> Iterator[SSAValue]:
    for op in function.walk():
        yield from (argument for region in op.regions for argument in region.block.args)
        yield from op.results


def _alias_groups(function: FuncOp) -> list[list[SSAValue]]:
    """The device tensors, each with its views. Freeing one may free them all."""
    groups: dict[SSAValue, list[SSAValue]] = {}
    for value in _values(function):
        if tt.is_ttnn(value) and tt.spec_of(value).memory != tt.Memory.HOST:
            base = value.owner.aliased_operand if isinstance(value.owner, tt.TtOp) else None
            groups[value] = groups.get(base, []) if base else []
            groups[value].append(value)
    return [group for value, group in groups.items() if group[0] is value]


def _home(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def _is_ours_to_drop(value: SSAValue) -> bool:
    """A function's arguments are the caller's, and the arguments of a loop's test are also its body's."""
    if not isinstance(block := value.owner, Block):
        return True
    return isinstance(loop := block.parent_op(), control.LoopOp) and block is loop.body


def _deallocations(group: list[SSAValue], position: dict[Operation, int]) -> Iterator[tuple[Operation, Operation]]:
    """Each deallocation, with the op that it follows."""

    def last_use(block: Block, values: list[SSAValue]) -> Operation | None:
        users = [use.operation for value in values for use in value.uses]
        users += [value.owner for value in values if isinstance(value.owner, Operation)]
        return max(filter(None, map(block.find_ancestor_op_in_block, users)), key=position.__getitem__, default=None)

    users = [use.operation for value in group for use in value.uses]
    if any(isinstance(user, tt.DeallocateOp) for user in users):
        return
    is_private = all(isinstance(op, tt.TtOp) for op in (group[0].owner, *users))
    for value in filter(_is_ours_to_drop, group):
        block = _home(value)
        shared = not is_private or block is not _home(group[0])
        last = last_use(block, [value] if shared else group)
        if last is not None and last is not block.last_op:
            yield last, tt.DeallocateOp.infer({"input": value, "shared": shared})


@dataclass(frozen=True)
class InsertDeallocations(ModulePass):
    name = "tt-insert-deallocations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            position = {call: index for index, call in enumerate(function.walk())}
            frees: dict[Operation, list[Operation]] = defaultdict(list)
            for group in _alias_groups(function):
                for last, deallocation in _deallocations(group, position):
                    deallocation.location = last.location
                    frees[last].append(deallocation)
            for last, deallocations in frees.items():
                Rewriter.insert_op(deallocations, InsertPoint.after(last))
