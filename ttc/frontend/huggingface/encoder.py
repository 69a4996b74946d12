"""The encoder of an encoder-decoder model. A text is padded, so that a few programs serve every length."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.functional import pad
from transformers.modeling_outputs import BaseModelOutput

from ttc.frontend.huggingface.forward import Forward

_SHORTEST = 128


def _padding(config: Any, length: int) -> int:
    """Up to the next power of two, as far as the model has positions."""
    padded = max(_SHORTEST, 1 << (length - 1).bit_length())
    return max(min(padded, getattr(config, "max_position_embeddings", padded)) - length, 0)


def _pad_mask(inputs: dict[str, Any], like: torch.Tensor, padding: int) -> torch.Tensor:
    mask = inputs.get("attention_mask")
    return pad(torch.ones(like.shape[:2], dtype=torch.long) if mask is None else mask.long(), (0, padding))


def _has_plain_mask(inputs: dict[str, Any]) -> bool:
    return "attention_mask" not in inputs or inputs["attention_mask"].dim() == 2


def pad_source(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """A decoder's inputs, with the encoder's output padded. Only a model of text is sure to heed the mask."""
    if model.main_input_name != "input_ids" or not _has_plain_mask(inputs):
        return inputs
    source = inputs["encoder_outputs"][0]
    padding = _padding(model.config, source.shape[1])
    padded = BaseModelOutput(last_hidden_state=pad(source, (0, 0, 0, padding)))
    return inputs | {"encoder_outputs": padded, "attention_mask": _pad_mask(inputs, source, padding)}


class EncoderForward(Forward):
    def run(self, inputs: dict[str, Any]) -> Any:
        tensors = {name for name, value in inputs.items() if torch.is_tensor(value)}
        if tensors - {"attention_mask"} != {"input_ids"} or not _has_plain_mask(inputs):
            return self.compiled(self.module, inputs)
        tokens = inputs["input_ids"]
        length, padding = tokens.shape[1], _padding(self.module.config, tokens.shape[1])
        padded = {"input_ids": pad(tokens, (0, padding)), "attention_mask": _pad_mask(inputs, tokens, padding)}
        output = self.compiled(self.module, inputs | padded | {"return_dict": True})
        output["last_hidden_state"] = output["last_hidden_state"][:, :length]
        if "hidden_states" in output:
            output["hidden_states"] = tuple(x[:, :length] for x in output["hidden_states"])
        if "attentions" in output:
            output["attentions"] = tuple(x[..., :length, :length] for x in output["attentions"])
        return output if inputs.get("return_dict", True) else output.to_tuple()
