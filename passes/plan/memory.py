"""tt-plan-memory: keep each activation in L1, in shards where its users take them, unless it would not fit.

Whatever crosses the edge of a region or a function stays in DRAM. So a program leaves L1 empty, and any number of
them can share a device.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import tt
from ttc.dialects.control import block_of
from ttc.dialects.module import FORWARD, functions, steps_down
from ttc.dialects.tensors import shape_of
from ttc.dialects.tt.l1 import ConvPlan, bytes_per_core, convolution_bytes

DRAM, L1 = tt.Memory.DRAM, tt.Memory.L1
_SHARDED = frozenset(tt.SHARDED.values())

_TENSOR_SHARE = 0.5  # Of L1. The rest is for the kernels' own buffers, and for the gaps between tensors.

Group = list[SSAValue]  # Tensors that lie in one memory. The first one's op chooses it.


def _groups(function: FuncOp) -> list[Group]:
    """Those of the results in DRAM."""
    groups: dict[SSAValue, Group] = {}
    for op in (op for op in function.walk() if isinstance(op, tt.TtOp)):
        for value in (x for x in op.results if tt.is_ttnn(x) and tt.spec_of(x).memory == DRAM):
            followed = op.input if isinstance(op, tt.NarrowOp) else op.aliased_operand
            groups[value] = groups.get(followed, [followed]) if followed else []
            groups[value].append(value)
    return [group for value, group in groups.items() if group[0] is value]


def _readable(value: SSAValue) -> set[tt.Memory]:
    """The memories from which all its users can read it."""
    memories = set[tt.Memory](tt.ON_DEVICE)
    for user in (use.operation for use in value.uses):
        if not isinstance(user, tt.TtOp) or isinstance(user, tt.ToMemoryOp) or user.parent is not block_of(value):
            return {DRAM}
        memories.intersection_update(*(needs.memories for needs, operand in user.tensors() if operand is value))
        if isinstance(user, tt.ElementwiseOp) and shape_of(user.result) != shape_of(value):
            memories -= _SHARDED
    return memories


def _writable(op: object, chosen: dict[SSAValue, tt.Memory]) -> list[tt.Memory]:
    """Where the op can put its result, the best place first."""
    if not isinstance(op, tt.TtOp) or not (op.takes_memory_config or isinstance(op, tt.FromTorchOp)):
        return []
    if isinstance(op, tt.Conv2dOp):
        return [tt.SHARDED[op.shard_layout], L1] if op.shard_layout else []
    sharded = _SHARDED.intersection(map(chosen.get, op.operands))
    if isinstance(op, tt.PoolOp) and not sharded:
        return []
    return [*sharded, L1] if len(sharded) == 1 else [L1]


def _choose(groups: list[Group], spilled: set[SSAValue]) -> dict[SSAValue, tt.Memory]:
    chosen: dict[SSAValue, tt.Memory] = {}
    for group in groups:
        if group[0] not in spilled and (places := _writable(group[0].owner, chosen)):
            readable = set.intersection(*map(_readable, group))
            if memory := next((place for place in places if place in readable), None):
                chosen.update(dict.fromkeys(group, memory))
    return chosen


def _room(op: Operation, target: tt.Target) -> float:
    """How much of each core's L1 the tensors that are alive during the op may take."""
    if not isinstance(op, tt.Conv2dOp):
        return _TENSOR_SHARE * target.l1
    if not op.shard_layout:  # ttnn sizes its slices for all of L1.
        return 0
    own = convolution_bytes(op, ConvPlan(op.shard_layout, op.block_rows), target)
    return min(_TENSOR_SHARE * target.l1, target.l1 - own)


def _spill(function: FuncOp, groups: list[Group], target: tt.Target, steps: Counter[Attribute]) -> set[SSAValue]:
    """One pass over the ops. Where too much is alive, what would hold most for longest goes to DRAM."""
    chosen, ops = _choose(groups, set()), list(function.walk())
    position = {op: index for index, op in enumerate(ops)}
    born: dict[object, dict[SSAValue, tuple[int, int]]] = defaultdict(dict)  # With their sizes and their last uses.
    for group in filter(lambda group: group[0] in chosen, groups):
        own = [x for x in group if x is group[0] or not (isinstance(x.owner, tt.TtOp) and x.owner.is_view)]
        size = sum(bytes_per_core(tt.spec_of(x)._replace(memory=chosen[x]), target) for x in own)
        last = max((position[use.operation] for x in group for use in x.uses), default=0)
        born[group[0].owner][group[0]] = size, last

    alive: dict[SSAValue, tuple[int, int]] = {}
    spilled: set[SSAValue] = set()
    for index, op in enumerate(ops):
        alive = {value: life for value, life in alive.items() if life[1] >= index} | born.get(op, {})
        room = 0 if steps[op.location] else _room(op, target)
        while alive and sum(size for size, _ in alive.values()) > room:
            worst = max(alive, key=lambda value: alive[value][0] * (alive[value][1] - index + 1))
            spilled.add(worst)
            del alive[worst]
    return spilled


def _place(op: tt.TtOp, memory: tt.Memory) -> None:
    if isinstance(op, tt.FromTorchOp):
        op.set_literals(memory=memory)
    elif op.takes_memory_config:
        # ttnn shards a result when it is told nothing. Otherwise, say only what differs from the default.
        operands = {tt.spec_of(value).memory for _, value in op.tensors()} - {tt.Memory.HOST}
        is_default = memory in _SHARDED or (operands == {memory} and not isinstance(op, tt.Conv2dOp))
        op.set_literals(memory_config=None if is_default else memory)
    for result in op.results:
        if (spec := tt.spec_of(result)).memory != memory:
            Rewriter.replace_value_with_new_type(result, tt.TensorType(spec._replace(memory=memory)))


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Put activations in L1, and spill those that would not fit."""

    name = "tt-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (function := functions(op).get(FORWARD)) is None:
            return
        groups = _groups(function)
        spilled = _spill(function, groups, tt.target_of(op), steps_down(op))
        chosen = _choose(groups, spilled)
        for call in list(function.walk()):  # The results of one op lie together.
            if len(call.results) > 1 and len(set(map(chosen.get, call.results))) > 1:
                spilled.update(call.results)
        chosen = dict.fromkeys((value for group in groups for value in group), DRAM) | _choose(groups, spilled)
        for call in list(function.walk()):
            if isinstance(call, tt.TtOp) and call.results and call.results[0] in chosen:
                _place(call, chosen[call.results[0]])
