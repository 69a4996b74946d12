"""`torch.compile(optimizer.step, backend="ttc")`, with the parameters on the device."""

import copy
import logging
import math
from functools import partial

import pytest
import torch
from torch import nn, optim

import ttc
from tests.harness import OPTIONS, assert_close, relative_error

SHAPES = (5, 40), (4, 3, 3, 3), (33,), ()
OPTIMIZERS = {
    "sgd": partial(optim.SGD, lr=0.01),
    "momentum": partial(optim.SGD, lr=0.01, momentum=0.9, dampening=0.2, weight_decay=0.1),
    "nesterov": partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, maximize=True),
    "adam": partial(optim.Adam, lr=0.01, weight_decay=0.5),
    "adamw": partial(optim.AdamW, lr=0.01, weight_decay=0.5),
    "fused": partial(optim.AdamW, lr=0.01, betas=(0.8, 0.95), maximize=True, fused=True),
    "amsgrad": partial(optim.AdamW, lr=0.01, amsgrad=True),
    "long_memory": partial(optim.AdamW, lr=0.01, betas=(0.9, 0.9999)),
}


def compiled_step(optimizer, **options):
    return torch.compile(optimizer.step, backend="ttc", options=OPTIONS | options)


def twins(dtype=torch.float32, shapes=SHAPES):
    eager = nn.ParameterList(torch.randn(shape).mul(0.05).to(dtype) for shape in shapes)
    return ttc.to_device(copy.deepcopy(eager)), eager


def give_gradients(*models):
    for parameters in zip(*models, strict=True):
        gradient = torch.randn(parameters[0].shape) + 0.5
        for parameter in parameters:
            parameter.grad = gradient.to(parameter.dtype, copy=True)


def changes(model, start):
    return torch.cat([(x.detach().double() - x0.double()).flatten() for x, x0 in zip(model, start, strict=True)])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_twenty_steps_follow_eager(kind, dtype, tolerance, traffic):
    model, eager = twins(dtype)
    start = [x.detach().clone() for x in eager]
    ours, theirs = OPTIMIZERS[kind](model.parameters()), OPTIMIZERS[kind](eager.parameters())
    step = compiled_step(ours)
    for _ in range(20):
        give_gradients(model, eager)
        step()
        theirs.step()
    assert traffic["down"] == []
    assert relative_error(changes(model, start), changes(eager, start)) <= tolerance
    states = [optimizer.state_dict()["state"].get(0, {}) for optimizer in (ours, theirs)]
    assert_close(*([x.clone() for _, x in sorted(state.items())] for state in states), 2 * tolerance)


@pytest.mark.parametrize("kind", ["momentum", "adamw"])
def test_bfloat16_weights_do_not_drift_from_zero(kind):
    """Rounding each tie away from zero, as ttnn's sum and its AdamW do, would add 0.7% in these steps."""
    model, eager = twins(torch.bfloat16, [(64, 128)])
    exact = eager.double()
    ours, theirs = (OPTIMIZERS[kind](x.parameters(), lr=5e-4, weight_decay=0) for x in (model, exact))
    step = compiled_step(ours)
    for _ in range(20):
        give_gradients(model, exact)
        step()
        theirs.step()
    assert (model[0].double().norm() / exact[0].norm()).item() == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("precision", ["keep", "bfloat16", "bfloat8"])
@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW, optim.RMSprop])
def test_float32_weights_keep_updates_too_small_for_bfloat16(kind, precision):
    model, eager = twins(shapes=[(5, 40)])
    start = [x.detach().clone() for x in eager]
    ours, theirs = (kind(x.parameters(), lr=1e-6) for x in (model, eager))
    step = compiled_step(ours, precision=precision)
    for _ in range(3):
        give_gradients(model, eager)
        step()
        theirs.step()
    assert relative_error(changes(model, start), changes(eager, start)) <= 0.01


