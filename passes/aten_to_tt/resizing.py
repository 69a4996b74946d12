"""Resizing, and its gradient.

ttnn has kernels for enlarging by whole factors. For all else, the host runs the aten op once on a probe, such as an
image of pixel numbers or an identity matrix, and the device applies the table or the matrix that comes out. So ttc need
not restate PyTorch's rules for rounding and aligning pixels.
"""

from __future__ import annotations

import math
from ctypes import c_float
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.indexing import index_select
from ttc.passes.aten_to_tt.look_ups import look_up
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.windows import from_pixels, to_pixels
from ttc.passes.rewrite.builder import torch_dtype
from ttc.passes.rewrite.images import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from ttc.passes.rewrite.tables import Table

NEAREST = tuple(f"{kind}{dims}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for dims in (1, 2, 3))
# A signal can be too long for a matrix, so `upsample_linear1d` is left to PyTorch's decomposition.
INTERPOLATING = ("upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d")
_ANTIALIASED = ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa")
_GRADIENTS = [f"{name}_backward" for name in (*NEAREST, *INTERPOLATING, *_ANTIALIASED, "upsample_linear1d")]

_MOST_ELEMENTS = 2**24  # Of a matrix, and of an image whose pixels a float32 can count.
_L1_SHARE = 0.7  # The most that a kernel's shards may take.
_FLOAT32 = torch_dtype("f32")


def _resize_on_host(b: Lowering, probe: Value, shape: Shape, **changes: Any) -> Value:
    """Run the aten op once on `probe` in place of its input, with `changes` to its other arguments."""
    _, *settings = (b.source.arguments | changes).values()
    return b.once(b.source.name.removeprefix("aten."), shape, "f32", probe, *settings)


@lowers(*(name for name in NEAREST if name != "upsample_nearest2d"))
def nearest(b: Lowering, x: Value, *settings: object) -> Value:
    """Resizing an image of pixel numbers gives the table of which pixel each result pixel copies."""
    batch, _, *sizes = shape_of(x)
    area, dims, wanted = math.prod(sizes), len(sizes), b.shape[2:]
    if area > _MOST_ELEMENTS:
        raise Unsupported(f"ttc resizes images of at most {_MOST_ELEMENTS} pixels")
    numbers = b.once("arange.start_step", (area,), "f32", 0, area, 1, dtype=_FLOAT32)
    probe = b.once("reshape", (1, 1, *sizes), "f32", numbers, (1, 1, *sizes))
    resized = _resize_on_host(b, probe, (1, 1, *wanted))
    table = Table(b, b.once("_to_copy", (1, 1, *wanted), "i64", resized, dtype=torch_dtype("i64")))
    if dtype_of(x) == tt.DType.BF16:
        image_starts = Table.arange(b, batch, dim=0, rank=dims + 2) * area
        rows = (table + image_starts).reshape((1, batch * math.prod(wanted)))
        return from_pixels(b, look_up(b, to_pixels(b, x, dims), rows, (1, batch)), b.shape, dims)
    # A look-up goes through bfloat16, which loses a NaN. A gather keeps it, and is short along one dimension at a time.
    for dim, size in enumerate(wanted):
        other_dims = [other for other in range(dims + 2) if other != dim + 2]
        # Shrinking may skip the first pixels of the other dimensions, so their part of the number is not always zero.
        sources = table.call("amin", (size,), other_dims) // math.prod(sizes[dim + 1 :]) % sizes[dim]
        x = index_select(b, x, dim + 2, sources.upload((size,), tt.DType.I32))
    return x


def _repeats_each_pixel(given: int, wanted: int, scale: float | None) -> bool:
    """PyTorch finds a pixel's source by a product in float32, which for some whole factors, such as 41, falls short."""
    factor, remainder = divmod(wanted, given)
    if remainder or scale not in (None, factor):
        return False
    step = c_float(1 / factor).value
    return all(int(c_float(pixel * step).value) == pixel // factor for pixel in range(wanted))


@lowers("upsample_nearest2d")
def upsample_nearest2d(b: Lowering, x: Value, size: Shape, scale_h: float | None, scale_w: float | None) -> Value:
    _, _, height, width = shape_of(x)
    if not (_repeats_each_pixel(height, size[0], scale_h) and _repeats_each_pixel(width, size[1], scale_w)):
        return nearest(b, x)
    larger = b(tt.UpsampleOp, b.permute(x, TO_CHANNELS_LAST), (size[0] // height, size[1] // width))
    return b.permute(larger, TO_CHANNELS_FIRST)


def _matrix(b: Lowering, given: int, wanted: int, scale: float | None) -> Value:
    """The matrix that resizes one dimension from `given` to `wanted` pixels: the op's result for an identity matrix."""
    if given * max(given, wanted) > _MOST_ELEMENTS:
        raise Unsupported(f"resizing takes a matrix for each dimension, of at most {_MOST_ELEMENTS} elements")
    # Each row of the identity is an image of one channel, with one pixel in each dimension but the last.
    other_sizes = [1] * (len(b.shape) - 3)
    probe_shape = (given, 1, *other_sizes, given)
    if other_sizes and given == wanted and shape_of(b.source.operands[0]) != b.shape:
        other_sizes[-1] = 2  # Some kernels only copy if no size changes at all, so another dimension has to grow.
    resized_shape = (given, 1, *other_sizes, wanted)

    *other_scales, last_scale = (name for name in b.source.arguments if name.startswith("scales"))
    changes: dict[str, Any] = dict.fromkeys(other_scales) | {last_scale: scale}
    is_gradient = "input_size" in b.source.arguments
    if is_gradient:  # Its sizes are named as in the forward op.
        changes |= {"output_size": probe_shape[2:], "input_size": resized_shape}
    else:
        changes |= {"output_size": resized_shape[2:]}

    identity = b.once("eye", (given, given), "f32", given, dtype=_FLOAT32)
    probe = b.once("reshape", probe_shape, "f32", identity, probe_shape)
    resized = _resize_on_host(b, probe, resized_shape, **changes)
    # In a dimension that grew, resizing gives copies, and its gradient gives shares.
    merge = "sum.dim_IntList" if is_gradient else "mean.dim"
    matrix = b.once(merge, (given, wanted), "f32", resized, list(range(1, len(resized_shape) - 1)))
    return b(tt.FromTorchOp, matrix, (given, wanted), b.dtype)


@lowers(*(name for name in INTERPOLATING if name != "upsample_bilinear2d"), *_ANTIALIASED, *_GRADIENTS)
def separable(b: Lowering, x: Value, *arguments: Any) -> Value:
    """Each dimension is multiplied by a matrix, so a value that is not finite spoils its whole channel."""
    # The op's last arguments are the scales, one for each dimension after the batch and the channels.
    for dim, scale in zip(reversed(range(2, rank_of(x))), reversed(arguments), strict=False):
        given, wanted = shape_of(x)[dim], b.shape[dim]
        if given != wanted or scale not in (None, 1):
            resized = b(tt.MatmulOp, b.move_dim(x, dim, -1), _matrix(b, given, wanted, scale))
            x = b.move_dim(resized, -1, dim)
    return x


@lowers("upsample_bilinear2d")
def upsample_bilinear2d(b: Lowering, x: Value, size: Shape, align_corners: bool, *scales: float | None) -> Value:
    """ttnn's kernel enlarges bfloat16 by whole factors, within L1, on a device that has set L1 aside for its tables."""
    _, channels, *given = shape_of(x)
    factors = [wanted // pixels for wanted, pixels in zip(size, given, strict=True)]
    dims = zip(given, factors, size, scales, strict=True)
    is_whole = all(pixels * factor == wanted and scale in (None, factor) for pixels, factor, wanted, scale in dims)
    suits = is_whole and max(factors) > 1 and not align_corners and channels % tt.TILE_SIZE == 0
    if suits and b.dtype == tt.DType.BF16 and b.target.l1_small and b.has_kernel(tt.UpsampleBilinearOp):
        op = b.op(tt.UpsampleBilinearOp, b.permute(x, TO_CHANNELS_LAST), factors)
        if op.own_l1_bytes(op.as_planned, b.target) <= _L1_SHARE * b.target.l1:
            return b.permute(op.result, TO_CHANNELS_FIRST)
    return separable(b, x, size, align_corners, *scales)
