"""`ttc.to_device(module)`: parameters, gradients and outputs that stay on the device."""

import copy
import gc
import io
import math

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import BFLOAT16, MATRIX_UNIT, OPTIONS, assert_close, assert_gradients_close, compiled, program
from tests.test_optimizers import compiled_step
from ttc.runtime.copies import Copies

TOKENS = torch.arange(40) * 7 % 11


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(11, 7), nn.BatchNorm1d(7), nn.Linear(7, 11)
        self.head.weight, self.spare = self.table.weight, nn.Linear(7, 3)

    def forward(self, tokens):
        hidden = self.norm(self.table(tokens)).tanh()
        logits = self.head(hidden)
        return F.cross_entropy(logits, tokens * 3 % 11), logits, self.spare(hidden)


def twins(make=Tied):
    eager = make()
    return ttc.to_device(copy.deepcopy(eager)), eager


def trained():
    """The pair after a step, which only the device knows of."""
    model, eager = twins()
    compiled(model)(TOKENS)[0].backward()
    eager(TOKENS)[0].backward()
    compiled_step(torch.optim.SGD(model.parameters(), 1))()
    torch.optim.SGD(eager.parameters(), 1).step()
    return model, eager


def plain(tensors):
    return [x.detach().clone() for x in tensors]


def gradients(model):
    return plain(x.grad for x in model.parameters() if x.grad is not None)


