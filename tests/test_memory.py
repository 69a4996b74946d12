"""Plans that ttnn refuses never reach the user."""

import logging

import pytest
import torch
from torch import nn

import ttc
from benchmarks.cost import count
from tests.harness import BFLOAT16, EXACT, assert_close, check, program
from ttc.dialects import tt
from ttc.opt import main as ttc_opt

pytestmark = pytest.mark.ttnn


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x):
        x = nn.functional.max_pool2d(self.first(x).relu(), 2)
        return (self.second(x) + x).relu().mean((2, 3))


@pytest.mark.parametrize(("channels", "scheme"), [(32, "height"), (256, "block")])
@torch.no_grad()
def test_images_stay_in_shards(channels, scheme, device):
    model, x = Residual(channels).bfloat16(), torch.randn(1, channels, 16, 16).bfloat16()
    run = program(model, x)
    assert_close(run(x), model(x), BFLOAT16)
    assert run.ir("tt").count(f"l1_{scheme}_sharded>") == 3
    assert count(device.real, lambda: run(x)).dram_mb == 0
    assert "l1" not in program(model, x, opt_level=1).ir("tt").partition("@forward")[2]


def chain(x):
    y, z = x.sin(), x.cos()
    return y * z, y - z


def test_what_would_not_fit_is_spilled():
    x = torch.randn(2048, 2048)  # A fifth of L1.
    forward = program(chain, x).ir("tt").partition("@forward")[2]
    assert all(f"xf32, tile, {place}>" in forward for place in ("dram", "l1"))
    check(chain, x)


@pytest.mark.slow
@torch.no_grad()
def test_a_refused_plan_backs_off(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(tt, "bytes_per_core", lambda *_: 1)  # Both estimates of L1 are now far too hopeful.
    monkeypatch.setattr(tt.convolution, "_L1_SHARE", 100)
    monkeypatch.setattr(tt.Conv2dOp, "_preferred_schemes", lambda *_: ["height", "block"])
    conv, inputs = nn.Conv2d(512, 512, 3).bfloat16(), (torch.randn(1, 512, 34, 34).bfloat16(), torch.randn(4096, 2048))

    def f(image, x):
        return conv(image), chain(x)

    with caplog.at_level(logging.INFO, "ttc"):
        run = program(f, *inputs)
    assert all(reason in caplog.text for reason in ("conv2d fails", "Out of Memory"))
    assert_close(run(*inputs), f(*inputs), BFLOAT16)
    (tmp_path / "in.mlir").write_text(run.ir("aten"))
    assert ttc_opt([str(tmp_path / "in.mlir"), "-p", "aten-to-ttnn", "-t", "python", "-o", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out").read_text() == run.source


def test_a_convolution_that_no_plan_fits_takes_its_general_form():
    conv, x = nn.Conv2d(8, 64, (1, 1500)).bfloat16(), torch.randn(1, 8, 2, 1504).bfloat16()
    assert "conv2d" not in program(conv, x).report.ops
    check(conv, x)


@torch.no_grad()
def test_only_the_refused_op_of_a_line_falls_back():
    pool, small, large = nn.functional.max_pool2d, torch.randn(1, 8, 8, 8), torch.randn(1, 8, 300, 300)

    def three_pools(x, y):
        return pool(x, 2), pool(y, 300), pool(x, 3)

    inputs = small.bfloat16(), large.bfloat16()
    with pytest.warns(ttc.FallbackWarning, match="ttnn.max_pool2d fails"):
        run = program(three_pools, *inputs, fallback="warn")
    assert (len(run.report.fallbacks), run.report.ops["max_pool2d"]) == (1, 2)
    assert_close(run(*inputs), three_pools(*inputs), EXACT)


@torch.no_grad()
def test_the_callers_own_tensors_in_l1(device):
    ttnn, x = device.real, torch.randn(1024, 2048)
    run = program(chain, x, device=device.handle)
    run(x)
    roomy, tiles = run.source, device.target.cores * int(0.85 * device.target.l1 / 2048)
    held = ttnn.empty([32 * tiles, 32], ttnn.bfloat16, ttnn.TILE_LAYOUT, device.handle, ttnn.L1_MEMORY_CONFIG)
    assert run(x)[0].shape == x.shape
    assert run.source.count("L1_MEMORY") < roomy.count("L1_MEMORY")
    del held
