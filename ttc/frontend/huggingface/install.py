"""Checks that ttc can generate with a model, and puts its own methods in the place of the model's."""

from __future__ import annotations

from typing import Any

from transformers.utils.logging import warning_once

from ttc.capture.patches import skip_when_traced
from ttc.errors import TtcError
from ttc.frontend.huggingface.allocation import suits_a_static_cache, unknown_layers
from ttc.frontend.huggingface.decoder import DecoderForward
from ttc.frontend.huggingface.encoder import EncoderForward


def _rotary_obstacle(config: Any, max_cache_len: int) -> str | None:
    """Some rotary embeddings depend on the length of the whole text, which a chunk does not know."""
    rotary = getattr(config, "rope_parameters", None) or {}
    for each in (rotary, *(x for x in rotary.values() if isinstance(x, dict))):
        if each.get("rope_type") == "dynamic":
            same = "which is the same up to max_position_embeddings"
            return f"its rotary embedding changes with the text's length. Load it with the rope_type 'default', {same}"
        if each.get("rope_type") == "longrope" and max_cache_len > (most := each["original_max_position_embeddings"]):
            return f"its rotary embedding changes once the text passes {most} tokens. Keep max_cache_len to that"
    return None


def _obstacle(model: Any, max_cache_len: int) -> str | None:
    advice = 'Compile model.forward with torch.compile(backend="ttc") instead'
    if not model._supports_default_dynamic_cache():
        return f"it keeps no transformers.Cache. {advice}"
    if unknown := unknown_layers(model):
        return f"its cache has a {min(unknown)}, which ttc cannot keep on the device. {advice}"
    if not suits_a_static_cache(model):
        return f"transformers does not declare that it attends rightly to a cache of fixed size. {advice}"
    is_bidirectional = getattr(model.config, "use_bidirectional_attention", None) in (True, "all")
    if is_bidirectional or not getattr(model.config, "is_causal", True):
        return f"its tokens attend to later ones, so a prompt cannot be read in chunks. {advice}"
    return _rotary_obstacle(model.config.get_text_config(decoder=True), max_cache_len)


def install(model: Any, max_cache_len: int, options: dict[str, Any]) -> None:
    if obstacle := _obstacle(model, max_cache_len):
        raise TtcError(f"ttc.for_generation cannot serve a {type(model).__name__}: {obstacle}")
    skip_when_traced(warning_once)
    vars(model).pop("create_masks_for_generate", None)  # Of an earlier call.
    forward = DecoderForward(model, max_cache_len, options)
    model.forward = forward
    model.create_masks_for_generate = forward.keep_padding_mask
    model._prepare_cache_for_generation = forward.prepare_cache
    model._prefill = forward.prefill
    if model.config.is_encoder_decoder:
        model.get_encoder().forward = EncoderForward(model.get_encoder(), options)
