"""Sees a chain of reshapes, permutes and slices as one strided view, however a model has spelled it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, shape_of

Loop = tuple[int, int]  # A count, and a stride.


class View(NamedTuple):
    """The nested loops that visit a tensor's elements in order, among those of `source`. A reshape changes none."""

    source: SSAValue
    offset: int
    loops: tuple[Loop, ...]

    @classmethod
    def of(cls, source: SSAValue, offset: int, loops: Iterable[Loop]) -> View:
        """With as few loops as can be, so that equal views compare equal."""
        merged: list[Loop] = []
        for count, stride in loops:
            if merged and merged[-1][1] == count * stride:
                merged[-1] = (merged[-1][0] * count, stride)
            elif count > 1:
                merged.append((count, stride))
        return cls(source, offset, tuple(merged))


def _loops_by_dimension(view: View, shape: Shape) -> list[list[Loop]] | None:
    """None if a dimension ends in the middle of a loop that it does not divide."""
    left, dimensions = list(view.loops), []
    for size in shape:
        own = []
        while size > 1:
            count, stride = left.pop(0)
            if (taken := math.gcd(count, size)) not in (count, size):
                return None
            if taken < count:
                left.insert(0, (count // taken, stride))
            own.append((taken, stride * (count // taken)))
            size //= taken
        dimensions.append(own)
    return dimensions


def _sliced(op: tt.SliceOp, view: View, dimensions: list[list[Loop]]) -> View | None:
    offset, loops = view.offset, []
    cuts = zip(dimensions, shape_of(op.input), shape_of(op.result), op.starts, op.steps, strict=True)
    for own, before, after, start, step in cuts:
        if after == before:
            loops += own
        elif len(own) == 1:
            offset += start * own[0][1]
            loops.append((after, step * own[0][1]))
        else:
            return None
    return View.of(view.source, offset, loops)


def view_of(value: SSAValue) -> View:
    op, itself = value.owner, View.of(value, 0, [(math.prod(shape_of(value)), 1)])
    if isinstance(op, tt.ReshapeOp):
        return view_of(op.input)
    if not isinstance(op, tt.PermuteOp | tt.SliceOp):
        return itself
    inner = view_of(op.input)
    if (dimensions := _loops_by_dimension(inner, shape_of(op.input))) is None:
        return itself
    if isinstance(op, tt.SliceOp):
        return _sliced(op, inner, dimensions) or itself
    return View.of(inner.source, inner.offset, chain.from_iterable(dimensions[dim] for dim in op.dims))