@pytest.mark.parametrize("kind", ["momentum", "adamw"])
def test_groups_and_a_schedule_compile_nothing_again(kind, caplog):
    models = twins()
    optimizers = [
        OPTIMIZERS[kind]([{"params": x[:2]}, {"params": x[2:], "weight_decay": 0}]) for x in map(list, models)
    ]
    schedules = [optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.01], total_steps=12) for optimizer in optimizers]
    steps = compiled_step(optimizers[0]), optimizers[1].step
    for index in range(12):
        give_gradients(*models)
        with (
            torch.compiler.set_stance("fail_on_recompile" if index else "default"),
            caplog.at_level(logging.INFO, "ttc"),
        ):
            caplog.clear()
            for step, schedule in zip(steps, schedules, strict=True):
                step()
                schedule.step()
        assert not (index and caplog.records)
    assert_close(*([x.detach().clone() for x in model] for model in models), 1e-5)


def test_a_closure_hooks_and_a_parameter_without_a_gradient():
    models, calls = twins(), []
    for model in models:
        optimizer = optim.Adam(model.parameters(), lr=torch.tensor(0.01))
        optimizer.register_step_post_hook(lambda *_: calls.append(1))
        step = compiled_step(optimizer) if model is models[0] else optimizer.step

        @torch.compiler.disable
        def closure(used, model=model):
            model.zero_grad()
            loss = sum(model[index].square().sum() for index in used)
            loss.backward()
            return loss

        for used in ((0, 1), (0, 2), (0, 1, 2)):
            assert step(partial(closure, used)) > 0
    assert len(calls) == 6
    assert_close(*([x.detach().clone() for x in model] for model in models), 1e-5)


def test_a_copy_of_a_weight_keeps_its_value():
    model, _ = twins()
    other = copy.deepcopy(model)
    step = compiled_step(optim.SGD(model.parameters(), lr=0.1))
    give_gradients(model)
    step()
    other.load_state_dict(model.state_dict())  # The two now share their buffers on the device.
    step()
    assert_close([(x - y).detach() for x, y in zip(other, model, strict=True)], [0.1 * x.grad for x in model], 1e-5)


def test_a_graph_from_before_the_step_is_refused():
    model = ttc.to_device(nn.Linear(4, 4))
    loss = torch.compile(model, backend="ttc", options=OPTIONS)(torch.ones(2, 4, requires_grad=True)).sum()
    loss.backward(retain_graph=True)
    compiled_step(optim.SGD(model.parameters()))()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_another_backend_and_weights_on_the_host():
    ttc.to_device(nn.Linear(1, 1))
    models = [nn.ParameterList([torch.ones(3, 4)]) for _ in range(3)]
    give_gradients(*models)
    steps = [optim.AdamW(model.parameters(), lr=0.1).step for model in models]
    torch.compile(steps[0], backend="ttc", options=OPTIONS)()
    torch.compile(steps[1], backend="aot_eager")()
    steps[2]()
    assert_close([models[0][0], models[1][0]], [models[2][0]] * 2, 1e-5)


@pytest.mark.parametrize("kind", [optim.Adagrad, optim.Adamax, partial(optim.RMSprop, momentum=0.5, centered=True)])
def test_other_optimizers_are_traced(kind, traffic):
    models = twins(shapes=SHAPES[:2])
    ours, theirs = (kind(model.parameters(), lr=0.01, foreach=True) for model in models)
    step = compiled_step(ours)
    for _ in range(2):
        give_gradients(*models)
        step()
        theirs.step()
    assert all(math.prod(shape) == 1 for shape in traffic["down"])  # Their counts of steps.
    assert_close(*([x.detach().clone() for x in model] for model in models), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_schedule_builds_no_kernel_again(dtype, device):
    if device.real is None:
        pytest.skip("needs ttnn")
    model, _ = twins(dtype, SHAPES[:1])
    optimizer = optim.AdamW(model.parameters())
    # The fused kernel's betas are part of ttnn's program, so there is one for each multiple of 2**-10 that they meet.
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 12, cycle_momentum=dtype == torch.float32)
    step, built = compiled_step(optimizer), []
    for _ in range(6):
        give_gradients(model)
        step()
        schedule.step()
        built.append(device.handle.num_program_cache_entries())
    assert built[2] == built[-1] > 0
