"""Backward graphs, the activations that are saved for them, and weights that change."""

import copy
import gc
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import ttc
from benchmarks.workloads import vary_batch_norms
from tests.harness import BFLOAT16, MATRIX_UNIT, assert_close, assert_gradients_close, compiled
from ttc.runtime.copies import Copies

GRADIENTS = 0.1  # Rounding can flip a relu or the winner of a pool.


def gradients(run, module, *inputs):
    """Of the inputs and the parameters."""
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    output = run(*inputs).float()
    loss = (output * torch.linspace(0, 99, output.numel()).sin().reshape(output.shape)).sum()
    leaves = [x for x in (*inputs, *module.parameters()) if x.requires_grad]
    return torch.autograd.grad(loss, leaves, materialize_grads=True)


def check_gradients(model, *inputs, tolerance=BFLOAT16):
    module = model if isinstance(model, nn.Module) else nn.Module()
    twin = copy.deepcopy(module)
    want = gradients(twin if model is module else model, twin, *inputs)
    assert_gradients_close(gradients(compiled(model), module, *inputs), want, tolerance)
    assert_close(list(module.buffers()), list(twin.buffers()), BFLOAT16)


LABELS, PICKED = torch.tensor([3, 0, -100, 6, 3]), torch.tensor([4, 0, 4])
LAYERS = {
    "linear": lambda: (nn.Linear(7, 33), torch.randn(2, 5, 7)),
    "convolution": lambda: (nn.Conv2d(3, 4, 3, 2, 1), torch.randn(2, 3, 7, 8)),
    "max_pool": lambda: (nn.MaxPool2d(3, 2, 1), torch.randn(2, 3, 7, 8).bfloat16().float()),
    "avg_pool": lambda: (nn.Sequential(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2)), torch.randn(2, 3, 6, 10)),
    "batch_norm": lambda: (vary_batch_norms(nn.BatchNorm2d(3)).train(), torch.randn(2, 3, 4, 5)),
    "frozen_batch_norm": lambda: (vary_batch_norms(nn.BatchNorm2d(3)), torch.randn(2, 3, 4, 5)),
    "norms": lambda: (nn.Sequential(nn.GroupNorm(2, 4), nn.LayerNorm(7), nn.RMSNorm(7)), torch.randn(2, 4, 7)),
    "embedding": lambda: (nn.Embedding(9, 33, padding_idx=2), torch.randint(9, (3, 5))),
    "embedding_bag": lambda: (nn.EmbeddingBag(9, 33, padding_idx=2), torch.randint(9, (3, 5))),
    "softmax": lambda: (lambda x: x.softmax(-1) + x.log_softmax(0), torch.randn(5, 7)),
    "softmax_bfloat16": lambda: (lambda x: x.softmax(-1) + x.softmax(0), torch.randn(5, 7).bfloat16()),
    "attention": lambda: (
        lambda x: F.scaled_dot_product_attention(x, x / 2, x, is_causal=True),
        torch.randn(2, 2, 9, 8),
    ),
    "activations": lambda: (
        lambda x: torch.stack([f(x) for f in (F.relu, F.gelu, F.silu, F.tanh, F.sigmoid, F.elu, F.hardswish, F.mish)]),
        torch.randn(5, 7) * 2,
    ),
    "losses": lambda: (
        lambda x: F.cross_entropy(x, LABELS) + F.mse_loss(x, x.sin()) + F.binary_cross_entropy_with_logits(x, x.cos()),
        torch.randn(5, 7),
    ),
    "views": lambda: (lambda x: torch.cat([x.T[1::2, :3], x[PICKED, 1:4], x[2, :3].expand(2, 3)]), torch.randn(5, 7)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients(name):
    check_gradients(*LAYERS[name]())


def test_the_gradient_of_fill_is_exactly_zero():
    x = torch.randn(3, 33, requires_grad=True)
    compiled(lambda x: (x * 2).fill_(3.0))(x).sum().backward()
    assert torch.equal(x.grad, torch.zeros(3, 33))


def mlp():
    return nn.Sequential(nn.Linear(7, 33), nn.BatchNorm1d(33), nn.Tanh(), nn.Linear(33, 2))


def test_saved_activations_stay_on_the_device_and_are_freed(traffic):
    run, x = compiled(mlp()), torch.randn(5, 7)
    gc.collect()
    before = len(Copies.all)
    with torch.enable_grad():
        run(x).sum().backward()
        unused = run(x)
    assert (5, 33) not in traffic["up"] + traffic["down"]
    assert len(Copies.all) > before
    del unused
    assert len(Copies.all) == before


def test_two_forward_calls_accumulation_and_a_retained_graph():
    def accumulated(run, model):
        run(x).sum().backward()
        first, second = run(x).square().sum(), run(x[1:] * 2).sin().sum()
        second.backward(retain_graph=True)
        (first + second).backward()
        return [parameter.grad for parameter in model.parameters()]

    twin, x = copy.deepcopy(model := mlp()), torch.randn(9, 7)
    assert_gradients_close(accumulated(compiled(model), model), accumulated(twin, twin), BFLOAT16)


def test_dropout_has_one_mask_forward_and_backward():
    x = torch.ones(200, requires_grad=True)
    y = compiled(lambda x: F.dropout(x, 0.5))(x)
    y.sum().backward()
    assert 60 < y.count_nonzero() < 140
    assert torch.equal(x.grad, y)


def test_activation_checkpointing():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(self[0], x, use_reentrant=False).sin()

    model, x = Checkpointed(mlp()), torch.randn(9, 7)
    got = gradients(compiled(model), model, x)
    assert model[0][1].num_batches_tracked == 1
    assert_gradients_close(got, gradients(model, model, x), BFLOAT16)
    x = torch.ones(200, requires_grad=True)
    (y := compiled(lambda x: checkpoint(F.dropout, x, use_reentrant=False))(x)).sum().backward()
    assert torch.equal(x.grad, y)


def test_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        model = nn.Sequential(nn.Conv1d(3, 4, 3), nn.GELU(), nn.Linear(7, 33), nn.LayerNorm(33), nn.Linear(33, 2))
        x = torch.randn(2, 3, 9)
        assert compiled(model)(x).dtype == model(x).dtype
        check_gradients(model, x, tolerance=GRADIENTS)


@pytest.mark.parametrize("shape", [(6, 10), (6, 10, 3)], ids=str)
def test_autocast_gives_a_loss_in_float32(shape):
    scores, target = torch.randn(shape, dtype=torch.bfloat16), torch.randint(10, shape[:1] + shape[2:])
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(compiled(F.nll_loss)(scores, target), F.nll_loss(scores, target), MATRIX_UNIT)


def test_gradients_of_gradients_are_refused():
    x = torch.randn(5, requires_grad=True)
    with pytest.raises(ttc.TtcError, match=rf"{__file__}:\d+: ttc has no gradients of gradients"):
        torch.autograd.grad(compiled(lambda x: x.exp())(x).sum(), x, create_graph=True)


OPTIMIZERS = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, foreach=True),
    "adamw": lambda parameters: torch.optim.AdamW(parameters, 0.02),
    "fused_adamw": lambda parameters: torch.optim.AdamW(parameters, 0.02, fused=True),
}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(11, 7), nn.BatchNorm1d(7), nn.Linear(7, 11)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.norm(self.table(tokens)).tanh())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_twenty_steps_and_an_evaluation(name, device):
    def in_use():
        return (
            device.real
            and device.real.get_memory_view(device.handle, device.real.BufferType.DRAM).total_bytes_allocated_per_bank
        )

    def train(run, model):
        optimizer, losses, memory = OPTIMIZERS[name](model.parameters()), [], []
        before = run.eval()(tokens).detach()
        for _ in range(20):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(run.train()(tokens), tokens * 3 % 11))
            losses[-1].backward()
            optimizer.step()
            memory.append(in_use())
        assert all(size <= memory[2] for size in memory[2:] if device.real)
        return torch.stack(losses).detach(), before, run.eval()(tokens).detach()

    twin, tokens = copy.deepcopy(model := Tied()), torch.randint(11, (40,))
    got, want = train(compiled(model), model), train(twin, twin)
    assert want[0][-1] < want[0][0] / 2
    assert_close(got, want, BFLOAT16)


