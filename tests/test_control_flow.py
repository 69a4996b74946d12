"""Loops and branches, against plain Python."""

import ast
import copy
import inspect
import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

import ttc
from examples import mnist_loop
from tests.harness import BFLOAT16, FLOAT32, MATRIX_UNIT, assert_close, check, compiled, program
from tests.python_loops import TORCH, backend, check_loops
from ttc.dialects.text import parse, to_text

FRONT_DOORS = pytest.mark.parametrize("front_door", [backend, program])
X = torch.linspace(-1, 2, 12).reshape(4, 3)


def count(c, n, body, *carries):
    def step(i, *values):
        return i + 1, *body(i, *values)

    return c.while_loop(lambda i, *_: i < n, step, (torch.zeros_like(n), *carries))[1:]


def pytree_carry(c, x):
    def body(state, pair):
        return {"i": state["i"] + 1, "h": state["h"] + pair[0]}, [pair[1].clone(), pair[0] * 2]

    return c.while_loop(lambda state, _: state["i"] < 3, body, ({"i": 0, "h": x}, [x + 1, x - 1]))


def python_integers(c, x):
    def body(i, j, h):
        return i + 1, max(j * 3, 2) % 7 - i // 2, (h + x[-1 - i] * j + i * 0.5).clamp(max=i + 4) * (h < i + 9)

    i, j, h = c.while_loop(lambda i, j, h: i < 4, body, (0, 1, x[0].clone()))
    return i, j, h * j + torch.full((3,), i) + torch.arange(i, i + 3)


def window_at_a_python_integer(c, x):
    def body(i, h):
        torch._check(i >= 0)
        torch._check(i + 2 <= 4)
        return i + 1, h + x[i : i + 2]

    return c.while_loop(lambda i, h: i < 3, body, (0, x[:2].clone()))


def nested(c, n, x):
    def inner(row):
        return count(c, n, lambda i, h: [c.cond(h.sum() > 3, lambda: h / 4, lambda: h + i)], row.clone())[0]

    def step(total, row):
        return total + c.map(inner, x * row).sum(0), total * row

    return c.cond(n > 1, lambda: c.scan(step, torch.zeros(3), x), lambda: (x[0] * 1, x * 1))


def updates_in_the_test(c, x, checks):
    def goes_on(i, h):
        checks.add_(1)
        return i < 2

    return c.while_loop(goes_on, lambda i, h: (i + 1, h + checks), (tensor(0), x))


def updates_in_a_python_test(c, x, checks):
    def goes_on(i):
        checks.mul_(2)
        return i < 3

    return c.while_loop(goes_on, lambda i: (i + 1,), (0,))


def updates_a_view(c, x, table):
    rows = table[1:3]
    count(c, tensor(3), lambda i: [rows.add_(x[0] * i)][:0])
    return table * 2


def writes_rows(c, x):
    table = torch.zeros(5, 3)

    def body(i, h):
        table[i] = h
        return i + 1, h * 2

    c.while_loop(lambda i, h: i < 4, body, (0, x[0].clone()))
    return table


def updates_in_nested_branches(c, x, total):
    def add(h):
        total.add_(h.sum())
        return h + 1

    return count(c, tensor(5), lambda i, h: [c.cond(i % 2 == 0, add, lambda h: h * total, (h,))], x)


