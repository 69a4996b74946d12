import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from benchmarks.workloads import vary_batch_norms
from tests.harness import BFLOAT16, EXACT, MATRIX_UNIT, check, program

CONVOLUTIONS = {
    "plain": (lambda: nn.Conv2d(3, 10, 3, padding=1), (2, 3, 9, 8)),
    "pointwise": (lambda: nn.Conv2d(3, 40, 1, bias=False), (1, 3, 9, 9)),
    "uneven": (lambda: nn.Conv2d(4, 6, (3, 5), stride=(2, 1), padding=(0, 2), dilation=(2, 1)), (1, 4, 11, 7)),
    "grouped": (lambda: nn.Conv2d(8, 12, 3, groups=2), (1, 8, 8, 8)),
    "depthwise": (lambda: nn.Conv2d(8, 8, 3, stride=2, groups=8), (1, 8, 10, 10)),
    "pointwise_depthwise": (lambda: nn.Conv1d(32, 32, 1, groups=32), (2, 32, 9)),
    "narrow_result": (lambda: nn.Conv2d(3, 32, 3, stride=2), (16, 3, 4, 4)),
    "patches": (lambda: nn.Conv2d(3, 16, 8, stride=8), (1, 3, 32, 40)),
    "one_dimension": (lambda: nn.Conv1d(5, 7, 3, stride=2, padding=1), (2, 5, 21)),
    "one_dimension_depthwise": (lambda: nn.Conv1d(32, 32, 4, padding=3, groups=32), (1, 32, 21)),
    "no_batch": (lambda: nn.Conv2d(3, 4, 3, padding="same"), (3, 6, 6)),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, MATRIX_UNIT), (torch.bfloat16, BFLOAT16)])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, dtype, tolerance):
    build, shape = CONVOLUTIONS[name]
    check(build().to(dtype), torch.randn(shape, dtype=dtype), tolerance=tolerance)


def test_convolution_with_computed_weights():
    inputs = torch.randn(1, 3, 8, 8), torch.randn(4, 3, 3, 3), torch.randn(4)
    check(lambda x, weight, bias: F.conv2d(x, weight * 2, bias), *inputs, tolerance=MATRIX_UNIT)


@pytest.mark.ttnn
def test_images_larger_than_l1_are_sliced():
    stem = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.MaxPool2d(3, 2, 1)).bfloat16()
    check(stem, torch.randn(8, 3, 224, 224, dtype=torch.bfloat16))


@pytest.mark.parametrize("channels", [16, 12])
def test_an_image_is_sliced_when_little_l1_is_free(channels, device):
    """Small enough for the simulator. tt-metal#35852 reports wrong values from slices with prepared weights."""
    if (ttnn := device.real) is None:
        pytest.skip("needs ttnn")
    tiles = (device.target.l1 - 96 * 1024) // 2048  # For each core, of bfloat16.
    shape = (32 * device.target.cores, 32 * tiles)
    filler = ttnn.empty(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device.handle, ttnn.L1_MEMORY_CONFIG)
    layers = nn.Sequential(nn.Conv2d(channels, 32, 3, padding=1), nn.Conv2d(32, 32, 3, 2))  # In rows, then tiles.
    layers, image = layers.bfloat16(), torch.randn(1, channels, 250, 270, dtype=torch.bfloat16)
    try:
        check(lambda x: (y := layers(x), F.max_pool2d(y, 3, 1)), image)
    finally:
        ttnn.deallocate(filler)


