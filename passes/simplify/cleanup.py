"""dce and cse: erase the ops that are unused, and merge those that are equal. Both go by the ops' effects."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.common_subexpression_elimination import KnownOps, cse
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ttc.dialects.effects import is_check


@dataclass(frozen=True)
class DeadCodeElimination(ModulePass):
    """Erase the ops that have no effect and whose results are unused."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # One walk backwards finds them all. xDSL's pass walks until nothing changes, for the sake of branching blocks.
        for candidate in list(op.walk(reverse=True)):
            if is_trivially_dead(candidate):
                Rewriter.erase_op(candidate)


@dataclass(frozen=True)
class CommonSubexpressionElimination(ModulePass):
    """Merge each op that has no effect, and each check, with an equal one that has run before."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        cse(op)
        _erase_repeated_checks(op, KnownOps())


def _erase_repeated_checks(parent: Operation, passed_outside: KnownOps) -> None:
    """xDSL's CSE leaves checks alone, since they have an effect."""
    for block in (block for region in parent.regions for block in region.blocks):
        passed = KnownOps(passed_outside)
        for op in list(block.ops):
            if op.regions:
                _erase_repeated_checks(op, passed)
            elif not op.results and is_check(op):
                if op in passed:
                    Rewriter.erase_op(op)
                else:
                    passed[op] = op
