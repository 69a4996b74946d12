"""tt-hoist-weights: move whatever depends on weights alone from @forward to @prepare."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import is_speculatable

from ttc.dialects import aten, tt
from ttc.dialects.control import is_in_region
from ttc.dialects.effects import is_idempotent
from ttc.dialects.forms import STEPS
from ttc.dialects.module import (
    FORWARD,
    PREPARE,
    RESIDENT,
    UPDATED,
    WEIGHT,
    argument_attribute,
    functions,
    make_function,
    weight_name,
)


def _can_hoist(op: Operation) -> bool:
    """Whether the op may run once in @prepare instead of on each call, provided that its operands are there."""
    if isinstance(op, aten.AtenOp):
        return aten.ONCE in op.attributes
    if not isinstance(op, tt.TtOp) or (is_in_region(op) and not is_speculatable(op)):
        return False
    return is_idempotent(op)


def _add_argument_for(block: Block, value: SSAValue) -> BlockArgument:
    """A new last argument of `block` that can stand for `value`."""
    argument = block.insert_arg(value.type, len(block.args))
    argument.name_hint = value.name_hint
    return argument


@dataclass(frozen=True)
class HoistWeights(ModulePass):
    """Move what depends on weights alone from @forward to @prepare."""

    name = "tt-hoist-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        found = functions(op)
        if PREPARE in found or FORWARD not in found:
            return
        function = found[FORWARD]
        body = function.body.block
        prepare, forward = Block(), Block()
        prepare_attrs: list[dict[str, Attribute]] = []
        forward_attrs: list[dict[str, Attribute]] = []
        for argument in body.args:
            if (name := weight_name(argument)) is None:
                argument.replace_all_uses_with(_add_argument_for(forward, argument))
                forward_attrs.append({UPDATED: UnitAttr()} if argument_attribute(argument, UPDATED) else {})
            else:
                argument.replace_all_uses_with(_add_argument_for(prepare, argument))
                prepare_attrs.append({WEIGHT: StringAttr(name)})

        hoisted: dict[SSAValue, None] = dict.fromkeys(prepare.args)
        for call in list(body.walk()):
            if all(value in hoisted for value in call.operands) and _can_hoist(call):
                call.detach()
                prepare.add_op(call)
                hoisted.update(dict.fromkeys(call.results))
            elif call.parent is body:
                call.detach()
                forward.add_op(call)

        resident = [value for value in hoisted if any(use.operation.parent is not prepare for use in value.uses)]
        for value in resident:
            argument = _add_argument_for(forward, value)
            value.replace_uses_with_if(argument, lambda use: use.operation.parent is not prepare)
            forward_attrs.append({RESIDENT: UnitAttr()})
        prepare.add_op(ReturnOp(*resident))
        steps = [{STEPS: x.data[STEPS]} if STEPS in x.data else {} for x in function.res_attrs or ()]
        split = [make_function(PREPARE, prepare, prepare_attrs), make_function(FORWARD, forward, forward_attrs, steps)]
        Rewriter.replace_op(function, split, ())
