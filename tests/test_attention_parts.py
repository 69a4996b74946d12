"""Self-attention in parts, on heads that stay in their cores."""

import pytest
import torch
from torch import nn

import ttc
from tests.harness import BFLOAT16, assert_close, program
from tests.layers import Layer
from ttc.dialects import tt

pytestmark = pytest.mark.usefixtures("small_parts")


@torch.no_grad()
def check_parts(f, *inputs, layers=1):
    run = program(f, *inputs)
    assert run.ir("tt").count("tt.heads_softmax(") == layers
    assert_close(run(*inputs), f(*inputs), BFLOAT16)
    return run


def sharp(width, **options):
    """A layer whose scores differ enough for a wrong key to show."""
    layer = Layer(width, **options).bfloat16()
    nn.init.normal_(layer.joint.weight, std=1.2 * width**-0.5)
    return layer


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("shape", "head"), [((2, 64, 64), 32), ((3, 70, 128), 64), ((2, 5, 384), 32)], ids=str)
def test_any_length_and_several_heads_in_a_core(shape, head, is_causal):
    layer = sharp(shape[-1], head=head)
    check_parts(lambda x: layer.attend(x, is_causal=is_causal), torch.randn(shape).bfloat16())


@pytest.mark.parametrize("shape", [(3, 1, 64, 64), (3, 1, 1, 64), (64, 64)], ids=str)
def test_a_mask_that_hides_every_key_from_some_queries(shape):
    layer, mask = sharp(64), torch.rand(shape) < 0.5
    mask[1] = False
    check_parts(lambda x, mask: layer.attend(x, attn_mask=mask), torch.randn(3, 64, 64).bfloat16(), mask)


def test_a_mask_of_numbers():
    layer, mask = sharp(64), torch.randn(2, 1, 32, 32).bfloat16()
    check_parts(lambda x, mask: layer.attend(x, attn_mask=mask), torch.randn(2, 32, 64).bfloat16(), mask)


@pytest.mark.parametrize("is_norm_first", [False, True])
def test_sequences_are_extended_once_for_all_layers(is_norm_first):
    model = nn.Sequential(*(sharp(96, is_norm_first=is_norm_first) for _ in range(2)))
    run = check_parts(model, torch.randn(3, 41, 96).bfloat16(), layers=2)
    assert run.ir("tt").count("tt.extend_rows(") == 1


def test_a_width_that_fills_no_tile_is_extended_too():
    layer, narrow = sharp(64), nn.Linear(64, 40).bfloat16()
    run = check_parts(lambda x: (y := narrow(layer(x))) + y.tanh().cumsum(-1), torch.randn(2, 5, 64).bfloat16())
    assert any("tt.extend_rows(" in line and "2x32x40x" in line for line in run.ir("tt").splitlines())


def test_an_operand_that_is_needed_again_keeps_its_padding():
    layer = sharp(64)

    def f(x):
        y = x.exp()
        return layer.attend(y), y.mT.softmax(-1), y.sum(1)

    check_parts(f, torch.randn(2, 41, 64).bfloat16() / 4)


def test_in_a_loop():
    layer = sharp(64)

    def f(x):
        return ttc.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, layer(x)), (torch.tensor(0), x))[1]

    check_parts(f, torch.randn(2, 41, 64).bfloat16())


@pytest.mark.ttnn
@torch.no_grad()
def test_a_part_that_ttnn_rejects_leaves_the_fused_kernel(monkeypatch):
    monkeypatch.setattr(tt.attention_parts, "best_subblock", lambda *_, **__: (7, 7))
    layer, x = sharp(64), torch.randn(2, 41, 64).bfloat16()
    run = program(layer, x)
    assert "tt.attention(" in run.ir("tt")
    assert_close(run(x), layer(x), BFLOAT16)