@torch.enable_grad()
def test_a_step_moves_only_the_inputs_and_the_loss(traffic):
    model, _ = twins()
    run, step = compiled(model), compiled_step(torch.optim.AdamW(model.parameters()))
    for _ in range(2):
        traffic["up"].clear(), traffic["down"].clear()
        model.zero_grad()
        for _ in range(2):
            loss, logits, _ = run(TOKENS)
            loss.backward()
        step()
        loss.item()
    assert {math.prod(shape) for shape in traffic["up"]} <= {1, len(TOKENS)}
    assert list(map(math.prod, traffic["down"])) == [1]
    assert logits.shape == (40, 11) and model.head.weight is model.table.weight


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate(set_to_none):
    model, eager = twins()
    for run, module in ((compiled(model), model), (eager, eager)):
        for _ in range(2):
            module.zero_grad(set_to_none)
            run(TOKENS)[0].backward()
            (run(TOKENS.flip(0) // 2)[0] + run(TOKENS // 3)[1].square().mean()).backward()
    assert model.spare.weight.grad is None
    assert_gradients_close(gradients(model), gradients(eager), MATRIX_UNIT)
    assert_close(plain(model.buffers()), plain(eager.buffers()), MATRIX_UNIT)


@torch.enable_grad()
def test_a_graph_break_moves_nothing(traffic):
    model, eager = twins(lambda: nn.Sequential(nn.Conv2d(3, 5, 3), nn.Tanh(), nn.Conv2d(5, 2, 3)))
    x = torch.randn(2, 3, 9, 8)
    compiled(lambda y: y.square().mean())(compiled(model[2:])(compiled(model[:2])(x))).backward()
    assert traffic["down"] == []
    eager(x).square().mean().backward()
    assert_gradients_close(gradients(model), gradients(eager), BFLOAT16)


def through_torch(model):
    torch.save(model.state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def through_pickle(model):
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded.head.weight is loaded.table.weight and type(loaded.head.weight) is nn.Parameter
    return loaded.state_dict()


@pytest.mark.parametrize(
    "read", [nn.Module.state_dict, lambda x: copy.deepcopy(x).state_dict(), through_torch, through_pickle]
)
def test_a_state_dict_has_the_latest_values(read):
    model, eager = trained()
    assert_close(plain(read(model).values()), plain(eager.state_dict().values()), MATRIX_UNIT)


def test_safetensors(tmp_path):
    (model, eager), fresh = trained(), Tied()
    safetensors.torch.save_model(model, tmp_path / "weights")
    safetensors.torch.load_model(fresh, tmp_path / "weights")
    assert_close(plain(fresh.state_dict().values()), plain(eager.state_dict().values()), MATRIX_UNIT)


CHANGES = {
    "nothing": lambda model, _: None,
    "load": lambda model, other: model.load_state_dict(other.state_dict()),
    "data": lambda model, other: setattr(model.head.weight, "data", other.head.weight.data * 2),
    "state": lambda model, _: model.state_dict()["norm.running_var"].mul_(3),
    "to": lambda model, _: model.to("cpu", torch.float32),
    "again": lambda model, _: ttc.to_device(model),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_an_evaluation_sees_each_change(change):
    with torch.enable_grad():
        model, eager = trained()
    run, other = compiled(model.eval()), Tied()
    assert_close(plain(run(TOKENS)), eager.eval()(TOKENS), BFLOAT16)
    for each in (model, eager):
        CHANGES[change](each, other)
    assert_close(plain(run(TOKENS)), plain(eager(TOKENS)), BFLOAT16)
    assert_close(plain(model(TOKENS)), plain(eager(TOKENS)), BFLOAT16)


def test_evaluations_between_steps_with_an_optimizer_on_the_host():
    def train(run, model, optimizer):
        seen = []
        for _ in range(4):
            optimizer.zero_grad()
            run.train()(TOKENS)[0].backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            with torch.inference_mode():
                seen += plain(run.eval()(TOKENS))
        return seen

    eager = Tied()
    model = copy.deepcopy(eager)
    compiled(model)(TOKENS)  # Dynamo and ttc now know the tensors that are about to change.
    eager(TOKENS)
    optimizers = [torch.optim.SGD(x.parameters(), 1, momentum=0.9, foreach=True) for x in (model, eager)]
    got = train(compiled(ttc.to_device(model)), model, optimizers[0])
    assert_close(got, train(eager, eager, optimizers[1]), BFLOAT16)


def test_a_program_follows_the_training():
    model, eager = twins(lambda: nn.Linear(7, 3))
    x = torch.randn(2, 7)
    run = program(model, x)
    for module in (model, eager):
        module(x).sum().backward()
    compiled_step(torch.optim.SGD(model.parameters(), 1))()
    torch.optim.SGD(eager.parameters(), 1).step()
    for each in (program(model, x), run):  # One is compiled while only the device has the weights.
        assert_close(each(x).clone(), eager(x).detach(), MATRIX_UNIT)


def test_weights_can_be_swapped_out_and_back():
    model, eager = twins(lambda: nn.Linear(7, 3))
    x, other = torch.randn(2, 7), torch.randn(3, 7)

    def train(run, module, step):
        seen = []
        for _ in range(2):
            module.zero_grad()
            run(x).sum().backward()
            step()
            own, module.weight.data = module.weight.data, other.clone()
            seen.append(run(x))
            module.weight.data = own
            state = module.state_dict()
            module.weight.data += 1
            seen += plain([run(x), state["weight"]])
        return plain(seen)

    with torch.enable_grad():
        got = train(compiled(model), model, compiled_step(torch.optim.SGD(model.parameters(), 1)))
        assert_close(got, train(eager, eager, torch.optim.SGD(eager.parameters(), 1).step), BFLOAT16)


def test_a_copy_of_a_part_of_a_filter_can_be_an_input():
    model, eager = twins(lambda: nn.Conv2d(32, 32, 3))
    part = copy.deepcopy(model.weight.detach()[:2])
    assert_close(plain([compiled(torch.neg)(part)]), [-eager.weight.detach()[:2]], 0)


@torch.enable_grad()
def test_a_module_with_a_sparse_gradient_moves():
    model = nn.Embedding(3, 2, sparse=True)
    model(torch.tensor([1])).sum().backward()
    assert ttc.to_device(model).weight.grad.to_dense().tolist() == [[0, 0], [1, 1], [0, 0]]


def test_zeros_like_a_weight_can_be_on_another_device():
    assert torch.zeros_like(ttc.to_device(nn.Linear(2, 2)).weight, device="meta").is_meta


def test_a_buffer_that_a_program_only_reads_is_a_weight():
    model = ttc.to_device(nn.Sequential(nn.Linear(7, 3), nn.BatchNorm1d(3)).eval())
    assert 'tt.weight = "1.running_mean"' in program(model, torch.randn(2, 7)).ir("aten")


def test_parameters_that_only_share_memory_are_refused():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight.data = model[0].weight.data.T
    with pytest.raises(ttc.TtcError, match=r"untie 0\.weight and 1\.weight"):
        ttc.to_device(model)
    assert {type(x) for x in model.parameters()} == {nn.Parameter}
    nn.utils.vector_to_parameters(torch.arange(12.0), model.parameters())  # Neighbours in one storage.
    assert ttc.to_device(model)[1].bias.tolist() == [10, 11]


def test_another_dtype_is_refused():
    model = ttc.to_device(nn.Linear(2, 2))
    with pytest.raises(ttc.TtcError, match=r"before ttc\.to_device"):
        model.bfloat16()
    assert {x.dtype for x in model.parameters()} == {torch.float32}


def test_hooks_stay():
    model, seen = nn.Linear(3, 2), []
    model.weight.register_hook(lambda gradient: gradient * 2)
    model.weight.register_post_accumulate_grad_hook(lambda weight: seen.append(weight.grad.clone()))
    compiled(ttc.to_device(model))(torch.ones(1, 3)).sum().backward()
    assert_close(seen, [torch.full((2, 3), 2.0)], 0)


@pytest.mark.parametrize(("max_norm", "given_as"), [(0.1, iter), (100.0, list)])
@torch.enable_grad()
def test_gradients_are_clipped_on_the_device(max_norm, given_as, traffic):
    model, eager = twins()
    compiled(model)(TOKENS)[0].backward()
    eager(TOKENS)[0].backward()
    clip = torch.compile(nn.utils.clip_grad_norm_, backend="ttc", options=OPTIONS)
    norm = clip(given_as(model.parameters()), max_norm)
    assert all(math.prod(shape) == 1 for shape in traffic["down"])
    assert_close(norm.clone(), nn.utils.clip_grad_norm_(eager.parameters(), max_norm), MATRIX_UNIT)
    assert_gradients_close(gradients(model), gradients(eager), MATRIX_UNIT)


@pytest.mark.ttnn
@pytest.mark.parametrize(("precision", "size", "tolerance"), [("keep", 4, BFLOAT16), ("bfloat8", 1.0625, 0.05)])
def test_frozen_weights_are_held_once(precision, size, tolerance, device):
    def in_use():
        gc.collect()
        view = device.real.get_memory_view(device.handle, device.real.BufferType.DRAM)
        return view.total_bytes_allocated_per_bank * view.num_banks

    def make():
        return nn.Sequential(nn.Linear(4, 1536), nn.Linear(1536, 3072).requires_grad_(False), nn.Tanh())

    (model, eager), x, before = twins(make), torch.randn(3, 4), in_use()
    run = compiled(model, precision=precision)
    for each in (run, eager):
        each(x).square().sum().backward()
    with torch.no_grad():
        assert_close(run(x).clone(), eager(x), tolerance)
    assert_gradients_close(gradients(model), gradients(eager), tolerance)
    assert in_use() - before <= 1.4 * size * model[1].weight.numel()  # Thin tensors take a row of tiles each.


def test_memory_stays_flat(device):
    model, _ = twins()
    run, step, held = compiled(model), compiled_step(torch.optim.AdamW(model.parameters())), []
    for _ in range(8):
        model.zero_grad()
        run(TOKENS)[0].backward()
        step()
        view = device.real and device.real.get_memory_view(device.handle, device.real.BufferType.DRAM)
        held.append((len(Copies.all), view and view.total_bytes_allocated_per_bank))
    assert held[2:] == held[2:3] * 6


def test_a_module_that_cannot_move_stays_as_it_was():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, device="meta"))
    with pytest.raises(ttc.TtcError, match=r"1\.weight.*on meta"):
        ttc.to_device(model)
    assert type(model[0].weight) is nn.Parameter
