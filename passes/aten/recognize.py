"""aten-recognize: find gelu, silu, RMS norm and attention where a model spells them out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.tensors import dtype_of, is_float, rank_of, shape_of
from ttc.passes.aten.formulas import arguments_of, factors, polynomial
from ttc.passes.aten_to_tt.attention import SCALES
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import RulePass, Rules

rules = Rules()

_PRODUCTS = tuple(map(aten.op, ("mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar")))
_GELUS = {
    "none": ("erf", {1: math.sqrt(0.5)}),
    "tanh": ("tanh", {1: math.sqrt(2 / math.pi), 3: math.sqrt(2 / math.pi) * 0.044715}),
}


def _pair_rule(find: Callable[[Builder, float, SSAValue, SSAValue], SSAValue | None]) -> None:
    """Register a rule for `constant * x * other`, where `x` has the product's type."""

    @rules.on(*_PRODUCTS)
    def rule(b: Builder, op: aten.AtenOp) -> SSAValue | None:
        constant, parts = factors(op.result)
        if len(parts) != 2 or not is_float(dtype_of(op.result)):
            return None
        orders = [pair for pair in (parts, parts[::-1]) if pair[0].type == op.result.type]
        return next(filter(None, (find(b, constant, x, other) for x, other in orders)), None)


def _like(b: Builder, x: SSAValue, overload: str, *args: Any, **kwargs: Any) -> SSAValue:
    return b.aten(overload, shape_of(x), dtype_of(x), x, *args, **kwargs).result


def _plus_number(value: SSAValue) -> tuple[SSAValue, float] | None:
    match arguments_of(value, "add.Tensor", "add.Scalar"):
        case (SSAValue() as x, int() | float() as number, 1) | (int() | float() as number, SSAValue() as x, 1):
            return x, number
    return None


@_pair_rule
def gelu(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    if constant != 0.5 or (shifted := _plus_number(other)) is None or shifted[1] != 1:
        return None
    for approximate, (curve, wanted) in _GELUS.items():
        inner = arguments_of(shifted[0], curve)
        found = polynomial(inner[0], x) if inner else {}
        if found.keys() == wanted.keys() and all(math.isclose(found[n], wanted[n], rel_tol=1e-5) for n in wanted):
            return _like(b, x, "gelu", approximate=approximate)
    return None


@_pair_rule
def silu(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    return _like(b, x, "silu") if constant == 1 and arguments_of(other, "sigmoid") == (x,) else None


@_pair_rule
def rms_norm(b: Builder, constant: float, x: SSAValue, other: SSAValue) -> SSAValue | None:
    match arguments_of(other, "rsqrt", "pow.Tensor_Scalar"):
        case (shifted,) | (shifted, -0.5) if constant == 1 and (found := _plus_number(shifted)):
            mean, epsilon = found
        case _:
            return None
    match arguments_of(mean, "mean.dim"):
        case (square, (dim,), True, None) if rank_of(x) and dim in (-1, rank_of(x) - 1):
            return _like(b, x, "rms_norm", shape_of(x)[-1:], None, epsilon) if polynomial(square, x) == {2: 1} else None
    return None


def _before_copies(value: SSAValue) -> SSAValue:
    """Models take the softmax in float32, and dropout in inference leaves a clone."""
    while (copied := arguments_of(value, "_to_copy", "clone")) and is_float(dtype_of(value)) and value.has_one_use():
        value = copied[0]
    return value


def _unmask(b: Builder, scores: SSAValue) -> list[tuple[SSAValue, Callable[[], SSAValue | None]]]:
    """The ways to read `scores` as masked: each has the plain scores, and makes the mask."""
    match arguments_of(scores, "add.Tensor"), arguments_of(scores, "where.self"):
        case (SSAValue() as x, SSAValue() as y, 1), _ if dtype_of(x) == dtype_of(y):
            return [(x, lambda: y), (y, lambda: x)]
        case _, (flags, x, y):
            hidden, kept = (arguments_of(side, "scalar_tensor") for side in (x, y))
            if hidden and hidden[0] == -math.inf:
                return [(y, lambda: _like(b, flags, "logical_not"))]
            return [(x, lambda: flags)] if kept and kept[0] == -math.inf else []
    return [(scores, lambda: None)]


@rules.on(aten.op("matmul"), aten.op("bmm"))
def attention(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """Only in bfloat16, since ttnn's attention would round anything wider."""
    weights, value = _before_copies(op.operands[0]), op.operands[1]
    softmax = arguments_of(weights, "_softmax")
    if op.attributes or not softmax or not weights.has_one_use() or softmax[1] not in (-1, rank_of(weights) - 1):
        return None
    for scores, make_mask in _unmask(b, _before_copies(softmax[0])):
        scale, parts = factors(scores)
        product = arguments_of(parts[0], "matmul", "bmm") if len(parts) == 1 else None
        if not product or not SCALES[0] <= scale <= SCALES[1] or shape_of(scores) != shape_of(weights):
            continue
        query, keys = product
        if len(kinds := {(dtype_of(x), shape_of(x)[:-2]) for x in (query, keys, value)}) > 1:
            continue
        if kinds.pop()[0] != "bf16" or rank_of(query) not in (3, 4):
            continue
        *batch, size, length = shape_of(keys)
        key = b.aten("permute", (*batch, length, size), "bf16", keys, [*range(len(batch)), -1, -2]).result
        fused = b.aten(
            "scaled_dot_product_attention", shape_of(op.result), "bf16", query, key, value, make_mask(), scale=scale
        )
        fused.attributes[aten.SPELLED_OUT] = UnitAttr()
        return fused.result
    return None


@dataclass(frozen=True)
class Recognize(RulePass):
    """Find gelu, silu, RMS norm and attention where a model spells them out."""

    name = "aten-recognize"
    rules = rules
