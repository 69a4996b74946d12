"""Counting the elements in each of some equal bins."""

from __future__ import annotations

import math
import struct
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import dtype_of, shape_of
from ttc.passes.aten_to_tt.indexing import select_elements
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.builder import torch_dtype

_MOST_BINS, _MOST_COMPARISONS = 2**20, 2**22
# Up to here, PyTorch's float32 formula puts each whole number of a range into a bin of its own.
_MOST_UNIT_BINS, _LARGEST_BOUND = 2**11, 2**23


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _count_integers(b: Lowering, row: Value, low: int, bins: int) -> Value:
    """Compare each element with each bin's number, which takes few ops. A router counts its experts' tokens so."""
    return reduce(tt.SumOp, b, b(tt.EqOp, b.reshape(b.arange(low, low + bins), (bins, 1)), row), -1)


def _edges(b: Lowering, bins: int, width: float) -> Value:
    """For each `i` up to `bins`, the least float32 whose quotient by `width` rounds to `i` or more."""

    def once(overload: str, dtype: str, *args: Any) -> Value:
        asked = {"dtype": torch_dtype(dtype)} if overload in ("arange.start_step", "full", "_to_copy") else {}
        return b.once(overload, (bins + 1,), dtype, *args, **asked)

    whole = once("arange.start_step", "f32", 0, bins + 1, 1)
    below = once("nextafter", "f32", whole, once("full", "f32", (bins + 1,), 0))
    exact = once("mul.Scalar", "f64", once("add.Tensor", "f64", once("_to_copy", "f64", whole), below), width / 2)
    nearest = once("_to_copy", "f32", exact)
    above = once("nextafter", "f32", nearest, once("full", "f32", (bins + 1,), math.inf))
    edges = once("where.self", "f32", once("lt.Tensor", "i1", nearest, exact), above, nearest)
    return b(tt.FromTorchOp, edges, (1, bins + 1), tt.DType.F32)


def _count_floats(b: Lowering, row: Value, bins: int, low: float, high: float) -> Value:
    """PyTorch's bin is `(x - low) * bins / (high - low)`, cut off. What is out of range, or NaN, goes to a spare one.

    The device's quotient can be off by its last bit, so it only finds the nearest edge, and a comparison decides.
    """
    width = _float32(high - low)
    is_inside = b(tt.MultiplyOp, b(tt.GeOp, row, low), b(tt.LeOp, row, high))
    scaled = b(tt.WhereOp, is_inside, b(tt.MultiplyOp, b(tt.SubtractOp, row, low), float(bins)), 0.0)
    nearest = b(tt.RoundOp, b(tt.DivideOp, scaled, width))
    edge = b.reshape(select_elements(b, _edges(b, bins, width), b.cast(nearest, tt.DType.I32)), shape_of(row))
    position = b(tt.MinimumOp, b(tt.SubtractOp, nearest, b(tt.LtOp, scaled, edge)), float(bins - 1))
    index = b.cast(b(tt.WhereOp, is_inside, position, float(bins)), tt.DType.I32)
    zeros, ones = b.full((1, bins + 1), 0, tt.DType.I32), b.full(shape_of(row), 1, tt.DType.I32)
    return b.slice(b(tt.ScatterOp, zeros, -1, index, ones, reduce="add"), -1, 0, bins)


@lowers("histc")
def histc(b: Lowering, x: Value, bins: int, low: float, high: float) -> Value:
    if dtype_of(b.source.result) != "f32":
        raise Unsupported("the device finds an element's bin only in float32; cast the input")
    if not -math.inf < low < high < math.inf or max(-low, high) * bins > 2.0**126:
        raise Unsupported("the device counts only within a given, finite range; pass min and max")
    if bins > _MOST_BINS:
        raise Unsupported(f"the device tells at most {_MOST_BINS} bins apart")
    x, size = b.before_cast(x), math.prod(shape_of(x))
    row = b.reshape(x, (1, size))
    has_unit_bins = low == int(low) and high == low + bins - 1 and bins <= _MOST_UNIT_BINS and abs(low) < _LARGEST_BOUND
    if has_unit_bins and dtype_of(x) == tt.DType.I32 and size * bins <= _MOST_COMPARISONS:
        return b.reshape(_count_integers(b, row, int(low), bins), b.shape)
    return b.reshape(_count_floats(b, b.cast(row, tt.DType.F32), bins, _float32(low), _float32(high)), b.shape)
