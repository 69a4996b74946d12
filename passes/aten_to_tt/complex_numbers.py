"""The ops that take or give complex64. Each complex tensor among a lowering's arguments and results is a `Pair`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import dtype_of, is_complex, shape_of
from ttc.passes.aten_to_tt.lowering import LOWERINGS, Lowering, Unsupported, Value
from ttc.passes.aten_to_tt.matmul import matmul
from ttc.passes.aten_to_tt.pairs import Pair, times

Function = TypeVar("Function", bound=Callable[..., Any])

COMPLEX_LOWERINGS: dict[str, Callable[..., Any]] = {}

_DATA = ("self", "tensors", "src", "values", "other", "value")  # The parameters that are no index, mask or setting.
_MOST_MULTIPLICATIONS = 8  # For a whole power.


def lowers_complex(*overloads: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        COMPLEX_LOWERINGS.update(dict.fromkeys(overloads, function))
        return function

    return register


def _pair_of_shape(b: Lowering, real: Value, imag: Value, result: Value) -> Pair:
    return Pair(b, b.reshape(real, shape_of(result)), b.reshape(imag, shape_of(result)))


@lowers_complex("reshape", "view", "view_copy", "squeeze.dims", "unsqueeze", "alias", "clone", "permute", "expand")
@lowers_complex("repeat", "slice.Tensor", "select.int", "flip", "split_with_sizes", "cat", "constant_pad_nd")
@lowers_complex("gather", "index.Tensor", "index_select", "index_put", "slice_scatter", "select_scatter", "scatter.src")
@lowers_complex("scatter.value", "scatter_add", "where.self", "neg", "sum.dim_IntList", "mean", "mean.dim", "cumsum")
def part_by_part(b: Lowering, *args: Any) -> list[Pair | None]:
    """An op that only moves or adds elements."""
    if not is_complex(dtype_of(b.source.results[0])):
        raise Unsupported("it drops the imaginary part; take `.real` first")

    def part(name: str, leaf: Any) -> Any:
        chosen = getattr(Pair.of(b, leaf), name)
        is_missing = isinstance(leaf, SSAValue) and not isinstance(chosen, SSAValue)
        return b.full(shape_of(leaf), 0.0, b.dtype) if is_missing else chosen

    def lower(name: str) -> Sequence[Value | None]:
        named = zip(b.source.parameters, args, strict=True)
        values = LOWERINGS[b.source.overload](
            b, *(map_leaves(partial(part, name), x) if parameter in _DATA else x for parameter, x in named)
        )
        return [values] if isinstance(values, SSAValue) else values

    results = zip(lower("real"), lower("imag"), b.source.results, strict=True)
    return [_pair_of_shape(b, real, imag, result) if real and imag else None for real, imag, result in results]


# Between real and complex.

lowers_complex("real")(lambda b, z: z.real)
lowers_complex("imag")(lambda b, z: z.imag)
lowers_complex("complex")(Pair)
lowers_complex("_conj", "_conj_physical", "conj_physical")(lambda b, z: z.conj())


@lowers_complex("_to_copy")
def cast(b: Lowering, x: Any, *_: object) -> Pair | Value:
    z, dtype = Pair.of(b, x), dtype_of(b.source.result)
    if is_complex(dtype):
        return z
    if dtype not in ("f32", "bf16", "i1"):
        raise Unsupported("cast `.real` instead")
    return compare(tt.NeOp, tt.LogicalOrOp, b, z, 0) if b.gives_bool else z.real


@lowers_complex("copy")
def copy(b: Lowering, _: Any, source: Any, non_blocking: bool) -> Pair | Value:
    result = cast(b, source)
    return result if isinstance(result, Pair) else b.expand(result, b.shape)


@lowers_complex("view_as_complex")
def view_as_complex(b: Lowering, x: Value) -> Pair:
    """The pairs are taken from whole rows, since a last dimension of two would be padded to a tile."""
    *outer, count = b.shape or (1,)
    rows = b.reshape(x, (*outer, 2 * count))
    real, imag = (b.slice(rows, -1, first, 2 * count, 2) for first in (0, 1))
    return _pair_of_shape(b, real, imag, b.source.result)


@lowers_complex("view_as_real")
def view_as_real(b: Lowering, z: Pair) -> Value:
    *outer, count = shape_of(z.real) or (1,)
    rows = math.prod(outer)
    both = b.concat([b.reshape(part, (rows, count)) for part in (z.real, z.imag)], -1)
    by_column = b.reshape(b.permute(both, (1, 0)), (2, count, rows))
    return b.permute(b.reshape(b.permute(by_column, (1, 0, 2)), (2 * count, rows)), (1, 0))


@lowers_complex("polar")
def polar(b: Lowering, magnitude: Any, angle: Value) -> Pair:
    return Pair(b, b(tt.CosOp, angle), b(tt.SinOp, angle)) * Pair(b, magnitude)


def _is_only_squared(value: Value) -> bool:
    users = [use.operation for use in value.uses]
    return all(isinstance(op, aten.op("pow.Tensor_Scalar")) and op.argument("exponent") == 2 for op in users)


@lowers_complex("abs")
def magnitude(b: Lowering, z: Pair) -> Value:
    """A power spectrum needs no scaling: it would overflow anyway."""
    return b(tt.SqrtOp, z.squared_magnitude()) if _is_only_squared(b.source.result) else z.magnitude()


@lowers_complex("angle")
def angle(b: Lowering, z: Pair) -> Value:
    return b(tt.Atan2Op, *(b.tensor(part, b.widest_float) for part in (z.imag, z.real)))


def compare(kind: type[tt.TtOp], combine: type[tt.TtOp], b: Lowering, x: Any, y: Any) -> Value:
    sides = [(getattr(Pair.of(b, x), part), getattr(Pair.of(b, y), part)) for part in ("real", "imag")]
    return b(combine, *(b(kind, b.tensor(left, b.widest_float), right) for left, right in sides))


lowers_complex("eq.Tensor", "eq.Scalar")(partial(compare, tt.EqOp, tt.LogicalAndOp))
lowers_complex("ne.Tensor", "ne.Scalar")(partial(compare, tt.NeOp, tt.LogicalOrOp))
lowers_complex("isinf")(lambda b, z: b(tt.LogicalOrOp, b(tt.IsinfOp, z.real), b(tt.IsinfOp, z.imag)))
lowers_complex("isnan")(lambda b, z: b(tt.LogicalOrOp, b.is_nan(z.real), b.is_nan(z.imag)))


# Arithmetic.


def _factor(b: Lowering, x: Any) -> Pair:
    """A zero that the model spells becomes a tensor. `Pair` would drop it, and a NaN with it."""
    is_zero = isinstance(x, int | float | complex) and x == 0
    return Pair(b, b.tensor(0.0, b.widest_float)) if is_zero else Pair.of(b, x)


lowers_complex("add.Tensor", "add.Scalar")(lambda b, x, y, alpha: Pair.of(b, x) + Pair.of(b, y) * Pair.of(b, alpha))
lowers_complex("sub.Tensor", "sub.Scalar")(lambda b, x, y, alpha: Pair.of(b, x) - Pair.of(b, y) * Pair.of(b, alpha))
lowers_complex("mul.Tensor", "mul.Scalar")(lambda b, x, y: _factor(b, x) * _factor(b, y))
lowers_complex("div.Tensor", "div.Scalar")(lambda b, x, y: _factor(b, x) / Pair.of(b, y))
lowers_complex("reciprocal")(lambda b, z: Pair(b, 1.0) / z)


@lowers_complex("sgn")
def direction(b: Lowering, z: Pair) -> Pair:
    unit, _ = z.normalized()
    length = b(tt.SqrtOp, unit.squared_magnitude())
    return unit / Pair(b, b(tt.WhereOp, b(tt.EqOp, length, 0.0), 1.0, length))


@lowers_complex("exp")
def exp(b: Lowering, z: Pair) -> Pair:
    return polar(b, b(tt.ExpOp, b.tensor(z.real)), b.tensor(z.imag))


@lowers_complex("log")
def log(b: Lowering, z: Pair) -> Pair:
    return Pair(b, b(tt.LogOp, z.magnitude()), angle(b, z))


@lowers_complex("sqrt")
def sqrt(b: Lowering, z: Pair) -> Pair:
    return polar(b, b(tt.SqrtOp, z.magnitude()), b(tt.MultiplyOp, angle(b, z), 0.5))


@lowers_complex("sin")
def sin(b: Lowering, z: Pair) -> Pair:
    real = times(b, b(tt.SinOp, z.real), b(tt.CoshOp, z.imag))
    return Pair(b, real, times(b, b(tt.CosOp, z.real), b(tt.SinhOp, z.imag)))


@lowers_complex("cos")
def cos(b: Lowering, z: Pair) -> Pair:
    real = times(b, b(tt.CosOp, z.real), b(tt.CoshOp, z.imag))
    return Pair(b, real, times(b, b(tt.SinOp, z.real), b(tt.SinhOp, z.imag))).conj()


@lowers_complex("tanh")
def tanh(b: Lowering, z: Pair) -> Pair:
    """The rule for a sum, whose terms cannot overflow."""
    real, imag = b(tt.TanhOp, z.real), b(tt.TanOp, z.imag)
    return Pair(b, real, imag) / Pair(b, 1.0, times(b, real, imag))


@lowers_complex("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(b: Lowering, base: Any, exponent: Any) -> Pair:
    z, w = Pair.of(b, base), Pair.of(b, exponent)
    if isinstance(exponent, int | float) and abs(exponent) in range(_MOST_MULTIPLICATIONS + 1):
        result = math.prod([z] * int(abs(exponent)), start=Pair(b, 1.0))
        return result if exponent >= 0 else Pair(b, 1.0) / result
    # A finite logarithm of zero gives 0 ** 0 = 1, and zero for a positive exponent.
    logarithm = Pair(b, b(tt.MaximumOp, b(tt.LogOp, z.magnitude()), -1e30), angle(b, z))
    return exp(b, logarithm * w)


@lowers_complex("matmul", "mm", "bmm")
def product(b: Lowering, x: Pair, y: Pair) -> Pair:
    return x.product(lambda left, right: b.reshape(matmul(b, left, right), b.shape), y)


@lowers_complex("linear")
def linear(b: Lowering, x: Pair, weight: Pair, bias: Pair | None) -> Pair:
    result = product(b, x, weight.map(lambda part: b.permute(b.with_rank(part, 2), (1, 0))))
    return result if bias is None else result + bias


@lowers_complex("addmm")
def addmm(b: Lowering, bias: Pair, x: Pair, y: Pair, beta: complex, alpha: complex) -> Pair:
    return bias * Pair.of(b, beta) + product(b, x, y) * Pair.of(b, alpha)
