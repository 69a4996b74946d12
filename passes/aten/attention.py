"""The rule of `aten-recognize` that finds attention where a model spells it out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from ttc.dialects import aten
from ttc.dialects.tensors import Shape, broadcast, dtype_of, is_float, rank_of, shape_of
from ttc.dialects.tt import SCALES
from ttc.passes.aten.formulas import arguments_of, factors
from ttc.passes.rewrite.builder import Builder, torch_dtype
from ttc.passes.rewrite.rules import Rules

rules = Rules()

_DEPTH = 5  # Of the sums and reshapes between the scores and the softmax.


def _before_copies(value: SSAValue) -> SSAValue:
    """Look through casts and clones: models take the softmax in float32, and dropout in inference leaves a clone."""
    while (copied := arguments_of(value, "_to_copy", "clone")) and is_float(dtype_of(value)) and value.has_one_use():
        value = copied[0]
    return value


class _Masked(NamedTuple):
    """Attention scores, apart from their mask."""

    scores: SSAValue
    masks: tuple[tuple[SSAValue, Shape], ...] = ()  # Each with the shape that the scores have where it is applied.
    is_inverted: bool = False  # The mask is true for the hidden keys, and PyTorch's attention wants the opposite.


def _is_minus_infinity(value: SSAValue) -> bool:
    arguments = arguments_of(value, "scalar_tensor")
    return arguments is not None and arguments[0] == -math.inf


def _as_sums(value: SSAValue, depth: int) -> Iterator[_Masked]:
    """The ways to read `value` as scores plus masks. In a sum, either term may be the mask."""
    yield _Masked(value)
    if not depth or not value.has_one_use():
        return
    match arguments_of(value, "add.Tensor"):
        case (SSAValue() as x, SSAValue() as y, 1) if dtype_of(x) == dtype_of(y):
            for term, mask in ((x, y), (y, x)):
                for inner in _as_sums(term, depth - 1) if shape_of(term) == shape_of(value) else ():
                    yield _Masked(inner.scores, (*inner.masks, (mask, shape_of(value))))
    match arguments_of(value, "view", "reshape", "_unsafe_view"):
        case (x, _) if shape_of(x)[-2:] == shape_of(value)[-2:]:
            yield from _as_sums(x, depth - 1)


def _readings(value: SSAValue) -> Iterable[_Masked]:
    """The ways to read a softmax's input as masked scores."""
    match arguments_of(value, "where.self"):
        case (condition, if_true, if_false) if _is_minus_infinity(if_true):
            return [_Masked(if_false, ((condition, shape_of(value)),), is_inverted=True)]
        case (condition, if_true, if_false):
            return [_Masked(if_true, ((condition, shape_of(value)),))] if _is_minus_infinity(if_false) else []
    return _as_sums(value, _DEPTH)


def _one_mask(b: Builder, masks: Iterable[tuple[SSAValue, Shape]], scores: Shape) -> SSAValue | None:
    """The sum of the masks, for scores of this shape."""
    total = None
    for given, applied_to in masks:
        mask, dtype = given, dtype_of(given)
        if applied_to != scores:
            rows = (1, 1, *shape_of(mask))[-2:]
            mask = b.aten("expand", (*applied_to[:-2], *rows), dtype, mask, [*applied_to[:-2], *rows]).result
            mask = b.aten("reshape", (*scores[:-2], *rows), dtype, mask, [*scores[:-2], *rows]).result
        if total is not None:
            mask = b.aten("add.Tensor", broadcast(shape_of(total), shape_of(mask)), dtype, total, mask).result
        total = mask
    return total


def _fused(b: Builder, query: SSAValue, key: SSAValue, value: SSAValue, mask: Any, scale: float) -> SSAValue:
    shape = (*shape_of(query)[:-1], shape_of(value)[-1])
    fused = b.aten("scaled_dot_product_attention", shape, "bf16", query, key, value, mask, scale=scale)
    fused.attributes[aten.SPELLED_OUT] = UnitAttr()
    return fused.result


