"""`ttc.for_generation` on the device."""

import copy
import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import ttc
from benchmarks import workloads
from tests.harness import BFLOAT16, OPTIONS, assert_close, compiled
from ttc.driver import compiler

transformers = pytest.importorskip("transformers")

from examples import chat  # noqa: E402 - it needs transformers.
from tests.language_models import (  # noqa: E402
    DECODERS,
    RECURRENT,
    assert_greedy,
    prompt,
    small,
    with_copy_for_generation,
)

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def programs(monkeypatch):
    built, emit = [], compiler.emit
    monkeypatch.setattr(compiler, "emit", lambda module: built.append(module) or emit(module))
    return built


def crossings(traffic, rows):
    """How many keys or values of heads of 32 with so many rows went up, and how many came down."""
    return [sum(len(shape) == 4 and shape[2:] == (rows, 32) for shape in traffic[way]) for way in ("up", "down")]


def test_twenty_prompts_make_two_programs(programs, traffic):
    eager, model = with_copy_for_generation(small("llama", num_hidden_layers=1), 160)
    for length in (*range(1, 127, 7), 64, 128):
        assert_greedy(eager, model.generate(prompt(length), max_new_tokens=2), 2)
    assert len(programs) == 2
    assert crossings(traffic, 160)[1] == 0
    assert crossings(traffic, 160)[0] <= 4  # Its zeros, and again if the first call's frames outlive that call.


def test_grouped_heads_give_eagers_tokens_across_a_tiles_edge():
    eager, model = with_copy_for_generation(small("llama", num_attention_heads=4, num_key_value_heads=2))
    text = prompt(30, rows=2)
    text[0, :7] = 0
    settings = {"attention_mask": text > 0, "max_new_tokens": 6}
    assert torch.equal(model.generate(text, **settings), eager.generate(text, **settings))


def test_an_encoder_and_its_cache_are_on_the_device(programs, traffic):
    eager, model = with_copy_for_generation(small("t5"))
    for source in (prompt(7), prompt(40)):
        assert_greedy(eager, model.generate(source, max_new_tokens=3), 3, input_ids=source)
    assert len(programs) == 3
    assert crossings(traffic, 128)[1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", DECODERS)
def test_a_padded_batch_and_its_next_turn(name, programs):
    eager, model = with_copy_for_generation(small(name), 96)
    text, cache = prompt(38, rows=2), None
    text[0, :34] = 0
    for _ in range(2):
        mask = torch.arange(text.shape[1]) >= torch.tensor([[34], [0]])
        output = model.generate(text, attention_mask=mask, cache=cache, max_new_tokens=4, return_dict_in_generate=True)
        assert_greedy(eager, output.sequences[:1, 34:], 4)
        assert_greedy(eager, output.sequences[1:], 4)
        text, cache = torch.cat([output.sequences, prompt(5, rows=2)], 1), output.cache
    assert len(programs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "gemma2", "gemma3_text", "mistral"])
def test_a_model_in_bfloat16(name):
    eager, model = with_copy_for_generation(small(name, num_attention_heads=4, num_key_value_heads=2).bfloat16())
    assert_greedy(eager.float(), model.generate(prompt(30, rows=3), max_new_tokens=5), 5)


@pytest.mark.slow
@pytest.mark.ttnn
def test_llama_8b_with_a_long_cache_fits_one_chip(programs, device):
    """ttnn's own allocator holds the weights and the cache for both programs. A mock computes nothing."""
    if device.kind != "emulated":
        pytest.skip("its weights are not initialised")
    model = workloads.unfilled_llama("Llama-3.1-8B")
    ttc.for_generation(model, 16384, device=device.handle, precision="bfloat8", fallback="error")
    assert model.generate(prompt(5), max_new_tokens=3).shape == (1, 8)
    assert len(programs) == 2


