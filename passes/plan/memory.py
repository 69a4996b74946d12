"""tt-plan-memory: keep each activation in L1, in shards where its users take them, unless it would not fit.

Whatever crosses the edge of a region or a function stays in DRAM. So a program leaves L1 empty, and any number of
them can share a device.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.call import producer
from ttc.dialects.control import block_of
from ttc.dialects.module import FORWARD, functions
from ttc.passes.analysis.liveness import Liveness

_SHARDED = frozenset(tt.SHARDED.values())

_TENSOR_SHARE = 0.5  # The fraction of L1 for tensors. The rest is for the kernels' own buffers, and for fragmentation.

Group = list[SSAValue]  # Tensors that have to lie in one memory. The op that makes the first one chooses it.
Placement = dict[SSAValue, tt.Memory]  # It lists only the tensors that go to L1.


class _LiveRange(NamedTuple):
    size: int  # Bytes in each core.
    end: int  # The position of the last op that needs it.


def _groups(ops: list[Operation]) -> list[Group]:
    """Group each DRAM result with the views that share its buffer. An argument's views are left out: they stay put."""
    groups: dict[SSAValue, Group] = {}
    for op in (op for op in ops if isinstance(op, tt.TtOp)):
        for value in (x for x in op.results if tt.is_ttnn(x) and tt.spec_of(x).memory == tt.Memory.DRAM):
            source = op.memory_source
            group = [] if source is None else groups.get(source, [source])
            group.append(value)
            groups[value] = group
    return [group for value, group in groups.items() if group[0] is value]


def _readable(value: SSAValue) -> set[tt.Memory]:
    """The memories from which all its users can read a tensor."""
    memories = set[tt.Memory](tt.ON_DEVICE)
    for user in (use.operation for use in value.uses):
        if not isinstance(user, tt.TtOp) or user.parent is not block_of(value):
            return {tt.Memory.DRAM}
        memories &= user.readable_memories(value)
    return memories


def _place(groups: list[Group], spilled: set[SSAValue]) -> Placement:
    """Give each group that is not spilled the best form of L1 that its op can write and its users can read."""
    placement: Placement = {}
    for group in groups:
        maker = producer(group[0], tt.TtOp)
        if maker is None or group[0] in spilled:
            continue
        operand_shards = _SHARDED.intersection(map(placement.get, maker.operands))
        writable = maker.writable_l1(operand_shards)
        if not writable:
            continue
        readable = set.intersection(*map(_readable, group))
        usable = [memory for memory in writable if memory in readable]
        if usable:
            placement.update(dict.fromkeys(group, usable[0]))
    return placement


def _live_range(group: Group, memory: tt.Memory, liveness: Liveness, target: tt.Target) -> _LiveRange:
    first, *others = group
    copies = [x for x in others if not (isinstance(x.owner, tt.TtOp) and x.owner.is_view)]
    size = sum(tt.bytes_per_core(tt.spec_of(x)._replace(memory=memory), target) for x in (first, *copies))
    return _LiveRange(size, liveness.end(group))


def _l1_budget(op: Operation, target: tt.Target, rejections: tt.Rejections) -> float:
    """How much of each core's L1 the tensors that are alive during the op may take."""
    if not isinstance(op, tt.TtOp):
        return _TENSOR_SHARE * target.l1
    if rejections and not rejections.config_for(op).shares_l1:
        return 0
    return min(_TENSOR_SHARE * target.l1, target.l1 - op.own_l1_bytes(target))


def _spill(groups: list[Group], liveness: Liveness, target: tt.Target, rejections: tt.Rejections) -> set[SSAValue]:
    """The first value of each group that must stay in DRAM.

    Wherever the live tensors exceed the budget, spill the one with the largest size times remaining lifetime.
    """
    placement = _place(groups, set())
    made_by: dict[object, dict[SSAValue, _LiveRange]] = defaultdict(dict)
    for group in groups:
        if memory := placement.get(group[0]):
            made_by[group[0].owner][group[0]] = _live_range(group, memory, liveness, target)

    alive: dict[SSAValue, _LiveRange] = {}
    spilled: set[SSAValue] = set()
    for position, op in enumerate(liveness.ops):
        alive = {value: live_range for value, live_range in alive.items() if live_range.end >= position}
        alive |= made_by.get(op, {})
        budget = _l1_budget(op, target, rejections)
        while alive and sum(live_range.size for live_range in alive.values()) > budget:
            worst = max(alive, key=lambda value: alive[value].size * (alive[value].end - position + 1))
            spilled.add(worst)
            del alive[worst]
    return spilled


def _move(op: tt.TtOp, memory: tt.Memory) -> None:
    op.place_results(memory)
    for result in op.results:
        spec = tt.spec_of(result)
        if spec.memory != memory:
            Rewriter.replace_value_with_new_type(result, tt.TensorType(spec._replace(memory=memory)))


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Put activations in L1, and spill those that would not fit."""

    name = "tt-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (function := functions(op).get(FORWARD)) is None:
            return
        liveness = Liveness(function)
        groups = _groups(liveness.ops)
        spilled = _spill(groups, liveness, tt.target_of(op), tt.Rejections(op))
        placement = _place(groups, spilled)
        for call in liveness.ops:  # An op has one `memory_config` for all its results.
            if len(set(map(placement.get, call.results))) > 1:
                spilled.update(call.results)
        in_dram = dict.fromkeys((value for group in groups for value in group), tt.Memory.DRAM)
        memories = in_dram | _place(groups, spilled)
        for call in liveness.ops:
            if isinstance(call, tt.TtOp) and call.results and call.results[0] in memories:
                _move(call, memories[call.results[0]])
