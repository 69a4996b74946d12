"""The rules of `aten-recognize` that shorten what autograd has made. They apply only in training."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.tensors import broadcast, dtype_of, is_float, rank_of, shape_of
from ttc.passes.aten.formulas import arguments_of, factors
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules

rules = Rules()


def _before_transpose(value: SSAValue) -> SSAValue | None:
    match arguments_of(value, "permute"):
        case (SSAValue() as matrix, (1 | -1, 0 | -2)):
            return matrix
    return None


@rules.on(aten.op("permute"))
def transposed_twice(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    once = _before_transpose(op.result)
    return _before_transpose(once) if once else None


@rules.on(aten.op("mm"), aten.op("matmul"))
def by_a_transposed_matrix(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """That is a linear. As an op of its own, a weight's transpose would be made on the host, and be uploaded too."""
    x, y = op.operands
    if op.attributes or (matrix := _before_transpose(y)) is None:
        return None
    return b.aten("linear", shape_of(op.result), dtype_of(op.result), x, matrix).result


class _Piece(NamedTuple):
    dim: int
    start: int
    values: SSAValue


def _pieces(value: SSAValue) -> Iterator[_Piece | None]:
    """The terms of a sum of slices' gradients, each of which is a piece among zeros. None is any other term."""
    match arguments_of(value, "add.Tensor"):
        case (SSAValue() as x, SSAValue() as y, 1) if x.type == y.type and x.has_one_use() and y.has_one_use():
            yield from _pieces(x)
            yield from _pieces(y)
            return
    match arguments_of(value, "slice_scatter"):
        case (zeros, values, dim, int() | None as start, _, 1) if (arguments_of(zeros, "full") or ())[1:2] == (0,):
            start, _, _ = slice(start, None).indices(shape_of(value)[dim])
            yield _Piece(dim % rank_of(value), start, values) if dtype_of(values) == dtype_of(value) else None
            return
    yield None


@rules.on(aten.op("add.Tensor"))
def joined_slices(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """The gradient of a tensor that was cut into slices is theirs, side by side."""
    pieces = []
    for piece in _pieces(op.result):
        if piece is None:
            return None
        pieces.append(piece)
    pieces.sort(key=lambda piece: piece.start)
    dim, end = pieces[0].dim, 0
    for piece in pieces:
        if (piece.dim, piece.start) != (dim, end):
            return None
        end += shape_of(piece.values)[dim]
    if end != shape_of(op.result)[dim]:
        return None
    return b.aten("cat", shape_of(op.result), dtype_of(op.result), [piece.values for piece in pieces], dim).result


@rules.on(aten.op("pow.Tensor_Scalar"))
def first_power(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    x = op.operands[0]
    return x if op.argument("exponent") == 1 and x.type == op.result.type and not op.attributes else None


@rules.on(aten.op("mul.Tensor"))
def scale_before_spreading(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """The gradient of a sum or a mean is expanded and then scaled. Scale it while it is small, and broadcast it."""
    dtype = dtype_of(op.result)
    number, parts = factors(op.result)
    small = [expanded[0] for part in parts if (expanded := arguments_of(part, "expand"))]
    others = [part for part in parts if not arguments_of(part, "expand")]
    if len(small) != 1 or not others or not is_float(dtype) or not math.isfinite(number):
        return None
    if broadcast(*map(shape_of, (*small, *others))) != shape_of(op.result):
        return None

    def times(x: SSAValue, y: SSAValue) -> SSAValue:
        return b.aten("mul.Tensor", broadcast(shape_of(x), shape_of(y)), dtype, x, y).result

    scaled = small[0] if number == 1 else b.aten("mul.Tensor", shape_of(small[0]), dtype, small[0], number).result
    return reduce(times, others, scaled)
