"""`chips=N`. A process holds one mock, so these use the reference device unless pytest gets `--chips`."""

import copy
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from benchmarks import workloads
from benchmarks.cost import count
from tests import test_random_graphs, test_random_programs
from tests.harness import (
    BFLOAT16,
    MATRIX_UNIT,
    OPTIONS,
    assert_close,
    assert_gradients_close,
    check,
    compiled,
    program,
    run_python,
)
from tests.python_loops import check_loops
from tests.test_fine_tuning import follows_eager, small_cnn, small_transformer, train
from tests.test_loop_gradients import check_gradients, recurrent
from tests.test_training import gradients
from ttc.runtime.devices import open_device

COLLECTIVES = {"all_gather", "all_reduce"}
ROOT = Path(__file__).parent.parent
ON_ONE_CHIP = """
    import os
    import ttc
    from benchmarks import cost, workloads
    from ttc.runtime import machine, mock

    os.environ.update(mock.environment("{target}", machine.ttnn_package(), {chips}))
    import ttnn

    as_in_a_mesh = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)  # The plan depends on the cores that are left.
    model, inputs = workloads.load("{name}", {batch})
    run = ttc.compile(model, inputs, device=ttnn.open_device(device_id=0, dispatch_core_config=as_in_a_mesh))
    run(*inputs)
    print(cost.count(ttnn, lambda: run(*inputs)).operations)
"""


@pytest.fixture(autouse=True)
def chips(monkeypatch):
    if OPTIONS.get("chips", 1) == 1:
        monkeypatch.setitem(OPTIONS, "device", "reference")
        monkeypatch.setitem(OPTIONS, "chips", 2)
    return OPTIONS["chips"]


def mnist():
    layers = nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU(), nn.BatchNorm2d(10), nn.Flatten(), nn.Linear(160, 10)
    return workloads.vary_batch_norms(nn.Sequential(*layers))


@pytest.mark.parametrize("batch", [1, 5, 8])
def test_inference_needs_no_collective(batch):
    model = nn.Sequential(mnist()[:4], nn.Flatten(2), nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)).eval()
    run = program(model, x := torch.randn(batch, 1, 12, 12))
    assert_close(run(x), model(x).detach(), BFLOAT16)
    assert not COLLECTIVES & run.report.ops.keys()
    assert ("split" in run.ir("tt").split("@forward")[1].replace("split_heads", "")) == (batch > 1)


@pytest.mark.parametrize("batch", [5, 8])
def test_ops_that_mix_the_rows(batch):
    def f(x, labels):
        merged = x.transpose(0, 1).flatten(0, 1)
        mixed = x.mean(), x.sum(0), x.amax(0), x.softmax(0), x[1:3] * 2, x.flip(0), merged.T @ merged, merged.cumsum(0)
        return mixed, F.cross_entropy(x[:, 0], labels), labels.sum(), x + x.mean(0) * labels.cumsum(0)[:, None, None]

    check(f, torch.randn(batch, 3, 7), torch.randint(7, (batch,)), tolerance=MATRIX_UNIT)
    check(lambda x: (x.sum(0), x[:, 0].T @ x[:, 1]), torch.randn(batch, 3, 7).bfloat16())


@pytest.mark.parametrize("batch", [5, 8])
def test_a_training_step_equals_one_chips(batch):
    twin, x = copy.deepcopy(model := mnist().train()), torch.randn(batch, 1, 12, 12)
    want = gradients(compiled(twin, chips=1, device="reference"), twin, x)
    assert_gradients_close(gradients(compiled(model), model, x), want, MATRIX_UNIT)
    assert_close(list(model.buffers()), list(twin.buffers()), MATRIX_UNIT)


@pytest.mark.parametrize("make", [small_cnn, small_transformer])
def test_training_stays_on_the_chips(make, traffic):
    with torch.enable_grad():
        model, x, labels = make()
        train(ttc.to_device(model), torch.optim.AdamW(model.parameters()), x, labels, 2)
        assert all(math.prod(shape) <= OPTIONS["chips"] for shape in traffic["down"])
        follows_eager(make, "momentum", torch.float32, 3)


@pytest.mark.parametrize("batch", [5, 8])
def test_windows_keep_the_batch_split(batch):
    def f(x):
        spread = F.conv_transpose2d(F.adaptive_avg_pool2d(x, 4), weight, stride=2)
        return F.max_pool2d(spread, 3, 2, 1, return_indices=True)[0], F.interpolate(spread.bfloat16(), scale_factor=2)

    weight, x = torch.randn(3, 4, 3, 3), torch.randn(batch, 3, 5, 6)
    run = program(f, x)
    assert_close(run(x), f(x), BFLOAT16)
    assert not COLLECTIVES & run.report.ops.keys()


def test_dropout_equals_one_chips():
    x, draws = torch.ones(8, 9), []
    for options in ({}, {"chips": 1, "device": "reference"}):
        torch.manual_seed(0)
        draws.append(compiled(lambda x: F.dropout(x), **options)(x))
    assert torch.equal(*draws)


