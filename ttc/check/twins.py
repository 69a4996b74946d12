"""Finds, for the values of a compiled program, the aten value that each one equals.

A pass replaces a value only by an equal one. So a twin is handed on at each replacement, and from there back through
the ops that only rearrange or convert. What is left without one is a step inside a lowering or a fusion.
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

_KEEP_THE_ORDER = (tt.ReshapeOp, tt.ToLayoutOp, tt.ToMemoryOp, tt.ToTorchOp, tt.TypecastOp)


class Twin(NamedTuple):
    value: OpResult  # In the aten module.
    permutes: tuple[tuple[Shape, Shape], ...] = ()  # What takes the elements to its order: each a shape and its `dims`.

    def arrange(self, tensor: torch.Tensor) -> torch.Tensor:
        for shape, dims in self.permutes:
            tensor = tensor.reshape(shape).permute(dims)
        return tensor.reshape(shape_of(self.value))


def _of_operand(op: Operation, twin: Twin) -> Twin | None:
    if isinstance(op, tt.PermuteOp):
        return twin._replace(permutes=((shape_of(op.input), op.dims), *twin.permutes))
    truncates = isinstance(op, tt.TypecastOp) and is_float(dtype_of(op.input)) and not is_float(op.dtype)
    return twin if isinstance(op, _KEEP_THE_ORDER) and not truncates else None


def lower_with_twins(module: ModuleOp, pipeline: AtenToTtnn) -> tuple[ModuleOp, dict[SSAValue, Twin]]:
    legal = module.clone()
    # By op and index, since a result is made anew when the memory plan changes its type.
    found: dict[tuple[Operation, int], Twin] = {}
    for copy, original in zip(legal.walk(), module.walk(), strict=True):
        if isinstance(original, aten.AtenOp):
            found |= {(copy, result.index): Twin(result) for result in original.results}

    def hand_on(op: Operation, replacements: Sequence[SSAValue | None]) -> None:
        for index, new in enumerate(replacements):
            twin = found.get((op, index))
            # The results of a loop or a branch are left out, since a pass may rearrange them in place.
            while twin and isinstance(new, OpResult) and not new.op.regions and (new.op, new.index) not in found:
                found[new.op, new.index] = twin
                if twin := _of_operand(new.op, twin):
                    new = new.op.operands[0]

    pipeline.apply(ListeningContext(PatternRewriterListener(operation_replacement_handler=[hand_on])), legal)
    return legal, {op.results[index]: twin for (op, index), twin in found.items()}
