"""The time and the buffers of convolution and pooling, with ttnn's moves around their kernels. These are rough."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects.tensors import ceil_div
from ttc.dialects.tt.l1 import cores_holding, cores_used
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import tile_product_time
from ttc.dialects.tt.timing.rates import rates_of
from ttc.dialects.tt.timing.streams import move_time
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, DType, Memory, Place, Spec, tile_bytes


def halo_time(image: Spec, target: Target) -> float:
    """Copying each core's pixels together with the neighbours that its windows reach."""
    rates = rates_of(target)
    return rates.streams.launch + math.prod(image.tiles) / cores_holding(image, target) * rates.windows.halo_tile


def kernel_time(sizes: tuple[int, int, int], each_product: float, weights: DType, scheme: str, target: Target) -> float:
    """`sizes` are a core's rows, inner size and columns, in tiles."""
    rates, (height, inner, width) = rates_of(target).windows, sizes
    windows = height * (rates.own_tile if scheme == "height" else rates.shared_tile)
    sending = width * tile_bytes(weights) / 1024 * rates.weight_kb
    return rates.launch + inner * (height * width * each_product + windows + sending)


def _moves(image: Spec, result: Spec, memory: Memory, target: Target) -> float:
    """Into the shards and out of them."""
    pairs = ((image, image.at(Place(memory))), (result.at(Place(memory)), result))
    return sum(move_time(before, after, target) for before, after in pairs if before != after)


def convolution_time(
    image: Spec, result: Spec, weights: DType, window: Sequence[int], scheme: str | None, passes: int, target: Target
) -> float:
    """Slices from DRAM, for which `scheme` is None, are taken as height shards. Groups save no work."""
    scheme = scheme or "height"
    height, width = map(ceil_div, result.tiles, cores_used(result, scheme, target))
    inner = window[0] * ceil_div(window[1] * image.shape[-1], TILE_SIZE)
    each = tile_product_time(image.dtype, weights, (1, min(width, 4)), passes, target)
    halo = halo_time(image.at(Place(SHARDED[scheme])), target) if math.prod(window) > 1 else 0
    kernel = kernel_time((height, inner, width), each, weights, scheme, target)
    return halo + kernel + _moves(image, result, SHARDED[scheme], target)


def unpacked_dtype(image: Spec) -> DType:
    """That of the image in rows, which bfloat8 cannot be."""
    return DType.BF16 if image.dtype == DType.BF8 else image.dtype


def _shares(image: Spec, result: Spec, scheme: str, target: Target) -> tuple[int, int, int]:
    """A core's rows of tiles, its channels of the image, and its columns of tiles."""
    pixel_cores, channel_cores = cores_used(result, scheme, target)
    height, width = result.tiles
    return ceil_div(height, pixel_cores), ceil_div(image.shape[-1], channel_cores), ceil_div(width, channel_cores)


def pointwise_bytes(image: Spec, result: Spec, weights: DType, sums: DType, scheme: str, target: Target) -> int:
    """It is a matrix product, which keeps the sums of all its rows. In blocks, it also gets others' shards."""
    height, channels, width = _shares(image, result, scheme, target)
    depth = ceil_div(channels, TILE_SIZE)
    received = 0 if scheme == "height" else height * tile_bytes(image.dtype)
    return 2 * depth * (width * tile_bytes(weights) + received) + height * width * tile_bytes(sums)


def window_bytes(
    image: Spec,
    result: Spec,
    weights: DType,
    sums: DType,
    scheme: str,
    window: Sequence[int],
    block_rows: int,
    target: Target,
    *,
    is_double: bool,
) -> int:
    """A block's windows in rows, in tiles and as received, the weights for one step, and the block's sums."""
    height, channels, width = _shares(image, result, scheme, target)
    block = min(block_rows // TILE_SIZE or height, height)
    depth = ceil_div(window[1] * channels, TILE_SIZE) * (window[0] if is_double and scheme == "block" else 1)
    windows = (3 + is_double) * block * tile_bytes(unpacked_dtype(image))
    return depth * (windows + (1 + is_double) * width * tile_bytes(weights)) + block * width * tile_bytes(sums)


def pooling_time(image: Spec, result: Spec, window: Sequence[int], target: Target) -> float:
    """A guess: one tile of elementwise work for each 32 points of each window of each 32 channels."""
    rates, pixels = rates_of(target), ceil_div(math.prod(result.shape[:-1]), target.cores)
    tiles = pixels * result.tiles[1] * ceil_div(math.prod(window), TILE_SIZE)
    memory = image.memory if image.is_sharded else Memory.L1_HEIGHT_SHARDED
    kernel = rates.windows.launch + tiles * rates.streams.elementwise
    return halo_time(image.at(Place(memory)), target) + kernel + _moves(image, result, memory, target)
