"""Sees a chain of reshapes, permutes and slices as one strided view, however a model has spelled it."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, shape_of


class View(NamedTuple):
    """Where a tensor's elements are among those of `source`. A dimension of size one has the stride zero."""

    source: SSAValue
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, source: SSAValue, offset: int, strides: Shape, shape: Shape) -> View:
        return cls(source, offset, tuple(stride * (size > 1) for stride, size in zip(strides, shape, strict=True)))


def _contiguous(source: SSAValue, offset: int, shape: Shape) -> View:
    return View.of(source, offset, tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape))), shape)


def view_of(value: SSAValue) -> View:
    op, shape = value.owner, shape_of(value)
    if not isinstance(op, tt.ReshapeOp | tt.PermuteOp | tt.SliceOp):
        return _contiguous(value, 0, shape)
    source, offset, strides = inner = view_of(op.input)
    if isinstance(op, tt.PermuteOp):
        return View(source, offset, tuple(strides[dim] for dim in op.dims))
    if isinstance(op, tt.SliceOp):
        offset += sum(map(math.prod, zip(op.starts, strides, strict=True)))
        return View.of(source, offset, tuple(map(math.prod, zip(op.steps, strides, strict=True))), shape)
    if inner == _contiguous(source, offset, shape_of(op.input)):
        return _contiguous(source, offset, shape)
    if [size for size in shape if size > 1] == [size for size in shape_of(op.input) if size > 1]:
        remaining = filter(None, strides)
        return View(source, offset, tuple(next(remaining) if size > 1 else 0 for size in shape))
    return _contiguous(value, 0, shape)
