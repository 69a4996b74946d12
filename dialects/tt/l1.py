"""Estimates of what tensors and convolutions take of each core's L1. The trial has the last word."""

from __future__ import annotations

import math
from typing import NamedTuple

from ttc.dialects import tt

_ALIGNMENT = 16  # Of a row in L1, in bytes.
_SCHEMES = {memory: scheme for scheme, memory in tt.SHARDED.items()}


def _parts(size: int, count: int) -> int:
    return -(-size // count)


def cores_used(spec: tt.Spec, scheme: str, target: tt.Target) -> tuple[int, int]:
    """Over how many cores an image's pixels are spread, and over how many its channels."""
    most = {"height": (target.cores, 1), "block": target.grid[::-1], "width": (1, target.cores)}[scheme]
    tiles = (_parts(size, tt.TILE_SIZE) for size in (math.prod(spec.shape[:-1]), spec.shape[-1]))
    down, across = (_parts(count, _parts(count, limit)) for count, limit in zip(tiles, most, strict=True))
    return down, across


def _row_bytes(spec: tt.Spec) -> int:
    return _parts(spec.nbytes // math.prod(spec.padded_shape[:-1]), _ALIGNMENT) * _ALIGNMENT


def bytes_per_core(spec: tt.Spec, target: tt.Target) -> int:
    if spec.memory in _SCHEMES:
        down, across = cores_used(spec, _SCHEMES[spec.memory], target)
        return tt.whole_tiles(_parts(math.prod(spec.shape[:-1]), down)) * _parts(_row_bytes(spec), across)
    if spec.layout == tt.Layout.ROW_MAJOR:
        return _parts(math.prod(spec.shape[:-1]), target.cores) * _row_bytes(spec)
    tiles = math.prod(spec.padded_shape) // tt.TILE_SIZE**2
    return _parts(tiles, target.cores) * spec.nbytes // tiles


class ConvPlan(NamedTuple):
    shard_layout: str | None
    block_rows: int = 0


def convolution_bytes(op: tt.Conv2dOp, plan: ConvPlan, target: tt.Target) -> int:
    """A core's part of the image, a copy with borders, blocks of windows, weights and sums, and the result."""
    assert plan.shard_layout is not None
    image, result = tt.spec_of(op.input_tensor), tt.spec_of(op.result)
    down, across = cores_used(result, plan.shard_layout, target)
    pixel, made = (_parts(_row_bytes(spec), across) for spec in (image, result))
    given, rows = _parts(image.shape[2], down), tt.whole_tiles(_parts(result.shape[2], down))
    element = tt.Spec((1,), result.dtype, tt.Layout.ROW_MAJOR).nbytes
    if op.is_pointwise:  # It is a matrix product, which keeps sums for all its rows.
        return given * pixel + rows * made * (1 + 4 // element) + 2 * pixel * made // element
    padded_width = op.input_width + sum(tt.padding_sides(op.padding)[1])
    bordered = given * padded_width // op.input_width + op.kernel_size[0] * op.dilation[0] * padded_width
    block, window = min(plan.block_rows or rows, rows), op.kernel_size[1] * pixel
    blocks = 3 * block * window + window * made // element + block * made * 4 // element
    return int((given + bordered) * pixel + blocks + rows * made)
