"""Products with a constant matrix that keep all the digits of a float32, on a matrix unit that keeps three.

The unit aligns each eight products to the largest, and drops what lies 11 bits below that. So even short mantissas
lose bits, but integers up to 32 do not. Both factors are therefore cut into two such digits and a rest. The three
products of digits that matter are exact, and the others are too small for their errors to count.
"""

from __future__ import annotations

from collections.abc import Sequence

from ttc.dialects import tt
from ttc.dialects.tensors import shape_of
from ttc.passes.aten_to_tt.lowering import Lowering, Value
from ttc.passes.aten_to_tt.reduction import reduce
from ttc.passes.rewrite.builder import torch_dtype

_LARGEST_DIGIT = 32.0
_BASE = 2 * _LARGEST_DIGIT  # A digit is rounded to the nearest, so the rest is at most a half.
_SMALLEST_UNIT = 2.0**-100


def _stacked(b: Lowering, tables: Sequence[Value]) -> Value:
    """One table below the other, each filled up to whole tiles."""
    rows, columns = shape_of(tables[0])
    height = tt.whole_tiles(rows)
    padded = [b.once("constant_pad_nd", (height, columns), "f64", x, (0, 0, 0, height - rows)) for x in tables]
    return b.once("cat", (height * len(tables), columns), "f64", padded, 0)


def _side_by_side(b: Lowering, matrices: Sequence[Value]) -> Value:
    width = shape_of(matrices[0])[-1]
    missing = tt.whole_tiles(width) - width
    return b.concat([b(tt.PadOp, x, [(0, missing)]) if missing else x for x in matrices], -1)


def _upload(b: Lowering, table: Value) -> Value:
    return b.upload(b.once("_to_copy", shape_of(table), "f32", table, dtype=torch_dtype("f32")))


def _digits_of_rows(b: Lowering, x: Value) -> tuple[Value, Value]:
    """The left factor, and the unit of each row's first digit."""
    peak = reduce(tt.MaxOp, b, b(tt.AbsOp, x), -1)
    unit = b(tt.MaximumOp, b(tt.MultiplyOp, peak, 1 / _LARGEST_DIGIT), _SMALLEST_UNIT)
    scaled = b(tt.DivideOp, x, unit)
    high = b(tt.RoundOp, scaled)
    below = b(tt.MultiplyOp, b(tt.SubtractOp, scaled, high), _BASE)
    low = b(tt.RoundOp, below)
    return b.concat([high, high, high, low, low, b(tt.SubtractOp, below, low)], -1), unit


def _digits_of_table(b: Lowering, table: Value) -> Value:
    """The right factor. Its six blocks meet those of the left one."""

    def once(overload: str, *args: object) -> Value:
        return b.once(overload, shape_of(table), "f64", *args)

    def rounded(x: Value, steps: float) -> Value:
        return once("div.Tensor", once("round", once("mul.Tensor", x, steps)), steps)

    high = rounded(table, _LARGEST_DIGIT)
    below = once("sub.Tensor", table, high)
    low = rounded(below, _LARGEST_DIGIT * _BASE)
    finer = [once("div.Tensor", x, _BASE) for x in (high, below, table)]
    return _stacked(b, [high, low, once("sub.Tensor", below, low), *finer])


def exact_products(
    b: Lowering, matrices: Sequence[Value], tables: Sequence[Sequence[Value]], gain: float
) -> list[Value]:
    """For each list of tables, the sum of `gain * matrix @ table`. The tables are float64 constants from -1 to 1.

    Where the precision is bfloat16, these are ordinary products.
    """
    x, stacks = _side_by_side(b, matrices), [_stacked(b, each) for each in tables]
    if b.widest_float != tt.DType.F32:
        return [b(tt.MultiplyOp, b(tt.MatmulOp, x, _upload(b, stack)), gain) for stack in stacks]
    digits, unit = _digits_of_rows(b, x)
    unit = unit if gain == 1 else b(tt.MultiplyOp, unit, gain)
    return [b(tt.MultiplyOp, b(tt.MatmulOp, digits, _upload(b, _digits_of_table(b, stack))), unit) for stack in stacks]
