"""The CPU's fused LSTM layer, as steps. PyTorch itself unrolls GRUs, plain RNNs and the other LSTMs."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ttc.capture.decompositions.table import decomposes


@decomposes("mkldnn_rnn_layer")
def lstm_layer(
    x: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor,
    hidden_bias: Tensor,
    hidden: Tensor,
    cell: Tensor,
    reverse: bool,
    batch_sizes: Sequence[int],
    mode: int,
    hidden_size: int,
    layers: int,
    has_biases: bool,
    *settings: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Whatever the last arguments say, `x` has time first. The fourth result is a workspace."""
    steps = F.linear(x, input_weight, input_bias + hidden_bias if has_biases else None).unbind()
    shape, outputs = hidden.shape, []
    hidden, cell = hidden.reshape(-1, hidden_size), cell.reshape(-1, hidden_size).float()
    for step in reversed(steps) if reverse else steps:
        gates = (step + F.linear(hidden, hidden_weight)).float()
        input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, -1)
        cell = forget_gate * cell + input_gate * gates.chunk(4, -1)[2].tanh()
        hidden = (output_gate * cell.tanh()).to(x.dtype)
        outputs.append(hidden)
    result = torch.stack(outputs[::-1] if reverse else outputs)
    return result, hidden.reshape(shape), cell.to(x.dtype).reshape(shape), x.new_empty(0, dtype=torch.uint8)
