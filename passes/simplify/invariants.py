"""tt-hoist-invariants: do before a loop what would be the same in each iteration.

A while loop may run zero times. If the work that leaves its body can fail, such as a lookup by index,
a branch on the loop's first test goes around both.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free, is_speculatable

from ttc.dialects import aten, control, tt
from ttc.dialects.call import CallOp
from ttc.dialects.control import ControlOp, LoopOp
from ttc.dialects.effects import is_idempotent


def _is_repeatable(block: Block) -> bool:
    """Whether running the block once more would change nothing."""
    return all(is_side_effect_free(op) for op in block.walk() if isinstance(op, aten.AtenOp))


def _can_move(op: CallOp) -> bool:
    return all(map(_is_repeatable, op.blocks)) if isinstance(op, ControlOp) else is_idempotent(op)


def _defined_in(op: Operation) -> set[SSAValue]:
    """The values that are defined in the op's regions, at any depth."""
    values: set[SSAValue] = set()
    for inner in op.walk():
        if inner is not op:
            values.update(inner.results)
        for region in inner.regions:
            values.update(argument for block in region.blocks for argument in block.args)
    return values


def _take_invariants(block: Block, varying: set[SSAValue], *, surely_runs: bool) -> list[CallOp]:
    """Detach the ops that use nothing `varying`. Those that may fail are taken only if the block `surely_runs`."""
    taken: list[CallOp] = []
    for op in list(block.ops):
        if not isinstance(op, CallOp):
            continue
        used = {value for inner in op.walk() for value in inner.operands} - _defined_in(op)
        if varying.isdisjoint(used) and _can_move(op) and (surely_runs or is_speculatable(op)):
            op.detach()
            taken.append(op)
            varying.difference_update(op.results)
        elif isinstance(op, ControlOp):
            taken += (found for inner in op.blocks for found in _take_invariants(inner, varying, surely_runs=False))
    return taken


def _guard(loop: control.WhileOp) -> None:
    """Put the loop in a branch that is taken only if its first test passes."""
    mapping: dict[SSAValue, SSAValue] = dict(zip(loop.test.args, loop.carries, strict=True))
    *test, yielder = (op.clone(mapping) for op in loop.test.ops)
    guard = tt.CondOp.call({"predicate": yielder.operands[0]}, loop.result_types)
    guard.location = loop.location
    yielder.erase()
    Rewriter.insert_op([*test, guard], InsertPoint.before(loop))
    for old, new in zip(loop.results, guard.results, strict=True):
        old.replace_all_uses_with(new)
    loop.detach()
    loop.set_literals(entered=True)
    guard.add_region(Region(Block([loop, guard.yielding(loop.results)])))
    guard.add_region(Region(Block([guard.yielding(loop.carries)])))


def _hoist(loop: LoopOp) -> None:
    varying = _defined_in(loop)
    if not isinstance(loop, control.WhileOp):
        Rewriter.insert_op(_take_invariants(loop.body, varying, surely_runs=True), InsertPoint.before(loop))
        return
    Rewriter.insert_op(_take_invariants(loop.test, varying, surely_runs=True), InsertPoint.before(loop))
    # With a guard, the body surely runs. But the guard evaluates the test once more.
    invariants = _take_invariants(loop.body, varying, surely_runs=loop.entered or _is_repeatable(loop.test))
    if not loop.entered and not all(map(is_speculatable, invariants)):
        _guard(loop)
    Rewriter.insert_op(invariants, InsertPoint.before(loop))


@dataclass(frozen=True)
class HoistInvariants(ModulePass):
    """Move what is the same in each iteration in front of its loop."""

    name = "tt-hoist-invariants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in list(op.walk(region_first=True)):
            if isinstance(loop, LoopOp) and loop.terminator is tt.YieldOp:
                _hoist(loop)