CASES = {
    "converges": (lambda c, x: c.while_loop(lambda h: h.amax() > 0.1, lambda h: (h / 2,), (x,)), X),
    "never runs": (lambda c, n, x: (count(c, n, lambda i, h: [h + 1], x * 2), x * 2), tensor(0), X),
    "swaps": (lambda c, x: count(c, tensor(3), lambda i, a, b: [b.clone(), a.clone()], x, x + 1), X),
    "transposes": (lambda c, x: count(c, tensor(3), lambda i, h: [h.T.contiguous()], x[:3].clone()), X),
    "carries a weight": (lambda c, x: count(c, tensor(2), lambda i, a, b: [torch.ones(4, 3), a + b], x, -x), X),
    "booleans": (lambda c, x: count(c, tensor(3), lambda i, seen: [seen ^ (x > i)], x < 0), X),
    "large integers": (lambda c, i: c.while_loop(lambda i: i < 2**24 + 5, lambda i: (i + 1,), (i,)), tensor(2**24)),
    "indexes": (lambda c, x: count(c, tensor(3), lambda i, h: [h * x[i.item() - 1] + i.item()], x[0].clone()), X),
    "pytree": (pytree_carry, X),
    "python integers": (python_integers, X),
    "window": (window_at_a_python_integer, X),
    "branches": (lambda c, x: [c.cond(p, torch.cos, lambda x: x * tensor([1, 2, 4]), (x,)) for p in x[::3, 0] > 0], X),
    "branch on a shape": (lambda c, x: c.cond(x.shape[0] > 2, torch.cos, torch.sin, (x,)), X),
    "scan": (
        lambda c, x: c.scan(lambda h, r: (h * r["a"], (h + r["b"], h.amax())), x[0] + 3, {"a": x, "b": x[:, 0]}),
        X,
    ),
    "scan of one row": (lambda c, x: c.scan(lambda h, row: (row.clone(), h + row), x * 2, x[None]), X),
    "map": (lambda c, x: c.map(lambda row: (row * x, row.argmax()), x + 1), X),
    "nested": (nested, tensor(3), X),
    "updates in the test": (updates_in_the_test, X, torch.ones(3)),
    "updates in a python test": (updates_in_a_python_test, X, torch.ones(3)),
    "updates a view": (updates_a_view, X, torch.ones(4, 3)),
    "updates in nested branches": (updates_in_nested_branches, X, tensor(0.5)),
    "writes rows": (writes_rows, X),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("front_door", "opt_level"), [(backend, 2), (program, 0)])
def test_agrees_with_python(name, front_door, opt_level):
    run = check_loops(*CASES[name], front_door=front_door, opt_level=opt_level, tolerance=MATRIX_UNIT)
    for dialect in ("aten", "tt") if front_door is program else ():
        text = to_text(parse(run.ir(dialect)))
        assert to_text(parse(text)) == text


def test_scan_backwards_along_another_dimension():
    check(lambda x: TORCH.scan(lambda h, row: (h + row, h * row), torch.ones(4), x, dim=1, reverse=True), X)


def test_what_the_device_cannot_hold_is_carried_on_the_host():
    def f(c, x):
        wide = c.scan(lambda h, row: (h + row * 1e-12, h.clone()), x[0].double(), x.double())
        return wide, count(c, tensor(2), lambda i, empty, h: [empty + 1, h.lgamma()], x[:0].clone(), x + 3)

    with pytest.warns(ttc.FallbackWarning):
        check_loops(f, X, fallback="warn", tolerance=0)


NORMS = {
    "while_loop": lambda c, norm, x: count(c, tensor(3), lambda i, h: [norm(h * 2 + i)], x),
    "test": lambda c, norm, x: c.while_loop(lambda i: norm(x).amax() > i, lambda i: (i + 1,), (tensor(0),)),
    "cond": lambda c, norm, x: c.cond(x.sum() > 0, norm, torch.neg, (x,)),
    "only statistics": lambda c, norm, x: count(
        c, tensor(2), lambda i, h: [F.batch_norm(h + i, norm.running_mean, norm.running_var, training=True)], x
    ),
}


@FRONT_DOORS
@pytest.mark.parametrize("name", NORMS)
def test_batch_norm_updates_its_statistics(name, front_door):
    check_loops(NORMS[name], nn.BatchNorm1d(3), X, front_door=front_door, tolerance=MATRIX_UNIT)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="older Dynamo takes no updates inside scan or map")
