"""Fourier transforms, as products with tables that the host makes once. A long one is split into two short ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ttc.dialects import tt
from ttc.dialects.tensors import rank_of, shape_of
from ttc.passes.aten_to_tt.complex_numbers import lowers_complex
from ttc.passes.aten_to_tt.exact_products import exact_products
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value
from ttc.passes.aten_to_tt.pairs import Pair
from ttc.passes.rewrite.builder import torch_dtype

_LONGEST_DIRECT = 512  # A complex transform that is longer is split. A real one can be twice as long.
_LARGEST_PRIME = 1024
_LONGEST = 2**20
_WIDE = "complex<f64>"


def _identity(b: Lowering, size: int, dtype: str) -> Value:
    return b.once("eye", (size, size), dtype, size, dtype=torch_dtype(dtype))


def _parts(b: Lowering, table: Value) -> list[Value]:
    return [b.once(part, shape_of(table), "f64", table) for part in ("real", "imag")]


def _scaled(b: Lowering, table: Value, factor: float) -> Value:
    return b.once("mul.Tensor", shape_of(table), "f64", table, factor)


def _direct(b: Lowering, z: Pair, bins: int, is_forward: bool, gain: float) -> Pair:
    """The first `bins` of the transform. Each row of its table is the transform of one impulse."""
    size = shape_of(z.real)[-1]
    if z.is_real and bins == size // 2 + 1 and is_forward:  # This table has exact zeros where a bin is real.
        table = b.once("_fft_r2c", (size, bins), _WIDE, _identity(b, size, "f64"), [1], 0, True)
    else:
        table = b.once("_fft_c2c", (size, size), _WIDE, _identity(b, size, _WIDE), [1], 0, is_forward)
        table = b.once("slice.Tensor", (size, bins), _WIDE, table, 1, 0, bins)
    cosines, sines = _parts(b, table)
    if z.is_real:
        return Pair(b, *exact_products(b, [z.real], [[cosines], [sines]], gain))
    return Pair(b, *exact_products(b, [z.real, z.imag], [[cosines, _scaled(b, sines, -1)], [sines, cosines]], gain))


def _twiddles(b: Lowering, rows: int, columns: int, is_forward: bool) -> Pair:
    shape = (rows, columns)
    down, across = (b.once("arange.start_step", (n,), "f64", 0, n, 1, dtype=torch_dtype("f64")) for n in shape)
    steps = b.once("mul.Tensor", shape, "f64", b.once("reshape", (rows, 1), "f64", down, (rows, 1)), across)
    angles = _scaled(b, steps, (-2 if is_forward else 2) * math.pi / (rows * columns))
    return Pair(b, *(b.upload(b.once(name, shape, "f64", angles)) for name in ("cos", "sin")))


def _transform(b: Lowering, z: Pair, bins: int, is_forward: bool, gain: float) -> Pair:
    """Transform the rows of a matrix. A long row is taken as a matrix, by Cooley and Tukey's rule."""
    rows, size = shape_of(z.real)
    first = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    if size > _LONGEST or (first == 1 and size > _LARGEST_PRIME):
        raise Unsupported(f"a transform's length must be at most 2**20, with no prime factor above {_LARGEST_PRIME}")
    if first == 1 or size <= _LONGEST_DIRECT * (2 if z.is_real else 1):
        return _direct(b, z, bins, is_forward, gain)
    second = size // first

    def transposed(z: Pair, height: int, width: int) -> Pair:
        swapped = z.map(lambda x: b.permute(b.reshape(x, (rows, height, width)), (0, 2, 1)))
        return swapped.map(lambda x: b.reshape(x, (rows * width, height)))

    z = _transform(b, transposed(z, first, second), first, is_forward, 1)
    z = z.map(lambda x: b.reshape(x, (rows, second, first))) * _twiddles(b, second, first, is_forward)
    z = _transform(b, transposed(z, second, first), second, is_forward, gain)
    return transposed(z, first, second).map(lambda x: b.slice(b.reshape(x, (rows, size)), -1, 0, bins))


def _to_real(b: Lowering, z: Pair, size: int, gain: float) -> Pair:
    """The real rows of which `z` has the first half of the spectrum."""
    bins = size // 2 + 1
    z = z.map(lambda x: b.slice(x, -1, 0, bins))
    if size <= 2 * _LONGEST_DIRECT:
        impulses = _identity(b, bins, _WIDE)
        turned = b.once("mul.Tensor", (bins, bins), _WIDE, impulses, 1j)
        tables = [b.once("_fft_c2r", (bins, size), "f64", x, [1], 0, size) for x in (impulses, turned)]
        return Pair(b, *exact_products(b, [z.real, z.imag], [[_scaled(b, x, 0.5) for x in tables]], 2 * gain))
    # Each bin counts for its mirror image too, unless it is its own.
    counts = [b.full((count,), value, b.widest_float) for count, value in ((1, 1), ((size - 1) // 2, 2))]
    weights = b.concat(counts if size % 2 else [*counts, counts[0]], 0)
    padded = (z * Pair(b, weights)).map(lambda x: b(tt.PadOp, x, [(0, size - bins)]))
    return Pair(b, _transform(b, padded, size, False, gain).real)


def _along(b: Lowering, z: Pair, dim: int, of_rows: Callable[[Pair], Pair]) -> Pair:
    moved = z.map(lambda x: b.move_dim(x, dim % rank_of(x), -1))
    *outer, size = shape_of(moved.real)
    result = of_rows(moved.map(lambda x: b.reshape(x, (math.prod(outer), size))))
    return result.map(lambda x: b.move_dim(b.reshape(x, (*outer, shape_of(x)[-1])), -1, dim))


def _gain(size: int, normalization: int) -> float:
    """PyTorch numbers them: none, by the root of the size, and by the size."""
    return float(size ** (-normalization / 2))


@lowers_complex("_fft_c2c")
def complex_to_complex(b: Lowering, z: Pair, dims: Sequence[int], normalization: int, is_forward: bool) -> Pair:
    for dim in dims:
        size = shape_of(z.real)[dim]
        z = _along(b, z, dim, partial(_transform, b, bins=size, is_forward=is_forward, gain=_gain(size, normalization)))
    return z


@lowers_complex("_fft_r2c")
def real_to_complex(b: Lowering, x: Value, dims: Sequence[int], normalization: int, onesided: bool) -> Pair:
    *others, last = dims
    gain = _gain(shape_of(x)[last], normalization)
    half = _along(b, Pair(b, x), last, partial(_transform, b, bins=b.shape[last], is_forward=True, gain=gain))
    return complex_to_complex(b, half, others, normalization, is_forward=True)


@lowers_complex("_fft_c2r")
def complex_to_real(b: Lowering, z: Pair, dims: Sequence[int], normalization: int, size: int) -> Value:
    *others, last = dims
    if shape_of(z.real)[last] <= size // 2:
        raise Unsupported("the spectrum is too short for the signal")
    z = complex_to_complex(b, z, others, normalization, is_forward=False)
    result: Value = _along(b, z, last, partial(_to_real, b, size=size, gain=_gain(size, normalization))).real
    return result
