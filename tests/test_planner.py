"""Each kind of config that the planner can choose, at sizes that fill neither their tiles nor their shards."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, assert_close, program
from tests.layers import Bottleneck, Layer, make_parts_pay, make_shards_pay
from ttc.dialects import tt
from ttc.passes.fuse import strides
from ttc.passes.plan import banks

PRECISIONS = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, MATRIX_UNIT), (torch.bfloat16, BFLOAT16)], ids=["f32", "bf16"]
)


PRODUCTS = {
    "both": ((300, 200), (200, 330)),
    "lhs": ((20, 100), (100, 2200)),
    "rhs": ((2200, 100), (100, 20)),
    "none": ((70, 40, 50), (70, 50, 45)),
}


@PRECISIONS
@pytest.mark.parametrize("multicast", PRODUCTS)
def test_each_way_of_sharing_a_product(multicast, dtype, tolerance):
    x, y = (torch.randn(shape, dtype=dtype) for shape in PRODUCTS[multicast])
    run = program(torch.matmul, x, y)
    assert_close(run(x, y), x @ y, tolerance)
    assert f'multicast="{multicast}"' in run.ir("tt")


@torch.no_grad()
@pytest.mark.parametrize(("precision", "tolerance"), [("keep", MATRIX_UNIT), ("bfloat16", BFLOAT16), ("bfloat8", 3e-2)])
def test_weights_over_the_banks_of_dram(precision, tolerance, monkeypatch):
    """The last bank's shard is not full."""
    monkeypatch.setattr(banks, "DISPATCH", -math.inf)
    model = nn.Sequential(nn.Linear(512, 1120), nn.SiLU(), nn.Linear(1120, 736, bias=False))
    x = torch.randn(1, 5, 512)
    run = program(model, x, precision=precision)
    assert run.ir("tt").count("tt.banked_linear(") == 2
    assert_close(run(x), model(x), tolerance)


@torch.no_grad()
@pytest.mark.parametrize("precision", ["keep", "bfloat8", "bfloat4"])
@pytest.mark.parametrize("rows", [40, 300])
def test_many_rows_read_weights_over_the_banks(rows, precision, monkeypatch):
    """The last bank's shard is not full, and a core's columns lie in several banks."""
    monkeypatch.setattr(banks, "DISPATCH", -math.inf)
    monkeypatch.setattr(banks, "_DRAM_SHARE", 0)
    monkeypatch.setattr(tt.matmul, "best_blockings", lambda *given: [next(tt.blocking._from_banks(*given))])
    model = nn.Sequential(nn.Embedding(50, 384), nn.Linear(384, 1120), nn.SiLU(), nn.Linear(1120, 384, bias=False))
    model[1].weight.data = torch.randint(-3, 4, (1120, 384)) / 32  # Each precision holds these exactly.
    tokens = torch.randint(50, (rows,))
    run = program(model, tokens, precision=precision)
    assert run.ir("tt").count("banks=") == 2
    assert_close(run(tokens), model(tokens), 3e-2)


@torch.no_grad()
@pytest.mark.parametrize("is_norm_first", [True, False])
@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.RMSNorm])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
def test_an_encoder_layer_in_shards(dtype, norm, is_norm_first, small_shards):
    model = nn.Sequential(Layer(192, norm, is_norm_first=is_norm_first), nn.Linear(192, 10)).to(dtype)
    x = torch.randn(3, 70, 192, dtype=dtype)
    run = program(model, x)
    assert_close(run(x), model(x), BFLOAT16)
    lines = run.ir("tt").splitlines()
    assert all(any(op in line and "l1_block_sharded<" in line for line in lines) for op in ("_norm(", "tt.linear("))
    assert any("overwrites=" in line and ("tt.add(" if is_norm_first else "_norm(") in line for line in lines)


@torch.no_grad()
def test_the_last_op_can_run_in_shards(small_shards):
    model = nn.Sequential(nn.Linear(192, 192), nn.LayerNorm(192)).bfloat16()
    x = torch.randn(3, 70, 192).bfloat16()
    run = program(model, x)
    assert_close(run(x), model(x), BFLOAT16)
    assert any("layer_norm(" in line and "l1_block_sharded<" in line for line in run.ir("tt").splitlines())


@torch.no_grad()
@PRECISIONS
@pytest.mark.parametrize(("scheme", "shape"), [("height", (3, 64, 21, 19)), ("block", (1, 128, 9, 7))])
def test_residual_blocks_in_shards(scheme, shape, dtype, tolerance, small_shards):
    model = nn.Sequential(Bottleneck(shape[1]), Bottleneck(shape[1]), nn.Conv2d(shape[1], 8, 3)).eval().to(dtype)
    x = torch.randn(shape, dtype=dtype)
    run = program(model, x)
    assert_close(run(x), model(x), tolerance)
    assert all(word in run.ir("tt") for word in (f'shard_layout="{scheme}"', "double_buffered=true", "overwrites="))


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(7, 2, 3), (3, 2, 1), ((5, 4), (2, 3), (0, 2))], ids=str)
@torch.no_grad()
def test_a_stem_with_its_stride_folded(kernel, stride, padding, monkeypatch):
    monkeypatch.setattr(strides, "_FEWEST_PIXELS", 0)
    stem, x = nn.Conv2d(3, 24, kernel, stride, padding).bfloat16(), torch.randn(2, 3, 22, 30).bfloat16()
    run = program(stem, x)
    assert "stride=[1, 1]" in run.ir("tt")
    assert_close(run(x), stem(x), BFLOAT16)
    x[0, 1, 10, 10] = x[1, 0, 13, 7] = torch.inf  # The larger window must not spread them.
    got, finite = run(x), stem(x).isfinite()
    assert torch.equal(got.abs() < 1e30, finite)  # The chip takes an infinity for 2**128.
    assert_close(got[finite], stem(x)[finite], BFLOAT16)


