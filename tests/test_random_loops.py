"""Random nests of loops and branches agree with plain Python. Small integers keep every value and predicate exact."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.python_loops import TORCH, check_loops

# Each takes the two carries, a captured input and a tensor that may be updated in place.
STEPS = {
    "add": lambda a, b, x, state: ((a + b) % 11, b),
    "swap": lambda a, b, x, state: (b, a),
    "transpose": lambda a, b, x, state: (a.T, b),
    "flatten": lambda a, b, x, state: (a, (b.reshape(9) + 1).reshape(3, 3) % 7),
    "select": lambda a, b, x, state: (torch.where(a > b, x, b), a),
    "invariant": lambda a, b, x, state: (a, (b + (x * x).amax(0)) % 5),
    "reset": lambda a, b, x, state: (x, b),
    "constant": lambda a, b, x, state: (a, torch.ones_like(b)),
    "look up": lambda a, b, x, state: (a[(b[0] % 3).long()], x[(x[0] % 3).long()]),
    "read": lambda a, b, x, state: ((a + state) % 13, b),
    "update": lambda a, b, x, state: (a, (b + state.add_(a[0]).remainder_(5)) % 9),
}
TRIPS = st.integers(0, 3)


def blocks(depth, may_update, counters=("tensor", "python", "data")):
    """A list of steps and of (kind, ...) tuples. Not every PyTorch takes updates inside scan or map."""
    step = st.sampled_from([name for name in STEPS if may_update or name != "update"])
    if depth == 0:
        return st.lists(step, min_size=1, max_size=3)
    inner, pure = blocks(depth - 1, may_update, counters), blocks(depth - 1, False, counters)
    scanned = blocks(depth - 1, False, ("tensor", "data"))  # See the last test.
    regions = st.one_of(
        st.tuples(st.just("while"), inner, TRIPS, st.sampled_from(counters)),
        st.tuples(st.just("cond"), inner, inner),
        st.tuples(st.just("scan"), scanned),
        st.tuples(st.just("map"), pure),
    )
    return st.tuples(
        st.lists(step, max_size=1), st.lists(regions, min_size=1, max_size=2), st.lists(step, max_size=1)
    ).map(lambda parts: [item for part in parts for item in part])


def run_block(c, block, a, b, x, state):
    for item in block:
        a, b = STEPS[item](a, b, x, state) if isinstance(item, str) else REGIONS[item[0]](c, *item[1:], a, b, x, state)
    return a.clone(memory_format=torch.contiguous_format), b.clone(memory_format=torch.contiguous_format)


def run_while(c, block, trips, counter, a, b, x, state):
    start = 0 if counter == "python" else (a[0, 0] % 2).long() if counter == "data" else torch.tensor(0)

    def body(i, a, b):
        return i + 1, *run_block(c, block, (a + i) % 11, b, x, state)

    return c.while_loop(lambda i, a, b: i < trips, body, (start, *run_block(c, [], a, b, x, state)))[1:]


def run_cond(c, then, otherwise, a, b, x, state):
    def branch(block):
        return lambda a, b: run_block(c, block, a, b, x, state)

    return c.cond((a[1, 2] + b[0, 1]) % 2 == 0, branch(then), branch(otherwise), run_block(c, [], a, b, x, state))


def run_scan(c, block, a, b, x, state):
    def body(carry, row):
        carry, made = run_block(c, block, carry, row.expand(3, 3), x, state)
        return carry, made[1].clone()

    return c.scan(body, *run_block(c, [], a, b, x, state))


def run_map(c, block, a, b, x, state):
    a, b = run_block(c, [], a, b, x, state)
    return c.map(lambda row: run_block(c, block, row.expand(3, 3), b, x, state)[0][0].clone(), a), b


REGIONS = {"while": run_while, "cond": run_cond, "scan": run_scan, "map": run_map}


def check_program(block, dtype, opt_level, seed):
    inputs = torch.randint(9, (4, 3, 3), generator=torch.Generator().manual_seed(seed)).to(dtype)
    a, b, x, state = (part.clone() for part in inputs)
    check_loops(
        lambda c, *args: run_block(c, block, *args), a, b, x, state[0].clone(), tolerance=0, opt_level=opt_level
    )


def programs(depth):
    dtypes = st.sampled_from([torch.int64, torch.bfloat16])
    return given(blocks(depth, True), dtypes, st.sampled_from([2, 2, 0]), st.integers(0, 999))


@settings(max_examples=4)
@programs(depth=2)
def test_random_nests(block, dtype, opt_level, seed):
    check_program(block, dtype, opt_level, seed)


@pytest.mark.slow
@settings(max_examples=60)
@programs(depth=2)
def test_more_random_nests(block, dtype, opt_level, seed):
    check_program(block, dtype, opt_level, seed)


@pytest.mark.slow
@settings(max_examples=8)
@programs(depth=3)
def test_deeper_random_nests(block, dtype, opt_level, seed):
    check_program(block, dtype, opt_level, seed)


@pytest.mark.slow
@torch.no_grad()
def test_pytorch_cannot_trace_a_python_counter_inside_a_scan():
    """It fails before any backend is called. Once it can, `blocks` should draw such nests too."""
    block, (a, b, x, state) = [("scan", [("while", ["add"], 1, "python")])], map(torch.clone, torch.ones(4, 3, 3))
    with pytest.raises(Exception, match="Pending unbacked symbols"):
        torch.compile(lambda: run_block(TORCH, block, a, b, x, state), backend="eager", fullgraph=True)()
