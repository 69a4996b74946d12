"""The `fast_math` option. With `--hardware`, these also show that the CPU semantics round as the chip does."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import assert_close, program, relative_error
from tests.layers import Bottleneck, Layer

FAST = {"bfloat16": 3e-2, "bfloat8": 8e-2}  # The tolerance at each precision.
REFERENCE = {"device": "reference", "target": "wormhole"}
PRECISIONS = pytest.mark.parametrize("precision", FAST)


@torch.no_grad()
def check_fast(model, x, precision, share=0.5**0.5):
    """The device may differ from the CPU semantics by `share` of what it differs from eager.

    The semantics leave out how eight products are aligned, which tips some roundings the other way. They must still
    explain half of the squared error of one op, and its size to a tenth. Unrelated errors would have a share of 1.4.
    """
    run, modelled = (program(model, x, precision=precision, fast_math=True, **on) for on in ({}, REFERENCE))
    got, predicted, want = run(x), modelled(x), model(x)
    assert_close(got, want, FAST[precision])
    assert relative_error(got, predicted) <= share * relative_error(got, want)
    assert relative_error(predicted, want) == pytest.approx(relative_error(got, want), rel=0.1)
    return run


@PRECISIONS
@pytest.mark.parametrize("rows", [20, 300])
def test_a_product(rows, precision):
    run = check_fast(nn.Linear(1000, 330), torch.randn(rows, 1000), precision)
    assert ("LoFi" if precision == "bfloat8" else "HiFi2") in run.source
    assert "fp32_dest_acc_en=False" in run.source


@PRECISIONS
@pytest.mark.parametrize(
    ("shape", "window", "bias"),
    [((2, 96, 9, 11), 1, True), ((2, 96, 9, 11), 3, True), ((3, 64, 23, 21), 3, False), ((1, 512, 9, 7), 1, False)],
)
def test_a_convolution(shape, window, bias, precision):
    run = check_fast(nn.Conv2d(shape[1], 40, window, bias=bias), torch.randn(shape), precision)
    assert "HiFi2" in run.source and "LoFi" not in run.source


@pytest.mark.parametrize("shape", [(3, 64, 21, 19), (1, 64, 9, 7)], ids=["height", "block"])
def test_the_smallest_convolutions_stay_exact(shape):
    """They still read and write bfloat8."""
    small = nn.Conv2d(64, 64, 1), nn.ReLU(), nn.Conv2d(64, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)
    run = check_fast(nn.Sequential(*small, nn.Conv2d(32, 640, 5, stride=4)), torch.randn(shape), "bfloat8", share=1)
    lines = run.ir("tt").splitlines()
    assert not [line for line in lines if "tt.from_torch(" in line and "xbf8" in line]
    calls = [line for line in lines if "tt.conv2d(" in line or "tt.pointwise(" in line]
    settings = [[word in line for word in ("weights_dtype", "fast_math", "xbf8")] for line in calls]
    assert settings == [[False, False, True]] * 3 + [[True, True, False]]


def test_gelu():
    x = torch.linspace(-6, 6, 2000).reshape(20, -1)
    identity = torch.eye(100)

    def f(x):
        y = x @ identity
        return torch.cat([F.gelu(y), y, F.gelu(x)])

    after_a_product, y, elsewhere = check_fast(f, x, "bfloat16")(x).chunk(3)
    assert 0.01 < (after_a_product - F.gelu(y)).abs().max() < 0.04
    assert (elsewhere - F.gelu(x))[x < 1].abs().max() < 0.005


@PRECISIONS
@pytest.mark.parametrize("attention", ["small_shards", "small_parts"])
def test_encoder_layers(attention, precision, request):
    request.getfixturevalue(attention)
    run = check_fast(nn.Sequential(Layer(192), Layer(192)), torch.randn(3, 70, 192), precision, share=1)
    assert ('result_dtype="bf8"' in run.ir("tt")) == (precision == "bfloat8")


def test_a_mask_that_hides_a_whole_sequence(small_parts):
    layer, mask = Layer(192), torch.rand(3, 1, 64, 64) < 0.7
    mask[1] = False
    run = check_fast(lambda x: layer(x, attn_mask=mask), torch.randn(3, 64, 192), "bfloat8", share=1)
    assert any("tt.multiply(" in line and "xbf8" in line for line in run.ir("tt").splitlines())


@PRECISIONS
@pytest.mark.parametrize("shape", [(3, 64, 21, 19), (1, 128, 9, 7)], ids=["height", "block"])
def test_residual_blocks(shape, precision):
    model = nn.Sequential(Bottleneck(shape[1]), Bottleneck(shape[1]), Bottleneck(shape[1]), nn.Conv2d(shape[1], 8, 1))
    run = check_fast(model, torch.randn(shape), precision, share=1)
    assert ('result_dtype="bf8"' in run.ir("tt")) == (precision == "bfloat8")


@torch.no_grad()
def test_it_is_off_by_default_and_faster_when_on():
    model, x = Layer(192), torch.randn(3, 70, 192)
    plain, fast = (program(model, x, precision="bfloat8", **on) for on in ({}, {"fast_math": True}))
    assert not any(word in plain.ir("tt") for word in ("fast_math=", "gelu_fast", "FastLut", "LoFi", "result_dtype"))
    assert fast.report.estimate_ms < plain.report.estimate_ms


@torch.no_grad()
def test_float32_keeps_its_wide_sums():
    model, x = nn.Linear(100, 30), torch.randn(20, 100)
    run = program(model, x, fast_math=True)
    assert "fp32_dest_acc_en=False" not in run.source
    assert_close(run(x), model(x), FAST["bfloat16"])


@torch.no_grad()
def test_a_saved_program_keeps_it(tmp_path):
    model, x = nn.Linear(100, 30), torch.randn(20, 100)
    run = program(model, x, precision="bfloat8", fast_math=True)
    run.save(tmp_path / "saved")
    assert torch.equal(ttc.load(tmp_path / "saved", device=run.report.device)(x), run(x))
