"""A model's `forward`, with its cache on the device."""

from __future__ import annotations

from typing import Any

import torch
from transformers import EncoderDecoderCache
from transformers.generation import GenerationMode
from transformers.masking_utils import create_masks_for_generate

from ttc.capture.private import tree_map_only
from ttc.errors import TtcError
from ttc.frontend.huggingface import chunks
from ttc.frontend.huggingface.allocation import empty_cache
from ttc.frontend.huggingface.cache import AttentionLayer, DeviceCache, Length
from ttc.frontend.huggingface.encoder import pad_source
from ttc.frontend.huggingface.forward import Forward
from ttc.frontend.huggingface.supply import CacheSupply, on_device, parts, rewind

_POSITIONS_FROM_MASK = (
    "ttc gives the model a mask over its cache. A model that works out its positions from the padding mask cannot "
    "read that: pass position_ids too, as generate() does."
)


def _chunk_size(max_cache_len: int) -> int:
    """Up to about 128 tokens take little longer than one, since reading the weights is what costs."""
    return 128 if max_cache_len >= 1024 else 32


def _positions(config: Any) -> int | None:
    """How many positions the decoder has embeddings for, if its config says."""
    return getattr(config, "max_target_positions", getattr(config, "max_position_embeddings", None))


def _in_own_class(cache: Any) -> Any:
    """The same layers in ttc's cache, since Dynamo would compile again for each class of cache."""
    own = [DeviceCache(part.layers) for part in parts(cache)]
    return EncoderDecoderCache(*own) if isinstance(cache, EncoderDecoderCache) else own[0]


def _is_padding_mask(mask: Any) -> bool:
    return mask is None or (torch.is_tensor(mask) and mask.dim() == 2)


