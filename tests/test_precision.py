"""The `precision` option."""

import copy
import math
import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import BFLOAT16, assert_close, check, program, relative_error
from tests.layers import Layer
from ttc.passes.plan import banks
from ttc.semantics.tensor import BF4, BF8, block_float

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


@pytest.mark.parametrize("dtype", [BF8, BF4], ids=repr)
def test_block_floats_round_as_ttnn_does(dtype, device):
    if device.kind == "reference":
        pytest.skip("needs ttnn")
    ttnn, x = device.real, (torch.randn(40, 70) * torch.logspace(-3, 3, 70)).bfloat16()
    x[0], x[1, :16] = 0, 1.9921875  # The second would round up to the next exponent.
    x[2, :16] = torch.arange(-8, 8) + 0.5  # Ties.
    place = device.handle if device.kind == "hardware" else None  # The mock gives back zeros.
    want = ttnn.to_torch(ttnn.from_torch(x, dtype=getattr(ttnn, dtype.path), layout=ttnn.TILE_LAYOUT, device=place))
    assert torch.equal(block_float(x, dtype).float(), want.float())


class Gated(nn.Module):
    def __init__(self, width, hidden, *, is_joint=False):
        super().__init__()
        self.first = nn.ModuleList(nn.Linear(width, size) for size in ([2 * hidden] if is_joint else [hidden] * 2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        parts = [linear(x) for linear in self.first]
        gate, up = parts if len(parts) == 2 else parts[0].chunk(2, -1)
        return self.down(F.silu(gate) * up)


def bfloat4_shapes(run):
    return re.findall(r"tt.from_torch.*<(\w+)xbf4", run.ir("tt"))


@torch.no_grad()
def rounded(model, linears):
    """A copy, with the weights of these linears as bfloat4 has them."""
    model = copy.deepcopy(model)
    for weight in (model.get_submodule(name).weight for name in linears):
        weight.copy_(block_float(weight.T.bfloat16(), BF4).T)
    return model


@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"fast_math": True}], ids=str)
@pytest.mark.parametrize("is_joint", [False, True])
@torch.no_grad()
def test_bfloat4_is_for_gate_and_up(is_joint, options):
    model, x = Gated(70, 160, is_joint=is_joint), torch.randn(2, 20, 70)
    run = program(model, x, precision="bfloat4", **options)
    assert bfloat4_shapes(run) == (["70x320"] if is_joint and "opt_level" in options else ["70x160"] * 2)
    assert_close(run(x), rounded(model, ["first.0", "first.1"][: len(model.first)])(x), BFLOAT8)
    assert 2 * BFLOAT8 < relative_error(run(x), model(x)) < 0.25


@torch.no_grad()
def test_bfloat4_leaves_attention_alone(small_shards):
    model, x = Layer(192), torch.randn(3, 70, 192)
    wide, narrow = (program(model, x, precision=name) for name in ("bfloat8", "bfloat4"))
    assert bfloat4_shapes(narrow) == ["192x384"]
    assert wide.report.weight_bytes - narrow.report.weight_bytes == 192 * 384 // 2
    assert narrow.report.estimate_ms < wide.report.estimate_ms
    assert_close(narrow(x), rounded(model, ["feed.0"])(x), BFLOAT8)


@torch.no_grad()
def test_bfloat4_weights_over_banks(monkeypatch):
    monkeypatch.setattr(banks, "DISPATCH", -math.inf)  # They pay only at sizes that are slow to test.
    model, x = Gated(256, 736), torch.randn(3, 256)
    run = program(model, x, precision="bfloat4")
    assert "xbf4, tile, dram_width_sharded" in run.ir("tt")
    assert_close(run(x), rounded(model, ["first.0", "first.1"])(x), BFLOAT8)


@torch.no_grad()
def test_a_saved_program_keeps_bfloat4(tmp_path):
    model, x = Gated(64, 96), torch.randn(20, 64)
    run = program(model, x, precision="bfloat4")
    run.save(tmp_path / "saved")
    loaded = ttc.load(tmp_path / "saved", device=run.report.device)
    assert "bfloat4_b" in loaded.source and torch.equal(loaded(x), run(x))


def rotated(x, positions, rates):
    angles = (rates[None, :, None] @ positions[:, None].float()).transpose(1, 2)
    angles = torch.cat([angles, angles], -1)
    return x * angles.cos() + x.flip(-1) * angles.sin()


def with_time_step(x, steps, rates):
    angles = (steps[..., None] / 7) * rates
    return x + torch.cat([angles.sin(), angles.cos()], -1) + angles.repeat(1, 1, 2) / 1e4


@pytest.mark.parametrize("function", [rotated, with_time_step])
@pytest.mark.parametrize("precision", ["bfloat16", "bfloat8"])
def test_a_large_angle_is_not_rounded(function, precision):
    positions, rates = torch.randint(3000, 16000, (2, 9)), 1e4 ** -torch.linspace(0, 1, 16)
    check(function, torch.randn(2, 9, 32), positions, rates, precision=precision, tolerance=BFLOAT16)


@pytest.mark.parametrize(
    "layer", [partial(nn.Linear, 64), partial(nn.Conv2d, 64, kernel_size=3)], ids=["linear", "conv"]
)
@torch.no_grad()
def test_float32_weights_are_rounded_and_not_cut(layer):
    model, x = layer(64, bias=False), torch.randint(-50, 50, (1, 64, 8, 64)).float()
    want = model(x)
    cut, rounded = (1 - (program(model, x, opt_level=n)(x) * want).sum() / want.square().sum() for n in (0, 2))
    assert -1e-4 < rounded < cut - 5e-4  # By how much the result has shrunk.


@pytest.mark.parametrize("keys", [20, 7], ids=["self", "cross"])
@torch.no_grad()
def test_a_large_bias_of_the_keys_costs_no_accuracy(keys):
    def attend(x, memory):
        given = x, *[x if keys == 20 else memory] * 2
        heads = (linear(y).unflatten(-1, (2, 32)).transpose(1, 2) for linear, y in zip(linears, given, strict=True))
        return F.scaled_dot_product_attention(*heads)

    linears = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
    linears[1].bias.normal_(std=200)
    check(attend, torch.randn(2, 20, 64) * 2, torch.randn(2, keys, 64) * 2, tolerance=BFLOAT16)
