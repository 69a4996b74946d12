"""`flex_attention`, with score functions and block masks."""

import pytest
import torch
from torch.nn.attention.flex_attention import AuxRequest, and_masks, create_block_mask, flex_attention

from tests.harness import BFLOAT16, OPTIONS, assert_close, check, program

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")
slow = pytest.mark.slow

LENGTH = 40
SLOPES, DOCUMENTS = torch.tensor([0.5, 0.25, 0.125, 1.0]), torch.arange(LENGTH) // 15
TABLE = torch.randn(4, 2 * LENGTH, generator=torch.Generator().manual_seed(0))


def causal(batch, head, query, key):
    return query >= key


def blocks(function):
    return create_block_mask(function, 2, None, LENGTH, LENGTH, device="cpu")


# The arguments, and whether the fused kernel can take them.
CASES = {
    "slopes": (
        lambda: {"score_mod": lambda s, b, h, q, k: s + SLOPES[h] * (k - q), "block_mask": blocks(causal)},
        True,
    ),
    "plain": (lambda: {"scale": 0.3}, True),
    "causal": (lambda: {"block_mask": blocks(causal)}, True),
    "large bias": (lambda: {"score_mod": lambda s, b, h, q, k: s + SLOPES[h] * k + 300}, True),
    "table": (lambda: {"score_mod": lambda s, b, h, q, k: s + TABLE[h, q - k + LENGTH]}, True),
    "hidden": (lambda: {"score_mod": lambda s, b, h, q, k: torch.where(q > k, s, -float("inf"))}, True),
    "documents": (
        lambda: {"block_mask": blocks(and_masks(causal, lambda b, h, q, k: DOCUMENTS[q] == DOCUMENTS[k]))},
        True,
    ),
    "by sequence": (lambda: {"block_mask": blocks(lambda b, h, q, k: (q - k).abs() < 3 + b)}, True),
    "capped": (lambda: {"score_mod": lambda s, b, h, q, k: (s / 2).tanh() * 2, "block_mask": blocks(causal)}, False),
    "no key": (
        lambda: {"score_mod": lambda s, b, h, q, k: s * h, "block_mask": blocks(lambda b, h, q, k: q > k)},
        False,
    ),
    "statistics": (lambda: {"return_aux": AuxRequest(lse=True), "block_mask": blocks(causal)}, False),
}


def operands(key_heads=4, dtype=torch.float32):
    return [torch.randn(2, LENGTH, heads, 32, dtype=dtype).transpose(1, 2) for heads in (4, key_heads, key_heads)]


def attention(**arguments):
    def f(q, k, v):
        result = flex_attention(q, k, v, **arguments)
        if "return_aux" in arguments:
            return result[0], result[1].lse
        return result.transpose(1, 2).view(*result.shape[::2], -1)

    return f


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name != "slopes")) for name in CASES])
def test_flex_attention(name):
    arguments, _ = CASES[name]
    check(attention(**arguments()), *operands(), tolerance=BFLOAT16)


@slow
@pytest.mark.parametrize("name", CASES)
def test_a_program_with_grouped_heads(name):
    arguments, is_fused = CASES[name]
    function, given = attention(**arguments(), enable_gqa=True), operands(2, torch.bfloat16)
    run = program(function, *given)
    assert ("scaled_dot_product_attention(" in run.source) == is_fused
    assert_close(run(*given), function(*given), BFLOAT16)


@slow
def test_a_mask_of_an_input_that_is_made_in_the_graph():
    def f(q, k, v, lengths):
        return flex_attention(q, k, v, block_mask=blocks(lambda b, h, q, k: k < lengths[b]))

    check(f, *operands(), torch.tensor([7, 33]), tolerance=BFLOAT16)


@slow
def test_any_length():
    function = attention(score_mod=lambda s, b, h, q, k: s - (q - k).abs() / 4)
    run = torch.compile(function, backend="ttc", fullgraph=True, dynamic=True, options=OPTIONS)
    for length in (9, 33):
        given = [x[:, :, :length] for x in operands()]
        assert_close(run(*given), function(*given), BFLOAT16)
