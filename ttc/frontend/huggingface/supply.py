"""Moves the caches that generate() or the user makes to the device, and reuses their memory."""

from __future__ import annotations

import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from transformers import Cache, EncoderDecoderCache

from ttc.dialects.tt import whole_tiles
from ttc.errors import TtcError
from ttc.frontend.huggingface.allocation import cross_attention_layers, device_layers, example_cache
from ttc.frontend.huggingface.cache import DeviceLayer


def parts(cache: Any) -> list[Any]:
    """The cache of self-attention, and then that of cross-attention if there is one."""
    if isinstance(cache, EncoderDecoderCache):
        return [cache.self_attention_cache, cache.cross_attention_cache]
    return [cache]


def on_device(cache: Any) -> list[Any]:
    return [layer for part in parts(cache) for layer in part.layers if isinstance(layer, DeviceLayer)]


def rewind(cache: Any) -> None:
    for layer in on_device(cache):
        layer.rewind()


@dataclass
class _Memory:
    shape: tuple[object, ...]
    parts: list[list[Any]]  # The layers of each part of a cache.


class CacheSupply:
    """A new cache is uploaded whole. So one that only generate() has seen leaves its memory to the next."""

    def __init__(self, max_cache_len: int) -> None:
        self._max_cache_len = max_cache_len
        self._spare: deque[_Memory] = deque(maxlen=1)
        self._loans: weakref.WeakKeyDictionary[Any, list[_Memory]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return CacheSupply, (self._max_cache_len,)

    def reuse_after(self, cache: Any) -> None:
        self._loans[cache] = []
        weakref.finalize(cache, self._spare.extend, self._loans[cache])

    def never_reuse(self, cache: Any) -> None:
        self._loans.get(cache, []).clear()

    def _take_spare(self, shape: tuple[object, ...]) -> _Memory | None:
        try:
            memory = self._spare.pop()
        except IndexError:
            return None
        if memory.shape != shape:
            return None
        for layer in (layer for part in memory.parts for layer in part if isinstance(layer, DeviceLayer)):
            layer.rewind()
        return memory

    def _allocate(self, model: Any, batch_size: int, source: torch.Tensor | None) -> _Memory:
        shape = (model.dtype, batch_size, None if source is None else source.shape[1])
        if spare := self._take_spare(shape):
            return spare
        examples = [part.layers for part in parts(example_cache(model, source))]
        capacity = whole_tiles(self._max_cache_len)
        memory = _Memory(shape, [device_layers(examples[0], batch_size, self._max_cache_len, capacity)])
        if source is not None:
            memory.parts.append(cross_attention_layers(examples[1], batch_size, source.shape[1]))
        return memory

    def move_to_device(self, cache: Any, model: Any, batch_size: int, source: torch.Tensor | None) -> None:
        """Give an empty cache of any kind layers on the device. `source` is the encoder's output, if there is one."""
        expected = Cache if source is None else EncoderDecoderCache
        if not isinstance(cache, expected):
            raise TtcError(f"the cache must be a transformers.{expected.__name__}, not a {type(cache).__name__}")
        if layers := on_device(cache):
            if layers[0].batch_size != batch_size:
                rule = f"the cache has {layers[0].batch_size} rows, and the input has {batch_size}"
                raise TtcError(f"{rule}. Pass a cache with a row for each beam of each prompt")
            if source is None or layers[-1].max_cache_len == source.shape[1]:
                return
        if cache.get_seq_length() > 0:
            if layers:
                raise TtcError("the cache was filled for another input to the encoder. Pass an empty cache")
            rule = "the cache was filled without ttc, or by a call that had neither a cache nor use_cache=True"
            raise TtcError(f"{rule}, so it is not on the device. Pass an empty cache and the whole text")
        memory = self._allocate(model, batch_size, source)
        for part, layers in zip(parts(cache), memory.parts, strict=True):
            part.layers, part.offloading = list(layers), False
        self._loans.get(cache, []).append(memory)
