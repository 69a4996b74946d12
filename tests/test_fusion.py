"""Each optimisation gives eager's values, and the calls that it promises."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, EXACT, FLOAT32, MATRIX_UNIT, assert_close, program

TRANSFERS = ("from_torch", "to_torch", "reshape")


@torch.no_grad()
def calls(function, *inputs, tolerance=BFLOAT16, **options):
    """Checks the values too."""
    run = program(function, *inputs, **options)
    assert_close(run(*inputs), function(*inputs), tolerance)
    return {name.rpartition(".")[2]: count for name, count in run.report.ops.items() if name not in TRANSFERS}


def bf16(*shape):
    return torch.randn(shape).bfloat16()


CUBIC = math.sqrt(2 / math.pi)
SPELLINGS = {
    "gelu by erf": (lambda x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))), "gelu"),
    "gelu by tanh": (lambda x: 0.5 * x * (1 + torch.tanh(CUBIC * (x + 0.044715 * x.pow(3)))), "gelu"),
    "gelu, factored": (lambda x: 0.5 * x * (1.0 + torch.tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x))), "gelu"),
    "silu": (lambda x: torch.sigmoid(x) * x, "silu"),
    "rms norm": (lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6), "rms_norm"),
}
LOOKALIKES = {
    "another constant": lambda x: x * 0.5 * (1.0 + torch.erf(x * 0.7)),
    "another scale": lambda x: x * 0.4 * (1.0 + torch.erf(x / math.sqrt(2.0))),
    "another input": lambda x: x * torch.sigmoid(x * 2),
    "another dimension": lambda x: x * torch.rsqrt((x * x).mean(0, keepdim=True) + 1e-6),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_formula_is_recognised(name):
    function, fused = SPELLINGS[name]
    assert calls(function, torch.randn(3, 40), tolerance=MATRIX_UNIT) == {fused: 1}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_not(name):
    assert not calls(LOOKALIKES[name], torch.randn(3, 40), tolerance=MATRIX_UNIT).keys() & {"gelu", "silu", "rms_norm"}


def test_an_rms_norm_with_its_casts_weight_and_residual():
    def f(x, y, weight):
        wide = (x + y).float()
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    assert calls(f, bf16(2, 5, 40), bf16(2, 5, 40), bf16(40)) == {"rms_norm": 1}


MASKINGS = {
    "none": lambda scores, hidden: scores,
    "added": lambda scores, hidden: scores + hidden.to(scores.dtype) * torch.finfo(scores.dtype).min,
    "filled": lambda scores, hidden: scores.masked_fill(hidden, -math.inf),
}


@pytest.mark.parametrize("masking", MASKINGS)
def test_attention_that_is_spelled_out(masking):
    def f(q, k, v, hidden):
        scores = MASKINGS[masking](q @ k.transpose(-1, -2) / math.sqrt(32), hidden)
        return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v

    hidden = torch.rand(2, 1, 9, 9) > 0.7
    hidden[0, 0, 4] = True  # Where the mask is -inf, this row is NaN.
    assert calls(f, *bf16(3, 2, 2, 9, 32).clone(), hidden)["scaled_dot_product_attention"] == 1


@pytest.mark.parametrize("spoiled", [math.nan, math.inf])
@pytest.mark.parametrize(
    "hidden",
    [torch.arange(9) == 6, torch.ones(9, 9).triu(1) > 0, torch.arange(162).view(2, 1, 9, 9) % 4 == 0],
    ids=lambda x: x.dim(),
)
def test_a_filled_score_hides_a_key_that_is_not_finite(hidden, spoiled):
    def f(q, k, v, hidden):
        return (q @ k.mT / 6).masked_fill(hidden, -math.inf).softmax(-1) @ v

    q, k, v = bf16(3, 2, 2, 9, 32).clone()
    k[1, 0, 6] = spoiled
    assert calls(f, q, k, v, hidden)["scaled_dot_product_attention"] == 1


@torch.no_grad()
@pytest.mark.parametrize("scale", [math.inf, 3e38])
def test_a_scale_that_overflows_is_not_folded_into_a_convolution(scale):
    conv, scales, x = nn.Conv2d(6, 6, 3), nn.Parameter(torch.rand(6, 1, 1)), torch.randn(2, 6, 6, 6) * 9

    def f(x):
        return (conv(x) * scales).clamp(-99, 99)

    run = program(f, x)
    assert_close(run(x), f(x), MATRIX_UNIT)
    assert "multiply" not in run.report.ops
    scales[1] = scale
    assert_close(run(x), f(x), MATRIX_UNIT)


@torch.no_grad()
def test_nor_are_scales_that_overflow_together():
    conv, scales = nn.Conv2d(6, 6, 3), nn.Parameter(torch.tensor([1, 1e9, 1, 1, 1, 1]).view(6, 1, 1))
    x = torch.randn(2, 6, 6, 6) * 9

    def f(x):
        return (conv(x) * scales * scales * scales * scales * scales).clamp(-99, 99)

    assert_close(program(f, x)(x), f(x), MATRIX_UNIT)


def test_float32_attention_keeps_its_precision():
    assert "softmax" in calls(lambda q: (q @ q.mT).softmax(-1) @ q, torch.randn(2, 9, 32) / 3, tolerance=MATRIX_UNIT)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(40, 128), nn.Linear(40, 64), nn.Linear(40, 64, bias=False)

    def forward(self, x, cos, sin, mask):
        q, k, v = (linear(x).unflatten(-1, (-1, 64)).transpose(1, 2) for linear in (self.q, self.k, self.v))
        q, k = (t * cos + torch.cat([-t[..., 32:], t[..., :32]], -1) * sin for t in (q, k))
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True).transpose(1, 2).flatten(2).sin()


def test_an_attention_layer_with_rotary_embedding():
    made = calls(Attention().bfloat16(), bf16(2, 32, 40), *bf16(2, 32, 64).clone(), torch.rand(2, 1, 32, 32) > 0.3)
    heads = {"split_query_key_value_and_split_heads": 1, "concatenate_heads": 1}
    assert made == {
        "linear": 1,
        "rotary_embedding_hf": 2,
        "where": 1,
        "sin": 1,
        "scaled_dot_product_attention": 1,
        **heads,
    }


UNBINDINGS = {
    "timm": lambda x: x.reshape(-1, 9, 3, 2, 32).permute(2, 0, 3, 1, 4).unbind(0),
    "then_transposed": lambda x: [part.transpose(1, 2) for part in x.unflatten(-1, (3, 2, 32)).unbind(2)],
    "heads_first": lambda x: x.unflatten(-1, (6, 32)).transpose(1, 2).chunk(3, 1),
    "interleaved": lambda x: x.reshape(-1, 9, 2, 3, 32).permute(3, 0, 2, 1, 4).unbind(0),
    "reversed": lambda x: x.reshape(-1, 9, 3, 2, 32).permute(2, 0, 3, 1, 4).unbind(0)[::-1],
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", UNBINDINGS)
def test_a_joint_linear_that_is_unbound(name, batch):
    joint = nn.Linear(40, 192).bfloat16()
    made = calls(lambda x: F.scaled_dot_product_attention(*UNBINDINGS[name](joint(x))), bf16(batch, 9, 40))
    is_in_order = name not in ("interleaved", "reversed")
    assert ("split_query_key_value_and_split_heads" in made, "slice" in made) == (is_in_order, not is_in_order)


def test_keys_and_values_share_a_fill_of_their_padding():
    def f(x):
        return F.scaled_dot_product_attention(*(t.unflatten(-1, (2, 32)).transpose(1, 2) for t in x.exp().chunk(3, -1)))

    assert calls(f, bf16(2, 9, 192) / 4)["fill_implicit_tile_padding"] == 1


@pytest.mark.parametrize("offset", [0, 99, 1])
def test_a_mask_that_the_shapes_decide(offset):
    def f(x):
        return F.scaled_dot_product_attention(x, x, x, torch.arange(9) <= torch.arange(9)[:, None] + offset)

    x = bf16(1, 2, 9, 32)
    run = program(f, x)
    assert ("attn_mask" in run.source) == (offset == 1)
    assert_close(run(x), f(x), BFLOAT16)


def test_indices_that_change_nothing():
    assert calls(lambda x: x[torch.arange(2)[:, None], torch.arange(5)].exp(), bf16(2, 5)) == {"exp": 1}
    assert "gather" in calls(lambda x: x[torch.arange(2)[:, None], torch.arange(5).flip(0)], bf16(2, 5))


ACTIVATIONS = [F.relu, F.relu6, F.gelu, nn.GELU("tanh"), F.silu, torch.sigmoid, F.hardsigmoid, torch.tanh]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_bias_and_activation_join_their_product(activation):
    conv, weight, bias = nn.Conv2d(32, 8, 3), nn.Parameter(torch.randn(5, 6)), nn.Parameter(torch.randn(6))

    def f(image, x):
        return activation(conv(image)), activation(x @ weight + bias)

    made = calls(f, torch.randn(1, 32, 6, 6) * 4, torch.randn(3, 5), tolerance=MATRIX_UNIT)
    assert made.keys() - {"permute", "to_layout"} == {"conv2d", "linear"}


def test_chains_of_unary_ops_join_a_binary_one():
    def f(x, y):
        return (F.silu(-x) * y.exp().tanh()).abs().sqrt().log().exp().rsqrt()

    assert calls(f, torch.randn(3, 40), torch.randn(3, 40), tolerance=FLOAT32) == {"multiply": 1}


def test_what_has_another_user_is_not_fused():
    def f(x, y):
        return (total := x + y).relu(), F.layer_norm(total, (40,)), F.hardswish(x * y)

    made = calls(f, bf16(3, 40), bf16(3, 40))
    assert made == {"add": 1, "relu": 1, "layer_norm": 1, "multiply": 1, "hardswish": 1}


@pytest.mark.parametrize("size", [8, 11])
def test_a_patch_embedding_is_a_linear(size):
    conv = nn.Conv2d(3, 40, (4, 2), (4, 2))
    made = calls(lambda x: conv(x).flatten(2).mT, torch.randn(2, 3, size, 10), tolerance=MATRIX_UNIT)
    assert (made["linear"], made["permute"], "conv2d" in made) == (1, 1, False)


def test_permutes_cancel_through_other_ops():
    scale = nn.Parameter(torch.randn(2, 1, 5))

    def f(x, y):
        moved = F.layer_norm((x.permute(1, 0, 2) + y.permute(1, 0, 2)).exp(), (5,))
        return (moved.permute(1, 0, 2) * scale).mT.sin().mT.cos()

    assert "permute" not in calls(f, *torch.randn(2, 2, 3, 5).clone(), tolerance=MATRIX_UNIT)


def test_a_permute_folds_into_a_weight():
    conv, linear = nn.Conv2d(32, 8, 3), nn.Linear(8 * 4 * 5, 7)
    made = calls(lambda x: linear(conv(x).relu().flatten(1)), torch.randn(2, 32, 6, 7), tolerance=MATRIX_UNIT)
    assert made["permute"] == 1  # Of the input.


def test_movement_that_ends_in_rows_stays_in_rows():
    def f(x):
        return F.pad(x.permute(2, 0, 1)[1:].repeat(1, 2, 1), (1, 0)).mT.contiguous()

    assert "to_layout" not in calls(f, torch.randn(2, 3, 4), tolerance=EXACT)
