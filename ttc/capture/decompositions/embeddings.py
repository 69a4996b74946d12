"""The gradient of an embedding."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ttc.capture.decompositions.table import OWN, overload
from ttc.capture.private import all_decompositions

_OP = overload("embedding_dense_backward")
_MOST_MATCHES = 2**26  # The largest matrix that compares indices.
_FEW_MATCHES = 2**19  # A product with so small a matrix is faster than the ops of a look-up.


def _gradient(gradient: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_grad_by_freq: bool) -> Any:
    """A product adds up the gradients of each token, in float32. ttnn.embedding_bw would add them in bfloat16.

    A product keeps three digits, so float32 is left to PyTorch's rule, which scatters.
    """
    count = indices.numel()
    suits = gradient.dtype == torch.bfloat16 and not scale_grad_by_freq and not free_unbacked_symbols(indices.shape)
    if not suits or not 0 < count * min(count, rows) <= _MOST_MATCHES:
        return all_decompositions[_OP](gradient, indices, rows, padding_idx, scale_grad_by_freq)
    tokens, gradient = indices.reshape(count).long(), gradient.reshape(count, gradient.shape[-1])

    def totals(wanted: Tensor) -> Tensor:
        return (wanted[:, None] == tokens).to(gradient.dtype) @ gradient

    each_row = torch.arange(rows)
    is_padding = each_row == padding_idx
    if rows <= 2 * count or rows * count <= _FEW_MATCHES:
        return totals(torch.where(is_padding, -1, each_row))
    # Each row of the table looks up the total at any place where its token stands, or else a row of zeros.
    places = torch.full((rows,), count).scatter(0, tokens, torch.arange(count))
    if padding_idx >= 0:
        places = torch.maximum(places, is_padding * count)
    return F.embedding(places, F.pad(totals(tokens), (0, 0, 0, 1)))


OWN[_OP] = _gradient
