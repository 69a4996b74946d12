"""What `ttc.for_generation` does around its programs: chunks, masks, caches and errors.

PyTorch runs each step here, so the results must be eager's. test_language_models.py runs the steps on the device.
"""

import copy
import pickle

import pytest
import torch

import ttc
from tests.harness import FLOAT32, assert_close

transformers = pytest.importorskip("transformers")

from tests.language_models import RECURRENT, prompt, small, with_copy_for_generation  # noqa: E402
from ttc.frontend.huggingface import forward, supply  # noqa: E402

IN_FULL = {"max_new_tokens": 3, "return_dict_in_generate": True, "output_logits": True}


@pytest.fixture(autouse=True)
def kinds(monkeypatch):
    """The kinds of call that would each be compiled."""
    seen = []
    monkeypatch.setattr(forward.Compiled, "_compile", lambda _, kind: seen.append(kind) or forward._forward)
    return seen


def assert_same(models, *inputs, **settings):
    outputs = []
    for model in models:
        torch.manual_seed(1)
        outputs.append(model.generate(*inputs, **IN_FULL | settings))
    want, got = outputs
    assert_close((got.sequences, got.logits), (want.sequences, want.logits), FLOAT32)
    return want, got


@pytest.mark.parametrize("name", ["falcon", "gemma3_text", "deepseek_v3"])
def test_a_padded_batch_of_several_chunks(name):
    tokens = prompt(38, rows=2)
    tokens[0, :34] = 0
    assert_same(with_copy_for_generation(small(name), 80), tokens, attention_mask=(tokens > 0).long())


