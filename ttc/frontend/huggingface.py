"""`ttc.static_cache`: a Hugging Face key and value cache that stays on the device."""

from __future__ import annotations

from typing import Any

import torch

from ttc.errors import TtcError
from ttc.runtime.device_tensor import to_device


def static_cache(model: Any, max_cache_len: int, batch_size: int = 1) -> Any:
    """A `transformers.StaticCache` for a decoder-only model, with room for `max_cache_len` tokens in each row."""
    import transformers
    from transformers import StaticCache

    if not hasattr(transformers.GenerationMixin, "_get_static_cache_init_shape"):
        found = f"transformers {transformers.__version__}"
        raise TtcError(f"ttc.static_cache cannot tell a cache's shape with {found}; pip install 'transformers>=5.27'")
    # Left to itself, the cache would make its tensors in the first call, and they would come back to the host.
    heads = getattr(model, "_get_static_cache_init_shape", lambda: None)()
    if heads is None or model.config.is_encoder_decoder:
        advice = 'pass cache_implementation="static" to generate() instead'
        raise TtcError(f"ttc.static_cache cannot tell the shape of a {type(model).__name__}'s cache; {advice}")
    cache: Any = StaticCache(model.config, max_cache_len)
    cache.early_initialization(batch_size, *heads, model.dtype, torch.device("cpu"))
    for layer in cache.layers:
        if getattr(layer, "keys", None) is not None:
            layer.keys, layer.values = to_device(layer.keys), to_device(layer.values)
    return cache
