"""ttnn's kernels for transposed and 3-D convolution and for interpolation, and the forms that stand in for them."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, check, program, run_python
from ttc.dialects import tt
from ttc.runtime import devices

BF16, F32 = torch.bfloat16, torch.float32


def case(name, *values, fast=False):
    return pytest.param(*values, id=name, marks=[] if fast else [pytest.mark.slow])


def check_calls(layer, shape, dtype, calls, **options):
    """Check the values, and how often the program makes some calls."""
    layer, x = layer.eval().to(dtype), torch.randn(shape, dtype=dtype)
    ops = program(layer, x, **options).report.ops
    assert {name: ops.get(name, 0) for name in calls} == calls
    check(layer, x, tolerance=MATRIX_UNIT if dtype == F32 else BFLOAT16 / 2, **options)


def with_norm(conv, kind):
    norm = kind(conv.out_channels)
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2)
    return nn.Sequential(conv, norm, nn.ReLU())


@pytest.mark.parametrize(
    ("build", "shape", "dtype"),
    [
        case(
            "doubling",
            lambda: with_norm(nn.ConvTranspose2d(64, 32, 2, 2), nn.BatchNorm2d),
            (2, 64, 6, 5),
            BF16,
            fast=True,
        ),
        case("overlapping", lambda: nn.ConvTranspose2d(128, 96, 4, 2, 1), (1, 128, 7, 9), BF16),
        case(
            "uneven",
            lambda: nn.ConvTranspose2d(5, 3, (3, 2), (2, 1), (1, 0), (1, 0), dilation=(1, 3)),
            (2, 5, 4, 6),
            F32,
        ),
        case("tall", lambda: nn.ConvTranspose2d(32, 32, 3, 2, 1, 1, bias=False), (1, 32, 23, 30), BF16),
        case("signal", lambda: nn.ConvTranspose1d(40, 24, 8, 4, 2), (2, 40, 37), BF16),
        case("one_channel_and_no_bias", lambda: nn.ConvTranspose1d(1, 1, 4, 2, 1, bias=False), (1, 1, 40), BF16),
    ],
)
def test_transposed_convolution(build, shape, dtype):
    check_calls(build(), shape, dtype, {"conv_transpose2d": 1, "multiply": 0, "relu": 0})


@pytest.mark.slow
def test_transposed_convolutions_read_and_write_shards():
    layers = nn.Conv2d(32, 128, 3), nn.ConvTranspose2d(128, 64, 4, 2, 1), nn.ConvTranspose2d(64, 64, 2, 2)
    check_calls(nn.Sequential(*layers, nn.Conv2d(64, 32, 3, 2)), (1, 32, 11, 12), BF16, {"conv_transpose2d": 2})


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_a_transposed_convolution_spreads_a_small_image_over_more_cores(dtype):
    model = nn.Sequential(nn.Conv2d(1, 32, 1, padding=2), nn.ConvTranspose2d(32, 32, 2, 2, output_padding=1))
    check_calls(model, (1, 1, 2, 1), dtype, {"conv_transpose2d": 1})


@pytest.mark.slow
def test_u_net_pools_its_skips_in_shards():
    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.inner, self.last = (nn.Conv2d(given, 32, 3, padding=1) for given in (32, 32, 64))
            self.up = nn.ConvTranspose2d(32, 32, 2, 2)

        def forward(self, x):
            skip = self.down(x)
            return self.last(torch.cat([self.up(self.inner(F.max_pool2d(skip, 2))), skip], 1))

    model, x = UNet().bfloat16(), torch.randn(1, 32, 48, 48, dtype=BF16)
    (pool,) = (line for line in program(model, x).ir("tt").splitlines() if "tt.max_pool2d" in line)
    assert "sharded" in pool
    check(model, x)


@pytest.mark.parametrize(
    ("build", "shape", "dtype"),
    [
        case(
            "small",
            lambda: with_norm(nn.Conv3d(32, 64, 3, (1, 2, 1), 1), nn.BatchNorm3d),
            (2, 32, 3, 5, 6),
            BF16,
            fast=True,
        ),
        case("shared_channels", lambda: nn.Conv3d(128, 150, 3, padding=1), (1, 128, 3, 7, 9), BF16),
        case("wide", lambda: nn.Conv3d(64, 128, (3, 1, 2), (2, 1, 1), (1, 0, 2), bias=False), (3, 64, 9, 4, 35), F32),
        case("pointwise", lambda: nn.Conv3d(96, 3, 1), (1, 96, 2, 3, 4), BF16),
    ],
)
def test_convolution_of_volumes(build, shape, dtype):
    check_calls(build(), shape, dtype, {"experimental.conv3d": 1, "multiply": 0})


@pytest.mark.parametrize(
    ("build", "shape", "dtype", "count"),
    [
        case("stem", lambda: nn.Conv3d(3, 8, (5, 3, 3), (1, 2, 2), (2, 1, 1)), (2, 3, 4, 9, 10), F32, 1, fast=True),
        case("taps_in_pairs", lambda: nn.Conv3d(12, 8, 3, (2, 1, 1)), (1, 12, 8, 6, 7), BF16, 2),
        case("dilated", lambda: nn.Conv3d(32, 32, 3, padding=2, dilation=2), (2, 32, 5, 4, 6), BF16, 3),
        case("depthwise", lambda: nn.Conv3d(32, 32, 3, 2, 1, groups=32), (2, 32, 5, 8, 8), BF16, 3),
    ],
)
def test_convolution_of_volumes_by_frames(build, shape, dtype, count):
    check_calls(build(), shape, dtype, {"conv2d": count, "embedding": 0})


@pytest.mark.slow
@pytest.mark.parametrize("channels", [3, 32])
@pytest.mark.parametrize("opt_level", [0, 2])
def test_convolution_of_volumes_with_weights_that_are_inputs(channels, opt_level):
    inputs = torch.randn(1, channels, 4, 5, 6), torch.randn(8, channels, 2, 3, 3), torch.randn(8)
    check(F.conv3d, *inputs, tolerance=MATRIX_UNIT, opt_level=opt_level)


@pytest.mark.parametrize(
    ("shape", "factors"), [case("doubling", (2, 32, 5, 7), (2, 2), fast=True), case("uneven", (1, 64, 9, 7), (3, 4))]
)
def test_bilinear_upsampling_where_the_device_has_room_for_its_tables(shape, factors, monkeypatch):
    roomy = replace(tt.TARGETS["wormhole"], l1_small=16384)
    monkeypatch.setattr(devices, "TARGETS", {"wormhole": roomy})
    monkeypatch.setitem(devices._OPENERS, "reference", devices._reference.__wrapped__)
    layer = nn.Upsample(scale_factor=factors, mode="bilinear")
    check_calls(layer, shape, BF16, {"upsample": 1}, device="reference", target="wormhole")


@pytest.mark.slow
@pytest.mark.ttnn
def test_ttnn_accepts_bilinear_upsampling():
    run_python("""
    import importlib.util, os, pathlib, torch, ttc
    from ttc.runtime import mock
    os.environ.update(mock.environment("wormhole", pathlib.Path(importlib.util.find_spec("ttnn").origin).parent))
    import ttnn
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    for shape, calls in (((2, 64, 33, 40), 1), ((1, 256, 256, 256), 0)):  # The second does not fit L1.
        x = torch.zeros(shape, dtype=torch.bfloat16)
        program = ttc.compile(torch.nn.Upsample(scale_factor=2, mode="bilinear"), (x,), device=device, fallback="error")
        assert program.report.ops.get("upsample", 0) == calls, program.report.ops
    """)


def sampler(padding, align_corners):
    def sample(x, grid):
        if torch.compiler.is_compiling():
            return F.grid_sample(x, grid, "bilinear", padding, align_corners)
        return F.grid_sample(x.float(), grid.float(), "bilinear", padding, align_corners).to(x.dtype)

    return sample


@pytest.mark.parametrize(
    ("channels", "padding", "align_corners"),
    [
        case("zeros", 32, "zeros", False, fast=True),
        case("aligned", 3, "zeros", True),
        case("border", 40, "border", False),
        case("aligned_border", 32, "border", True),
    ],
)
def test_grid_sample(channels, padding, align_corners):
    inputs = torch.randn(2, channels, 5, 300, dtype=BF16), torch.randn(2, 6, 9, 2, dtype=BF16)
    assert program(sampler(padding, align_corners), *inputs).report.ops["grid_sample"] == 1
    check(sampler(padding, align_corners), *inputs, tolerance=BFLOAT16 / 2)


@pytest.mark.slow
def test_a_narrow_precision_does_not_round_an_uploaded_grid():
    inputs = torch.randn(1, 32, 5, 300), torch.rand(1, 6, 9, 2) * 2 - 1
    check(sampler("zeros", False), *inputs, tolerance=BFLOAT16 / 2, precision="bfloat16")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "function", "shape"),
    [
        (tt.GroupNormOp, lambda: nn.GroupNorm(4, 32), (1, 32, 8, 8)),
        (tt.Conv2dOp, lambda: nn.Conv2d(8, 8, 3), (1, 8, 6, 6)),
        (tt.ConvTranspose2dOp, lambda: nn.ConvTranspose2d(8, 8, 2, 2), (1, 8, 4, 4)),
        (tt.Conv3dOp, lambda: nn.Conv3d(32, 8, 2), (1, 32, 3, 5, 5)),
        (tt.GridSampleOp, lambda: lambda x: sampler("border", True)(x, x[..., :2]), (1, 32, 4, 4)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.ttnn
def test_a_rejected_kernel_gives_way_to_the_general_form(kind, function, shape, monkeypatch, device):
    def refuse(*args, **kwargs):
        raise RuntimeError("refused")

    *path, name = kind.ttnn.split(".")
    monkeypatch.setattr(getattr(device.real, path[0]) if path else device.real, name, refuse)
    function = function()
    check(function.bfloat16() if isinstance(function, nn.Module) else function, torch.randn(shape, dtype=BF16))
