"""tt-insert-deallocations: free each device buffer after its last use."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.program import functions


def _alias_groups(block: Block) -> list[list[SSAValue]]:
    """The device tensors, grouped with those that may share their buffer. Freeing one may free them all."""
    groups: dict[SSAValue, list[SSAValue]] = {}
    for value in (*block.args, *(result for op in block.ops for result in op.results)):
        if tt.is_ttnn(value) and tt.spec_of(value).memory != tt.Memory.HOST:
            base = value.owner.aliased_operand if isinstance(value.owner, tt.TtOp) else None
            groups[value] = groups.get(base, []) if base else []
            groups[value].append(value)
    return [group for value, group in groups.items() if group[0] is value]


@dataclass(frozen=True)
class InsertDeallocations(ModulePass):
    name = "tt-insert-deallocations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op).values():
            block = function.body.block
            position = {call: index for index, call in enumerate(block.ops)}
            frees: dict[Operation, list[Operation]] = defaultdict(list)
            for group in _alias_groups(block):
                users = [use.operation for value in group for use in value.uses]
                if group[0].owner is block or any(isinstance(user, tt.DeallocateOp) for user in users):
                    continue  # It is the caller's, or is freed already.
                makers = [value.owner for value in group if isinstance(value.owner, Operation)]
                last = max(users + makers, key=position.__getitem__)
                if last is not block.last_op:
                    frees[last] += [tt.DeallocateOp.infer({"input": value}) for value in group]
            for last, deallocations in frees.items():
                for deallocation in deallocations:
                    deallocation.location = last.location
                block.insert_ops_after(deallocations, last)
