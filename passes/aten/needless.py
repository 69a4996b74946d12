"""The rules of `aten-recognize` that drop work which changes nothing."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.tensors import dtype_of, is_float, is_torch, shape_of, with_size
from ttc.passes.aten.formulas import arguments_of
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules

rules = Rules()

# Their sums start from +0. So they give no -0, and it is all the same to them which zero they get.
_PRODUCTS = ("linear", "matmul", "mm", "bmm", "addmm", "convolution")


def _tensor_and_number(op: aten.AtenOp) -> tuple[SSAValue, float] | None:
    """The first two arguments, if they are a tensor like the result and a number."""
    x, number, *_ = op.arguments.values()
    is_like_result = isinstance(x, SSAValue) and is_torch(x) and x.type == op.result.type
    return (x, number) if is_like_result and isinstance(number, int | float) and not op.attributes else None


@rules.on(*map(aten.op, ("mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar")))
def by_one(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    found = _tensor_and_number(op)
    return found[0] if found and found[1] == 1 else None


@rules.on(*map(aten.op, ("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")))
def plus_zero(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """Adding +0 turns -0 into +0, so it stays wherever that could show."""
    if (found := _tensor_and_number(op)) is None or found[1] != 0 or op.argument("alpha") != 1:
        return None
    x, zero = found
    adds_minus_zero = (math.copysign(1, zero) < 0) == op.name.startswith("aten.add")
    goes_to_products = all(use.operation.name.removeprefix("aten.") in _PRODUCTS for use in op.result.uses)
    is_exact = adds_minus_zero or goes_to_products or not is_float(dtype_of(x)) or arguments_of(x, *_PRODUCTS)
    return x if is_exact else None


@rules.on(aten.op("constant_pad_nd"))
def no_padding(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    return None if op.attributes or any(op.argument("pad")) else op.operands[0]


@rules.on(aten.op("convolution"))
def taps_in_the_padding(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """Over an image of one pixel, only one tap of the window meets that pixel."""
    x, weight, bias, _, padding, dilation, transposed, _, groups = op.arguments.values()
    taps = shape_of(weight)[2:]
    if transposed or op.attributes or math.prod((*shape_of(x)[2:], *shape_of(op.result)[2:])) > 1:
        return None
    if not any(padding) or not len(padding) == len(dilation) == len(taps):
        return None
    for dim, (border, gap, count) in enumerate(zip(padding, dilation, taps, strict=True), 2):
        tap, misses = divmod(border, gap)
        if misses or tap >= count:
            return None
        shape = with_size(shape_of(weight), dim, 1)
        weight = b.aten("slice.Tensor", shape, dtype_of(weight), weight, dim, tap, tap + 1).result
    ones, zeros = [1] * len(taps), [0] * len(taps)
    arguments = x, weight, bias, ones, zeros, ones, False, zeros, groups
    return b.aten("convolution", shape_of(op.result), dtype_of(op.result), *arguments).result
