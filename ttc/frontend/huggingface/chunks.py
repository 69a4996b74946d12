"""Cuts a prompt into chunks of one size, and joins their outputs, so that one program serves every length."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

# The inputs and the outputs that have a place for each token, with the dimension of those places.
_INPUTS = {"input_ids": 1, "inputs_embeds": 1, "position_ids": -1}
_OUTPUTS = {"hidden_states": 1, "attentions": 2, "cross_attentions": 2}
_SAME_FOR_ALL = ("attention_mask", "encoder_outputs")


@dataclass(frozen=True)
class Chunk:
    start: int
    tokens: int
    size: int  # With the padding, which follows the tokens.


def _role(name: str) -> str:
    return name.removeprefix("decoder_")


def can_split(inputs: dict[str, Any]) -> bool:
    """Not with images or labels, say: which of their parts go with which token is not known."""
    others = (value for name, value in inputs.items() if _role(name) not in (*_INPUTS, *_SAME_FOR_ALL))
    return all(isinstance(value, int | str) for value in others)


def split(count: int, size: int, room: int) -> list[Chunk]:
    """Chunks for `count` tokens. Where a padded one would reach past `room`, the tokens go one by one."""
    chunks, start = [], 0
    while start < count:
        fits = count - start > 1 and start + size <= room
        chunks.append(Chunk(start, min(size, count - start), size) if fits else Chunk(start, 1, 1))
        start += chunks[-1].tokens
    return chunks


def inputs_of(chunk: Chunk, inputs: dict[str, Any]) -> dict[str, Any]:
    """The padding repeats the last token, and so has a position that the model knows."""
    given = dict(inputs)
    places = chunk.start + torch.arange(chunk.size).clamp(max=chunk.tokens - 1)
    for name, value in inputs.items():
        if _role(name) in _INPUTS:
            given[name] = value.index_select(_INPUTS[_role(name)], places)
    if isinstance(kept := inputs.get("logits_to_keep"), int):
        if chunk.size == 1:
            given["logits_to_keep"] = 1
        else:
            given["logits_to_keep"] = torch.tensor([chunk.tokens - 1]) if kept == 1 else 0
    return given


def join(chunks: list[Chunk], outputs: list[Any], logits_to_keep: Any) -> Any:
    """The output that one call for all the tokens would give."""

    def unpadded(pieces: Any, dim: int) -> torch.Tensor:
        return torch.cat([x.narrow(dim, 0, chunk.tokens) for x, chunk in zip(pieces, chunks, strict=True)], dim)

    output = outputs[-1]
    if chunks == [Chunk(0, 1, 1)]:
        return output
    for name in list(output):
        if _role(name) in _OUTPUTS:
            layers = zip(*(each[name] for each in outputs), strict=True)
            output[name] = tuple(unpadded(pieces, _OUTPUTS[_role(name)]) for pieces in layers)
    if isinstance(logits_to_keep, int) and logits_to_keep != 1:
        output["logits"] = unpadded([each.logits for each in outputs], 1)[:, -logits_to_keep:]
    return output
