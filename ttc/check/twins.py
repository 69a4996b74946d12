"""Finds, for the values of a compiled program, the aten value that each one equals.

A pass replaces a value only by an equal one. So a twin is handed on at each replacement, and from there back through
the ops that only rearrange or convert. What is left without one is a step inside a lowering or a fusion.
"""

from __future__ import annotations

import unittest.mock
from typing import NamedTuple

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.dialects.text import TtcContext
from ttc.passes.pipeline import AtenToTtnn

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
    legal, replace = module.clone(), SSAValue.replace_all_uses_with
    pairs = (pair for pair in zip(legal.walk(), module.walk(), strict=True) if isinstance(pair[0], aten.AtenOp))
    twins: dict[SSAValue, Twin] = {x: Twin(y) for a, b in pairs for x, y in zip(a.results, b.results, strict=True)}

    def hand_on(old: SSAValue, new: SSAValue) -> None:
        replace(old, new)
        twin = twins.get(old)
        while twin and new not in twins and isinstance(new, OpResult):
            twins[new] = twin
            if twin := _of_operand(new.op, twin):
                new = new.op.operands[0]

    with unittest.mock.patch.object(SSAValue, "replace_all_uses_with", hand_on):
        pipeline.apply(TtcContext(), legal)
    return legal, twins
