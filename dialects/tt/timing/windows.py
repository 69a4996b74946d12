"""The time of convolution and pooling, with the moves that ttnn makes around their kernels. These are rough."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ttc.dialects.tt.l1 import ceil_div, cores_used
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import tile_product_time
from ttc.dialects.tt.timing.streams import move_time, stream_time
from ttc.dialects.tt.types import SHARDED, TILE_SIZE, DType, Memory, Place, Spec, tile_bytes

_LAUNCH = 3728
_WEIGHT_KB = 52.7  # That one core sends to the others.
_WINDOW_TILE = {"height": 93, "block": 358, "width": 358}  # The last two pass each to the other cores.
_POOLED_TILE = 131


def _moves(image: Spec, result: Spec, memory: Memory, target: Target, *, has_halo: bool) -> float:
    """Into the shards, the copy with its halo, and out of the shards."""
    own_image, own_result = image.at(Place(memory)), result.at(Place(memory))
    pairs = ((image, own_image), (own_result, result))
    halo = stream_time("elementwise", (own_image, own_image), target) if has_halo else 0
    return halo + sum(move_time(before, after, target) for before, after in pairs if before != after)


def convolution_time(
    image: Spec, result: Spec, weights: DType, window: Sequence[int], scheme: str | None, passes: int, target: Target
) -> float:
    """Slices from DRAM, for which `scheme` is None, are taken as height shards. Groups save no work."""
    scheme = scheme or "height"
    height, width = map(ceil_div, result.tiles, cores_used(result, scheme, target))
    inner = window[0] * ceil_div(window[1] * image.shape[-1], TILE_SIZE)
    arithmetic = height * width * inner * tile_product_time(image.dtype, weights, (1, min(width, 4)), passes, target)
    fetching = inner * (width * tile_bytes(weights) / 1024 * _WEIGHT_KB + height * _WINDOW_TILE[scheme])
    has_halo = math.prod(window) > 1
    kernel = arithmetic + fetching if has_halo else max(arithmetic, fetching)  # Without one, it is a matrix product.
    return _LAUNCH + kernel + _moves(image, result, SHARDED[scheme], target, has_halo=has_halo)


def pooling_time(image: Spec, result: Spec, window: Sequence[int], target: Target) -> float:
    """A guess: one tile of elementwise work for each 32 points of each window of each 32 channels."""
    pixels = ceil_div(math.prod(result.shape[:-1]), target.cores)
    tiles = pixels * result.tiles[1] * ceil_div(math.prod(window), TILE_SIZE)
    memory = image.memory if image.is_sharded else Memory.L1_HEIGHT_SHARDED
    return _LAUNCH + tiles * _POOLED_TILE + _moves(image, result, memory, target, has_halo=True)