@torch.no_grad()
@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_product_too_wide_for_any_blocking(opt_level):
    model, x = nn.Linear(16, 400_000), torch.randn(2, 16)
    run = program(model, x, opt_level=opt_level, device="reference")
    assert_close(run(x), model(x), MATRIX_UNIT)
    assert run.report.estimate_ms > 0


class Scaled(nn.Sequential):
    def forward(self, x):
        x = self[0](x)
        return self[2](self[1](x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * 0.3 + x)


TRICKY = {
    "a wide softmax": (lambda: nn.Sequential(nn.Tanh(), nn.Softmax(-1), nn.Tanh()), (64, 5000)),
    "few channels in blocks": (lambda: nn.Sequential(nn.Conv2d(96, 40, 1), nn.Conv2d(40, 240, 1)), (1, 96, 14, 14)),
    "shards second": (lambda: Scaled(nn.Conv2d(64, 96, 1), nn.LayerNorm(96), nn.Conv2d(96, 8, 1)), (1, 64, 14, 14)),
    "a pad from L1": (lambda: nn.Sequential(nn.Tanh(), nn.ConvTranspose2d(32, 32, 2, 2)), (1, 32, 14, 14)),
}


@torch.no_grad()
@pytest.mark.parametrize("case", TRICKY)
def test_ttnn_accepts_the_first_plan(case):
    build, shape = TRICKY[case]
    model, x = build().bfloat16(), torch.randn(shape).bfloat16()
    run = program(model, x)
    assert_close(run(x), model(x), BFLOAT16)
    assert "tt.rejected" not in run.ir("aten")


@torch.no_grad()
@pytest.mark.parametrize("batch_first", [True, False])
def test_pytorchs_own_encoder_layer_gets_ttnns_head_ops(batch_first):
    model = nn.TransformerEncoderLayer(96, 3, 64, batch_first=batch_first).eval().bfloat16()
    x = torch.randn(5, 9, 96).bfloat16()
    run = program(model, x)
    assert_close(run(x), model(x), BFLOAT16)
    assert run.report.ops.get("permute", 0) == (0 if batch_first else 2)
    assert "tt.slice(" not in run.ir("tt")


@torch.no_grad()
def test_the_report_names_the_slowest_line():
    small, large = nn.Linear(64, 2048), nn.Linear(2048, 2048)

    def f(x):
        y = small(x)
        return large(y)

    report = program(f, torch.ones(64, 64)).report
    first, second = report.slowest
    assert (first.line - second.line, first.estimate_ms > 5 * second.estimate_ms) == (1, True)
    assert report.estimate_ms == pytest.approx(first.estimate_ms + second.estimate_ms)
    assert "not measured" in str(report)


class OverTokens(nn.Sequential):
    def forward(self, x):
        rows = math.gcd(x.shape[1], 60)
        return super().forward(x.mT.unflatten(-1, (rows, -1))).flatten(2).mT


def layer(width, number):
    made = Layer(width, is_norm_first=number % 2)
    made.forward = partial(made.forward, is_causal=number % 3 == 0)
    return made


STEPS = {
    "linear": lambda width, n: nn.Linear(width, (40, 64, 96, 256, 768)[n % 5], bias=n % 2),
    "layer_norm": lambda width, n: nn.LayerNorm(width),
    "rms_norm": lambda width, n: nn.RMSNorm(width),
    "activation": lambda width, n: (nn.GELU, nn.SiLU, nn.Tanh, nn.Hardswish)[n % 4](),
    "softmax": lambda width, n: nn.Softmax(-1),
    "layer": lambda width, n: layer(width, n) if width % 32 == 0 and width < 500 else nn.Identity(),
    "block": lambda width, n: OverTokens(Bottleneck(width, inner=(32, 40, 64)[n % 3])),
}
CHAINS = given(
    st.lists(st.tuples(st.sampled_from([*STEPS, "linear", "layer"]), st.integers(0, 19)), min_size=3, max_size=8),
    st.tuples(st.integers(1, 5), st.integers(1, 300), st.sampled_from([40, 64, 192, 256])),
    st.sampled_from(["keep", "bfloat16"]),
    st.booleans(),
)


@torch.no_grad()
def check_chain(steps, shape, precision, with_small_shards):
    layers, width = nn.ModuleList(), shape[-1]
    for name, number in steps:
        layers.append(STEPS[name](width, number))
        width = getattr(layers[-1], "out_features", width)

    def f(x):
        for step in layers:
            y = step(x)
            x = y + x if y.shape == x.shape else y
        return x

    x = torch.randn(shape)
    with pytest.MonkeyPatch.context() as patch:
        if with_small_shards:
            make_shards_pay(patch)
            make_parts_pay(patch)
            patch.setattr(banks, "DISPATCH", -math.inf)
        planned, plain = (program(f, x, precision=precision, opt_level=level)(x) for level in (2, 0))
    assert_close((planned, planned), (plain, f(x)), BFLOAT16)


@settings(max_examples=3)
@CHAINS
def test_random_chains_agree_with_and_without_a_plan(steps, shape, precision, with_small_shards):
    check_chain(steps, shape, precision, with_small_shards)


@pytest.mark.slow
@settings(max_examples=60)
@CHAINS
def test_more_random_chains(steps, shape, precision, with_small_shards):
    check_chain(steps, shape, precision, with_small_shards)