def _filled(b: Builder, keep: SSAValue, x: SSAValue, fill: float) -> SSAValue:
    other = b.aten("scalar_tensor", (), "bf16", fill, dtype=torch_dtype("bf16")).result
    return b.aten("where.self", shape_of(x), "bf16", keep, x, other).result


def _fused_with_selection(
    b: Builder, query: SSAValue, key: SSAValue, value: SSAValue, visible: SSAValue, scale: float
) -> SSAValue:
    """Attention whose hidden scores are overwritten. The kernel only adds to them, which would leave a NaN."""
    *batch, queries, keys = (1,) * (2 - rank_of(visible)) + shape_of(visible)
    if queries == 1:  # A key is hidden from all queries or from none.
        is_kept = b.aten("reshape", (*batch, keys, 1), "i1", visible, [*batch, keys, 1]).result
        return _fused(b, query, _filled(b, is_kept, key, 0.0), value, visible, scale)

    # Zeros stand in for what is not finite, and the queries that see such a key get NaN afterwards.
    magnitude = b.aten("abs", shape_of(key), "bf16", key).result
    is_finite = b.aten("lt.Scalar", shape_of(key), "i1", magnitude, math.inf).result
    attended = _fused(b, query, _filled(b, is_finite, key, 0.0), value, visible, scale)

    def as_numbers(x: SSAValue) -> SSAValue:
        return b.aten("_to_copy", shape_of(x), "bf16", x, dtype=torch_dtype("bf16")).result

    *heads, keys, _ = shape_of(key)
    is_spoiled = b.aten("logical_not", shape_of(key), "i1", is_finite).result
    spoiled = b.aten("amax", (*heads, keys, 1), "bf16", as_numbers(is_spoiled), [-1], True).result
    visible = b.aten("expand", (*batch, queries, keys), "i1", visible, [*batch, queries, keys]).result
    seen = b.aten("matmul", (*heads, queries, 1), "bf16", as_numbers(visible), spoiled).result
    return _filled(b, b.aten("eq.Scalar", shape_of(seen), "i1", seen, 0).result, attended, math.nan)


@rules.on(aten.op("matmul"), aten.op("bmm"))
def attention(b: Builder, op: aten.AtenOp) -> SSAValue | None:
    """softmax(query @ keys * scale + mask) @ value. Only in bfloat16, since ttnn's attention rounds anything wider."""
    weights, value = _before_copies(op.operands[0]), op.operands[1]
    softmax = arguments_of(weights, "_softmax")
    if op.attributes or not softmax or not weights.has_one_use():
        return None
    masked_scores, dim, _ = softmax
    if dim not in (-1, rank_of(weights) - 1):
        return None
    for scores, masks, is_inverted in _readings(_before_copies(masked_scores)):
        scale, parts = factors(scores)
        product = arguments_of(parts[0], "matmul", "bmm") if len(parts) == 1 else None
        if not product or not SCALES[0] <= scale <= SCALES[1] or shape_of(scores) != shape_of(weights):
            continue
        query, keys = product
        all_bfloat16 = all(dtype_of(x) == "bf16" for x in (query, keys, value))
        same_batch = shape_of(query)[:-2] == shape_of(keys)[:-2] == shape_of(value)[:-2]
        if not all_bfloat16 or not same_batch or rank_of(query) not in (3, 4):
            continue
        *batch, size, length = shape_of(keys)
        key = b.aten("permute", (*batch, length, size), "bf16", keys, [*range(len(batch)), -1, -2]).result
        mask = _one_mask(b, masks, shape_of(scores))
        if mask is None or is_float(dtype_of(mask)):
            return _fused(b, query, key, value, mask, scale)
        visible = b.aten("logical_not", shape_of(mask), "i1", mask).result if is_inverted else mask
        return _fused_with_selection(b, query, key, value, visible, scale)
    return None
