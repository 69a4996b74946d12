"""`trace=True`. Only a card or the simulator replays; elsewhere the same programs run op by op."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn, tensor

import ttc
from tests.harness import BFLOAT16, OPTIONS, assert_close, compiled, program
from tests.python_loops import check_loops
from tests.test_control_flow import CASES
from ttc.runtime import devices
from ttc.runtime.traces import Tracer


@pytest.fixture
def replays(monkeypatch, device):
    """Asserts that there were at least so many, if the device traces."""
    seen = []
    if device.can_trace:
        execute = device.ttnn.execute_trace
        monkeypatch.setattr(device.ttnn, "execute_trace", lambda *args, **kwargs: seen.append(execute(*args, **kwargs)))

    def at_least(count):
        assert len(seen) >= count * device.can_trace

    with torch.no_grad():
        yield at_least


def mlp():
    return nn.Sequential(nn.Linear(40, 64), nn.Linear(64, 32), nn.Linear(32, 40)).bfloat16()


def test_two_programs_in_turn_while_outputs_are_held(replays):
    models, held = [mlp(), mlp()], []
    runs = [compiled(model, trace=True) for model in models]
    for _ in range(7):
        for model, run in zip(models, runs, strict=True):
            x = torch.randn(3, 40).bfloat16()
            held.append((run(x), model(x)))
    for got, want in held:
        assert_close(got, want, BFLOAT16)
    replays(8)


def test_a_full_program_cache_is_emptied(replays, device, monkeypatch):
    if device.real is None:
        pytest.skip("needs ttnn")
    model, x, rows = mlp(), torch.randn(3, 40).bfloat16(), torch.randn(12, 5)
    run = compiled(model, trace=True)
    for _ in range(4):
        run(x)
    assert_close(compiled(lambda rows: sum(row * 2 for row in rows))(rows), rows.sum(0) * 2, BFLOAT16)
    full = device.handle.num_program_cache_entries()
    monkeypatch.setattr(devices, "_MOST_PROGRAMS", full - 1)
    for _ in range(4):
        assert_close(run(x), model(x), BFLOAT16)
    assert device.handle.num_program_cache_entries() <= full - len(rows)
    replays(3)


def test_state_and_weights_that_change_between_replays(replays):
    def step(state, x):
        return state.add_(model(x)) * 2

    model, run = mlp(), compiled(step, trace=True)
    states = [(ttc.to_device(zeros := torch.zeros(3, 40).bfloat16()), zeros)]
    for call in range(16):
        if call == 8:  # Both make buffers that last.
            model[0].weight.mul_(2)
            states.append((ttc.to_device(ones := torch.ones(3, 40).bfloat16()), ones))
        x = torch.randn(3, 40).bfloat16()
        assert_close(run(states[-1][0], x), step(states[-1][1], x), BFLOAT16)
    for state, twin in states:
        assert_close(state.clone(), twin, BFLOAT16)
    replays(4)


def test_a_loops_body_is_replayed(replays):
    def f(c, model, x):
        return c.while_loop(lambda i, a, b: i < 8, lambda i, a, b: (i + 1, model(a) + b, a.clone()), (0, x, -x))

    check_loops(f, mlp(), torch.randn(3, 40).bfloat16(), trace=True, tolerance=BFLOAT16)
    replays(6)


@pytest.mark.parametrize("name", ["nested", "python integers", "scan", "updates in nested branches"])
def test_control_flow(name):
    check_loops(*CASES[name], trace=True, tolerance=BFLOAT16)


def test_a_static_program_is_one_trace():
    def f(x, y):
        return (x.sin() @ x).cos(), y.sin().cos()

    assert program(f, torch.ones(2, 2), torch.ones(3), trace=True).source.count("= replay(") == 1


def test_reduce_overhead_is_a_mode():
    run = torch.compile(lambda x: x.sin().cos(), backend="ttc", mode="reduce-overhead")
    assert_close(run(tensor([1.0])), tensor([1.0]).sin().cos(), BFLOAT16)


@pytest.mark.ttnn
def test_a_mock_that_the_caller_opened_is_never_traced(device):
    run = program(mlp(), x := torch.randn(3, 40).bfloat16(), **OPTIONS | {"device": device.handle, "trace": True})
    assert [run(x).shape for _ in range(5)] == [x.shape] * 5


def test_a_trace_is_not_replayed_over_a_later_buffer():
    """With a ttnn that only keeps a log."""

    def log_as(name):
        return lambda *args, **kwargs: log.append(name) or len(log)

    def call():
        log.clear()
        tracer(run, [], "x")
        return [name for name in log if name not in ("copy", "clone")]

    def allocate(address):
        blocks.append({"allocated": "yes", "address": address, "size": "32"})

    def run(x):
        return [log.append("run")]

    log, blocks, kind = [], [], SimpleNamespace(name="DRAM")
    names = ("copy", "clone", "begin_trace_capture", "end_trace_capture", "execute_trace", "release_trace")
    ttnn = SimpleNamespace(**{name: log_as(name.partition("_")[0]) for name in names})
    ttnn.BufferType, ttnn.get_memory_view = (
        SimpleNamespace(DRAM=kind, L1=kind),
        lambda *_: SimpleNamespace(block_table=blocks),
    )
    tracer, capture = Tracer(ttnn, object()), ["begin", "run", "end", "execute"]
    assert [call() for _ in range(4)] == [["run"], ["run"], capture, ["execute"]]
    allocate("64")
    assert [call() for _ in range(3)] == [["run"], capture, ["execute"]]
    allocate("128")
    assert [call() for _ in range(2)] == [["run"], ["release", *capture]]