class DecoderForward(Forward):
    def __init__(self, model: Any, max_cache_len: int, options: dict[str, Any]) -> None:
        super().__init__(model, options)
        self._supply = CacheSupply(max_cache_len)
        self._prefix = "decoder_" if model.config.is_encoder_decoder else ""
        self._make_mask = getattr(model, "create_masks_for_generate", create_masks_for_generate)
        self._takes_positions = "position_ids" in self.__signature__.parameters

    def prepare_cache(self, settings: Any, inputs: dict[str, Any], mode: Any, *args: Any, **kwargs: Any) -> None:
        """Stands in for the step of generate() that makes an empty cache. The first call moves that to the device."""
        settings.use_cache, settings.cache_implementation = True, None
        is_unseen = inputs.get("cache") is None and not settings.return_dict_in_generate
        type(self.module)._prepare_cache_for_generation(self.module, settings, inputs, mode, *args, **kwargs)
        if is_unseen:
            self._supply.reuse_after(inputs["cache"])
        if mode == GenerationMode.ASSISTED_GENERATION:  # Its first step reads the whole text, whatever the cache holds.
            rewind(inputs["cache"])

    def prefill(self, tokens: torch.Tensor, settings: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Stands in for the step of generate() that reads a prompt. That one takes the cache for the text's start."""
        if settings.is_assistant and not on_device(inputs["cache"]) and inputs["cache"].get_seq_length() > 0:
            inputs["cache"] = empty_cache(self.module)  # Some models hand back a copy on the host, with the empty rows.
        if layers := on_device(inputs["cache"]):
            text = None if "inputs_embeds" in inputs and not self._prefix else tokens
            count = (inputs["inputs_embeds"] if text is None else text).shape[1]
            mask = inputs.get(self._prefix + "attention_mask")
            if mask is None:  # generate() drops a mask of ones, and notes its length. A decoder's may never have been.
                settings._mask_length = getattr(settings, "_mask_length", count)
            is_whole_text = count == (settings._mask_length if mask is None else mask.shape[1])
            if is_whole_text and layers[0].batch_size == len(tokens):
                self._keep_common_start(inputs, text, count)
        return type(self.module)._prefill(self.module, tokens, settings, inputs, *args, **kwargs)

    def _keep_common_start(self, inputs: dict[str, Any], text: torch.Tensor | None, count: int) -> None:
        """Forget what the cache holds of another text, as after an edit or a reply that was stopped."""
        length = on_device(inputs["cache"])[0].length
        held = int(length.value)
        kept = min(held, count - 1)  # The last token is read in any case, for its logits.
        if text is not None:
            kept = min(kept, length.history.common_start(text, inputs.get(self._prefix + "attention_mask")))
        if self._prefix and not length.history.has_source(inputs["encoder_outputs"][0]):
            kept = 0
        # A recurrent state cannot go back, and images cannot be cut where their tokens are.
        given = {name: value for name, value in inputs.items() if name != "cache" and value is not None}
        can_go_back = not length.is_recurrent and chunks.can_split(given)
        if kept == 0 or (kept < held and not can_go_back):
            rewind(inputs["cache"])
        else:
            length.set(kept)

    @staticmethod
    def keep_padding_mask(attention_mask: Any, **_: Any) -> Any:
        """Stands in for the step of generate() that makes a prompt's mask, since each chunk needs its own."""
        return attention_mask

    def run(self, inputs: dict[str, Any]) -> Any:
        for former_name in inputs.keys() & {"past_key_values", "cache_params"}:
            inputs["cache"] = inputs.pop(former_name)
        tokens = inputs.get(self._prefix + "input_ids", inputs.get(self._prefix + "inputs_embeds"))
        if "cache" not in inputs and inputs.get("use_cache") and not self.module.training and "labels" not in inputs:
            inputs["cache"] = empty_cache(self.module)  # The caller means to go on from it.
        if "cache" not in inputs or tokens is None:
            return self.compiled(self.module, inputs)
        if tokens.shape[1] == 0:
            raise TtcError("the input is empty. Pass at least one token")
        cache, as_dict = inputs.pop("cache"), inputs.pop("return_dict", True)
        with torch.inference_mode(False), torch.no_grad():
            if self._prefix:
                output = self._decode_from_source(cache, inputs, *tokens.shape[:2])
            else:
                self._supply.move_to_device(cache, self.module, len(tokens), None)
                output = self._decode(cache, inputs, *tokens.shape[:2])
        output["cache"] = cache
        return output if as_dict else output.to_tuple()

    def _decode_from_source(self, cache: Any, inputs: dict[str, Any], batch_size: int, count: int) -> Any:
        names = (self.module.main_input_name, "inputs_embeds")
        for_encoder = {name: inputs.pop(name) for name in names if name in inputs}
        if "encoder_outputs" not in inputs:
            mask = inputs.get("attention_mask")
            inputs["encoder_outputs"] = self.module.get_encoder()(**for_encoder, attention_mask=mask)
        source, padded = inputs["encoder_outputs"][0], pad_source(self.module, inputs)
        self._supply.move_to_device(cache, self.module, batch_size, padded["encoder_outputs"][0])
        on_device(cache)[0].length.history.source = source
        output = self._decode(cache, padded, batch_size, count)
        cache.is_updated = _in_own_class(cache).is_updated
        output["encoder_last_hidden_state"] = source
        if "cross_attentions" in output:
            output["cross_attentions"] = tuple(x[..., : source.shape[1]] for x in output["cross_attentions"])
        return output

    def _decode(self, cache: Any, inputs: dict[str, Any], batch_size: int, count: int) -> Any:
        """Feed `count` tokens. If that fails, the cache is as it was, or else it cannot be read."""
        length, mask = on_device(cache)[0].length, inputs.get(self._prefix + "attention_mask")
        held = int(length.value)
        length.require_room(count)
        if length.is_recurrent and torch.is_tensor(mask) and mask.dim() == 2 and not mask.all():
            rule = "a recurrent state takes a prompt token by token, and then cannot tell padding from text"
            raise TtcError(f"{rule}. Pass prompts of one length, or one at a time")
        inputs = self._with_defaults(inputs, held, batch_size, count)
        length.history.record(held, batch_size, inputs.get(self._prefix + "input_ids"), mask)
        at_risk = [layer for layer in on_device(cache) if layer.is_rewritten_by_a_step()]
        try:
            if chunks.can_split(inputs) and _is_padding_mask(mask):
                pieces = self._split(length, inputs, count)
                outputs = [self._step(cache, chunks.inputs_of(x, inputs), batch_size, x) for x in pieces]
                output = chunks.join(pieces, outputs, inputs.get("logits_to_keep", 0))
            else:
                output = self._step(cache, inputs, batch_size, chunks.Chunk(0, count, count))
        except BaseException as error:
            if self._takes_positions and "position_ids" not in inputs and not self._prefix:
                error.add_note(_POSITIONS_FROM_MASK)
            self._supply.never_reuse(cache)
            for layer in at_risk:
                layer.give_up()
            length.set(0 if at_risk else held)
            raise
        if (name := self._prefix + "attentions") in output:
            output[name] = tuple(x[..., : held + count] for x in output[name])
        if not output.logits.sum().isfinite():  # Nor are the keys, then, and no mask would hide them.
            self._supply.never_reuse(cache)
        return output

    def _with_defaults(self, inputs: dict[str, Any], held: int, batch_size: int, count: int) -> dict[str, Any]:
        """Settle what the model would work out from a padding mask, since it gets a mask over the cache instead."""
        config, mask = self.module.config, inputs.get("attention_mask")
        if inputs.get("output_router_logits"):
            raise TtcError("ttc gives no router logits in a call with a cache. Call the model with no cache for them")
        defaults: dict[str, Any] = {}
        if getattr(config.get_text_config(decoder=True), "output_router_logits", False):
            defaults["output_router_logits"] = False
        is_text_only = not self._prefix and config.get_text_config() is config
        is_unpadded = mask is None or (_is_padding_mask(mask) and mask.all())
        if is_text_only and is_unpadded and self._takes_positions:
            defaults["position_ids"] = torch.arange(held, held + count).repeat(batch_size, 1)
        return defaults | inputs

    def _split(self, length: Length, inputs: dict[str, Any], count: int) -> list[chunks.Chunk]:
        if length.is_recurrent or length.limit is None:
            return chunks.split(count, 1, count)
        end = length.limit
        if self._prefix + "position_ids" not in inputs:  # The model then counts the padding too.
            end = min(end, _positions(self.module.config) or end)
        return chunks.split(count, _chunk_size(length.limit), end - int(length.value))

    def _step(self, cache: Any, inputs: dict[str, Any], batch_size: int, chunk: chunks.Chunk) -> Any:
        layers, name = on_device(cache), self._prefix + "attention_mask"
        length = layers[0].length
        end = int(length.value) + chunk.tokens
        given = inputs | {"cache": _in_own_class(cache), "use_cache": True, "return_dict": True}
        if _is_padding_mask(inputs.get(name)):
            given[name] = self._mask(given, inputs.get(name), (batch_size, chunk.size), end)
        output = self.compiled(self.module, given, (layers[0].describe(), layers[-1].describe()))
        length.set(end)  # The next tokens overwrite the padding.
        return output

    def _mask(self, inputs: dict[str, Any], padding_mask: Any, shape: tuple[int, int], end: int) -> Any:
        """The mask over the cache's capacity that generate() would make, for text up to the position `end`."""
        attention = [layer for layer in on_device(inputs["cache"]) if isinstance(layer, AttentionLayer)]
        if not attention:
            return None
        # Causality hides what follows the text. With zeros there, a first chunk would get no mask, and its own program.
        visible = torch.ones(shape[0], attention[0].max_cache_len, dtype=torch.long)
        if padding_mask is not None:
            visible[:, : min(end, padding_mask.shape[1])] = padding_mask[:, :end]
        mask = self._make_mask(
            config=self.module.config,
            inputs_embeds=torch.empty(*shape, 0, dtype=self.module.dtype),
            attention_mask=visible,
            cache=inputs["cache"],
            position_ids=inputs.get(self._prefix + "position_ids"),
            is_first_iteration=shape[1] > 1,
            **{name: inputs.get(name) for name in ("block_sequence_ids", "token_type_ids", "mm_token_type_ids")},
        )
        return tree_map_only(torch.Tensor, torch.Tensor.contiguous, mask)
