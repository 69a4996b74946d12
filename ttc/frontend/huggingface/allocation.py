"""Finds out what a model keeps in its cache, and makes room for that on the device."""

from __future__ import annotations

import copy
import itertools
import warnings
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import DynamicCache, EncoderDecoderCache, StaticCache
from transformers.cache_utils import DummyLayer, LinearAttentionLayer, StaticLayer, StaticSlidingWindowLayer
from transformers.modeling_outputs import BaseModelOutput

from ttc.capture.private import FakeTensorMode, compile_lock
from ttc.errors import TtcError
from ttc.frontend.huggingface.cache import AttentionLayer, CrossAttentionLayer, DeviceCache, Length, RecurrentLayer
from ttc.runtime.device_tensor import DeviceTensor
from ttc.runtime.modules import move_tensor

_KNOWN_LAYERS = (StaticLayer, StaticSlidingWindowLayer, LinearAttentionLayer, DummyLayer)
_ADVICE = 'Compile model.forward, and pass cache_implementation="static" to generate()'
_examples: WeakKeyDictionary[Any, dict[object, Any]] = WeakKeyDictionary()


def unknown_layers(model: Any) -> set[str]:
    return {type(x).__name__ for x in StaticCache(model.config, 1).layers if type(x) not in _KNOWN_LAYERS}


def empty_cache(model: Any) -> Any:
    if model.config.is_encoder_decoder:
        return EncoderDecoderCache(*(DynamicCache(config=model.config) for _ in range(2)))
    return DynamicCache(config=model.config)


def suits_a_static_cache(model: Any) -> bool:
    """Whether transformers declares so, or the model has no attention. Some others look at the cache's empty rows."""
    return model._can_compile_fullgraph or all(StaticCache(model.config, 1).is_linear)


def _trace(model: Any, cache: Any, **inputs: Any) -> None:
    """Fill `cache` with fake tensors. A config does not say what a model keeps: DeepSeek, for one, keeps latents."""
    # Some models keep what they compute, so a copy runs, which shares the weights.
    shared = [*model.parameters(), *model.buffers(), *(vars(module).get("forward") for module in model.modules())]
    double = copy.deepcopy(model, {id(x): x for x in shared})
    for module in double.modules():
        vars(module).pop("forward", None)
    fake = FakeTensorMode(allow_non_fake_inputs=True)
    # The stance is the whole process's, so two threads that set it at once would leave it set.
    with compile_lock, torch.compiler.set_stance("force_eager"), torch.no_grad(), fake:
        double.forward(**inputs, cache=cache, use_cache=True)


def _cache_by_config(model: Any, max_cache_len: int, batch_size: int) -> Any:
    """transformers' own static cache, with room for the keys and values that the config suggests."""
    has_heads = hasattr(model.config.get_text_config(decoder=True), "num_attention_heads")
    if not has_heads or (heads := model._get_static_cache_init_shape()) is None:
        raise TtcError(f"ttc cannot tell the shape of a {type(model).__name__}'s cache from its config. {_ADVICE}")
    cache: Any = StaticCache(model.config, max_cache_len)
    cache.early_initialization(batch_size, *heads, model.dtype, torch.device("cpu"))
    return cache


def _is_filled(layer: Any) -> bool:
    if isinstance(layer, LinearAttentionLayer):
        return any(x is not None for x in (*layer.conv_states.values(), *layer.recurrent_states.values()))
    return layer.keys is not None


def _decoder_example(model: Any) -> Any:
    cache = empty_cache(model)
    try:
        _trace(model, cache, input_ids=torch.zeros(1, 1, dtype=torch.long))
    except Exception as error:  # The model branches on its data, say.
        if any(cache.is_linear):
            rule = f"ttc cannot tell the shape of a {type(model).__name__}'s state, since tracing it fails: {error}"
            raise TtcError(f"{rule}. {_ADVICE}") from error
        cache = _cache_by_config(model, 1, 1)
    if not any(map(_is_filled, cache.layers)):
        raise TtcError(f"a {type(model).__name__} keeps nothing in a transformers.Cache. Generate without ttc's cache")
    return cache


def _encoder_decoder_example(model: Any, source: torch.Tensor) -> Any:
    cache = empty_cache(model)
    encoded = BaseModelOutput(last_hidden_state=torch.zeros_like(source[:1, :1]))
    _trace(model, cache, decoder_input_ids=torch.zeros(1, 1, dtype=torch.long), encoder_outputs=encoded)
    for part in (cache.self_attention_cache, cache.cross_attention_cache):
        part.layers = list(filter(_is_filled, part.layers))  # The config's count of layers may be the encoder's.
    return cache


def example_cache(model: Any, source: torch.Tensor | None = None) -> Any:
    """The model's cache after one token. `source` is an output of its encoder, if it has one."""
    known, key = _examples.setdefault(model, {}), (model.dtype, repr(model.config))
    if key not in known:
        known[key] = _decoder_example(model) if source is None else _encoder_decoder_example(model, source)
    return known[key]


def _zeros(batch_size: int, like: torch.Tensor, rows: int | None = None) -> torch.Tensor:
    shape = [batch_size, *like.shape[1:]]
    if rows is not None:
        shape[2] = rows
    return DeviceTensor.of(torch.zeros(shape, dtype=like.dtype))


def device_layers(examples: list[Any], batch_size: int, limit: int, capacity: int) -> list[Any]:
    """For each layer of an example cache, an empty one with `capacity` rows, of which `limit` may be used."""
    recurrent = [isinstance(example, LinearAttentionLayer) for example in examples if _is_filled(example)]
    length = Length(len(recurrent), None if all(recurrent) else limit, any(recurrent))
    indices = itertools.count()
    layers: list[Any] = []
    for example in examples:
        if not _is_filled(example):
            layers.append(DummyLayer())
        elif isinstance(example, LinearAttentionLayer):
            convolutions = [x for x in example.conv_states.values() if x is not None]
            states = convolutions + [x for x in example.recurrent_states.values() if x is not None]
            tensors = [_zeros(batch_size, state) for state in states]
            layers.append(RecurrentLayer(tensors, length, next(indices), len(convolutions)))
        else:
            tensors = [_zeros(batch_size, x, capacity) for x in (example.keys, example.values)]
            layers.append(AttentionLayer(tensors, length, next(indices)))
    return layers


def cross_attention_layers(examples: list[Any], batch_size: int, rows: int) -> list[Any]:
    return [CrossAttentionLayer([_zeros(batch_size, x, rows) for x in (each.keys, each.values)]) for each in examples]


def decoder_cache(model: Any, max_cache_len: int, batch_size: int) -> Any:
    if model.config.is_encoder_decoder:
        rule = f"ttc.static_cache cannot tell the shape of a {type(model).__name__}'s cache, which depends on its input"
        raise TtcError(f'{rule}. Use ttc.for_generation, or pass cache_implementation="static" to generate()')
    if not suits_a_static_cache(model):
        rule = f"transformers does not declare that a {type(model).__name__} attends rightly to a cache of fixed size"
        warnings.warn(f"{rule}, so its tokens may be wrong. Compare them with those of the default cache", stacklevel=3)
    if not unknown_layers(model):
        with torch.inference_mode(False):  # Only such tensors can be written in every mode.
            return DeviceCache(device_layers(example_cache(model).layers, batch_size, max_cache_len, max_cache_len))
    cache = _cache_by_config(model, max_cache_len, batch_size)
    for layer in cache.layers:  # All else that such layers keep stays on the host.
        if getattr(layer, "keys", None) is not None:
            layer.keys, layer.values = move_tensor(layer.keys), move_tensor(layer.values)
    return cache
