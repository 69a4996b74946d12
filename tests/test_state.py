"""What changes between calls of a program: the model's state, its structure, and the process around it."""

import copy
import os
import pickle
import signal
import threading
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

import ttc
from tests.harness import EXACT, FLOAT32, MATRIX_UNIT, assert_close, compiled, program, run_python

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attribute")


@dataclass(slots=True)
class Counter:
    calls: int = 0

    def __call__(self):
        self.calls += 1
        return self.calls


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("unused", None)
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("other", torch.ones(2))
        self.step, self.calls, self.plain, self.cached, self.history = step, 0, torch.zeros(2), None, []
        self.tables, self.helper = {"inner": {}}, SimpleNamespace(total=torch.zeros(2), inner=[Counter()])

    def forward(self, x):
        return self.step(self, x)


def returns_the_old_buffer(self, x):
    old, self.total = self.total, self.total + x
    return old, old[1:]


def swaps_buffers(self, x):
    self.total, self.other = self.other, self.total
    return x + self.other


def keeps_its_input(self, x):
    difference, self.total = x - self.total, x
    return difference


def caches_a_table(self, x):
    if self.cached is None:
        self.cached, self.calls = torch.zeros(2), 1
        self.cached[1:] = torch.tensor([3.0])
    return x + self.cached


def exposes_a_result(self, x):
    self.latest = x * 2
    return self.latest + 1


def caches_in_a_nested_dictionary(self, x):
    return x + self.tables["inner"].setdefault("ramp", torch.arange(2.0))


def exposes_the_result_of_regions(self, x):
    with torch.autocast("cpu", enabled=False):
        y = x + 1
    self.latest = SimpleNamespace(y=torch.cond(y.sum() > 0, torch.cos, torch.sin, (y * 2,)))
    return self.latest.y


def casts_a_buffer(self, x):
    self.other = self.other.bfloat16()
    return x * self.other


HARMLESS = [returns_the_old_buffer, swaps_buffers, casts_a_buffer, caches_a_table, caches_in_a_nested_dictionary]
HARMLESS += [keeps_its_input, exposes_a_result, exposes_the_result_of_regions]


@pytest.mark.parametrize("step", HARMLESS)
@pytest.mark.parametrize("wrap", [lambda model: model, nn.Sequential], ids=["root", "submodule"])
def test_state_that_is_kept_or_harmless(wrap, step):
    model, eager = Stateful(step), Stateful(step)
    run = program(wrap(model), torch.ones(2))
    assert not hasattr(model, "latest")
    for x in torch.randn(3, 2):
        given = x.clone()
        assert_close((run(given), given, model.total), (eager(x), x, eager.total), FLOAT32)


@torch.no_grad()
def test_a_pruned_layer():
    model, x = nn.Sequential(prune.l1_unstructured(nn.Linear(5, 5), "weight", 0.5)), torch.randn(2, 5)
    assert_close(program(model, x)(x), model(x), MATRIX_UNIT)


def test_an_assignment_to_one_of_two_tied_buffers_is_refused():
    model = Stateful(returns_the_old_buffer)
    model.other = model.total
    with pytest.raises(ttc.TtcError, match=r"Stateful\.total .*another buffer too"):
        program(model, torch.ones(2))


def assigns_data(self, x):
    self.total.data = self.total + x
    return self.total * 2


def grows_a_buffer(self, x):
    self.total = torch.cat([self.total, x])
    return self.total * 2


def counts(self, x):
    self.calls += 1
    return x * (self.calls > 100)


def reads_a_tensor_through_a_view(self, x):
    y = x.clone()
    y[:1], self.plain = self.plain[:1], x * 2
    return y


def keeps_the_first_input(self, x):
    self.cached = x * 2 if self.cached is None else self.cached
    return x - self.cached


def draws_once(self, x):
    self.cached = torch.rand(2) if self.cached is None else self.cached
    return x + self.cached


def appends(self, x):
    self.history.append(x)
    return self.history[-3] if len(self.history) > 2 else x + 1


def keeps_it_in_a_helper(self, x):
    self.helper.total = self.helper.total + x
    return self.helper.total


def keeps_it_deep_in_a_helper(self, x):
    return x * self.helper.inner[0]()


def sets_a_buffer(self, x):
    return self.total.set_(self.total + x) * 2


def widens_a_buffer(self, x):
    self.total = self.total + x.double()
    return x


