"""Finds, for the values of a compiled program, the aten value that each one equals: its counterpart.

A pass replaces a value only by an equal one. So each replacement inherits the counterpart of what it replaces, and
passes it back through the ops that only rearrange or convert. A value that ends up with none is an intermediate step
of a lowering or a fusion.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriterListener

from ttc.dialects import aten, tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.passes.pipeline import AtenToTtnn
from ttc.passes.rewrite.rules import ListeningContext

_ORDER_PRESERVING = (tt.ReshapeOp, tt.ToLayoutOp, tt.ToMemoryOp, tt.ToTorchOp, tt.TypecastOp)


class Counterpart(NamedTuple):
    """The aten value that a compiled value equals, and how to bring the compiled one's elements into its order."""

    value: OpResult  # In the aten module.
    permutes: tuple[tuple[Shape, Shape], ...] = ()  # For each step, a shape to reshape to and the `dims` to permute by.

    def arrange(self, tensor: torch.Tensor) -> torch.Tensor:
        for shape, dims in self.permutes:
            tensor = tensor.reshape(shape).permute(dims)
        return tensor.reshape(shape_of(self.value))


def _counterpart_of_operand(op: Operation, counterpart: Counterpart) -> Counterpart | None:
    """The counterpart of the op's operand, given that of its result, if the op only rearranges or converts."""
    if isinstance(op, tt.PermuteOp):
        return counterpart._replace(permutes=((shape_of(op.input), op.dims), *counterpart.permutes))
    truncates = isinstance(op, tt.TypecastOp) and is_float(dtype_of(op.input)) and not is_float(op.dtype)
    return counterpart if isinstance(op, _ORDER_PRESERVING) and not truncates else None


def lower_with_counterparts(module: ModuleOp, pipeline: AtenToTtnn) -> tuple[ModuleOp, dict[SSAValue, Counterpart]]:
    """Lower a copy of `module`. Gives the copy, and the counterpart of each of its values that has one."""
    legal = module.clone()
    # By op and index, since a result is made anew when the memory plan changes its type.
    found: dict[tuple[Operation, int], Counterpart] = {}
    for copy, original in zip(legal.walk(), module.walk(), strict=True):
        if isinstance(original, aten.AtenOp):
            found |= {(copy, result.index): Counterpart(result) for result in original.results}

    def inherit(op: Operation, replacements: Sequence[SSAValue | None]) -> None:
        for index, new in enumerate(replacements):
            counterpart = found.get((op, index))
            while counterpart and isinstance(new, OpResult):
                # The results of a loop or a branch are left out, since a pass may rearrange them in place.
                if new.op.regions or (new.op, new.index) in found:
                    break
                found[new.op, new.index] = counterpart
                counterpart = _counterpart_of_operand(new.op, counterpart)
                if counterpart:
                    new = new.op.operands[0]

    pipeline.apply(ListeningContext(PatternRewriterListener(operation_replacement_handler=[inherit])), legal)
    return legal, {op.results[index]: counterpart for (op, index), counterpart in found.items()}