@pytest.mark.parametrize("name", ["mamba", pytest.param("lfm2", marks=pytest.mark.slow)])
def test_a_recurrent_state_needs_one_program(name, programs):
    eager, model = with_copy_for_generation(small(name))
    for length in (3, 6):
        assert_greedy(eager, model.generate(prompt(length), max_new_tokens=3), 3)
    assert len(programs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mistral", "deepseek_v3", *RECURRENT])
def test_a_static_cache_of_each_kind(name, programs):
    eager = small(name)
    model = copy.deepcopy(eager)
    model.forward = compiled(model.forward)
    assert_greedy(eager, model.generate(prompt(5), cache=ttc.static_cache(model, 32), max_new_tokens=8), 8)
    assert len(programs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_beams_are_reordered_on_the_device(name, traffic):
    eager, model = with_copy_for_generation(small(name), 96)
    source, settings = prompt(6), {"num_beams": 3, "num_return_sequences": 3, "length_penalty": 0.0}
    output = model.generate(source, **settings, max_new_tokens=6, output_scores=True, return_dict_in_generate=True)
    text = output.sequences
    logits = (eager(source.expand(3, -1), decoder_input_ids=text) if name == "t5" else eager(text)).logits
    scores = logits[:, -7:-1].log_softmax(-1).gather(-1, text[:, -6:, None]).sum((1, 2))
    assert (output.sequences_scores - scores).abs().max() <= 0.1
    assert crossings(traffic, 96)[1] == crossings(traffic, 128)[1] == 0


@pytest.mark.slow
def test_threads_that_start_at_once_leave_the_process_compiling(programs):
    eager, model = with_copy_for_generation(small("gpt2", num_hidden_layers=1))
    with ThreadPoolExecutor() as threads:
        for text in threads.map(lambda tokens: model.generate(tokens, max_new_tokens=2), [prompt(1) for _ in range(4)]):
            assert_greedy(eager, text, 2)
    model.generate(prompt(2), max_new_tokens=1)
    assert len(programs) == 2


@pytest.mark.slow
@torch._dynamo.config.patch(recompile_limit=2)
def test_more_batch_sizes_than_dynamo_would_compile():
    eager, model = with_copy_for_generation(small("gpt2", num_hidden_layers=1))
    for rows in (1, 2, 3):
        assert_greedy(eager, model.generate(prompt(1, rows), max_new_tokens=2), 2)
    with torch.inference_mode():
        assert_greedy(eager, model.generate(prompt(1), max_new_tokens=2), 2)
        for length in (3, 4, 5):
            start = prompt(length, rows=2)[:, :2]
            assert_close(model(start).logits, eager(start).logits, BFLOAT16)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_a_call_without_a_cache_is_compiled_whole(name, programs):
    eager, model = with_copy_for_generation(small(name))
    text = prompt(5)
    with torch.no_grad():
        assert_close(model(text, labels=text)[:2], eager(text, labels=text)[:2], BFLOAT16)
    assert len(programs) == 1


@pytest.mark.slow
def test_a_pipeline_samples_and_streams_from_a_thread(programs):
    name = "distilbert/distilgpt2"
    eager, model = with_copy_for_generation(transformers.AutoModelForCausalLM.from_pretrained(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer, max_new_tokens=8)
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=600)
    with ThreadPoolExecutor() as threads:
        sampled = threads.submit(pipeline, "The best way to learn is", do_sample=True, streamer=streamer)
        assert "".join(streamer) == sampled.result()[0]["generated_text"]
    (greedy,) = pipeline("In the middle of the night, the", do_sample=False, return_tensors=True)
    assert_greedy(eager, torch.tensor([greedy["generated_token_ids"]]), 8)
    assert len(programs) == 2


@pytest.mark.slow
def test_smollm2_holds_a_chat(programs):
    eager = transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32)
    _, model = with_copy_for_generation(eager, 256)
    talk = chat.Chat(model, transformers.AutoTokenizer.from_pretrained(CHAT_MODEL), 256)
    fed = []
    model.register_forward_pre_hook(lambda _, __, inputs: fed.append(inputs["input_ids"]), with_kwargs=True)
    for question in ("What is the capital of France?", "And of Italy?", "Name a river there.", "Thank you!"):
        fed.clear()
        talk.reply(question, max_new_tokens=12, do_sample=False)
        assert_greedy(eager, talk.tokens[None], len(fed))
    assert fed[0].shape[1] < 20  # Only the last turn.
    assert "Paris" in talk.messages[1]["content"]
    assert len(programs) == 2


@pytest.mark.slow
def test_the_chat_example_starts_again_when_its_cache_is_full(monkeypatch, tmp_path, capsys):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    small("llama", vocab_size=len(tokenizer), num_hidden_layers=1).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\nHello again\nAnd again\nHello\n"))
    chat.main(["--model", str(tmp_path), "--tokens", "4", "--cache", "64", "--device", OPTIONS["device"]])
    assert capsys.readouterr().out.count("The cache is full") == 1


@pytest.mark.slow
def test_pretrained_t5(programs):
    name = "google-t5/t5-small"
    eager, model = with_copy_for_generation(transformers.AutoModelForSeq2SeqLM.from_pretrained(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for sentence, word in (("The house is wonderful.", "Haus"), ("My brother reads a book in the garden.", "Bruder")):
        source = tokenizer(f"translate English to German: {sentence}", return_tensors="pt")
        text = model.generate(**source, max_new_tokens=16)
        assert_greedy(eager, text, text.shape[1] - 1, **source)
        assert word in tokenizer.decode(text[0])
    assert len(programs) == 3


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", None])
def test_pretrained_whisper(language):
    """Whisper suppresses some tokens, so the comparison is of the scores that it chooses from."""
    name = "openai/whisper-tiny"
    eager, model = with_copy_for_generation(transformers.WhisperForConditionalGeneration.from_pretrained(name))
    seconds = torch.arange(48000) / 16000
    sound = torch.sin(2000 * seconds * (1 + seconds)) * torch.sin(9 * seconds) + torch.randn(48000) / 20
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extract(sound.numpy(), sampling_rate=16000, return_tensors="pt")["input_features"]
    output = model.generate(
        features, language=language, max_new_tokens=10, output_scores=True, return_dict_in_generate=True
    )
    count = len(output.scores)
    with torch.no_grad():
        logits = eager(features, decoder_input_ids=output.sequences).logits[0, -count - 1 : -1]
    allowed = logits.masked_fill(torch.cat(output.scores).isinf(), -torch.inf)
    assert (allowed.amax(-1) - logits.gather(-1, output.sequences[0, -count:, None])[:, 0]).max() <= 0.1
