"""Resizing, and its gradient. PyTorch's own op says, once and on the host, where each pixel goes."""

from __future__ import annotations

import math
from typing import Any

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of
from ttc.passes.aten_to_tt.indexing import index_select
from ttc.passes.aten_to_tt.lowering import Lowering, Unsupported, Value, lowers
from ttc.passes.aten_to_tt.windows import Table, from_pixels, look_up, to_pixels
from ttc.passes.rewrite.builder import torch_dtype

NEAREST = tuple(f"{kind}{dims}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for dims in (1, 2, 3))
# A signal can be too long for a matrix, so `upsample_linear1d` is left to PyTorch's decomposition.
INTERPOLATING = ("upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d")
_ANTIALIASED = ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa")
_GRADIENTS = [f"{name}_backward" for name in (*NEAREST, *INTERPOLATING, *_ANTIALIASED, "upsample_linear1d")]

_MOST_ELEMENTS = 2**24  # Of a matrix, and of an image whose pixels a float32 can count.
_FLOAT32 = torch_dtype("f32")


def _on_host(b: Lowering, image: Value, shape: Shape, **changes: Any) -> Value:
    """The op, of another image."""
    _, *settings = (b.source.arguments | changes).values()
    return b.once(b.source.name.removeprefix("aten."), shape, "f32", image, *settings)


@lowers(*NEAREST)
def nearest(b: Lowering, x: Value, *settings: object) -> Value:
    batch, _, *sizes = shape_of(x)
    area, dims, wanted = math.prod(sizes), len(sizes), b.shape[2:]
    if area > _MOST_ELEMENTS:
        raise Unsupported(f"ttc resizes images of at most {_MOST_ELEMENTS} pixels")
    numbers = b.once("arange.start_step", (area,), "f32", 0, area, 1, dtype=_FLOAT32)
    moved = _on_host(b, b.once("reshape", (1, 1, *sizes), "f32", numbers, (1, 1, *sizes)), (1, 1, *wanted))
    table = Table(b, b.once("_to_copy", (1, 1, *wanted), "i64", moved, dtype=torch_dtype("i64")))
    if dtype_of(x) == tt.DType.BF16:
        rows = (table + Table.count(b, batch, 0, dims + 2) * area).reshape((1, batch * math.prod(wanted)))
        return from_pixels(b, look_up(b, to_pixels(b, x, dims), rows, (1, batch)), b.shape, dims)
    for dim, size in enumerate(wanted):  # Only a gather keeps a NaN, and along one dimension it is short.
        firsts = table.call("amin", (size,), [other for other in range(dims + 2) if other != dim + 2])
        x = index_select(b, x, dim + 2, (firsts // math.prod(sizes[dim + 1 :])).upload((size,), tt.DType.I32))
    return x


def _matrix(b: Lowering, given: int, wanted: int, scale: float | None) -> Value:
    """What the op does along one dimension, which it shows on the rows of an identity matrix."""
    if given * max(given, wanted) > _MOST_ELEMENTS:
        raise Unsupported(f"resizing takes a matrix for each dimension, of at most {_MOST_ELEMENTS} elements")
    ones, is_gradient = (1,) * (len(b.shape) - 3), "input_size" in b.source.arguments
    # Some kernels only copy if no size changes at all, so another dimension grows from one pixel to two.
    copies = 2 if ones and given == wanted and shape_of(b.source.operands[0]) != b.shape else 1
    before, after = (given, 1, *ones, given), (given, 1, *(ones and (*ones[1:], copies)), wanted)
    names = [name for name in b.source.arguments if name.startswith("scales")]
    changes: dict[str, Any] = dict.fromkeys(names) | {names[-1]: scale}
    changes |= {"output_size": before[2:], "input_size": after} if is_gradient else {"output_size": after[2:]}
    rows = b.once("reshape", before, "f32", b.once("eye", (given, given), "f32", given, dtype=_FLOAT32), before)
    overload = "sum.dim_IntList" if is_gradient else "mean.dim"
    matrix = b.once(overload, (given, wanted), "f32", _on_host(b, rows, after, **changes), [*range(1, len(after) - 1)])
    return b(tt.FromTorchOp, matrix, (given, wanted), b.dtype)


@lowers(*INTERPOLATING, *_ANTIALIASED, *_GRADIENTS)
def separable(b: Lowering, x: Value, *arguments: Any) -> Value:
    """Each dimension is multiplied by a matrix, so a value that is not finite spoils its whole channel."""
    for dim, scale in zip(range(rank_of(x) - 1, 1, -1), reversed(arguments), strict=False):
        given, wanted = shape_of(x)[dim], b.shape[dim]
        if given != wanted or scale not in (None, 1):
            x = b.move_dim(b(tt.MatmulOp, b.move_dim(x, dim, -1), _matrix(b, given, wanted, scale)), -1, dim)
    return x
