"""Dead code and common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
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
    """Merge equal pure ops of a block. xDSL's pass cannot, because purity here depends on the arguments."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        seen: dict[Hashable, CallOp] = {}
        for call in list(op.walk()):
            if isinstance(call, CallOp) and call.is_pure:
                key = (call.parent, call.name, *call.operands, *call.properties.items(), *call.result_types)
                if (first := seen.setdefault(key, call)) is not call:
                    Rewriter.replace_op(call, (), first.results)
