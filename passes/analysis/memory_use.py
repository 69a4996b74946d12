"""How much DRAM and L1 the activations take at each op, by the plan: without ttnn's own scratch buffers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions, is_resident
from ttc.passes.analysis.liveness import Liveness


class Usage(NamedTuple):
    """The bytes that are taken while one op runs."""

    op: Operation
    total: int
    dram: int
    l1: int  # Of each core.


def _bytes(value: SSAValue, target: tt.Target) -> Counter[str]:
    """What a tensor adds to each field of `Usage`."""
    spec = tt.spec_of(value)
    if spec.memory == tt.Memory.HOST:
        return Counter()
    if spec.memory in (tt.Memory.DRAM, tt.Memory.DRAM_WIDTH_SHARDED):
        return Counter(total=spec.nbytes, dram=spec.nbytes)
    return Counter(total=spec.nbytes, l1=tt.bytes_per_core(spec, target))


def _buffers(block: Block) -> dict[SSAValue, list[SSAValue]]:
    """Each result in the block that has a buffer of its own, with all the values there that share that buffer."""
    sharers: dict[SSAValue, list[SSAValue]] = {}
    buffers: dict[SSAValue, list[SSAValue]] = {}
    for op in block.ops:
        for result in filter(tt.is_ttnn, op.results):
            if isinstance(op, tt.TtOp) and op.is_view:
                sharers[result] = sharers.get(op.operands[0], [])
            else:
                sharers[result] = buffers[result] = []
            sharers[result].append(result)
    return buffers


def _usage(block: Block, held_outside: Counter[str], liveness: Liveness, target: tt.Target) -> Iterator[Usage]:
    """The usage at each op of the block and of its regions. A loop's results stand for its carries while it runs."""
    held, buffers = held_outside.copy(), _buffers(block)
    freed_after: dict[int, list[SSAValue]] = defaultdict(list)
    for buffer, sharers in buffers.items():
        freed_after[liveness.end(sharers)].append(buffer)
    for op in block.ops:
        if isinstance(op, tt.DeallocateOp):
            continue
        for result in filter(buffers.__contains__, op.results):
            held.update(_bytes(result, target))
        yield Usage(op, held["total"], held["dram"], held["l1"])
        for region in op.regions:
            yield from _usage(region.block, held, liveness, target)
        for buffer in freed_after[liveness.position[op]]:
            held.subtract(_bytes(buffer, target))


def memory_use(module: ModuleOp) -> list[Usage]:
    """The usage at each op of @forward."""
    forward, target = functions(module)[FORWARD], tt.target_of(module)
    inputs = (_bytes(x, target) for x in forward.args if tt.is_ttnn(x) and not is_resident(x))
    return list(_usage(forward.body.block, sum(inputs, Counter()), Liveness(forward), target))