@pytest.mark.parametrize("batch", [5, 8])
def test_a_loop_with_batch_norm(batch):
    def f(loops, net, x):
        def body(left, scores):
            return left - 1, loops.cond(scores.mean() > 0.3, lambda s: s / 2, lambda s: s + 1, (scores + net(x),))

        return loops.while_loop(
            lambda left, scores: (left > 0) & (scores.max() < 99), body, (torch.tensor(3), x.new_zeros(batch, 10))
        )

    check_loops(f, mnist().train(), torch.randn(batch, 1, 12, 12), tolerance=BFLOAT16)


def test_gradients_through_a_loop():
    check_gradients(recurrent, nn.Linear(5, 5), torch.tensor(2), torch.randn(8, 5))


@torch.no_grad()
def test_state_on_the_device():
    total, x = ttc.to_device(torch.zeros(8, 3)), torch.randn(8, 3)
    step = compiled(lambda total, x: total.add_(x).sum())
    step(total, x)
    assert_close((step(total, x), total + 0), (2 * x.sum(), 2 * x), MATRIX_UNIT)


@torch.no_grad()
def test_weights_that_do_not_fit_one_chip_are_split(chips):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32 * 8, "intermediate_size": 512, "num_attention_heads": 8, "num_key_value_heads": chips}
    config = transformers.LlamaConfig(vocab_size=999, num_hidden_layers=2, use_cache=False, **sizes)
    model = workloads.FirstOutput(transformers.LlamaForCausalLM(config).bfloat16().eval(), "input_ids")
    tokens, size = torch.randint(999, (1, 9)), sum(x.nbytes for x in model.parameters())
    with pytest.raises(ttc.TtcError, match="chips="):
        program(model, tokens, dram=size * 3 // 4, chips=1, device="reference")
    run = program(model, tokens, dram=size * 3 // 4)
    assert_close(run(tokens), model(tokens), BFLOAT16)
    assert run.report.weight_bytes < size * (1 / chips + 0.08)
    assert run.report.ops["all_reduce"] == 4
    assert "q_proj" in str(run.report)


def test_a_convolutions_weights_count_without_tile_padding():
    run = program(nn.Conv2d(64, 64, 1), torch.randn(8, 64, 4, 4), dram=10**6)
    assert run.report.split[0].startswith("[8, 64, 4, 4]")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sweep", [test_random_graphs.test_random_graphs, test_random_programs.test_more_random_programs]
)
def test_random_programs(sweep):
    sweep()


@pytest.mark.slow
@pytest.mark.parametrize("name", workloads.BATCHED)
@torch.no_grad()
def test_workloads(name, chips):
    if (device := open_device(OPTIONS["device"], OPTIONS["target"], chips)).real is None:
        pytest.skip("needs --chips")
    model, examples = workloads.load(name)

    def inputs(batch):
        images = torch.cat([workloads.image() for _ in range(batch)]).bfloat16()
        lengths = torch.arange(128) < torch.randint(64, 129, (batch, 1))
        return (images,) if len(examples) == 1 else (torch.randint(1000, (batch, 128)), lengths.long())

    def measured(batch):
        run = program(model, *(given := inputs(batch)))
        assert not COLLECTIVES & run.report.ops.keys()
        assert any(entry.startswith(f"{list(given[0].shape)} into") for entry in run.report.split)
        assert_close(run(*given).float(), exact(*(x.float() if x.is_floating_point() else x for x in given)), 3e-2)
        return run, given

    exact = copy.deepcopy(model).float()
    run, given = measured(8)
    alone = run_python(ON_ONE_CHIP.format(name=name, batch=8 // chips, **OPTIONS), cwd=ROOT).stdout
    assert count(device.real, lambda: run(*given)).operations == int(alone)
    measured(5)


@pytest.mark.slow
@pytest.mark.ttnn
def test_a_mesh_that_the_caller_opened():
    run_python("""
        import torch, ttc
        from ttc.runtime.devices import open_device

        x, f = torch.randn(5, 3), lambda x: x - x.mean(0)
        assert torch.allclose(ttc.compile(f, (x,), chips=2, device="emulated")(x), f(x), atol=1e-6)
        assert ttc.compile(f, (x,), device=open_device("emulated", None, 2).handle).report.chips == 2
    """)


@pytest.mark.ttnn
def test_too_many_chips():
    with pytest.raises(ttc.TtcError, match=r"chips=16, but .* found [128]"):
        program(torch.sin, torch.ones(3), device="emulated", chips=16)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--to-device"]])
def test_two_processes_train_alike(flags):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    printed = subprocess.check_output([*command, ROOT / "examples" / "train_ddp.py", *flags], text=True)
    between, from_eager = (float(line.split()[-1]) for line in printed.splitlines()[-2:])
    assert between == 0
    assert from_eager < BFLOAT16


def test_tied_weights_are_split_if_their_two_forms_do_not_fit():
    table, tokens = nn.Embedding(2048, 128).bfloat16(), torch.tensor([[1, 2]])

    def f(tokens):
        return F.linear(table(tokens), table.weight)

    run = program(f, tokens, dram=800_000)
    assert_close(run(tokens), f(tokens).detach(), BFLOAT16)
    assert run.report.split
