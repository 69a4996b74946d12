"""Reads aten ops as arithmetic, so that a rule need not know each way of writing a formula."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of

Polynomial = dict[int, float]  # The coefficient of each power.

_DEPTH = 6  # No formula that is looked for is deeper, and a long chain must not take long.


def arguments_of(value: Any, *overloads: str) -> tuple[Any, ...] | None:
    """The arguments of the op that gives `value`, if that is one of these overloads and no pass has marked it."""
    op = producer(value, aten.AtenOp)
    if op is None or op.name.removeprefix("aten.") not in overloads or op.attributes:
        return None
    return tuple(op.arguments.values())


def _as_product(value: SSAValue) -> tuple[Any, ...] | None:
    """The two sides of a product. A division by a number is a product with its reciprocal."""
    match arguments_of(value, "div.Tensor", "div.Scalar"):
        case (dividend, int() | float() as divisor) if divisor:
            return dividend, 1 / divisor
    return arguments_of(value, "mul.Tensor", "mul.Scalar")


def factors(value: Any, depth: int = _DEPTH) -> tuple[float, list[SSAValue]]:
    """A product as a number and its other factors. What has other users, or another dtype, is not taken apart."""
    if isinstance(value, int | float):
        return value, []
    if not isinstance(value, SSAValue):
        return math.nan, []  # It matches no formula.
    is_outermost = depth == _DEPTH
    if depth and (is_outermost or value.has_one_use()):
        product = _as_product(value)
        if product and all(dtype_of(x) == dtype_of(value) for x in product if isinstance(x, SSAValue)):
            (left_number, left), (right_number, right) = (factors(x, depth - 1) for x in product)
            return left_number * right_number, left + right
    return 1, [value]


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = defaultdict(float)
    for m, a in left.items():
        for n, b in right.items():
            product[m + n] += a * b
    return dict(product)


def polynomial(value: Any, x: SSAValue, depth: int = _DEPTH) -> Polynomial:
    """`value` as a polynomial in `x`, or an empty one if it cannot be read as such."""
    if isinstance(value, int | float):
        return {0: value}
    if value is x:
        return {1: 1}
    if not depth or not isinstance(value, SSAValue) or value.type != x.type:
        return {}
    match arguments_of(value, "add.Tensor", "add.Scalar"):
        case (first, second, 1):  # The last argument is `alpha`.
            left, right = polynomial(first, x, depth - 1), polynomial(second, x, depth - 1)
            return {n: left.get(n, 0) + right.get(n, 0) for n in left | right} if left and right else {}
    match arguments_of(value, "pow.Tensor_Scalar"):
        case (base, 2 | 3 as power) if base is x:
            return {int(power): 1}
    if product := _as_product(value):
        return _multiply(*(polynomial(factor, x, depth - 1) for factor in product))
    return {}
