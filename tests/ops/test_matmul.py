import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, check, program


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, MATRIX_UNIT), (torch.bfloat16, BFLOAT16)])
@pytest.mark.parametrize("shape", [(70,), (5, 70), (2, 3, 4, 5, 70)], ids=str)
def test_linear(shape, dtype, tolerance):
    check(nn.Linear(70, 9).to(dtype), torch.randn(shape, dtype=dtype), tolerance=tolerance)


@pytest.mark.parametrize(
    "shapes",
    [((7,), (7,)), ((5, 7), (7,)), ((7,), (3, 7, 9)), ((3, 5, 7), (7, 9)), ((2, 1, 5, 7), (3, 7, 9))],
    ids=str,
)
def test_matmul(shapes):
    check(torch.matmul, *map(torch.rand, shapes), tolerance=MATRIX_UNIT)


@pytest.mark.parametrize("terms", [1, 2, 3, 4])
def test_a_float32_product_of_few_terms_keeps_all_digits(terms):
    def f(x, y, bias):
        return x @ y, x[0] @ y[0, :, 0], x[0, 0] @ y, F.linear(x, y[0].T, bias), torch.addmm(bias, x[0], y[1], alpha=2)

    check(f, torch.rand(2, 33, terms) * 4000, torch.rand(2, terms, 5), torch.rand(5))


def test_rotary_angles_by_a_matrix_product():
    frequencies = 1e4 ** -torch.linspace(0, 1, 32)
    check(lambda at: (frequencies[None, :, None] @ at[:, None].float()).cos(), torch.arange(4000, 4040)[None])


def test_mm_and_bmm():
    check(lambda x, y: (x.bmm(y), x[0].mm(y[1])), torch.randn(3, 5, 7), torch.randn(3, 7, 9), tolerance=MATRIX_UNIT)


@pytest.mark.parametrize("bias", [(9,), (5, 9), (5, 1), ()], ids=str)
def test_addmm_uses_every_row_of_its_bias(bias):
    def f(*operands):
        return torch.addmm(*operands), torch.addmm(*operands, beta=2, alpha=0.5), torch.addmm(*operands, beta=0)

    check(f, torch.randn(bias), torch.randn(5, 7), torch.randn(7, 9), tolerance=MATRIX_UNIT)


def heads(batch=(2,), count=2, queries=9, keys=9, size=32, key_count=None, value_size=None):
    shapes = ((count, queries, size), (key_count or count, keys, size), (key_count or count, keys, value_size or size))
    return [torch.randn(*batch, *shape, dtype=torch.bfloat16) for shape in shapes]


ATTENTIONS = {
    "plain": ({}, {}),
    "whole_tiles": ({"queries": 64, "keys": 32}, {}),
    "causal": ({}, {"is_causal": True}),
    "causal_with_more_keys": ({"keys": 40}, {"is_causal": True}),
    "scaled": ({}, {"scale": 0.3}),
    "one_query": ({"queries": 1, "keys": 33}, {}),
    "small_heads": ({"size": 12}, {}),
    "wider_values": ({"value_size": 48}, {}),
    "grouped": ({"count": 4, "key_count": 2}, {"enable_gqa": True}),
    "rank_three": ({"batch": ()}, {}),
    "rank_five": ({"batch": (2, 3)}, {}),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name):
    sizes, options = ATTENTIONS[name]
    check(lambda *qkv: F.scaled_dot_product_attention(*qkv, **options), *heads(**sizes))


def test_attention_rounds_float32():
    check(F.scaled_dot_product_attention, *(x.float() for x in heads()), tolerance=BFLOAT16)


@pytest.mark.parametrize("shape", [(7, 11), (2, 1, 1, 11), (1, 2, 7, 11)], ids=str)
@pytest.mark.parametrize("kind", ["bool", "additive"])
def test_masked_attention(kind, shape):
    keep = torch.rand(shape) > 0.4
    mask = keep if kind == "bool" else torch.randn(shape, dtype=torch.bfloat16).masked_fill(~keep, -math.inf)
    check(F.scaled_dot_product_attention, *heads(queries=7, keys=11), mask)


@pytest.mark.parametrize("hidden", [False, -math.inf, torch.finfo(torch.bfloat16).min])
def test_attention_for_a_query_that_sees_no_key(hidden):
    keep = torch.ones(9, 9, dtype=torch.bool).tril(-4)
    mask = keep if hidden is False else torch.zeros(9, 9, dtype=torch.bfloat16).masked_fill(~keep, hidden)
    check(F.scaled_dot_product_attention, *heads(), mask)


class SelfAttention(nn.Module):
    def __init__(self, key_heads):
        super().__init__()
        self.query, self.key = nn.Linear(64, 128), nn.Linear(64, 32 * key_heads, bias=False)
        self.value, self.out = nn.Linear(64, 32 * key_heads), nn.Linear(128, 64)

    def forward(self, x):
        qkv = (layer(x).unflatten(-1, (-1, 32)).transpose(1, 2) for layer in (self.query, self.key, self.value))
        return self.out(F.scaled_dot_product_attention(*qkv, enable_gqa=True).transpose(1, 2).flatten(2))


@pytest.mark.parametrize("key_heads", [4, 2])
def test_a_self_attention_layer_is_two_linears_and_no_permute(key_heads):
    layer, x = SelfAttention(key_heads).bfloat16(), torch.randn(2, 9, 64, dtype=torch.bfloat16) * 3
    check(layer, x)
    ops = program(layer, x).report.ops
    assert ops["linear"] == 2
    assert not {"permute", "reshape", "concat"} & set(ops)


PADDING = torch.arange(9) >= torch.tensor([[9], [5]])


@pytest.mark.parametrize("options", [{}, {"need_weights": False}, {"key_padding_mask": PADDING}])
def test_multi_head_attention(options):
    layer = nn.MultiheadAttention(64, 2, batch_first=True).eval()
    check(lambda x: [y for y in layer(x, x, x, **options) if y is not None], torch.randn(2, 9, 64), tolerance=BFLOAT16)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_encoder_layer(options):
    layer = nn.TransformerEncoderLayer(64, 4, 100, batch_first=True, **options).eval()
    future = torch.ones(9, 9, dtype=torch.bool).triu(1)
    check(lambda x: (layer(x), layer(x, future, PADDING)), torch.randn(2, 9, 64) * 3, tolerance=BFLOAT16)


def test_integer_products_are_exact():
    check(lambda x, y: (x @ y, x[0] @ y[0]), torch.randint(5000, (3, 37)), torch.randint(5000, (2, 37, 5)))


def test_cpu_attention_with_its_totals():
    attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    check(lambda x: attention(x, x * 0.5, x, is_causal=True), torch.randn(1, 2, 9, 32, dtype=torch.bfloat16))