LOST = {
    keeps_it_deep_in_a_helper: r"Stateful\.helper",
    sets_a_buffer: r"test_state\.py:\d+: .*`set_`",
    keeps_it_in_a_helper: r"Stateful\.helper",
    widens_a_buffer: r"Stateful\.total .*another dtype",
    assigns_data: r"test_state\.py:\d+: .*assignment to `\.data`",
    grows_a_buffer: r"Stateful\.total at .*test_state\.py:\d+: .*another shape",
    counts: r"Stateful\.calls at .*test_state\.py:\d+: .*Keep it in a buffer",
    reads_a_tensor_through_a_view: r"Stateful\.plain",
    keeps_the_first_input: r"Stateful\.cached",
    draws_once: r"Stateful\.cached",
    appends: r"Stateful\.history",
}


@pytest.mark.parametrize("step", LOST)
def test_state_that_would_be_lost_is_refused(step):
    model = Stateful(step)
    with pytest.raises(ttc.TtcError, match=LOST[step]):
        program(model, torch.ones(2))
    assert (model.calls, model.cached, model.history, model.total.tolist()) == (0, None, [], [0, 0])
    assert (model.helper.total.tolist(), model.helper.inner) == ([0, 0], [Counter(0)])


class Pipeline:
    def __init__(self, model):
        self.parts = {"model": model}

    def __call__(self, x):
        return self.parts["model"](x)


