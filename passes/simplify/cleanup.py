"""dce and cse: erase the ops that are unused, and merge those that are equal. Both go by the ops' effects."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove, is_side_effect_free
from xdsl.transforms.common_subexpression_elimination import OperationInfo

from ttc.dialects.effects import is_check, is_dead
from ttc.dialects.module import ops_in

_Known = dict[Hashable, tuple[Operation, ...]]  # The ops that have run, by their name and arguments.


@dataclass(frozen=True)
class DeadCodeElimination(ModulePass):
    """Erase the ops that have no effect and whose results are unused."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # One walk backwards finds them all. xDSL's pass walks until nothing changes, for the sake of branching blocks.
        for candidate in reversed(ops_in(op)):
            if is_dead(candidate):
                Rewriter.erase_op(candidate)


@dataclass(frozen=True)
class CommonSubexpressionElimination(ModulePass):
    """Merge each op that has no effect, and each check, with an equal one that has run before."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _merge_equal_ops(op, {})


def _is_mergeable(op: Operation) -> bool:
    return is_side_effect_free(op) if op.results else is_check(op)


def _merge_equal_ops(parent: Operation, outside: _Known) -> None:
    """xDSL's CSE leaves checks alone, since they have an effect, and it hashes each op's types several times."""
    for block in (block for region in parent.regions for block in region.blocks):
        known = {} if parent.has_trait(IsolatedFromAbove) else dict(outside)
        for op in list(block.ops):
            if op.regions:
                _merge_equal_ops(op, known)
            if is_dead(op):
                Rewriter.erase_op(op)
                continue
            key = (op.name, *op.operands, frozenset(op.properties.items()))
            if key not in known:
                known[key] = (op,)
            elif _is_mergeable(op):
                if earlier := next((x for x in known[key] if OperationInfo(x) == OperationInfo(op)), None):
                    Rewriter.replace_op(op, (), earlier.results)
                else:
                    known[key] += (op,)