@pytest.mark.parametrize("max_cache_len", [70, 1024])
def test_two_kinds_of_call_serve_every_length(max_cache_len, kinds):
    models = with_copy_for_generation(small("gpt2"), max_cache_len)
    for length in (1, 2, 32, 33, 68):
        assert_same(models, prompt(length))
    assert len(kinds) == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "top_p": 0.9, "num_return_sequences": 2},
        {"num_beams": 3},
        {"prefill_chunk_size": 5},
        {"prompt_lookup_num_tokens": 3, "max_new_tokens": 8},
        {"use_cache": False},
        {"guidance_scale": 2.0},
        {"cache_implementation": "static"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_settings_of_generate(settings):
    assert_same(with_copy_for_generation(small("llama")), prompt(4).repeat(1, 3), **settings)


def test_embeddings_for_a_prompt_and_hidden_states():
    models, embeddings = with_copy_for_generation(small("llama"), 80), torch.randn(1, 35, 64)
    want, got = assert_same(models, inputs_embeds=embeddings, output_hidden_states=True)
    assert_close(got.hidden_states, want.hidden_states, FLOAT32)


@pytest.mark.parametrize(("name", "is_static"), [("mistral", True), ("mistral", False), ("mamba", False)])
def test_going_on_from_a_cache(name, is_static):
    eager, model = with_copy_for_generation(small(name))
    cache, text = ttc.static_cache(model, 64) if is_static else transformers.DynamicCache(), prompt(0)
    for length in (9, 1, 4):
        text = torch.cat([text, prompt(length)], 1)
        got, want = model.generate(text, cache=cache, **IN_FULL), eager.generate(text, **IN_FULL)
        assert_close(got.logits, want.logits, FLOAT32)
        text = got.sequences
        assert got.cache is cache and cache.get_seq_length() == text.shape[1] - 1


@pytest.mark.parametrize("name", ["mistral", "lfm2"])
def test_a_cache_of_another_text_keeps_only_the_common_start(name):
    eager, model = with_copy_for_generation(small(name))
    cache, first, read = transformers.DynamicCache(), prompt(9), []
    model.register_forward_pre_hook(lambda _, __, inputs: read.append(inputs["input_ids"].shape[1]), with_kwargs=True)
    edited = torch.cat([first[:, :4], first[:, 4:] % 99 + 1, prompt(11)], 1)
    for text in (first, first, edited, edited[:, :6]):
        got, want = model.generate(text, cache=cache, **IN_FULL), eager.generate(text, **IN_FULL)
        assert_close(got.logits, want.logits, FLOAT32)
    assert read[::3] == ([9, 9, 20, 6] if name in RECURRENT else [9, 1, 16, 1])


@pytest.mark.parametrize(
    "settings", [{"num_beams": 2}, {"prompt_lookup_num_tokens": 2}], ids=lambda settings: next(iter(settings))
)
def test_a_next_turn_after_beams_or_drafts(settings):
    eager, model = with_copy_for_generation(small("llama"))
    cache, text, settings = transformers.DynamicCache(), prompt(0), IN_FULL | settings | {"max_new_tokens": 6}
    for _ in range(3):
        text = torch.cat([text, prompt(2).repeat(1, 2)], 1)
        got, want = model.generate(text, cache=cache, **settings), eager.generate(text, **settings)
        assert_close((got.sequences, got.logits), (want.sequences, want.logits), FLOAT32)
        text = got.sequences


def test_going_on_with_another_mask_with_embeddings_or_with_only_the_new_tokens():
    eager, model = with_copy_for_generation(small("llama"))
    cache, text = transformers.DynamicCache(), prompt(9)
    mask = (torch.arange(9) > 1).long()[None]
    want = eager.generate(text, attention_mask=mask, **IN_FULL).logits
    model(text[:, :5], cache=cache)
    assert_close(model.generate(text, attention_mask=mask, cache=cache, **IN_FULL).logits, want, FLOAT32)
    cache.crop(-5)
    assert_close(model.generate(text[:, 6:], attention_mask=mask, cache=cache, **IN_FULL).logits, want, FLOAT32)
    embeddings = eager.get_input_embeddings()(text)
    got = model.generate(inputs_embeds=embeddings, attention_mask=mask, cache=cache, **IN_FULL)
    assert_close(got.logits, want, FLOAT32)


def test_a_cache_serves_the_same_source_again_and_then_another():
    eager, model = with_copy_for_generation(small("t5"))
    cache, first, start = None, prompt(6), prompt(3)
    for source in (first, first, prompt(7), prompt(130)):
        got = model.generate(source, decoder_input_ids=start, cache=cache, **IN_FULL)
        assert_close(got.logits, eager.generate(source, decoder_input_ids=start, **IN_FULL).logits, FLOAT32)
        cache = got.cache


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_copying_cropping_and_resetting_a_cache(name):
    eager, model = with_copy_for_generation(small(name))
    text, cache = prompt(9), ttc.static_cache(model, 64)
    want = eager.generate(text, **IN_FULL).logits
    assert_close(model(text[:, :5], cache=cache).logits, eager(text[:, :5]).logits, FLOAT32)
    assert_close(model.generate(text, cache=copy.deepcopy(cache), **IN_FULL).logits, want, FLOAT32)
    with torch.inference_mode():
        assert_close(model.generate(text, cache=copy.deepcopy(cache), **IN_FULL).logits, want, FLOAT32)
    if name in RECURRENT:
        with pytest.raises(ttc.TtcError, match="cannot go back"):
            cache.crop(-2)
    else:
        cache.crop(-2)
        assert cache.get_seq_length(1) == 3
    assert_close(model.generate(text, cache=cache, **IN_FULL).logits, want, FLOAT32)
    cache.reset()
    assert_close(model.generate(text, cache=cache, **IN_FULL).logits, want, FLOAT32)


@pytest.mark.parametrize("name", ["llama", "mamba", "t5"])
def test_memory_is_reused_only_if_nobody_has_seen_it(name, monkeypatch):
    made, make = [], supply.device_layers
    monkeypatch.setattr(supply, "device_layers", lambda *args: made.append(args) or make(*args))
    eager, model = with_copy_for_generation(small(name))
    for text in (prompt(9), prompt(5), prompt(7)):
        settings = {"max_new_tokens": 3, "num_beams": 2}
        assert torch.equal(model.generate(text, **settings), eager.generate(text, **settings))
    assert len(made) == 1
    for _ in range(2):
        assert_same((eager, model), prompt(5), num_beams=2)
    assert len(made) == 2


def test_a_layer_has_the_fields_of_a_static_layer():
    cache = ttc.static_cache(small("llama"), 8)
    for layer in cache.layers:
        layer.cumulative_length.fill_(3)
        layer.keys = layer.keys + 1
    assert cache.get_seq_length() == 3
    assert cache.layers[1].keys.all() and not cache.layers[1].values.any()


def test_keys_that_are_not_finite_spoil_no_later_text():
    models = with_copy_for_generation(small("llama"))
    models[1].generate(inputs_embeds=torch.full((1, 40, 64), torch.nan), max_new_tokens=1)
    assert_same(models, prompt(3))


@pytest.mark.parametrize(("name", "beams"), [("t5", 1), ("bart", 2), ("whisper", 2)])
def test_an_encoder_decoder(name, beams, kinds):
    models = with_copy_for_generation(small(name))
    for length in (5, 128):
        source = {
            "input_ids": prompt(length, rows=2),
            "attention_mask": torch.arange(length) < torch.tensor([[3], [200]]),
        }
        assert_same(
            models, **{"input_features": torch.randn(2, 32, 80)} if name == "whisper" else source, num_beams=beams
        )
    assert len(kinds) == 3  # The encoder, the step that fills the cross-attention cache, and the other steps.


@pytest.mark.parametrize("name", ["mistral", "whisper"])
def test_an_assistant_on_the_device(name):
    (eager, model), (_, assistant) = (with_copy_for_generation(small(name)) for _ in range(2))
    source = torch.randn(1, 32, 80) if name == "whisper" else prompt(9)
    got = model.generate(source, assistant_model=assistant, max_new_tokens=6)
    assert torch.equal(got, eager.generate(source, max_new_tokens=6))


def test_a_source_is_padded_no_further_than_the_model_has_positions():
    assert_same(with_copy_for_generation(small("bart")), prompt(150), decoder_input_ids=prompt(4))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bart", {"max_position_embeddings": 20}),
        ("whisper", {"max_target_positions": 20}),
        ("t5", {"num_layers": 2, "num_decoder_layers": 1}),
    ],
)
def test_a_decoder_with_few_positions_or_layers(name, changes):
    source = torch.randn(1, 32, 80) if name == "whisper" else prompt(5)
    assert_same(with_copy_for_generation(small(name, **changes)), source, decoder_input_ids=prompt(4))


