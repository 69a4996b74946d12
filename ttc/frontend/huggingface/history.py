"""What a cache was filled from, so that generate() goes on only from the part that fits its text."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.functional import pad

_UNKNOWN, _PADDING = -1, -2  # In the place of a token's id.


def _mark_padding(tokens: torch.Tensor, mask: Any) -> torch.Tensor:
    """`mask` is a padding mask that ends with `tokens`. Any other is ignored."""
    if not torch.is_tensor(mask) or mask.dim() != 2 or mask.shape[1] < tokens.shape[1]:
        return tokens.long()
    return tokens.long().masked_fill(mask[:, mask.shape[1] - tokens.shape[1] :] == 0, _PADDING)


class History:
    """The tokens in each row of a cache, on the host. Those that were given as embeddings are unknown."""

    def __init__(self) -> None:
        self._tokens: torch.Tensor | None = None  # It may reach past the cache's length, as after crop().
        self.source: torch.Tensor | None = None  # The encoder's output, if the model has an encoder.

    def _first(self, count: int, batch_size: int) -> torch.Tensor:
        if self._tokens is None:
            return torch.full((batch_size, count), _UNKNOWN)
        known = self._tokens[:, :count]
        return pad(known, (0, count - known.shape[1]), value=_UNKNOWN)

    def record(self, start: int, batch_size: int, tokens: torch.Tensor | None, mask: Any) -> None:
        self._tokens = self._first(start, batch_size)
        if tokens is not None:
            self._tokens = torch.cat([self._tokens, _mark_padding(tokens, mask)], 1)

    def reorder(self, rows: torch.Tensor) -> None:
        if self._tokens is not None:
            self._tokens = self._tokens[rows.long()]

    def common_start(self, text: torch.Tensor, mask: Any) -> int:
        """How many of the first tokens of `text` agree with the record in all rows. An unknown one agrees with any."""
        known = self._first(text.shape[1], len(text))
        agree = (known == _mark_padding(text, mask)) | (known == _UNKNOWN)
        return int(agree.all(0).cumprod(0).sum())

    def has_source(self, source: torch.Tensor) -> bool:
        return self.source is not None and torch.equal(self.source, source)
