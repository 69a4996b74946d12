"""Small Hugging Face models with random weights, and a check of what they generate."""

import copy

import torch
import transformers

import ttc
from tests.harness import OPTIONS

_COMMON = {"vocab_size": 100, "bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
_WIDTHS = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.1}
_GROUPED = _WIDTHS | {"num_key_value_heads": 1, "head_dim": 32, "intermediate_size": 64}
_LATENT = {"kv_lora_rank": 64, "q_lora_rank": 32, "qk_rope_head_dim": 32, "qk_nope_head_dim": 32, "v_head_dim": 32}
_BOTH_STACKS = {"d_model": 64, "decoder_start_token_id": 1, "forced_eos_token_id": None, "init_std": 0.1}
for _stack in ("encoder", "decoder"):
    _BOTH_STACKS |= {f"{_stack}_layers": 1, f"{_stack}_attention_heads": 2, f"{_stack}_ffn_dim": 64}

DECODERS = {
    **dict.fromkeys(("llama", "qwen2", "qwen3", "gemma", "phi", "phi3"), _GROUPED),
    **dict.fromkeys(("gpt2", "falcon"), _WIDTHS),
    **dict.fromkeys(("mistral", "gemma2"), _GROUPED | {"sliding_window": 8}),
    "gemma3_text": _GROUPED | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "deepseek_v3": _GROUPED | _LATENT | {"num_key_value_heads": 2, "first_k_dense_replace": 2},
}
RECURRENT = {"mamba": _WIDTHS, "lfm2": _GROUPED | {"layer_types": ["full_attention", "conv"]}}
ENCODER_DECODERS = {
    "t5": {"d_model": 64, "d_kv": 32, "d_ff": 64, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
    "bart": _BOTH_STACKS | {"max_position_embeddings": 200},
    "whisper": _BOTH_STACKS | {"num_mel_bins": 32, "max_source_positions": 40, "begin_suppress_tokens": None},
}


def small(name, **changes):
    sizes = (DECODERS | RECURRENT | ENCODER_DECODERS).get(name, _WIDTHS)
    config = transformers.AutoConfig.for_model(name, **_COMMON | sizes | changes)
    if name == "whisper":
        return transformers.WhisperForConditionalGeneration(config).eval()
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    return kind.from_config(config).eval()


def with_copy_for_generation(eager, max_cache_len=64):
    return eager, ttc.for_generation(copy.deepcopy(eager), max_cache_len=max_cache_len, **OPTIONS)


def prompt(length, rows=1):
    return torch.randint(1, 100, (rows, length))


@torch.no_grad()
def assert_greedy(eager, text, count, **source):
    """Each of the last `count` tokens is eager's best, or within 0.1 of its logit. `source` is for an encoder."""
    logits = (eager(**source, decoder_input_ids=text) if source else eager(text)).logits[:, -count - 1 : -1].float()
    assert (logits.amax(-1) - logits.gather(-1, text[:, -count:, None])[..., 0]).max() <= 0.1