@pytest.mark.parametrize(("name", "changes"), [("opt", {"ffn_dim": 64}), ("gpt2", {"n_positions": 20})])
def test_a_loop_that_calls_the_model_itself(name, changes, kinds):
    eager, model = with_copy_for_generation(small(name, **changes))
    text, cache, logits = prompt(9, rows=2), None, []
    for tokens in text.split([5, 1, 3], 1):
        output = model(tokens, cache=cache, use_cache=True)
        cache = output.cache
        logits.append(output.logits)
    assert_close(torch.cat(logits, 1), eager(text).logits, FLOAT32)
    assert len(kinds) == 2


def test_attention_weights_cover_the_text_and_not_the_cache():
    models = with_copy_for_generation(small("llama", attn_implementation="eager"))
    want, got = assert_same(models, prompt(35), output_attentions=True)
    assert_close(got.attentions, want.attentions, FLOAT32)


def test_experts_that_were_saved_with_their_router_logits_on():
    models = with_copy_for_generation(
        small("mixtral", num_key_value_heads=2, intermediate_size=32, output_router_logits=True)
    )
    assert_same(models, prompt(5))
    with pytest.raises(ttc.TtcError, match="no router logits"):
        models[1](prompt(5), use_cache=True, output_router_logits=True)


def test_outgrowing_the_cache_leaves_it_as_it_was():
    eager, model = with_copy_for_generation(small("llama"), 10)
    with pytest.raises(ttc.TtcError, match=r"room for 10 tokens, and cannot take 11 more .* Raise max_cache_len"):
        model.generate(prompt(11), max_new_tokens=1)
    text, cache = prompt(8), transformers.DynamicCache()
    with pytest.raises(ttc.TtcError, match="cannot take 1 more after the 10"):
        model.generate(text, cache=cache, max_new_tokens=4)
    cache.crop(-3)
    assert_close(model.generate(text, cache=cache, **IN_FULL).logits, eager.generate(text, **IN_FULL).logits, FLOAT32)


def test_an_interrupted_prompt_leaves_the_cache_as_it_was():
    eager, model = with_copy_for_generation(small("llama"), 80)
    text, cache, calls = prompt(40), ttc.static_cache(model, 80), []
    model(text[:, :3], cache=cache)

    def interrupt_the_second_chunk(*_):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt

    model.model.layers[0].register_forward_hook(interrupt_the_second_chunk)
    with pytest.raises(KeyboardInterrupt):
        model.generate(text, cache=cache, **IN_FULL)
    assert [cache.get_seq_length(layer) for layer in range(2)] == [3, 3]
    assert_close(model.generate(text, cache=cache, **IN_FULL).logits, eager.generate(text, **IN_FULL).logits, FLOAT32)