def test_updates_inside_scan_and_map():
    def f(c, norm, x):
        return c.scan(lambda h, rows: (h + 1, norm(rows)), torch.zeros(2), x), c.map(lambda row: row.mul_(2) + 1, x)

    check_loops(f, nn.BatchNorm1d(3), torch.randn(2, 4, 3), tolerance=MATRIX_UNIT)


@FRONT_DOORS
@torch.no_grad()
def test_the_mnist_loop(front_door):
    model, (steps, batches) = mnist_loop.build()
    eager, run = copy.deepcopy(model.net), front_door(model, steps, batches)
    assert not run(tensor(0), batches).any()
    assert_close(run(steps, batches), [eager(batch) for batch in batches[:steps]][-1], BFLOAT16)
    assert_close(list(model.buffers()), list(eager.buffers()), BFLOAT16)


def loop_body(run):
    """The ttnn functions that the program's loop calls."""
    (loop,) = (node for node in ast.walk(ast.parse(run.source)) if isinstance(node, ast.While))
    return set(re.findall(r"ttnn\.(\w+)\(", ast.unparse(loop)))


@pytest.mark.parametrize("residual", [False, True])
def test_an_image_goes_round_a_loop_as_convolutions_need_it(residual):
    def f(c, conv, norm, x):
        return count(c, tensor(3), lambda i, h: [norm(conv(h)).relu() + (h if residual else 1)], x)

    modules = nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32).eval()
    body = loop_body(check_loops(f, *modules, torch.randn(2, 32, 5, 5), front_door=program, tolerance=MATRIX_UNIT))
    assert "conv2d" in body
    assert not any(call in body for call in ("permute", "reshape", "to_layout", "multiply"))


def test_invariant_work_leaves_the_loop():
    def f(c, fc, n, x):
        return count(c, n, lambda i, h: [h * fc(x).softmax(-1)], x + 1)

    run = check_loops(f, nn.Linear(3, 3), tensor(2), X, front_door=program, tolerance=MATRIX_UNIT)
    assert "multiply" in loop_body(run)
    assert not any(call in loop_body(run) for call in ("linear", "softmax", "from_torch"))


def test_work_that_would_fail_waits_for_the_first_iteration():
    def f(c, n, x, rows):
        return count(c, n, lambda i, h: [h + x[rows] + rows * 2**30], x[:1].clone())

    run = check_loops(f, tensor(2), X, tensor([1]), front_door=program)
    assert "gather" not in loop_body(run)
    assert_close(run(tensor(0), X, tensor([9])), X[:1], 0)
    with pytest.raises(ttc.TtcError, match="index 9 is out of range"):
        run(tensor(1), X, tensor([9]))


def test_a_branch_guards_a_lookup_in_the_weights():
    def f(c, table, x):
        return c.cond(x.sum() < 0, lambda: table(table.row), lambda: x[:1] * 2)

    table = nn.Embedding(2, 3)
    table.register_buffer("row", tensor([7]))
    check_loops(f, table, X)


def test_a_branch_guards_a_division_by_the_weights():
    def f(c, holder, x):
        return c.cond((holder.w != 0).all(), lambda: x + 10 % holder.w, lambda: x * 2)

    holder = nn.Module()
    holder.register_buffer("w", tensor([0, 1, 2]))
    check_loops(f, holder, X)


def test_an_op_with_effects_in_a_branch():
    with pytest.warns(ttc.FallbackWarning, match="linalg"):
        check_loops(
            lambda c, x: c.cond(x.sum() > 0, torch.linalg.inv, lambda x: x.T.contiguous().T * 2, (x,)),
            torch.eye(3) + 1,
            fallback="warn",
        )


def test_python_integers_do_not_overflow():
    check(lambda t, x: x + ((t + 1).item() * 1103515245 + 12345) % 97, tensor(3), X)


