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
class _Segment:
    """A run of device ops, with the other ops that go before it and after it."""

    before: list[Operation] = field(default_factory=list)
    run: list[Operation] = field(default_factory=list)
    after: list[Operation] = field(default_factory=list)
    run_results: set[SSAValue] = field(default_factory=set)
    after_results: set[SSAValue] = field(default_factory=set)

    def try_add(self, op: Operation) -> bool:
        """Add the op, unless it is a device op that has to wait for `after`, and so must start a new segment."""
        if tt.is_device_only(op):
            overwrites = isinstance(op, tt.TtOp) and bool(op.overwritten)
            if not self.after_results.isdisjoint(op.operands) or (overwrites and self.after):
                return False
            self.run.append(op)
            self.run_results.update(op.results)
            return True
        independent = self.run_results.isdisjoint(op.operands) and self.after_results.isdisjoint(op.operands)
        keeps_order = not self.after or is_idempotent(op)
        if independent and keeps_order and not op.regions:
            self.before.append(op)
        else:
            self.after.append(op)
            self.after_results.update(op.results)
        return True

    def take_moves(self) -> list[Operation]:
        """The moves into shards that end the run. They serve the next op, and nothing in L1 may leave a trace."""
        moves: list[Operation] = []
        while self.run and isinstance(last := self.run[-1], tt.ToMemoryOp) and last.enters_shards:
            moves.insert(0, self.run.pop())
        return moves


def _wrap_in_trace(run: list[Operation]) -> list[Operation]:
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
    segments = [_Segment()]
    for op in list(block.ops)[:-1]:
        op.detach()
        if not segments[-1].try_add(op):
            moves = segments[-1].take_moves()
            segments.append(_Segment())
            for each in (*moves, op):
                segments[-1].try_add(each)
        if op.regions:
            segments.append(_Segment())
    for segment in segments:
        block.insert_ops_before([*segment.before, *_wrap_in_trace(segment.run), *segment.after], terminator(block))


@dataclass(frozen=True)
class OutlineTraces(ModulePass):
    """Gather device ops into runs that can be recorded and replayed."""

    name = "tt-outline-traces"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (forward := functions(op).get(FORWARD)) is None:
            return
        for parent in list(forward.walk()):
            if not isinstance(parent, tt.TraceOp):
                for region in parent.regions:
                    _outline(region.block)
