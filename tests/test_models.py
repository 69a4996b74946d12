"""Whole models. The small ones have shapes that fill no tile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import tuned, workloads
from benchmarks.cost import count
from tests.harness import assert_close, check, compiled, program
from ttc.passes.analysis.time import kernel_times

transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")

WHOLE_MODEL = 3e-2
SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 100}


def padded_batch(side):
    mask = (torch.arange(13) < torch.tensor([[13], [4], [9]])).long()
    return torch.randint(1000, mask.shape), mask if side == "right" else mask.flip(1)


def text_model(name, side, **config):
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, vocab_size=1000, **config))
    return workloads.FirstOutput(model, "input_ids", "attention_mask"), padded_batch(side)


def vit():
    model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=48, num_labels=10, **SMALL))
    return workloads.FirstOutput(model, "pixel_values"), (torch.cat([workloads.image(48), workloads.image(48)]),)


def vision_model(name, size):
    return workloads.vary_batch_norms(torchvision.models.get_model(name)), (workloads.image(size),)


SMALL_MODELS = {
    "bert": lambda: text_model("bert", "right", **SMALL),
    "gpt2": lambda: text_model("gpt2", "left", n_embd=64, n_layer=2, n_head=2, use_cache=False),
    "llama": lambda: text_model("llama", "left", num_key_value_heads=1, use_cache=False, **SMALL),
    "vit": vit,
    "resnet18": lambda: vision_model("resnet18", 50),
}


@pytest.mark.parametrize(
    ("dtype", "opt_level"),
    [(torch.bfloat16, 2), (torch.float32, 1), pytest.param(torch.float32, 0, marks=pytest.mark.slow)],
    ids=str,
)
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_small_model(name, dtype, opt_level):
    model, inputs = SMALL_MODELS[name]()
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    check(model.to(dtype).eval(), *inputs, tolerance=WHOLE_MODEL, opt_level=opt_level)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"])
def test_other_vision_models(name):
    model, inputs = vision_model(name, 224)
    check(model, *inputs, tolerance=WHOLE_MODEL)


# The most device operations, and the most MB of DRAM, that one inference may take.
BUDGETS = {"resnet18": (75, 4), "resnet50": (170, 85), "bert": (140, 19), "distilgpt2": (110, 28), "vit": (165, 20)}


@pytest.mark.slow
@pytest.mark.ttnn
@pytest.mark.parametrize("name", BUDGETS)
@torch.no_grad()
def test_workload_is_right_and_within_its_budget(name, device):
    model, inputs = workloads.load(name)
    run = compiled(model)
    assert_close(run(*inputs), model(*inputs), WHOLE_MODEL)
    cost, (operations, dram_mb) = count(device.real, lambda: run(*inputs)), BUDGETS[name]
    assert cost.operations <= operations
    assert cost.dram_mb <= dram_mb
    assert cost.uploads == len(inputs)


@pytest.mark.slow
@pytest.mark.ttnn
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *(("resnet50", shape) for shape in ((8, 3, 224, 224), (32, 3, 224, 224), (1, 3, 512, 512))),
        ("bert", (8, 512)),
    ],
    ids=str,
)
@torch.no_grad()
def test_large_inputs_fit(name, shape):
    model, _ = workloads.load(name)
    if name == "bert":
        inputs = torch.randint(1000, shape), torch.ones(shape, dtype=torch.long)
    else:
        inputs = (torch.cat([workloads.image(shape[-1]) for _ in range(shape[0])]).bfloat16(),)
    got = compiled(model)(*inputs)[-1:].float()
    assert_close(
        got, model.float()(*(x[-1:].float() if x.is_floating_point() else x[-1:] for x in inputs)), WHOLE_MODEL
    )


@pytest.mark.slow
@torch.no_grad()
def test_pretrained_distilbert_on_a_padded_batch_of_odd_length():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    sentences = ["Bad.", "It is not a bad film at all.", "Hardly worth the ticket."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    assert batch["input_ids"].shape[1] % 2 == 1
    assert not batch["attention_mask"].all()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    inputs = batch["input_ids"], batch["attention_mask"]
    model = workloads.FirstOutput(model, "input_ids", "attention_mask")
    check(model, *inputs, tolerance=WHOLE_MODEL)
    for precision in ("bfloat16", "bfloat8"):
        assert torch.equal(
            compiled(model, precision=precision, fast_math=True)(*inputs).argmax(-1), model(*inputs).argmax(-1)
        )


@pytest.mark.slow
@pytest.mark.ttnn
@pytest.mark.parametrize("options", [{}, {"precision": "bfloat8", "fast_math": True}], ids=["default", "fast"])
@pytest.mark.parametrize("name", tuned.ENCODERS)
@torch.no_grad()
def test_the_estimate_is_near_that_of_hand_tuned_layers(name, options, device):
    """Those leave out the embedding and the head. The mock must accept them."""
    if device.target.grid != tuned.GRID:
        pytest.skip("they are tuned for one grid")
    layers = tuned.module_of(name, device.target, is_fast=bool(options))
    tuned.runner(layers, device.real, device.handle)()
    by_hand_ms = sum(kernel_times(layers).values()) / 1e6
    model, inputs = workloads.load(name, tuned.BATCH)
    assert program(model, *inputs, **options).report.estimate_ms < 1.15 * by_hand_ms


@pytest.mark.slow
def test_the_demo_without_a_model_hub(tmp_path):
    demo = Path(__file__).parent.parent / "examples" / "demo.py"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, demo, "--output", tmp_path], env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "bundled model" in done.stdout
    answers = [line.split()[:3:2] for line in done.stdout.splitlines() if line.startswith(("POS", "NEG"))]
    assert answers == [["POSITIVE"] * 2, ["NEGATIVE"] * 2] * 2
    assert "ttnn.linear" in (tmp_path / "program.py").read_text()
