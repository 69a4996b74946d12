"""The time of softmax and of fused attention. Both rest on very few measurements, and share their constants."""

from __future__ import annotations

import math

from ttc.dialects.tensors import ceil_div
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.rates import overlapped, rates_of
from ttc.dialects.tt.timing.streams import traffic_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Memory, Spec, tile_bytes

_LAUNCH = 4000
_SCORE_TILE = 430  # Its maximum, subtraction, exponential, sum and scaling.
_SCORE_ROW = 2000  # For each row of tiles, and in fused attention for each chunk of keys.
_SOFTMAX_TRAFFIC = 1.5  # Times what the same bytes cost other ops.
_CORES_PER_HEAD = 16  # The most that the decoding kernel takes.
_RAGGED = 12_000  # For a softmax whose length fills no whole tile.


def softmax_time(x: Spec, result: Spec, target: Target, *, is_masked: bool = False) -> float:
    """Scaling and masking are taken as two more elementwise passes."""
    rows, columns = x.shards[2:] if x.shards else (ceil_div(x.tiles[0], target.cores), x.tiles[1])
    compute = rows * (_SCORE_ROW + columns * (_SCORE_TILE + 2 * is_masked * rates_of(target).streams.elementwise))
    traffic = _SOFTMAX_TRAFFIC * traffic_time((x, result), target)
    return _LAUNCH + _RAGGED * bool(x.shape[-1] % TILE_SIZE) + overlapped(compute, traffic)


def _score_tile_time(query: Spec, passes: int) -> int:
    """One tile of scores in fused attention: its softmax, and its products with the keys and with the values."""
    return _SCORE_TILE + 2 * query.tiles[1] * (16 * max(passes, 2) + 2)


def attention_time(
    query: Spec,
    key: Spec,
    value: Spec,
    mask: Spec | None,
    result: Spec,
    chunks: tuple[int, int],
    *,
    is_causal: bool,
    passes: int,
    target: Target,
) -> float:
    """`chunks` are the tiles of queries and of keys that a core takes at a time."""
    heads, (queries, keys) = math.prod(query.shape[:-2]), chunks
    query_chunks = ceil_div(query.shape[-2], queries * TILE_SIZE)
    steps: float = ceil_div(key.shape[-2], keys * TILE_SIZE)  # For each chunk of queries.
    if is_causal:
        steps = sum(ceil_div((index + 1) * queries, keys) for index in range(query_chunks)) / query_chunks
    chunks_per_core = ceil_div(heads, target.cores) * ceil_div(query_chunks, max(1, target.cores // heads))
    score_tile = _score_tile_time(query, passes)
    compute = chunks_per_core * steps * queries * (keys * score_tile + _SCORE_ROW)

    all_steps = round(heads * query_chunks * steps)
    moved = [query, result, *(x._replace(shape=(all_steps, keys * TILE_SIZE, x.shape[-1])) for x in (key, value))]
    if mask:
        moved.append(mask._replace(shape=(all_steps, queries * TILE_SIZE, keys * TILE_SIZE)))
    dram, l1 = (traffic_time((x for x in moved if x.memory == memory), target) for memory in (Memory.DRAM, Memory.L1))
    return _LAUNCH + overlapped(compute, l1) + dram


def decode_time(query: Spec, key: Spec, chunk: int, *, passes: int, target: Target) -> float:
    """For one query row. The cores share each head's chunks of keys, and the keys and values are read once."""
    heads, chunks = math.prod(key.shape[:2]), ceil_div(key.shape[2], chunk * TILE_SIZE)
    steps = ceil_div(heads, target.cores) * ceil_div(chunks, min(_CORES_PER_HEAD, max(1, target.cores // heads)))
    score_tile = _score_tile_time(query, passes)
    compute = steps * ceil_div(query.shape[2], TILE_SIZE) * (chunk * score_tile + _SCORE_ROW)
    return _LAUNCH + overlapped(compute, traffic_time((key, key), target))


def decode_bytes(query: Spec, chunk: int) -> int:
    """Two chunks each of keys and of values, their scores and mask, and the results of the head's other cores."""
    heads, size = ceil_div(query.shape[2], TILE_SIZE), query.tiles[1]
    return (4 * chunk * size + heads * (3 * chunk + (_CORES_PER_HEAD + 6) * (size + 2))) * tile_bytes(DType.BF16)


def attention_bytes(query: Spec, chunks: tuple[int, int]) -> int:
    """What the kernel takes of each core's L1: its chunks twice, their scores and mask, and the running results."""
    (queries, keys), size = chunks, query.tiles[1]
    narrow = size * (5 * queries + 4 * keys) + 2 * queries * keys + 3 * queries
    return narrow * tile_bytes(query.dtype) + (queries * keys + 2 * queries) * tile_bytes(DType.F32)
