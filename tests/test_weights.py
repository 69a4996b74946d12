"""Weights are uploaded once for each model instance, and again when they change."""

import gc

import pytest
import torch
from torch import nn

import ttc
from benchmarks.workloads import vary_batch_norms
from tests.harness import MATRIX_UNIT, assert_close, compiled, program

FRONT_DOORS = pytest.mark.parametrize("front_door", [lambda f, *_: compiled(f), program], ids=["backend", "program"])
X = torch.linspace(-2, 2, 150).reshape(2, 3, 5, 5)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Linear(4, 3)
        vary_batch_norms(self)

    def forward(self, x):
        return self.head(self.norm(self.conv(x)).relu())


def test_instances_share_a_graph_but_not_their_weights(uploads):
    models = [Net(), Net()]
    runs = [compiled(model) for model in models]
    for _ in range(3):
        for model, run in zip(models, runs, strict=True):
            assert_close(run(X), model(X), MATRIX_UNIT)
    assert len(uploads) == 2


def fused_step(model):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(model.parameters(), lr=0.1, fused=True).step()


def train_in_eager(model):
    model.train()(X * 5)
    model.eval()


UPDATES = {
    "load_state_dict": lambda model: model.load_state_dict(Net().state_dict()),
    "load_and_assign": lambda model: model.load_state_dict(Net().state_dict(), assign=True),
    "one_element": lambda model: model.conv.weight[1, 1, 0, 1].add_(3),
    "data_in_place": lambda model: model.head.weight.data.mul_(2),
    "data_replaced": lambda model: setattr(model.head.weight, "data", torch.randn(3, 4)),
    "data_transposed": lambda model: setattr(model.conv.weight, "data", model.conv.weight.data.mT),
    "fused_optimizer": fused_step,
    "batch_norm_statistics": train_in_eager,
}


@FRONT_DOORS
@pytest.mark.parametrize("update", UPDATES)
def test_the_next_call_sees_an_update(update, front_door, uploads):
    model = Net()
    run = front_door(model, X)
    before = run(X)
    UPDATES[update](model)
    assert not torch.allclose(before, model(X), atol=0.02)
    for _ in range(2):
        assert_close(run(X), model(X), MATRIX_UNIT)
    assert len(uploads) == 2


def test_inference_tensors(uploads):
    with torch.inference_mode():
        model = Net()
        run = compiled(model)
        run(X)
        model.load_state_dict(Net().state_dict())
        assert_close(run(X), model(X), MATRIX_UNIT)


def test_a_fused_step_on_a_few_rows(uploads):
    table, rows = nn.Embedding(1000, 8).bfloat16(), torch.tensor([5, 7])
    run = compiled(table)
    run(rows)
    table.weight.grad = torch.zeros_like(table.weight).index_fill(0, rows, 1)
    torch.optim.Adam(table.parameters(), lr=1, fused=True).step()
    assert torch.equal(run(rows), table(rows))


def test_a_few_elements_of_a_buffer_made_in_inference_mode(uploads):
    with torch.inference_mode():
        norm, x = nn.BatchNorm1d(1000).eval(), torch.zeros(1, 1000)
        run = compiled(norm)
        run(x)
        norm.running_mean[5] = 3
        assert_close(run(x), norm(x), MATRIX_UNIT)


def test_a_program_follows_its_model(uploads):
    class Scaled(Net):
        def forward(self, x):
            return super().forward(x) * self.scale

    model = Scaled()
    model.scale = torch.ones(3)
    run = program(model, X)
    model.head, model.scale = nn.Linear(4, 3).eval(), torch.randn(3)
    assert_close(run(X), model(X), MATRIX_UNIT)
    model.head = nn.Linear(4, 5).eval()
    with pytest.raises(ttc.TtcError, match=r"the weight head\.weight was compiled as .*\[3, 4\]"):
        run(X)
    model.train()
    with pytest.raises(ttc.TtcError, match="switched between"):
        run(X)


def test_dropping_a_model_frees_its_weights(uploads):
    keeper = compiled(Net())
    keeper(X)
    compiled(Net())(X)
    gc.collect()
    assert [upload[0]() is None for upload in uploads] == [False, True]


def test_work_on_weights_alone_is_not_in_forward():
    weight = nn.Parameter(torch.rand(5, 4) + 1)

    def f(x):
        return x @ weight.lgamma().exp() + torch.arange(4)

    x = torch.randn(2, 5)
    compiled_f = program(f, x)
    assert compiled_f.report.ops == {"from_torch": 1, "linear": 1, "to_torch": 1}
    assert "torch.ops" not in compiled_f.source.partition("def forward")[2]
    assert_close(compiled_f(x), f(x), MATRIX_UNIT)


def test_only_what_has_changed_is_uploaded_again(uploads):
    model = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 5))
    run, x = compiled(model), torch.randn(2, 5)
    run(x)
    model[1].bias.add_(1)
    assert_close(run(x), model(x), MATRIX_UNIT)
    assert list(map(len, uploads)) == [4, 1]


def test_compiling_again_sees_any_write(uploads):
    table, rows = nn.Embedding(100, 8).bfloat16(), torch.tensor([3])
    first = program(table, rows)
    first(rows)
    table.weight.data[3].zero_()
    assert not program(table, rows.repeat(2))(rows.repeat(2)).any()


@torch.no_grad()
def test_a_write_through_an_earlier_numpy_view_needs_a_refresh():
    model, x = nn.Linear(40, 3), torch.ones(1, 40)
    view, run = model.weight.detach().numpy(), compiled(model)
    run(x)
    view[1, 17] = 99
    ttc.refresh_weights()
    assert_close(run(x), model(x), MATRIX_UNIT)


@torch.no_grad()
def test_a_write_that_changes_every_element_alike():
    model, x = nn.Linear(512, 512, bias=False), torch.randn(2, 512)
    run = compiled(model)
    for change in (torch.Tensor.clone, torch.Tensor.neg_, lambda weight: weight.mul_(0.5)):
        change(model.weight.data)
        assert_close(run(x), model(x), MATRIX_UNIT)


@FRONT_DOORS
@torch.no_grad()
def test_a_small_write_to_a_weight_in_shared_memory(front_door):
    model, x = nn.Linear(8, 8).share_memory(), torch.ones(1, 8)
    run = front_door(model, x)
    run(x)
    model.weight.data[1, 2] += 30
    assert_close(run(x), model(x), MATRIX_UNIT)
