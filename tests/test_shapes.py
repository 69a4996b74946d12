"""Changing sizes and Python numbers."""

import gc

import pytest
import torch
from torch import nn

import ttc
from tests.harness import FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, compiled
from tests.python_loops import PYTHON, TORCH
from ttc.driver import compiler
from ttc.driver.specializations import SHAPES_PER_GRAPH


@pytest.mark.parametrize("dynamic", [None, True, "marked"])
def test_other_shapes_share_the_weights(dynamic, uploads):
    fc = nn.Linear(3, 5)

    def f(x):
        return fc(x.reshape(x.shape[0] * 2, -1)).T * x.shape[0]

    run = torch.compile(f, backend="ttc", fullgraph=True, dynamic=dynamic is True or None, options=OPTIONS)
    for rows in (*range(2, 7), 2):
        x = torch.randn(rows, 6)
        if dynamic == "marked":
            torch._dynamo.mark_dynamic(x, 0)
        assert_close(run(x), f(x), MATRIX_UNIT)
    assert len(uploads) == 1


def test_an_update_reaches_every_shape_and_frees_the_old_weights(uploads):
    fc = nn.Linear(6, 5)
    run, inputs = compiled(fc), [torch.randn(rows, 6) for rows in (2, 3, 4)]
    for x in inputs:
        run(x)
    fc.weight.data.mul_(2)
    for x in inputs:
        assert_close(run(x), fc(x), MATRIX_UNIT)
        assert sum(upload() is None for upload in uploads[0]) == 1
    assert list(map(len, uploads)) == [2, 1]


def test_the_cache_is_bounded(uploads):
    run = torch.compile(lambda x: x + torch.arange(len(x)), backend="ttc", dynamic=True, options=OPTIONS)
    for length in range(2, 2 + SHAPES_PER_GRAPH + 5):
        assert run(torch.zeros(length)).tolist() == list(range(length))
    gc.collect()
    assert [constant() is None for (constant,) in uploads] == [True] * 5 + [False] * SHAPES_PER_GRAPH


def test_a_shape_is_compiled_once(monkeypatch):
    built, emit = [], compiler.emit
    monkeypatch.setattr(compiler, "emit", lambda module: built.append(module) or emit(module))
    run = compiled(lambda x: x.cos())
    for length in (2, 3, 2, 4, 3):
        run(torch.ones(length))
    assert len(built) == 3


@pytest.mark.parametrize("numbers", [(0.5, 1.5, 2.5), (2, 3, 4)])
def test_a_changing_python_number(numbers):
    def f(c, x, scale):
        held = scale if isinstance(scale, int) else torch.ones(()) * scale  # Dynamo takes no changing float in a loop.
        looped = c.while_loop(lambda i, h: i < held, lambda i, h: (i + 1, h * held), (torch.tensor(0), x))
        return looped, x * scale, x.abs() ** scale, nn.functional.leaky_relu(x, scale)

    run, x = compiled(f), torch.randn(5)
    for scale in numbers:
        assert_close(run(TORCH, x, scale), f(PYTHON, x, scale), FLOAT32)


def test_loops_and_branches_on_changing_sizes():
    def f(c, x):
        looped = c.while_loop(lambda i, h: i < x.shape[0], lambda i, h: (i + 1, h + x[i]), (0, x[0].clone()))
        return looped, c.cond(x.shape[0] > 3, torch.cos, torch.sin, (x,)), c.map(lambda row: row * len(x), x + 1)

    run = compiled(f)
    for shape in ((2, 3), (5, 3), (3, 4)):
        x = torch.randn(shape)
        assert_close(run(TORCH, x), f(PYTHON, x), FLOAT32)


def test_device_tensors_of_changing_size():
    run = compiled(lambda state: state.add_(len(state)).sum())
    for length in (2, 3, 4):
        state = ttc.to_device(torch.zeros(length))
        assert (run(state), state.tolist()) == (length**2, [length] * length)


def test_only_a_growing_input_gets_a_warning():
    run, grown = compiled(lambda x, y: torch.cat([x, y])), torch.ones(2)
    for length in (2, 4, 8):
        run(torch.ones(length), torch.ones(length))
    with pytest.warns(ttc.RecompileWarning, match=r"cat at .*test_shapes\.py.*static") as caught:
        for _ in range(5):
            grown = run(grown, torch.ones(2))
    assert (len(caught), len(grown)) == (1, 12)
