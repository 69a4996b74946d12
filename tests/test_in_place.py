"""Writes into a tensor that stays on the device, or into a loop's carry."""

import signal

import pytest
import torch
from torch import tensor

import ttc
from benchmarks.cost import count
from tests.harness import BFLOAT16, EXACT, OPTIONS, assert_close, compiled, program
from tests.python_loops import backend
from ttc.runtime import device_tensor

FRONT_DOORS = pytest.mark.parametrize("front_door", [backend, program])


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def copy_rows(cache, rows, at):
    cache.index_copy_(-2, at, rows)


def put_rows(cache, rows, at):
    cache[..., at, :] = rows


def put_run(cache, rows, at):
    cache[..., at + torch.arange(rows.shape[-2]), :] = rows


def assign_slice(cache, rows, _):
    cache[..., 45 : 45 + rows.shape[-2], :] = rows


def put_second(cache, rows, at):
    cache[:, at] = rows


def put_for_each(cache, rows, at):
    cache[torch.arange(len(cache)), :, at] = rows


def put_computed(cache, rows, at):
    cache.index_copy_(-2, at.abs() * 2, rows)


# The function, the shapes of the cache and of the rows, and where they go in two calls.
WRITES = {
    "one row": (copy_rows, (2, 3, 128, 64), (2, 3, 1, 64), [[31], [32]]),
    "from the end": (put_rows, (50, 40), (1, 40), [[-1], [-50]]),
    "many heads": (put_rows, (1, 40, 64, 32), (1, 40, 1, 32), [[5], [63]]),
    "more heads than cores": (put_rows, (67, 96, 32), (67, 1, 32), [[5], [95]]),
    "eleven sequences": (put_rows, (11, 64, 32), (11, 1, 32), [[5], [63]]),
    "scattered rows": (put_rows, (2, 96, 32), (2, 3, 32), [[70, 3, 4], [4, 95, 0]]),
    "a short run": (put_run, (2, 2, 128, 32), (2, 2, 5, 32), [30, 123]),
    "a long run": (put_run, (3, 256, 64), (3, 100, 64), [29, 156]),
    "a run of rows that fill no tiles": (put_run, (3, 128, 40), (3, 20, 40), [29, 100]),
    "whole tiles": (put_run, (2, 160, 32), (2, 64, 32), [96, 7]),
    "a run around the end": (put_run, (2, 128, 32), (2, 9, 32), [-4, -128]),
    "a slice": (assign_slice, (2, 128, 32), (2, 24, 32), [0, 0]),
    "length before heads": (put_second, (2, 50, 4, 40), (2, 3, 4, 40), [[7, 0, 49], [-1, 8, 9]]),
    "a position for each": (put_for_each, (3, 2, 64, 32), (3, 2, 32), [[0, 33, 63], [1, -2, 5]]),
    "a computed position": (put_computed, (2, 64, 32), (2, 1, 32), [[-3], [31]]),
    "many scattered rows": (put_rows, (2, 64, 32), (2, 10, 32), [range(0, 60, 6), range(63, 53, -1)]),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("case", WRITES)
def test_a_write_is_exact_and_in_place(case, dtype):
    write, shape, rows, places = WRITES[case]
    twin = torch.randn(shape).to(dtype)
    cache = ttc.to_device(twin)
    calls = [(torch.randn(rows).to(dtype), tensor(at)) for at in places]
    run = program(write, cache, *calls[0])
    for arguments in calls:
        run(cache, *arguments)
        write(twin, *arguments)
    assert_close(cache + 0, twin, EXACT)
    assert "in_place=true" in run.ir("tt") or OPTIONS["chips"] > 1
    assert "ttnn.clone(" not in run.source


@pytest.mark.ttnn
@pytest.mark.parametrize("rows", [1, 4, 40])
def test_a_write_costs_its_rows(rows, device):
    cache = ttc.to_device(torch.zeros(2, 2, 8192, 64).bfloat16())
    arguments = cache, torch.ones(2, 2, rows, 64).bfloat16(), tensor(77)
    run = compiled(put_run)
    run(*arguments)
    assert count(device.real, lambda: run(*arguments)).dram_mb < cache.nbytes / 1e7


def cache_and_row():
    return ttc.to_device(torch.zeros(2, 64, 32)), torch.ones(2, 1, 32)


def test_the_old_value_survives_if_it_is_read_later():
    def change(cache, rows, at):
        new = cache.index_copy(1, at, rows)
        total = (new - cache).sum()
        cache.copy_(new)
        return total

    cache, row = cache_and_row()
    run = compiled(change)
    assert [run(cache, row, tensor([at])) for at in (3, 3, 4)] == [64, 0, 64]


def test_a_tensor_that_is_not_updated_keeps_its_values():
    cache, row = cache_and_row()
    run = compiled(lambda cache, rows, at: cache.index_copy(1, at, rows).sum())
    assert [run(cache, row, tensor([at])) for at in (3, 4)] == [64, 64]


def _copy_on_the_host(other, cache):
    other.copy_(cache)


def _copy_in_a_program(other, cache):
    compiled(lambda other, cache: other.copy_(cache).sum())(other, cache)


def _update_both(other, cache):
    def both(other, cache):
        new = cache * 1.0
        other.copy_(new)
        cache.copy_(new)

    compiled(both)(other, cache)


@pytest.mark.parametrize("written", [0, 1])
@pytest.mark.parametrize("share", [_copy_on_the_host, _copy_in_a_program, _update_both])
def test_a_copy_does_not_see_later_writes(share, written):
    (cache, row), (other, _) = cache_and_row(), cache_and_row()
    run = compiled(copy_rows)
    run(cache, row, tensor([1]))
    share(other, cache)
    run((cache, other)[written], row, tensor([2]))
    assert [(cache, other)[written].sum(), (other, cache)[written].sum()] == [128, 64]


def test_a_constant_that_a_program_assigns_is_not_overwritten():
    cache, row = cache_and_row()
    clear, run = compiled(lambda cache: cache.copy_(torch.zeros(2, 64, 32)).shape), compiled(copy_rows)
    for at in range(3):
        clear(cache)
        run(cache, row, tensor([at]))
        assert cache.sum() == 64


def write_and_look_up(cache, row, at, table, index):
    cache.index_copy_(1, at, row)
    return table[index] + cache.sum()


@FRONT_DOORS
def test_the_host_checks_before_the_first_write(front_door):
    (cache, row), table = cache_and_row(), torch.arange(4.0)
    run = front_door(write_and_look_up, cache, row, tensor([0]), table, tensor([1]))
    assert run(cache, row, tensor([0]), table, tensor([1])) == 65
    for at, index in ((1, 4), (64, 0), (1, 2**40)):
        with pytest.raises(ttc.TtcError, match=r"out of range|does not fit"):
            run(cache, row, tensor([at]), table, tensor([index]))
    assert cache.sum() == 64


def test_nothing_is_overwritten_before_a_check_that_needs_the_device():
    def checked(cache, row, at):
        cache.index_copy_(1, at, row)
        torch._assert_async(cache.sum() < 100, "too full")

    cache, row = cache_and_row()
    run = compiled(checked)
    run(cache, row, tensor([0]))
    with pytest.raises((RuntimeError, ttc.TtcError), match="too full"):
        run(cache, row, tensor([1]))
    assert cache.sum() == 64


def write_both(keys, values, row, at, steps):
    keys.index_copy_(1, at, row)
    values.index_copy_(1, at, row)
    steps += 1


@pytest.fixture
def between_writes(monkeypatch, device):
    """Runs a function after the next write."""
    write = device.ttnn.experimental.paged_update_cache

    def arrange(function):
        def once(*args, **kwargs):
            monkeypatch.setattr(device.ttnn.experimental, "paged_update_cache", write)
            result = write(*args, **kwargs)
            function()
            return result

        monkeypatch.setattr(device.ttnn.experimental, "paged_update_cache", once)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    yield arrange
    signal.signal(signal.SIGINT, handler)


def two_caches(front_door):
    (keys, row), (values, _), steps = cache_and_row(), cache_and_row(), torch.zeros(1)
    run = front_door(write_both, keys, values, row, tensor([0]), steps)
    run(keys, values, row, tensor([0]), steps)
    return keys, values, steps, lambda: run(keys, values, row, tensor([1]), steps)


@FRONT_DOORS
def test_ctrl_c_waits_until_all_is_updated(front_door, between_writes):
    keys, values, steps, step = two_caches(front_door)
    handler = signal.getsignal(signal.SIGINT)
    between_writes(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        step()
    assert (keys.sum(), values.sum(), steps) == (128, 128, 2)
    assert signal.getsignal(signal.SIGINT) is handler


@FRONT_DOORS
def test_ctrl_c_waits_until_all_is_replaced(front_door, between_writes, monkeypatch):
    def double_both(keys, values):
        keys *= 2
        values *= 2

    keys, values = (ttc.to_device(torch.ones(2, 32)) for _ in range(2))
    run, can_share = front_door(double_both, keys, values), device_tensor._can_share
    run(keys, values)

    def interrupting(target, source):
        if target is values:
            signal.raise_signal(signal.SIGINT)
        return can_share(target, source)

    monkeypatch.setattr(device_tensor, "_can_share", interrupting)
    with pytest.raises(KeyboardInterrupt):
        run(keys, values)
    assert (keys.sum(), values.sum()) == (256, 256)


def _fail():
    raise RuntimeError("the chip has gone")


def _interrupt_twice():
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("fault", [_fail, _interrupt_twice])
def test_a_half_written_tensor_cannot_be_read(fault, between_writes):
    keys, values, _, step = two_caches(backend)
    between_writes(fault)
    with pytest.raises((ttc.TtcError, KeyboardInterrupt)):
        step()
    for read in (keys.sum, values[0].tolist, step, lambda: ttc.to_device(torch.ones(keys.shape)).copy_(keys)):
        with pytest.raises(ttc.TtcError, match="failed while it was updating"):
            read()
    keys.zero_()
    values.copy_(torch.zeros(values.shape))
    step()
    assert (keys.sum(), values.sum()) == (64, 64)


def fill(start, row):
    def step(at, cache, row):
        return at + 1, cache.index_copy(1, at, row), row * 2

    return torch.while_loop(lambda at, *_: (at < 35).all(), step, (tensor([29]), start, row))[1]


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize("start", ["input", "constant", "read again"])
def test_a_carry_is_written_in_place(start, trace):
    function = {
        "input": fill,
        "constant": lambda x, row: fill(torch.zeros(2, 64, 32), row) + x,
        "read again": lambda x, row: fill(doubled := x * 2, row) - doubled,
    }[start]
    x, row = torch.randn(2, 64, 32), torch.randn(2, 1, 32)
    run = program(function, x, row, trace=trace)
    for _ in range(2):
        assert_close(run(x, row), function(x, row), 1e-6)
    if OPTIONS["chips"] == 1:
        assert "in_place=true" in run.ir("tt")
        assert run.source.count("ttnn.clone(") == (start != "input")


def test_carries_that_trade_places_or_skip_a_write():
    def function(x, row):
        def step(at, a, b):
            written = torch.cond((at % 3 > 0).all(), lambda: a.index_copy(1, at, row), lambda: a.clone())
            return at + 1, b.clone(), written

        return torch.while_loop(lambda at, *_: (at < 7).all(), step, (tensor([0]), x, x.clone()))[1:]

    x, row = torch.randn(2, 64, 32), torch.randn(2, 1, 32)
    assert_close(compiled(function)(x, row), function(x, row), EXACT)


def test_a_trace_writes_into_the_tensor_itself():
    def step(cache, rows, at):
        cache.index_copy_(2, at, rows.tanh())
        return cache.sum(2)

    twins = [torch.zeros(2, 2, 64, 32).bfloat16() for _ in range(2)]
    caches, run = list(map(ttc.to_device, twins)), compiled(step, trace=True)
    for at in range(27, 37):
        arguments, turn = (torch.randn(2, 2, 1, 32).bfloat16(), tensor([at])), at // 6 % 2
        assert_close(run(caches[turn], *arguments), step(twins[turn], *arguments), BFLOAT16)
    assert_close([cache + 0 for cache in caches], twins, BFLOAT16)


def test_a_saved_program_writes_in_place(tmp_path):
    cache, row = cache_and_row()
    program(copy_rows, cache, row, tensor([0])).save(tmp_path / "saved")
    loaded = ttc.load(tmp_path / "saved", **OPTIONS)
    for at in (3, 40):
        loaded(cache, row, tensor([at]))
    assert cache.sum() == 128 and "in_place=true" in loaded.ir("tt")
