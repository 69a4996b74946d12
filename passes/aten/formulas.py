"""Reads aten ops as arithmetic, so that a rule need not know each way of writing a formula."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.call import producer
from ttc.dialects.tensors import dtype_of

Polynomial = dict[int, float]  # The coefficient of each power.

_DEPTH = 6  # No formula that is looked for is deeper, and a long chain must not take long.


def arguments_of(value: Any, *overloads: str) -> tuple[Any, ...] | None:
    """Those of the op that gives `value`, if it is one of these and has not been converted."""
    op = producer(value, aten.AtenOp)
    found = op is not None and op.name.removeprefix("aten.") in overloads and not op.attributes
    return tuple(op.arguments.values()) if op and found else None


def factors(value: Any, depth: int = _DEPTH) -> tuple[float, list[SSAValue]]:
    """A product as a number and its other factors. What has other users, or another dtype, is not taken apart."""
    if not isinstance(value, SSAValue):
        return (value, []) if isinstance(value, int | float) else (float("nan"), [])
    if depth and (depth == _DEPTH or value.has_one_use()):
        product, quotient = (
            arguments_of(value, "mul.Tensor", "mul.Scalar"),
            arguments_of(value, "div.Tensor", "div.Scalar"),
        )
        if quotient and isinstance(quotient[1], int | float) and quotient[1]:
            product = quotient[0], 1 / quotient[1]
        if product and all(dtype_of(x) == dtype_of(value) for x in product if isinstance(x, SSAValue)):
            (a, left), (b, right) = (factors(x, depth - 1) for x in product)
            return a * b, left + right
    return 1, [value]


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = defaultdict(float)
    for m, a in left.items():
        for n, b in right.items():
            product[m + n] += a * b
    return dict(product)


def polynomial(value: Any, x: SSAValue, depth: int = _DEPTH) -> Polynomial:
    """`value` in powers of `x`. It is empty if `value` is no such thing."""
    if isinstance(value, int | float):
        return {0: value}
    if value is x:
        return {1: 1}
    if not depth or not isinstance(value, SSAValue) or value.type != x.type:
        return {}
    match arguments_of(value, "add.Tensor", "add.Scalar"), arguments_of(value, "pow.Tensor_Scalar"):
        case (a, b, 1), _:
            left, right = (polynomial(term, x, depth - 1) for term in (a, b))
            return {n: left.get(n, 0) + right.get(n, 0) for n in left | right} if left and right else {}
        case _, (base, 2 | 3 as power) if base is x:
            return {int(power): 1}
    match arguments_of(value, "mul.Tensor", "mul.Scalar"), arguments_of(value, "div.Tensor", "div.Scalar"):
        case (a, b), _:
            return _multiply(polynomial(a, x, depth - 1), polynomial(b, x, depth - 1))
        case _, (a, int() | float() as divisor) if divisor:
            return _multiply(polynomial(a, x, depth - 1), {0: 1 / divisor})
    return {}
