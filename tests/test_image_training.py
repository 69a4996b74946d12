"""Training on images: filters that lie on the device, batch norm and pooling, forward and backward."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

import ttc
from benchmarks.workloads import vary_batch_norms
from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, assert_close, assert_gradients_close, compiled
from tests.ops.test_images import AXES, in_dtypes, tolerance


def step(run, module, x):
    """The output, and the gradients of the input and the parameters."""
    x = x.clone().requires_grad_()
    output = run(x)
    gradient = torch.linspace(0, 999, output.numel()).sin().bfloat16().to(output.dtype).reshape(output.shape)
    gradients = torch.autograd.grad(output, [x, *module.parameters()], gradient)
    return [each.detach().cpu().float() for each in (output, *gradients)]


def check_step(module, x, tolerance, **options):
    """Against eager PyTorch in float32, from the same rounded values."""
    torch._dynamo.reset()
    twin = copy.deepcopy(module).float()
    want = step(twin, twin, x.float())
    got = step(compiled(ttc.to_device(module), **options), module, x)
    assert_close(got[0], want[0], tolerance)
    assert_gradients_close(got[1:], want[1:], tolerance)
    for ours, theirs in zip(module.buffers(), twin.buffers(), strict=True):
        assert_close(ours.cpu().to(theirs.dtype), theirs, tolerance)


CONVOLUTIONS = {
    "whole_tiles": (lambda: nn.Conv2d(32, 64, 3, padding=1, bias=False), (2, 32, 4, 8)),
    "strided": (lambda: nn.Conv2d(20, 33, 3, 2, 1), (1, 20, 7, 6)),
    "stem": (lambda: nn.Conv2d(3, 8, 7, 2, 3), (2, 3, 9, 12)),
    "dilated": (lambda: nn.Conv2d(32, 32, (3, 2), padding=(2, 0), dilation=(2, 3)), (1, 32, 5, 7)),
    "depthwise": (lambda: nn.Conv2d(24, 24, 3, 2, 1, groups=24), (2, 24, 9, 10)),
    "wide_depthwise": (lambda: nn.Conv2d(40, 40, 3, 1, 1, groups=40), (1, 40, 3, 4)),
    "groups": (lambda: nn.Conv2d(8, 12, 3, groups=2), (2, 8, 6, 7)),
    "shortcut": (lambda: nn.Conv2d(32, 40, 1, 2), (2, 32, 5, 4)),
    "patches": (lambda: nn.Conv2d(3, 8, 4, 4), (2, 3, 8, 17)),
    "signal": (lambda: nn.Conv1d(12, 10, 5, 2, 2), (2, 12, 21)),
    "volume": (lambda: nn.Conv3d(4, 6, 3, (1, 2, 1), 1), (1, 4, 3, 5, 4)),
    "transposed": (lambda: nn.ConvTranspose2d(16, 12, 3, 2, 1, 1), (2, 16, 3, 5)),
    "doubling": (lambda: nn.ConvTranspose2d(32, 16, 2, 2), (1, 32, 4, 4)),
    "deep": (lambda: nn.Conv2d(320, 320, 3, padding=1), (1, 320, 2, 3)),
}


@in_dtypes(CONVOLUTIONS)
def test_convolution(name, dtype):
    build, shape = CONVOLUTIONS[name]
    check_step(build().to(dtype), torch.randn(shape, dtype=dtype), tolerance(dtype, MATRIX_UNIT))


@torch.enable_grad()
def test_an_image_is_uploaded_once_for_both_passes(traffic):
    conv, x = nn.Conv2d(3, 8, 3, 2), torch.randn(2, 3, 9, 11)
    (want,) = torch.autograd.grad(conv(x).square().sum(), conv.weight)
    ttc.to_device(conv)
    compiled(lambda: conv(x).square().sum())().backward()
    assert [math.prod(shape) for shape in traffic["up"]].count(x.numel()) == 1
    assert_close(conv.weight.grad.cpu(), want, MATRIX_UNIT)


CHANNELS = st.sampled_from([1, 3, 11, 32])


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(AXES, min_size=1, max_size=3), CHANNELS, CHANNELS, st.sampled_from([1, 2]), st.booleans(), st.booleans()
)
def test_random_convolutions(axes, given, made, groups, transposed, wide):
    if transposed:
        assume(all((n - 1) * s + d * (k - 1) >= 2 * p for n, k, s, p, d in axes))
    else:
        assume(all(n + 2 * p > d * (k - 1) for n, k, _, p, d in axes))
    size, kernel, stride, padding, dilation = zip(*axes, strict=True)
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{len(axes)}d")
    dtype = torch.float32 if wide else torch.bfloat16
    conv = kind(given * groups, made * groups, kernel, stride, padding, dilation=dilation, groups=groups, dtype=dtype)
    check_step(conv, torch.randn(2, given * groups, *size, dtype=dtype) + 1, tolerance(dtype, MATRIX_UNIT))


def with_random_weights(module):
    for weight in module.parameters():
        nn.init.normal_(weight)
    return module


NORMS = {
    "images": (lambda: vary_batch_norms(nn.BatchNorm2d(35)).train(), (2, 35, 5, 7)),
    "features": (lambda: vary_batch_norms(nn.BatchNorm1d(5)).train(), (9, 5)),
    "frozen": (lambda: vary_batch_norms(nn.BatchNorm2d(3)), (2, 3, 4, 5)),
    "signals": (lambda: nn.BatchNorm1d(5, affine=False, momentum=0.3), (3, 5, 9)),
    "untracked": (lambda: nn.BatchNorm3d(3, track_running_stats=False), (2, 3, 2, 3, 4)),
    "one_channel": (lambda: vary_batch_norms(nn.BatchNorm2d(1)).train(), (2, 1, 3, 4)),
    "groups": (lambda: with_random_weights(nn.GroupNorm(4, 40)), (2, 40, 5, 7)),
    "plain_groups": (lambda: nn.GroupNorm(2, 6, affine=False), (3, 6, 9)),
    "one_group": (lambda: with_random_weights(nn.GroupNorm(1, 9)), (1, 9)),
}


@in_dtypes(NORMS)
def test_norm(name, dtype):
    build, shape = NORMS[name]
    of_float32 = MATRIX_UNIT if "group" in name else 10 * FLOAT32  # Group norm's result comes from the matrix unit.
    check_step(build().to(dtype), torch.randn(shape, dtype=dtype) * 2 + 1, tolerance(dtype, of_float32))


def test_a_large_mean_cancels_nothing():
    check_step(nn.BatchNorm2d(3), torch.randn(2, 3, 4, 5) + 1000, MATRIX_UNIT)


def test_batch_norm_without_fused_kernels():
    norm, x = nn.BatchNorm2d(3).bfloat16(), torch.randn(2, 3, 4, 5).bfloat16()
    norm.num_batches_tracked = None  # Grayskull has no integers.
    check_step(norm, x, BFLOAT16, device="reference", target="grayskull")


ACTIVATIONS = {
    "relu6": nn.ReLU6,
    "hardtanh": lambda: nn.Hardtanh(-0.7, 0.7),
    "hardswish": nn.Hardswish,
    "hardsigmoid": nn.Hardsigmoid,
    "relu": nn.ReLU,
    "threshold": lambda: nn.Threshold(0.7, -1),
}


@in_dtypes(ACTIVATIONS)
def test_activation_at_its_corners(name, dtype):
    x = torch.cat([torch.randn(30) * 3, torch.tensor([-3, -0.7, 0, 0.7, 3, 6])]).bfloat16().to(dtype)
    check_step(ACTIVATIONS[name](), x, tolerance(dtype, 10 * FLOAT32))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_relu_stops_an_infinite_gradient(dtype):
    x = torch.tensor([-1, -0.0, 0, 1e-30, 2], dtype=dtype, requires_grad=True)
    compiled(torch.relu)(x).backward(torch.tensor([math.inf, -math.inf, math.inf, 3, -math.inf], dtype=dtype))
    assert x.grad.tolist() == [0, 0, 0, 3, -math.inf]


POOLS = {
    "overlapping": (lambda: nn.MaxPool2d(3, 2, 1), (2, 5, 7, 8)),
    "tiling": (lambda: nn.MaxPool2d(2), (2, 33, 4, 6)),
    "ceil": (lambda: nn.MaxPool2d((2, 3), 2, ceil_mode=True, dilation=(2, 1)), (3, 6, 8)),
    "volume": (lambda: nn.MaxPool3d(2, 1, 1), (1, 3, 2, 3, 4)),
}


@in_dtypes(POOLS)
def test_the_first_of_equal_maxima_gets_the_gradient(name, dtype):
    build, shape = POOLS[name]
    x = torch.randint(-2, 1, shape).to(dtype)
    x[..., :2, :2] = -math.inf
    check_step(build(), x, EXACT if name == "tiling" else tolerance(dtype, FLOAT32))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.SiLU())
        self.bottom = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(16, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.SiLU())
        self.up, self.out = nn.ConvTranspose2d(32, 16, 2, 2), nn.Conv2d(32, 2, 3, padding=1)

    def forward(self, x):
        skip = self.top(x)
        return self.out(torch.cat([skip, self.up(self.bottom(skip))], 1))


class Inverted(nn.Sequential):
    def __init__(self):
        depthwise = nn.Conv2d(48, 48, 3, padding=1, groups=48, bias=False)
        super().__init__(nn.Conv2d(8, 48, 1), nn.SiLU(), depthwise, nn.BatchNorm2d(48), nn.SiLU(), nn.Conv2d(48, 8, 1))

    def forward(self, x):
        return F.adaptive_avg_pool2d(x + super().forward(x), 1).flatten(1)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("build", "shape"), [(UNet, (1, 1, 8, 12)), (Inverted, (3, 8, 5, 7))])
def test_networks(build, shape, dtype):
    check_step(
        build().to(dtype), torch.randn(shape, dtype=dtype), 2 * (MATRIX_UNIT if dtype == torch.float32 else BFLOAT16)
    )
