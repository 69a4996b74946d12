"""Gradients through loops and branches, against those of Python's own."""

import copy
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor
from torch.utils._pytree import tree_leaves

import ttc
from tests.harness import MATRIX_UNIT, OPTIONS, assert_close, assert_gradients_close, compiled
from tests.python_loops import PYTHON, TORCH, WithLoops


def check_gradients(function, *args, loops=TORCH, tolerance=MATRIX_UNIT):
    """The outputs, the buffers, and the gradients of inputs and parameters."""
    seen = []
    for chosen in (PYTHON, loops):
        copies = copy.deepcopy(args)
        inputs = [x.requires_grad_(x.is_floating_point()) for x in copies if not isinstance(x, nn.Module)]
        model = WithLoops(function, chosen, *(x for x in copies if isinstance(x, nn.Module)))
        outputs = tree_leaves((model if chosen is PYTHON else compiled(model))(*inputs))
        leaves = [x for x in (*inputs, *model.parameters()) if x.requires_grad]
        loss = sum((y * 3).sin().sum() for y in outputs if torch.is_tensor(y) and y.requires_grad)
        gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
        seen.append(((outputs, list(model.buffers())), gradients))
    (want, want_gradients), (got, got_gradients) = seen
    assert_close(got, want, tolerance)
    assert_gradients_close(got_gradients, want_gradients, tolerance)


def repeat(loops, step, count, h):
    return loops.while_loop(lambda i, _: i < count, lambda i, h: (i + 1, step(h)), (torch.zeros_like(count), h))[1]


def recurrent(loops, layer, count, x):
    return repeat(loops, lambda h: layer(h).tanh() + x, count, x * 2)


@pytest.mark.parametrize("count", [0, 1, 4])
def test_while_loop(count):
    check_gradients(recurrent, nn.Linear(5, 5), tensor(count), torch.randn(3, 5))


def nested(loops, count, x):
    def inner(h):
        return loops.cond(h.sum() > 0, lambda h: h.sin() * x, lambda h: h + 1, (h,))

    return repeat(loops, lambda h: repeat(loops, inner, count, h * 0.5), count, x.cos())


def ttc_loop(loops):
    return loops.while_loop if loops is PYTHON else ttc.while_loop


def by_position(loops, x):
    return ttc_loop(loops)(lambda i, _: i < 3, lambda i, h: (i + 1, (h * x[i]).sin()), (0, x[0] + 1))[1]


def scanned(loops, x):
    last, rows = loops.scan(lambda h, row: ((h * row).sin(), h + row), x[0].cos(), x)
    return last, loops.map(lambda row: row * last, rows)


def loop_in_branch(loops, count, x):
    return loops.cond(count > 0, lambda x: repeat(loops, torch.sin, count, x * x), lambda x: x * 2, (x,))


@pytest.mark.parametrize(
    "case", [(nested, tensor(2)), (by_position,), (scanned,), (loop_in_branch, tensor(2))], ids=lambda x: x[0].__name__
)
def test_nests(case):
    check_gradients(*case, torch.randn(3, 5))


@pytest.mark.parametrize("count", [0, 3])
def test_batch_norm_updates_its_statistics_with_gradients_on(count):
    layer, ours = nn.Sequential(nn.Linear(5, 5), nn.BatchNorm1d(5)), SimpleNamespace(while_loop=ttc.while_loop)
    check_gradients(recurrent, layer, tensor(count), torch.randn(9, 5), loops=ours, tolerance=2e-2)


def test_a_loop_keeps_its_dropout_masks():
    x = torch.ones(200, requires_grad=True)
    y = compiled(lambda x: repeat(TORCH, lambda h: F.dropout(h, 0.5), tensor(2), x * 1))(x)
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    assert 20 < y.count_nonzero() < 80
    assert torch.equal(x.grad, 2 * y)


def test_a_branch_that_would_draw_again_is_refused():
    run = compiled(lambda x: torch.cond(x.sum() > 0, lambda x: F.dropout(x), torch.sin, (x,)))
    with pytest.raises(ttc.TtcError, match="would draw other numbers"):
        run(torch.ones(9, requires_grad=True))


def newton(loops, x):
    def step(root, change):
        return (better := (root + x / root) / 2), (better - root).square().sum().sqrt()

    return loops.while_loop(lambda root, change: change > 1e-6, step, (x.clone(), tensor(1.0)))[0]


def test_a_carry_that_only_stops_the_loop_has_no_gradient():
    check_gradients(newton, tensor([4.0, 9.0]))


def test_a_body_with_work_to_hoist():
    check_gradients(
        lambda loops, n, x: repeat(loops, lambda h: h.flip(0).tanh(), n, x * 2), tensor(2), torch.randn(3, 5)
    )


def test_a_scan_whose_carry_is_saved():
    check_gradients(lambda loops, x: loops.scan(lambda h, x: ((h + x).tanh(), h * x), x[0] * 2, x), torch.randn(3, 5))


def test_integer_carries_need_no_fullgraph():
    def f(x):
        return ttc.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, h.tanh()), (0, x))[1]

    run = torch.compile(f, backend="ttc", options=OPTIONS)
    [(earlier, _)] = run(torch.randn(3, 5, requires_grad=True)).grad_fn.next_functions
    assert earlier.name().endswith("AccumulateGrad")  # So it is all one graph.