class Unregistered(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.layers = [model]

    def forward(self, x):
        return self.layers[0](x)


def through_a_helper(model):
    forward = model.forward

    def helper(x):
        return forward(x)

    return lambda x: helper(x)


WAYS_IN = {
    "variable": lambda model: lambda x: model(x),
    "default": lambda model: lambda x, model=model: model(x),
    "object": Pipeline,
    "method": lambda model: Pipeline(model).__call__,
    "helper": through_a_helper,
    "plain_list": Unregistered,
}


@pytest.mark.parametrize("step", [counts, returns_the_old_buffer])
@pytest.mark.parametrize("way", WAYS_IN)
def test_so_is_the_state_of_a_module_that_a_function_calls(way, step):
    model = Stateful(step)
    with pytest.raises(ttc.TtcError, match="the module that you compile"):
        program(WAYS_IN[way](model), torch.ones(2))
    assert (model.calls, model.total.tolist()) == (0, [0, 0])


CHANGES = {
    "untied": lambda model: setattr(model[0], "weight", nn.Parameter(torch.randn(5, 5))),
    "new_bias": lambda model: setattr(model[2], "bias", nn.Parameter(torch.randn(5))),
    "no_bias": lambda model: setattr(model[0], "bias", None),
    "other_module": lambda model: model.__setitem__(0, nn.Identity()),
    "more_modules": lambda model: model.append(nn.Tanh()),
    "setting": lambda model: setattr(model[1], "negative_slope", 0.9),
    "class": lambda model: setattr(model[1], "__class__", nn.Tanh),
    "hook": lambda model: model[1].register_forward_hook(lambda _, inputs, y: y * 2),
}


@torch.no_grad()
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)], ids=["module", "function"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_program_follows_a_change_of_structure(change, wrap):
    model, x = nn.Sequential(nn.Linear(5, 5), nn.LeakyReLU(), nn.Linear(5, 5, bias=False)), torch.randn(2, 5)
    model[2].weight = model[0].weight
    run = program(wrap(model), x)
    CHANGES[change](model)
    assert_close(run(x), model(x), MATRIX_UNIT)


@pytest.mark.parametrize("way", WAYS_IN)
def test_it_follows_a_module_that_it_reaches_in_any_way(way):
    model, x = nn.Sequential(nn.ReLU()), torch.randn(4)
    run = program(WAYS_IN[way](model), x)
    model[0] = nn.Identity()
    assert_close(run(x), x, EXACT)


def test_it_follows_what_is_deep_in_an_attribute():
    model, x = Stateful(lambda self, x: x * len(self.tables["inner"].get("k", "?"))), torch.ones(2)
    run = program(model, x)
    for change in (lambda inner: inner.update(k="abc"), lambda inner: inner.update(j=inner.pop("k"))):
        change(model.tables["inner"])
        assert_close(run(x), model(x), EXACT)


def test_it_never_turns_to_another_module():
    model, x = (first := nn.LeakyReLU()), torch.randn(4)
    run = program(lambda x: model(x), x)
    model, first.negative_slope = nn.Tanh(), 0.5
    with pytest.raises(ttc.TtcError, match="now names another one"):
        run(x)


def test_an_eager_call_causes_no_new_trace(caplog):
    model, x = Stateful(exposes_the_result_of_regions), torch.ones(2)
    model(x)
    run = program(model, x)
    model(x)
    with caplog.at_level("INFO", "ttc"):
        assert_close(run(x), model(x), FLOAT32)
    assert "traced again" not in caplog.text


def test_a_save_follows_it_too(tmp_path):
    model, x = nn.Sequential(nn.ReLU()), torch.randn(4)
    run = program(model, x)
    model[0] = nn.Identity()
    run.save(tmp_path)
    assert_close(ttc.load(tmp_path, device="reference")(x), x, EXACT)


def test_a_like_module_and_a_second_program_cause_no_new_trace(caplog):
    model, x = nn.Sequential(nn.Linear(5, 5)), torch.randn(2, 5)
    model.sizes = [5, 5]
    run, _ = program(model, x), program(model, x[:1])
    model[0] = nn.Linear(5, 5)
    with caplog.at_level("INFO", "ttc"):
        assert_close(run(x), model(x).detach(), MATRIX_UNIT)
    assert "traced again" not in caplog.text


def test_the_default_dtype_changes_after_compiling():
    def f(x):
        return x + torch.arange(1000, 1004) / 7 + torch.linspace(1000, 1001, 4) + torch.arange(4).exp()

    run = program(f, x := torch.zeros(4))
    torch.set_default_dtype(torch.bfloat16)
    try:
        got = run(x)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_close(got, f(x), FLOAT32)


@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
@pytest.mark.parametrize("of_weight", [False, True])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("copy", [lambda x: x[torch.arange(4)], lambda x: x.index_put((torch.arange(0),), x[:0])])
def test_a_copy_shares_nothing(copy, dtype, of_weight):
    x, weight = torch.ones(4, dtype=dtype), torch.ones(4, dtype=dtype)
    run = program(lambda x: copy(weight if of_weight else x), x, fallback="warn")
    run(x).zero_()
    assert x.tolist() == weight.tolist() == run(x).tolist() == [1] * 4


def test_a_loss_can_be_scaled_in_place():
    model, x, target = nn.Linear(8, 5), torch.randn(4, 8), torch.tensor([0, 1, 4, 2])

    def gradient(run):
        loss, _ = run(x, target)
        loss *= 2
        return torch.autograd.grad(loss, model.weight)

    def f(x, target):
        return F.cross_entropy(logits := model(x), target, reduction="sum") / 4, logits

    assert_close(gradient(compiled(f)), gradient(f), MATRIX_UNIT)


def test_copying_and_pickling():
    run = program(torch.neg, x := torch.ones(3))
    assert_close(copy.copy(run)(x), -x, EXACT)
    for duplicate in (copy.deepcopy, pickle.dumps):
        with pytest.raises(ttc.TtcError, match=r"program\.save"):
            duplicate(run)


def status_of_child(function):
    with warnings.catch_warnings(action="ignore"):  # That this process has threads.
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]


def test_a_fork_while_another_thread_calls():
    run, stop = program(torch.neg, x := torch.ones(3), device="reference"), threading.Event()

    def spin():
        while not stop.is_set():
            run(x)

    (thread := threading.Thread(target=spin)).start()
    statuses = [status_of_child(lambda: assert_close(run(x), -x, EXACT)) for _ in range(3)]
    stop.set()
    thread.join()
    assert statuses == [0, 0, 0]


@pytest.mark.ttnn
def test_a_child_cannot_use_its_parents_ttnn():
    run = program(torch.neg, x := torch.ones(3))

    def use():
        for call in (lambda: run(x), lambda: program(torch.exp, x)):
            with pytest.raises(ttc.TtcError, match="spawn"):
                call()

    assert status_of_child(use) == 0


@pytest.mark.slow
@pytest.mark.ttnn
def test_a_child_exits_and_leaves_the_device_to_its_parent():
    run_python("""
        import os, signal, sys, torch, ttc
        run = ttc.compile(torch.neg, (x := torch.ones(3),), device="emulated")
        if not (child := os.fork()):
            signal.alarm(60)
            sys.exit(3)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
        assert torch.equal(run(x), -x)
    """)