@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_state_that_has_taken_half_a_prompt_is_not_read(name):
    eager, model = with_copy_for_generation(small(name))
    text, cache = prompt(6), ttc.static_cache(model, 64)
    model(text[:, :2], cache=cache)
    with pytest.raises(IndexError):
        model(torch.tensor([[1, 2, 100]]), cache=cache)
    with pytest.raises(ttc.TtcError, match="its values are lost"):
        model(text[:, 2:], cache=cache)
    assert_close(model.generate(text, cache=cache, **IN_FULL).logits, eager.generate(text, **IN_FULL).logits, FLOAT32)


def test_a_cache_that_is_half_reordered_is_not_read():
    eager, model = with_copy_for_generation(small("llama"))
    text = prompt(4, rows=2)
    cache = model(text[:, :3], use_cache=True).cache
    cache.reorder_cache(torch.tensor([1, 0]))
    with model.model.layers[0].register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        model(text[:, 3:], cache=cache)
    with pytest.raises(ttc.TtcError, match=r"its values are lost.*reset\(\)"):
        model(text[:, 3:], cache=cache)
    cache.reset()
    assert_close(model(text, cache=cache).logits, eager(text).logits, FLOAT32)


def test_caches_that_do_not_suit_are_refused():
    eager, model = with_copy_for_generation(small("llama"))
    text = prompt(5)
    with pytest.raises(ttc.TtcError, match="filled without ttc"):
        model.generate(text, cache=eager(text[:, :3]).cache, max_new_tokens=1)
    with pytest.raises(ttc.TtcError, match="has 1 rows, and the input has 2"):
        model.generate(text, cache=ttc.static_cache(model, 64), num_beams=2, max_new_tokens=1)


def test_a_recurrent_state_refuses_padding():
    _, model = with_copy_for_generation(small("mamba"))
    with pytest.raises(ttc.TtcError, match="cannot tell padding from text"):
        model.generate(prompt(2), attention_mask=torch.tensor([[0, 1]]), max_new_tokens=1)


LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [2.0] * 16}


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("rwkv", {}, "keeps no transformers.Cache"),
        ("mpt", {}, "cache of fixed size"),
        ("falcon_h1", {"mamba_d_ssm": 64, "mamba_n_heads": 2}, "cannot keep on the device"),
        ("llama", {"is_causal": False}, "attend to later ones"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "attend to later ones"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "changes with the text's length"),
        ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 40}, "passes 40 tokens"),
    ],
)
def test_a_refused_model_is_left_alone(name, changes, reason):
    model = small(name, **changes)
    with pytest.raises(ttc.TtcError, match=reason):
        ttc.for_generation(model, max_cache_len=64)
    assert "forward" not in vars(model)


def test_bad_arguments():
    with pytest.raises(ttc.TtcError, match=r"has generate\(\), not a Linear"):
        ttc.for_generation(torch.nn.Linear(1, 1))
    with pytest.raises(ttc.TtcError, match="max_cache_len must be a whole number above zero, not 0"):
        ttc.for_generation(small("gpt2"), max_cache_len=0)
    with pytest.raises(ttc.OptionError, match="no option 'precison'"):
        ttc.for_generation(small("gpt2"), precison="bfloat8")


def test_the_model_can_be_copied_and_set_up_again():
    eager, model = with_copy_for_generation(small("t5"), 4)
    assert ttc.for_generation(model, max_cache_len=8) is model
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert_same((eager, model), prompt(3), max_new_tokens=8)
    model.lm_head.weight.detach().zero_()
    for each in copies:
        assert_same((eager, each), prompt(3), max_new_tokens=8)


@pytest.mark.parametrize(("method", "argument"), [("batch_select_indices", [0]), ("batch_repeat_interleave", 2)])
def test_a_cache_keeps_its_batch_size(method, argument):
    _, model = with_copy_for_generation(small("llama"))
    cache = model(prompt(5, rows=2), use_cache=True).cache
    with pytest.raises(ttc.TtcError, match="keeps its batch size"):
        getattr(cache, method)(argument)
    assert cache.get_seq_length() == 5


def test_a_model_that_takes_its_positions_from_the_mask_is_told_to_get_them():
    eager, model = with_copy_for_generation(small("opt", ffn_dim=64))
    tokens, mask = prompt(5, rows=2), torch.tensor([[0, 0, 1, 1, 1], [1] * 5])
    with pytest.raises(RuntimeError, match="pass position_ids too"):
        model(tokens, attention_mask=mask, use_cache=True)
    got = model(tokens, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0), use_cache=True)
    assert_close(got.logits[:, 2:], eager(tokens, attention_mask=mask).logits[:, 2:], FLOAT32)