def test_each_iteration_reads_only_the_predicate_back(traffic):
    check_loops(lambda c, n, x: count(c, n, lambda i, h: [h * x[i.item()] + x[0]], x[0].clone()), tensor(4), X)
    assert sorted(map(math.prod, traffic["down"])) == 2 * 5 * [1] + 2 * [3]
    assert len(traffic["up"]) <= 1 + 2 * 2  # The counter's first value, and the inputs.


@pytest.mark.slow
@pytest.mark.ttnn
@torch.no_grad()
def test_device_memory_does_not_grow_with_the_trip_count(peak_memory):
    def body(i, h, other):
        return torch.cond(i % 2 == 0, lambda: (h @ h.T @ h).tanh(), lambda: other.clone()), h.flatten().reshape(
            4, 3
        ) + 1

    run = compiled(lambda n, x: count(TORCH, n, body, x, -x))
    run(tensor(2), X)
    assert 0 < peak_memory(lambda: run(tensor(10), X)) == peak_memory(lambda: run(tensor(1000), X))


def test_a_failed_check_names_its_line():
    def f(x):
        def body(i, h):
            torch._check(i < 2)
            return i + 1, h + 1

        return torch.while_loop(lambda i, h: i < 3, body, (0, x))[1]

    with pytest.raises(ttc.TtcError, match=r"test_control_flow\.py:\d+: Runtime assertion failed"):
        compiled(f)(X)
    with pytest.raises(ttc.TtcError, match=r"select.* at .*test_control_flow\.py.*index 4 is out of range"):
        compiled(lambda x: torch.while_loop(lambda i, h: i < 5, lambda i, h: (i + 1, h + x[i]), (0, x + 1)))(X)


MISTAKES = {
    "shape": lambda x: torch.while_loop(lambda h: h.sum() < 99, lambda h: (torch.cat([h, h]),), (x,)),
    "dtype": lambda x: torch.while_loop(lambda h: h.sum() < 99, lambda h: (h.long(),), (x,)),
    "scalar tensor or a bool": lambda x: torch.while_loop(lambda h: h < 99, lambda h: (h + 1,), (x,)),
    "one boolean|single-element": lambda x: torch.cond(x > 0, torch.sin, torch.cos, (x,)),
    "one boolean": lambda x: torch.cond(x.sum(), torch.sin, torch.cos, (x,)),
    "another name|mutation": lambda x: TORCH.scan(lambda h, row: (h + x.add_(1)[0], row * 1), torch.ones(3), x),
    "in place|mutation": lambda x: torch.while_loop(lambda h: h.sum() < 99, lambda h: (h.add_(1) * 2,), (x,)),
}


@FRONT_DOORS
@pytest.mark.parametrize("rule", MISTAKES)
@torch.no_grad()
def test_a_mistake_gets_its_rule_and_its_line(rule, front_door):
    x, line = X.clone(), inspect.getsourcelines(MISTAKES[rule])[1]
    with pytest.raises(RuntimeError, match=rule) as caught:
        front_door(MISTAKES[rule], x)(x)
    caught.match(rf'test_control_flow\.py(:|", line ){line}\b')
    assert torch.equal(x, X)


@torch.no_grad()
def test_an_interrupt_stops_an_endless_loop(device, monkeypatch):
    def f(x, state, plain):
        def body(h):
            state.add_(plain.add_(1))
            return (h - 1,)

        return torch.while_loop(lambda h: h != 0, body, (x,))

    def interrupting(*args):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return subtract(*args)

    calls, subtract = iter(range(100)), device.ttnn.subtract
    monkeypatch.setattr(device.ttnn, "subtract", interrupting)
    run, state, plain = compiled(f), ttc.to_device(torch.zeros(3)), torch.zeros(3)
    with pytest.raises(KeyboardInterrupt):
        run(tensor(0.5), state, plain)
    assert (state.tolist(), plain.tolist()) == ([0] * 3, [0] * 3)
    assert_close(run(tensor(2.0), state, plain), tensor(0.0), FLOAT32)
    assert (state.tolist(), plain.tolist()) == ([3] * 3, [2] * 3)
