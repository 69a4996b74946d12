"""Hugging Face's mixtures of experts, as they come."""

import re

import pytest
import torch

import ttc
from tests.harness import BFLOAT16, MATRIX_UNIT, assert_close, compiled, program

transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings("ignore:Dynamo detected a call to a `functools.lru_cache`")

EXPERTS = {
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 32, "head_dim": 32},
}


def small(name, dtype, width=64):
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 2, "num_key_value_heads": 1}
    tokens = {"vocab_size": 100, "bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        name, num_hidden_layers=1, initializer_range=0.1, **sizes, **tokens, **EXPERTS[name]
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def block_and_tokens(name, dtype, count, width=64):
    """The router scores the experts by a token's first elements, which are far enough apart to leave no near ties."""
    block, x = small(name, dtype, width).model.layers[0].mlp, torch.randn(1, count, width)
    experts = len(block.gate.weight)
    block.gate.weight.data = torch.eye(experts, width, dtype=dtype)
    x[..., :experts] = torch.rand(count, experts).argsort(-1) / 4
    return block, x.to(dtype)


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"), [("mixtral", torch.bfloat16, BFLOAT16), ("qwen3_moe", torch.float32, MATRIX_UNIT)]
)
@pytest.mark.parametrize("count", [1, 45])
@torch.no_grad()
def test_a_block_of_experts(name, dtype, tolerance, count):
    block, x = block_and_tokens(name, dtype, count)
    assert_close(compiled(block)(x), block(x), tolerance)


@pytest.mark.parametrize(("precision", "opening"), [("bfloat8", "bf8"), ("bfloat4", "bf4")])
@pytest.mark.parametrize("count", [1, 45])
def test_the_experts_weights_are_compressed_and_held_once(precision, opening, count):
    block, x = block_and_tokens("qwen3_moe", torch.bfloat16, count)
    text = program(block, x, precision=precision, device="reference").ir("tt")
    assert re.findall(r"from_torch.*tensor<1x16x(\d+)x64x(\w+),", text) == [("64", opening), ("32", "bf8")]


@torch.no_grad()
def test_more_tokens_for_an_expert_than_bfloat16_counts():
    block, x = block_and_tokens("mixtral", torch.bfloat16, 701)
    assert_close(compiled(block, precision="bfloat16")(x), block(x), BFLOAT16)


@torch.no_grad()
def test_experts_that_outgrow_a_chip_are_split_over_a_mesh():
    block, x = block_and_tokens("mixtral", torch.bfloat16, 3, width=256)  # Their weights take 3.1 MB.
    run = program(block, x, device="reference", chips=2, dram=3_000_000)
    assert_close(run(x), block(x), BFLOAT16)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@torch.no_grad()
def test_generation(name, dtype):
    """Each new token is eager's best, or within 0.1 of its logit."""
    model, prompt = small(name, dtype), torch.randint(1, 100, (1, 21))
    eager, model.forward = model.forward, compiled(model.forward)
    text = model.generate(prompt, cache=ttc.static_cache(model, 32), max_new_tokens=5, do_sample=False)
    logits = eager(text).logits[:, -6:-1]
    assert text.shape == (1, 26)
    assert (logits.amax(-1) - logits.gather(-1, text[:, -5:, None])[..., 0]).max() <= 0.1
