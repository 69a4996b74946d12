"""Text generation with Hugging Face models."""

import pytest
import torch

import ttc
from tests.harness import assert_close, compiled
from ttc.dialects.module import functions
from ttc.driver import compiler

transformers = pytest.importorskip("transformers")

from examples.decode_loop import GreedyDecoder  # noqa: E402 - it needs transformers.
from examples.generate import generate  # noqa: E402

CONFIGS = {
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 2},
    "llama": {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1},
}


def small(name, **changes):
    tokens = {"vocab_size": 100, "bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        name, intermediate_size=50, initializer_range=0.2, **tokens, **CONFIGS[name] | changes
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def compile_forward(model):
    model.forward = compiled(model.forward)
    return model


@torch.no_grad()
def assert_greedy(model, text, prompt, count):
    """Each new token is eager's best, or within 0.1 of its logit."""
    assert torch.equal(text[:, : prompt.shape[1]], prompt)
    assert text.shape[1] == prompt.shape[1] + count
    logits = type(model).forward(model, text).logits[:, -count - 1 : -1]
    assert (logits.amax(-1) - logits.gather(-1, text[:, -count:, None])[..., 0]).max() <= 0.1


def count_cache_traffic(traffic, model, capacity):
    """How many tensors shaped like keys or values went up, and how many came down."""
    _, heads, _, size = ttc.static_cache(model, capacity).layers[0].keys.shape
    return [sum(shape[1::2] == (heads, size) for shape in traffic[way]) for way in ("up", "down")]


@pytest.mark.parametrize("name", CONFIGS)
def test_the_cache_stays_on_the_device(name, traffic):
    model, prompt = compile_forward(small(name)), torch.randint(1, 100, (1, 5))
    assert_greedy(model, generate(model, prompt, 6, capacity=11), prompt, 6)
    assert count_cache_traffic(traffic, model, 11) == [2 * model.config.num_hidden_layers, 0]  # Its first zeros.


def test_nothing_crosses_to_the_host_for_a_layer(traffic):
    counts = []
    for layers in (1, 2):
        model = compile_forward(small("gpt2", n_layer=layers))
        cache, token = ttc.static_cache(model, 32), torch.ones(1, 1, dtype=torch.long)
        for _ in range(2):
            traffic["up"].clear(), traffic["down"].clear()
            model(token, cache=cache)
        counts.append((len(traffic["up"]), len(traffic["down"])))
        assert [cache.get_seq_length(layer) for layer in range(layers)] == [2] * layers
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_the_decode_step_compiles_once_for_each_cache_size(monkeypatch):
    built, emit = [], compiler.emit
    monkeypatch.setattr(compiler, "emit", lambda module: built.append(module) or emit(module))
    model, prompt = compile_forward(small("gpt2")), torch.randint(1, 100, (1, 4))
    for capacity in (9, 12, 9, 12):
        assert_greedy(model, generate(model, prompt, 4, capacity), prompt, 4)
    assert sum("tensor<1x1xi64>" in str(functions(module)["forward"].function_type) for module in built) == 2


def test_a_full_cache_is_an_error():
    model = compile_forward(small("gpt2"))
    with pytest.raises(ttc.TtcError, match="room for 6 tokens, and cannot take 1 more after the 6"):
        generate(model, torch.randint(1, 100, (1, 5)), 4, capacity=6)


@pytest.mark.slow
def test_a_static_cache_on_the_host_with_a_padded_batch():
    model, prompts = compile_forward(small("gpt2")), torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10]])
    options = {"attention_mask": (prompts > 0).long(), "max_new_tokens": 4, "do_sample": False}
    text = model.generate(prompts, cache_implementation="static", **options)
    assert_greedy(model, text[:1, 2:], prompts[:1, 2:], 4)
    assert_greedy(model, text[1:], prompts[1:], 4)


@pytest.mark.slow
def test_the_default_cache_works_and_warns_once(uploads):
    model, prompt = compile_forward(small("gpt2")), torch.randint(1, 100, (1, 5))
    with pytest.warns(ttc.RecompileWarning, match='cache_implementation="static"') as caught:
        text = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=6, do_sample=False)
    assert sum(warning.category is ttc.RecompileWarning for warning in caught) == 1
    assert_greedy(model, text, prompt, 6)


def test_decoding_inside_one_loop(traffic):
    model, prompt = small("gpt2"), torch.randint(1, 100, (1, 5))
    assert_greedy(model, compiled(GreedyDecoder(model, 7, end_token=-1))(prompt), prompt, 7)
    assert [shape for shape in traffic["down"] if set(shape) - {1}] == [(1, 12)]


@pytest.mark.slow
def test_pretrained_distilgpt2(traffic):
    name = "distilbert/distilgpt2"
    model = compile_forward(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32))
    for sentence in ("The best way to learn is", "In the middle of the night, the", "A compiler is a program that"):
        prompt = transformers.AutoTokenizer.from_pretrained(name)(sentence, return_tensors="pt")["input_ids"]
        assert_greedy(model, generate(model, prompt, 20, capacity=32), prompt, 20)
    assert count_cache_traffic(traffic, model, 32) == [3 * 12, 0]


@pytest.mark.parametrize(
    ("lengths", "layers"), [((7, 33, 12), 1), pytest.param(range(5, 125, 6), 12, marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore::ttc.RecompileWarning")  # So many lengths earn one.
def test_bert_uploads_its_weights_once_for_all_lengths(lengths, layers, traffic):
    sizes = {"hidden_size": 64 * layers, "num_attention_heads": layers, "intermediate_size": 256 * layers}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers, **sizes)).eval()
    run = compiled(model)
    for length in lengths:
        traffic["up"].clear()
        inputs = torch.randint(1000, (1, length)), (torch.arange(length) < length - 2).long()[None]
        assert_close(run(*inputs)[0], model(*inputs)[0], 3e-2)
        # Inputs, and the constants that have the length in their shape, such as the positions' embeddings.
        assert length == lengths[0] or (
            len(traffic["up"]) < 8 and all(length in shape for shape in traffic["up"] if set(shape) - {1})
        )


@pytest.mark.slow
def test_t5_with_a_static_cache():
    """Its position buckets cast the logarithm of zero to an integer, and discard that."""
    sizes = {"d_model": 64, "d_kv": 32, "d_ff": 50, "num_layers": 1, "num_heads": 2, "vocab_size": 100}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0, eos_token_id=None)
    model, prompt = transformers.T5ForConditionalGeneration(config).eval(), torch.randint(1, 100, (1, 7))
    settings = {"max_new_tokens": 3, "cache_implementation": "static", "disable_compile": True}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    want = model.generate(prompt, **settings)
    assert_close(compile_forward(model).generate(prompt, **settings).logits, want.logits, 2e-2)


def test_an_old_transformers_is_named(monkeypatch):
    monkeypatch.delattr(transformers.GenerationMixin, "_get_static_cache_init_shape")
    with pytest.raises(ttc.TtcError, match="pip install 'transformers>="):
        ttc.static_cache(small("gpt2"), 8)


def test_a_model_that_may_not_suit_a_static_cache_gets_a_warning():
    config = transformers.GPTNeoConfig(vocab_size=9, hidden_size=32, num_layers=1, attention_types=[[["local"], 1]])
    with pytest.warns(UserWarning, match="its tokens may be wrong"):
        ttc.static_cache(transformers.GPTNeoForCausalLM(config), 8)
