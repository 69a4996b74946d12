"""aten-recognize: find gelu, silu, RMS norm and attention where a model spells them out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ttc.dialects import aten
from ttc.dialects.module import is_training
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.errors import TtcError
from ttc.passes.aten import attention, gradients, needless, pooling
from ttc.passes.aten.formulas import arguments_of, factors, polynomial
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Replacement, Rules, rewrite

rules = Rules(needless.rules, attention.rules, pooling.rules)

_PRODUCTS = tuple(map(aten.op, ("mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar")))
# gelu(x) is 0.5 * x * (1 + curve(polynomial(x))). For each value of `approximate`, the curve and the polynomial:
_GELUS = {
    "none": ("erf", {1: math.sqrt(0.5)}),
    "tanh": ("tanh", {1: math.sqrt(2 / math.pi), 3: math.sqrt(2 / math.pi) * 0.044715}),
}


def _product_rule(find: Callable[[Builder, float, SSAValue, SSAValue], SSAValue | None]) -> None:
    """Register a rule for `constant * x * other`, where `x` has the product's type."""

    @rules.on(*_PRODUCTS)
    def rule(b: Builder, op: aten.AtenOp) -> SSAValue | None:
        constant, parts = factors(op.result)
        if len(parts) != 2 or not is_float(dtype_of(op.result)):
            return None
        for x, other in (parts, reversed(parts)):
            if x.type == op.result.type and (found := find(b, constant, x, other)):
                return found
        return None


def _call_on(b: Builder, x: SSAValue, overload: str, *args: Any, **kwargs: Any) -> SSAValue:
    """Build an aten op whose first operand is `x`, and whose result has the same type."""
    return b.aten(overload, shape_of(x), dtype_of(x), x, *args, **kwargs).result


def _plus_number(value: SSAValue) -> tuple[SSAValue, float] | None:
    """Read `value` as the sum of a tensor and a number."""
    match arguments_of(value, "add.Tensor", "add.Scalar"):
        case (SSAValue() as x, int() | float() as number, 1) | (int() | float() as number, SSAValue() as x, 1):
            return x, number
    return None


@_product_rule
def gelu(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    if constant != 0.5 or (terms := _plus_number(other)) is None:
        return None
    curved, number = terms
    if number != 1:
        return None
    for approximate, (curve, wanted) in _GELUS.items():
        inner = arguments_of(curved, curve)
        found = polynomial(inner[0], x) if inner else {}
        if found.keys() == wanted.keys() and all(math.isclose(found[n], wanted[n], rel_tol=1e-5) for n in wanted):
            return _call_on(b, x, "gelu", approximate=approximate)
    return None


@_product_rule
def silu(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    return _call_on(b, x, "silu") if constant == 1 and arguments_of(other, "sigmoid") == (x,) else None


@_product_rule
def rms_norm(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    """x * rsqrt(mean(x ** 2) + epsilon), over the last dimension."""
    match arguments_of(other, "rsqrt", "pow.Tensor_Scalar"):
        case (shifted,) | (shifted, -0.5) if constant == 1 and (found := _plus_number(shifted)):
            mean, epsilon = found
        case _:
            return None
    match arguments_of(mean, "mean.dim"):
        case (square, (dim,), True, None) if rank_of(x) and dim in (-1, rank_of(x) - 1):
            if polynomial(square, x) == {2: 1}:
                return _call_on(b, x, "rms_norm", shape_of(x)[-1:], None, epsilon)
    return None


@dataclass(frozen=True)
class Recognize(ModulePass):
    """Find gelu, silu, RMS norm and attention where a model spells them out, and drop what changes nothing."""

    name = "aten-recognize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        decomposed = op.attributes.get(aten.DECOMPOSED, ArrayAttr(()))
        if not isinstance(decomposed, ArrayAttr) or not all(isinstance(name, StringAttr) for name in decomposed):
            raise TtcError(f"the module's attribute {aten.DECOMPOSED} must be a list of the names of ops")

        chosen = Rules(rules, gradients.rules) if is_training(op) else rules

        def unless_decomposed(b: Builder, root: Operation) -> Replacement:
            found = chosen(b, root)
            return None if any(StringAttr(new.name) in decomposed.data for new in b.ops) else found

        rewrite(ctx, op, unless_decomposed)
