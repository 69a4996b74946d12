"""Networks of 1-D convolutions, whose channels stay last from the first to the last."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, check, program


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Conv1d(32, 32, 3, padding=1), nn.BatchNorm1d(32), nn.Conv1d(64, 32, 3)
        self.norm.running_mean.normal_(), self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        y = F.gelu(self.norm(self.first(x)))
        gated = y * y.mean(-1, keepdim=True).sigmoid()
        return self.last(F.pad(torch.cat([gated, y], 1), (2, 0)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=pytest.mark.slow)], ids=str)
def test_channels_stay_last(dtype):
    model, x = Block().eval().to(dtype), torch.randn(2, 32, 50, dtype=dtype)
    ops = program(model, x).report.ops
    assert (ops["permute"], ops["multiply"]) == (2, 1)  # The batch norm has joined the convolution.
    check(model, x, tolerance=BFLOAT16 if dtype == torch.bfloat16 else MATRIX_UNIT)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_window_too_long_for_l1_is_looked_up(dtype):
    conv = nn.Conv1d(768, 768, 128, padding=64, groups=16).to(dtype)
    check(conv, torch.randn(1, 768, 20, dtype=dtype), tolerance=BFLOAT16 if dtype == torch.bfloat16 else MATRIX_UNIT)
