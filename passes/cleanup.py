"""Dead code and common subexpressions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects.call import CallOp
from ttc.passes.rewriting import is_dead


@dataclass(frozen=True)
class DeadCodeElimination(ModulePass):
    """Erase pure ops whose results are unused."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for candidate in list(op.walk(reverse=True)):
            if is_dead(candidate):
                Rewriter.erase_op(candidate)


@dataclass(frozen=True)
class CommonSubexpressionElimination(ModulePass):
    """Merge each pure op with an equal one that has run before. xDSL's pass cannot: purity depends on arguments."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _merge(op, ChainMap())


def _merge(op: Operation, around: ChainMap[Hashable, CallOp]) -> None:
    for block in (block for region in op.regions for block in region.blocks):
        seen = around.new_child()
        for call in list(block.ops):
            _merge(call, seen)
            if isinstance(call, CallOp) and (call.is_pure or call.is_check):
                key = (call.name, *call.operands, *call.properties.items(), *call.result_types)
                if (first := seen.setdefault(key, call)) is not call:
                    Rewriter.replace_op(call, (), first.results)
