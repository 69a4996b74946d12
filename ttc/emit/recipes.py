"""Which lines of `prepare` make each resident value, so that programs for other shapes can share it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ttc.dialects import tt
from ttc.dialects.control import terminator
from ttc.dialects.literal import map_leaves
from ttc.dialects.module import weight_name
from ttc.dialects.structure import structure
from ttc.emit.calls import Namer


@dataclass(frozen=True)
class Recipe:
    steps: str  # Equal for two recipes that make the same of their weights, whatever the names.
    weights: tuple[str, ...]
    lines: tuple[int, ...]
    result: str  # Its variable, or "None" for a check.


def _recipe(last: Operation | None, value: SSAValue | None, lines: Mapping[Operation, int], name: Namer) -> Recipe:
    ops, pending = set[Operation](), [last] if last else []
    while pending:
        if (op := pending.pop()) not in ops:
            ops.add(op)
            pending += (operand.op for operand in op.operands if isinstance(operand, OpResult))

    ordered = sorted(ops, key=lines.__getitem__)
    values = dict.fromkeys([*(x for op in ordered for x in (*op.operands, *op.results)), *([value] if value else [])])
    frees = (use.operation for x in values for use in x.uses if isinstance(use.operation, tt.DeallocateOp))
    steps = map_leaves(str, (structure(ordered), value.index if isinstance(value, OpResult) else None))
    return Recipe(
        steps=hashlib.sha256(repr(steps).encode()).hexdigest(),
        weights=tuple(weight for weight in map(weight_name, values) if weight is not None),
        lines=tuple(map(lines.__getitem__, (*ordered, *frees))),
        result=name(value) if value else "None",
    )


def recipes(prepare: FuncOp, lines: Mapping[Operation, int], name: Namer) -> tuple[Recipe, ...]:
    """One for each result, in order, and then one for each check."""
    block = prepare.body.block
    results = [(value.op if isinstance(value, OpResult) else None, value) for value in terminator(block).operands]
    checks = [(op, None) for op in block.ops if isinstance(op, tt.CheckIndicesOp)]
    return tuple(_recipe(op, value, lines, name) for op, value in (*results, *checks))
