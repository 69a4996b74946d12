"""tt-outline-traces: gather each block's device ops into runs that can be recorded and replayed.

Host work moves out of their way where it can: uploads to before a run, and downloads to after it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.effects import is_idempotent
from ttc.dialects.module import FORWARD, functions

_SHORTEST_RUN = 2


@dataclass
class _Stage:
    before: list[Operation] = field(default_factory=list)
    run: list[Operation] = field(default_factory=list)
    after: list[Operation] = field(default_factory=list)
    made: set[SSAValue] = field(default_factory=set)  # By `run`.
    read_back: set[SSAValue] = field(default_factory=set)  # By `after`.

    def take(self, op: Operation) -> bool:
        """False if the op has to wait for the next stage."""
        if tt.is_device_only(op):
            if not self.read_back.isdisjoint(op.operands):
                return False
            self.run.append(op)
            self.made.update(op.results)
            return True
        independent = self.made.isdisjoint(op.operands) and self.read_back.isdisjoint(op.operands)
        keeps_order = not self.after or is_idempotent(op)
        if independent and keeps_order and not op.regions:
            self.before.append(op)
        else:
            self.after.append(op)
            self.read_back.update(op.results)
        return True


def _traced(run: list[Operation]) -> list[Operation]:
    if len(run) < _SHORTEST_RUN:
        return run
    inside = set(run)
    results = [x for op in run for x in op.results if any(use.operation not in inside for use in x.uses)]
    trace = tt.TraceOp.call({}, [value.type for value in results])
    trace.location = run[0].location
    for old, new in zip(results, trace.results, strict=True):
        old.replace_uses_with_if(new, lambda use: use.operation not in inside)
    trace.add_region(Region(Block([*run, trace.yielding(results)])))
    return [trace]


def _outline(block: Block) -> None:
    stages = [_Stage()]
    for op in list(block.ops)[:-1]:
        op.detach()
        if not stages[-1].take(op):
            stages.append(_Stage())
            stages[-1].take(op)
        if op.regions:
            stages.append(_Stage())
    for stage in stages:
        block.insert_ops_before([*stage.before, *_traced(stage.run), *stage.after], terminator(block))


@dataclass(frozen=True)
class OutlineTraces(ModulePass):
    """Gather device ops into runs that can be recorded and replayed."""

    name = "tt-outline-traces"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        forward = functions(op).get(FORWARD)
        for parent in list(forward.walk()) if forward else ():
            for region in () if isinstance(parent, tt.TraceOp) else parent.regions:
                _outline(region.block)
