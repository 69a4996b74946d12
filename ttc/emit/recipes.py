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
    """The part of `prepare` that makes one resident value, or runs one check."""

    steps: str  # A hash of the ops. It is equal for recipes that do the same to their weights, whatever the names.
    weights: tuple[str, ...]  # The names of the weights that it reads.
    lines: tuple[int, ...]  # Line numbers in the emitted source.
    result: str  # The Python variable of the value, or "None" for a check.


def _backward_slice(last: Operation) -> set[Operation]:
    """`last`, and all the ops that it depends on."""
    ops: set[Operation] = set()
    pending = [last]
    while pending:
        op = pending.pop()
        if op not in ops:
            ops.add(op)
            pending += (operand.op for operand in op.operands if isinstance(operand, OpResult))
    return ops


def _recipe(last: Operation | None, value: SSAValue | None, lines: Mapping[Operation, int], name: Namer) -> Recipe:
    """The recipe for `value`, which `last` makes. A check has no value, and a weight returned as it is has no op."""
    ordered = sorted(_backward_slice(last), key=lines.__getitem__) if last else []
    values = dict.fromkeys(x for op in ordered for x in (*op.operands, *op.results))
    if value:
        values[value] = None
    frees = (use.operation for x in values for use in x.uses if isinstance(use.operation, tt.DeallocateOp))
    steps = map_leaves(str, (structure(ordered), value.index if isinstance(value, OpResult) else None))
    return Recipe(
        steps=hashlib.sha256(repr(steps).encode()).hexdigest(),
        weights=tuple(weight for weight in map(weight_name, values) if weight is not None),
        lines=tuple(map(lines.__getitem__, (*ordered, *frees))),
        result=name(value) if value else "None",
    )


def recipes(prepare: FuncOp, lines: Mapping[Operation, int], name: Namer) -> tuple[Recipe, ...]:
    """A recipe for each result of `prepare`, in order, and then one for each check."""
    block = prepare.body.block
    results = [(value.op if isinstance(value, OpResult) else None, value) for value in terminator(block).operands]
    checks = [(op, None) for op in block.ops if isinstance(op, tt.CheckIndicesOp)]
    return tuple(_recipe(op, value, lines, name) for op, value in (*results, *checks))