def test_a_second_batch_size():
    run = compiled(model := nn.Sequential(nn.Linear(7, 9), nn.LayerNorm(9), nn.Flatten(0)))
    for x in map(torch.randn, [(3, 7), (4, 7), (5, 7)]):
        assert_gradients_close(gradients(run, model, x), gradients(model, model, x), MATRIX_UNIT)


@pytest.mark.slow
def test_bert():
    from tests.test_models import SMALL, text_model

    model, inputs = text_model("bert", "right", hidden_dropout_prob=0, attention_probs_dropout_prob=0, **SMALL)
    check_gradients(model.train(), *inputs, tolerance=GRADIENTS)


@pytest.mark.slow
@pytest.mark.parametrize("training", [False, True])
def test_resnet18(training):
    from benchmarks.workloads import image
    from tests.harness import relative_error
    from tests.test_models import vision_model

    model, x = vision_model("resnet18", 64)[0].train(training), torch.cat([image(64) for _ in range(4)])
    want, got = gradients(model, model, x), gradients(compiled(model), model, x)
    with torch.autocast("cpu", torch.bfloat16):
        autocast = gradients(model, model, x)
    errors, eagers_own = (torch.tensor(list(map(relative_error, each, want))) for each in (got, autocast))
    print(f"ResNet-18, training={training}: at worst ttc {errors.max():.3f}, eager's autocast {eagers_own.max():.3f}")
    allowed = eagers_own if training else torch.full_like(errors, GRADIENTS)
    assert (errors[1:] <= allowed[1:]).all()
    assert errors[0] <= eagers_own[0]  # The image's, which has been through every relu.


@pytest.mark.slow
def test_the_example_ends_within_a_point_of_eager(tmp_path):
    example = Path(__file__).parent.parent / "examples" / "train_digits.py"
    printed = subprocess.check_output([sys.executable, example, "--plot", tmp_path / "losses.png"], text=True)
    ours, eagers = map(float, re.findall(r"([\d.]+)%", printed))
    assert eagers > 95
    assert abs(ours - eagers) <= 1
    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
