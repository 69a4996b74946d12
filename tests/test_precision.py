"""The `precision` option."""

import pytest
import torch
from torch import nn

from tests.harness import BFLOAT16, check, program
from ttc.semantics.tensor import block_float

BFLOAT8 = 3e-2


def network():
    images = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)
    return nn.Sequential(*images, nn.Flatten(), nn.Linear(512, 64), nn.GELU(), nn.Linear(64, 32))


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", BFLOAT16), ("bfloat8", BFLOAT8)])
def test_values(precision, tolerance, opt_level):
    check(network(), torch.randn(2, 3, 6, 6), precision=precision, tolerance=tolerance, opt_level=opt_level)


def test_each_step_about_halves_the_weights_and_takes_fewer_passes():
    x = torch.randn(2, 3, 6, 6)
    wide, narrow, block = (program(network(), x, precision=name) for name in ("keep", "bfloat16", "bfloat8"))
    assert wide.report.weight_bytes == 2 * narrow.report.weight_bytes
    assert block.report.weight_bytes < 0.6 * narrow.report.weight_bytes
    assert ("HiFi3" in narrow.source, "HiFi2" in narrow.source, "HiFi2" in block.source) == (True, False, True)


@pytest.mark.ttnn
def test_bfloat8_rounds_as_ttnn_does(device):
    ttnn, x = device.real, (torch.randn(40, 70) * torch.logspace(-3, 3, 70)).bfloat16()
    x[0], x[1, :16] = 0, 1.9921875  # The second would round up to the next exponent.
    want = ttnn.to_torch(ttnn.from_torch(x, dtype=ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT))
    assert torch.equal(block_float(x).float(), want.float())
