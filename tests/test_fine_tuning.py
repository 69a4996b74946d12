"""Whole runs of training on the device: under Hugging Face's Trainer, resumed from a file, and in the examples."""

import copy
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

import ttc
from tests.harness import BFLOAT16, OPTIONS, assert_close, compiled, relative_error, run_python
from tests.test_optimizers import OPTIMIZERS, compiled_step

ROOT = Path(__file__).parent.parent


def small_cnn():
    first = nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*first, nn.Conv2d(16, 32, 3, 2, 1), nn.GELU(), nn.Flatten(), nn.Linear(128, 10))
    return model, torch.randn(4, 3, 8, 8), torch.randint(10, (4,))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(40, 64), nn.Linear(64, 40)
        self.layer = nn.TransformerEncoderLayer(64, 2, 96, 0.0, F.gelu, batch_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.table(tokens))).flatten(0, 1)


def small_transformer():
    return Transformer(), torch.randint(40, (2, 32)), torch.randint(40, (64,))


def train(model, optimizer, x, labels, steps, *, with_ttc=True):
    def loss_of(x):
        return F.cross_entropy(model(x), labels)

    run, step, losses = *((compiled(loss_of), compiled_step(optimizer)) if with_ttc else (loss_of, optimizer.step)), []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := run(x)).backward()
        step()
        losses.append(loss.item())
    return torch.tensor(losses)


def follows_eager(make, kind, dtype, steps):
    """Each parameter's change is within 0.1 of eager's in float32, beyond what it costs to store it in `dtype`."""
    start, x, labels = make()
    start, x = start.to(dtype), x.to(dtype) if x.is_floating_point() else x
    model, exact = ttc.to_device(copy.deepcopy(start)), copy.deepcopy(start).float()
    got = train(model, OPTIMIZERS[kind](model.parameters()), x, labels, steps)
    x = x.float() if x.is_floating_point() else x
    want = train(exact, OPTIMIZERS[kind](exact.parameters()), x, labels, steps, with_ttc=False)
    assert want[-1] < want[0]
    assert_close(got, want, BFLOAT16)
    for name, _ in start.named_parameters():
        ours, theirs, first = (each.get_parameter(name).detach().double() for each in (model, exact, start))
        if name.endswith("in_proj_bias"):  # The keys' part has no gradient but rounding errors, which Adam magnifies.
            ours, theirs, first = ours[:64], theirs[:64], first[:64]
        rounding = math.sqrt(steps) * torch.finfo(dtype).eps / 2 * first.norm()  # Half a last place in each step.
        assert (ours - theirs).norm() <= 0.1 * (theirs - first).norm() + rounding, name


@pytest.mark.parametrize("make", [small_cnn, small_transformer])
def test_two_steps(make):
    follows_eager(make, "momentum", torch.float32, 2)


@pytest.mark.slow
@pytest.mark.parametrize("make", [small_cnn, small_transformer])
def test_two_steps_in_bfloat16(make):
    follows_eager(make, "adamw", torch.bfloat16, 2)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["momentum", "adam", "adamw"])
@pytest.mark.parametrize("make", [small_cnn, small_transformer])
def test_twenty_steps(make, kind, dtype):
    follows_eager(make, kind, dtype, 20)


def resume(file, kind, dtype, steps):
    """Go on from the checkpoint if there is one, and leave a new one."""
    torch.manual_seed(0)
    model, x, labels = small_cnn()
    optimizer = OPTIMIZERS[kind](ttc.to_device(model.to(dtype)).parameters())
    if Path(file).exists():
        for owner, state in zip((model, optimizer), torch.load(file), strict=True):
            owner.load_state_dict(state)
    train(model, optimizer, x.to(dtype), labels, steps)
    torch.save([model.state_dict(), optimizer.state_dict()], file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "dtype"), [("momentum", torch.float32), ("adamw", torch.float32), ("adamw", torch.bfloat16)]
)
def test_a_run_that_is_resumed_in_a_new_process_ends_alike(kind, dtype, tmp_path):
    whole, halves = str(tmp_path / "whole"), str(tmp_path / "halves")
    resume(whole, kind, dtype, 6)
    resume(halves, kind, dtype, 3)
    start = f"from tests.test_fine_tuning import *; OPTIONS.update({OPTIONS})"
    run_python(f"{start}; resume({halves!r}, {kind!r}, {dtype}, 3)", cwd=ROOT)
    assert_close(torch.load(halves), torch.load(whole), 0)


@pytest.mark.slow
@pytest.mark.parametrize("adapters", [False, True])
@pytest.mark.parametrize("compiles_step", [False, True])
def test_the_trainer(adapters, compiles_step, tmp_path, traffic):
    import peft
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(
        num_hidden_layers=1, vocab_size=50, tie_word_embeddings=True, use_cache=False, **sizes
    )
    eager = transformers.LlamaForCausalLM(config)
    if adapters:
        eager = peft.get_peft_model(eager, peft.LoraConfig(task_type="CAUSAL_LM", r=4, lora_alpha=64))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(50, (8, 12))]
    model, start = ttc.to_device(copy.deepcopy(eager)), copy.deepcopy(eager.state_dict())
    model.compile(backend="ttc", options=OPTIONS)

    class CompiledAdamW(torch.optim.AdamW):
        step = torch.compile(torch.optim.AdamW.step, backend="ttc", options=OPTIONS)

    @torch.enable_grad()
    def losses(model, folder):
        batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "per_device_eval_batch_size": 2}
        events = {"logging_steps": 1, "eval_strategy": "steps", "eval_steps": 2, "save_steps": 4}
        settings = transformers.TrainingArguments(
            folder, max_steps=4, learning_rate=3e-3, use_cpu=True, disable_tqdm=True, **batches, **events
        )
        optimizer = (CompiledAdamW, {"lr": 3e-3}) if compiles_step and model is not eager else None
        trainer = transformers.Trainer(
            model, settings, train_dataset=data, eval_dataset=data[:2], optimizer_cls_and_kwargs=optimizer
        )
        trainer.train()
        logged = trainer.state.log_history
        return torch.tensor([x[name] for x in logged for name in ("loss", "grad_norm", "eval_loss") if name in x])

    got = losses(model, tmp_path / "ttc")
    assert (2 * 12 * 50) not in map(math.prod, traffic["up"] + traffic["down"])  # The logits.
    if compiles_step and adapters:  # Only the checkpoint comes down: the four adapters, and two averages of each.
        assert sum(math.prod(shape) > 2 for shape in traffic["down"]) == 4 * 3
    assert_close(got, losses(eager, tmp_path / "eager"), BFLOAT16)
    saved = [load_file(next((tmp_path / name).glob("checkpoint-4/*.safetensors"))) for name in ("ttc", "eager")]
    for name, want in saved[1].items():
        first = start[name.replace(".weight", ".default.weight") if adapters else name]
        assert relative_error(saved[0][name] - first, want - first) <= 0.1, name


@pytest.mark.slow
def test_the_lora_example(tmp_path):
    command = [sys.executable, ROOT / "examples" / "fine_tune_lora.py", "--steps", "8", "--output", tmp_path]
    before, after = map(
        float, re.search(r"([\d.]+) before, ([\d.]+) after", subprocess.check_output(command, text=True)).groups()
    )
    assert after < before - 0.05
    assert any(
        tensor.any() for name, tensor in load_file(tmp_path / "adapter_model.safetensors").items() if "lora_B" in name
    )