POOLS = {
    "max": nn.MaxPool2d(3, 2, 1),
    "max_ceil": nn.MaxPool2d(3, 2, ceil_mode=True),
    "max_dilated": nn.MaxPool2d((2, 3), 1, dilation=2),
    "max_one_dimension": lambda x: F.max_pool1d(x[0], 2),
    "average": nn.AvgPool2d(2),
    "average_without_padding": nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
    "average_with_divisor": nn.AvgPool2d(2, divisor_override=3),
    "average_ceil": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "average_ceil_with_divisor": nn.AvgPool2d((3, 5), 4, (0, 1), ceil_mode=True, divisor_override=2),
    "adaptive": nn.AdaptiveAvgPool2d((5, 3)),
    "global": nn.AdaptiveAvgPool2d(1),
    "no_batch": lambda x: F.avg_pool2d(x[0], 2),
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling(name):
    x = torch.randn(2, 6, 10, 12, dtype=torch.bfloat16) - 3
    check(POOLS[name], x, tolerance=EXACT if name.startswith("max") else BFLOAT16)


@pytest.mark.parametrize("channels", [20, 48, 64])
def test_pooling_spares_its_neighbour_and_mixes_no_channels(channels):
    """Few pixels, so that the cores share out the channels. On a chip, rows of these widths would overrun a shard."""

    def pools(x, y):
        kept = y * 2
        return F.max_pool2d(x, 2), F.avg_pool2d(x, 2), kept + x

    x, y = torch.randint(-8, 8, (2, 2, channels, 4, 6)).bfloat16()
    check(pools, x, y, tolerance=EXACT)


class Block(nn.Module):
    """Much of what stands between two convolutions."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.late_norm, self.gate, self.last = nn.BatchNorm2d(8), nn.Conv2d(8, 8, 1), nn.Conv2d(12, 5, 3)

    def forward(self, x):
        x = self.norm(self.first(x)).relu()
        y = self.late_norm(F.max_pool2d(x, 3, 1, 1)) + x
        y = y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid()
        return self.last(F.pad(torch.cat([y, x[:, :4]], 1), (0, 1, 0, 1))).mean((2, 3))


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_block(opt_level):
    check(vary_batch_norms(Block()), torch.randn(2, 3, 8, 8), tolerance=BFLOAT16, opt_level=opt_level)


def test_a_network_stays_channels_last_and_folds_its_batch_norm():
    ops = program(vary_batch_norms(Block()), torch.randn(2, 3, 8, 8)).report.ops
    assert ops["permute"] == 1
    assert ops["multiply"] == 2  # The norm after the pooling, and the gate.


@torch.no_grad()
def test_a_folded_weight_is_rounded_once():
    model = vary_batch_norms(nn.Sequential(nn.Conv2d(32, 32, 1, bias=False), nn.BatchNorm2d(32))).bfloat16()
    model[1].running_mean.zero_(), model[1].bias.zero_()
    x = torch.eye(32, dtype=torch.bfloat16).reshape(1, 32, 4, 8)
    got = program(model, x, precision="keep")(x)
    assert torch.equal(got, model.float()(x.float()).bfloat16())


def test_a_channels_last_model():
    model = vary_batch_norms(nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1)))
    x = torch.randn(2, 3, 8, 8).to(memory_format=torch.channels_last)
    check(model.to(memory_format=torch.channels_last), x, tolerance=MATRIX_UNIT)


def pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


IMAGES = st.tuples(st.sampled_from([1, 2, 17]), st.sampled_from([1, 3, 32, 70]), pairs(1, 2, 5, 14, 33))


@pytest.mark.slow
@settings(max_examples=300)
@given(IMAGES, st.sampled_from([1, 2]), st.booleans(), pairs(1, 2, 3, 7), pairs(1, 2, 3), pairs(0, 1, 3), pairs(1, 2))
def test_random_convolutions(image, multiplier, depthwise, kernel, stride, padding, dilation):
    batch, channels, size = image
    assume(all(n + 2 * p > d * (k - 1) for n, p, d, k in zip(size, padding, dilation, kernel, strict=True)))
    conv = nn.Conv2d(channels, channels * multiplier, kernel, stride, padding, dilation, channels if depthwise else 1)
    check(conv, torch.randn(batch, channels, *size), tolerance=MATRIX_UNIT)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    IMAGES,
    st.sampled_from([nn.MaxPool2d, nn.AvgPool2d]),
    pairs(1, 2, 3, 7),
    pairs(1, 2, 3),
    st.booleans(),
    st.booleans(),
)
def test_random_pools(image, kind, kernel, stride, padded, ceil_mode):
    batch, channels, size = image
    padding = tuple(k // 2 * padded for k in kernel)
    assume(all(n + 2 * p >= k for n, p, k in zip(size, padding, kernel, strict=True)))
    check(kind(kernel, stride, padding, ceil_mode=ceil_mode), torch.randn(batch, channels, *size, dtype=torch.bfloat16))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Conv1d(64, 64, 4, groups=64, bias=False), (1, 64, 40)),
        (lambda: nn.Conv1d(1, 1, 3, bias=False), (2, 1, 40)),
        (lambda: nn.Conv2d(8, 8, (1, 3), groups=8, bias=False), (1, 8, 1, 40)),
    ],
    ids=["conv1d", "one_channel", "conv2d"],
)
def test_a_depthwise_convolution_of_one_row_with_no_bias(layer, shape):
    check(layer().bfloat16(), torch.randn(shape).bfloat16())


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "stride"), [(576, 2), (1, 1)])
def test_few_pixels_of_many_channels_are_sharded_by_width(groups, stride):
    model = nn.Sequential(nn.Conv2d(576, 576, 3, stride, 1, groups=groups), nn.ReLU6()).bfloat16()
    x = torch.randn(1, 576, 7 * stride, 7 * stride).bfloat16()
    assert 'shard_layout="width"' in program(model, x, device="reference", target="wormhole").ir("tt")
    check(model, x, tolerance=BFLOAT16)
