"""tt-return-as-made: a result that stays on the device is not rearranged for the program that reads it next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.forms import ANY_FORM, Form, Step
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.edges import feed
from ttc.passes.simplify.cleanup import DeadCodeElimination


def _as_made(value: SSAValue) -> tuple[SSAValue, list[Step]]:
    """The tensor before the reshapes and permutes that give `value`, and those as steps.

    There are no steps if one of them splits or joins heads, which the graph has to do for itself anyway.
    """
    steps: list[Step] = []
    while isinstance(op := value.owner, tt.ReshapeOp | tt.PermuteOp | tt.ToLayoutOp):
        if isinstance(op, tt.PermuteOp) and op.dims == (0, 2, 1, 3):
            return value, []
        value = op.input
        if isinstance(op, tt.PermuteOp):
            steps.insert(0, (shape_of(value), tuple(op.dims)))
        elif isinstance(op, tt.ReshapeOp):
            steps.insert(0, (shape_of(value), tuple(range(rank_of(value)))))
    return value, steps


@dataclass(frozen=True)
class ReturnAsMade(ModulePass):
    """Leave the last reshapes and permutes of a `tt.any_form` result to its reader, where they may cancel.

    So an image that is saved for the backward pass keeps its channels last.
    """

    name = "tt-return-as-made"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function, target = functions(op).get(FORWARD), tt.target_of(op)
        if function is None or not function.res_attrs or target.chips > 1:  # A split goes by the torch tensor's shape.
            return
        returned, attributes = terminator(function.body.block), [dict(entry.data) for entry in function.res_attrs]
        for index, entry in enumerate(attributes):
            made, steps = _as_made(returned.operands[index])
            if ANY_FORM in entry and steps:
                form, b = Form.of(entry), Builder(returned, target)
                entry.update(replace(form, steps=(*steps, *form.steps)).attributes)
                returned.operands[index] = made
                feed(b, (returned, index), partial(b.to_layout, layout=tt.Layout.TILE))
        function.res_attrs = ArrayAttr(map(DictionaryAttr, attributes))
        function.update_function_type()
        DeadCodeElimination().apply(ctx, op)
