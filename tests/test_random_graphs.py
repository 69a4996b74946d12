"""Random graphs give eager's values at each `opt_level`."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.harness import assert_close, program

SIZES = st.sampled_from([1, 2, 3, 5, 32, 33])


def weight(*shape):
    """The same on each call."""
    return torch.linspace(0, 999, torch.Size(shape).numel()).sin().reshape(shape)


def like(x, earlier):
    return next(other for other in earlier if other.shape == x.shape)


# Each takes the latest value, all so far, and a number. They keep the values near one, so that errors stay small.
STEPS = {
    "permute": lambda x, earlier, n: x.movedim(n % x.dim(), n // 4 % x.dim()),
    "merge": lambda x, earlier, n: x.flatten(d := n % (x.dim() - 1), d + 1) if x.dim() > 2 else x[None],
    "split": lambda x, earlier, n: x.unflatten(n % x.dim(), (1, -1) if x.shape[n % x.dim()] % 2 else (2, -1)),
    "slice": lambda x, earlier, n: x.narrow(d := n % x.dim(), x.shape[d] // 3, x.shape[d] - x.shape[d] // 3),
    "pad": lambda x, earlier, n: F.pad(x, (n % 2, 1)),
    "concat": lambda x, earlier, n: torch.cat([x, like(x, earlier)], n % x.dim()),
    "activate": lambda x, earlier, n: (F.relu, F.gelu, F.silu, torch.tanh, torch.sigmoid, torch.neg)[n % 6](x),
    "residual": lambda x, earlier, n: x + like(x, earlier) * 0.5,
    "gate": lambda x, earlier, n: x * like(x, earlier).sigmoid(),
    "bias": lambda x, earlier, n: x + weight(*x.shape[n % x.dim() :]),
    "scale": lambda x, earlier, n: x * (weight(x.shape[d := n % x.dim()], *(1,) * (x.dim() - d - 1)) / 2 + 1),
    "linear": lambda x, earlier, n: x @ (weight(x.shape[-1], 3 + n % 2 * 29) / x.shape[-1] ** 0.5) + 1,
    "norm": lambda x, earlier, n: (F.layer_norm, F.rms_norm)[n % 2](x, x.shape[-1:], eps=0.5) + 0.5,
    "softmax": lambda x, earlier, n: x.softmax(n % x.dim()) + x,
    "mean": lambda x, earlier, n: x - x.mean(n % x.dim(), keepdim=True) / 2,
    "convolve": lambda x, earlier, n: (
        F.conv2d(x, weight(32, x.shape[1], k := 1 + n % 2 * 2, k) / (k * x.shape[1] ** 0.5), padding=k // 2) + 1
        if x.dim() == 4 and x.shape[1] < 99
        else x
    ),
    "pool": lambda x, earlier, n: F.max_pool2d(x, 2) if x.dim() == 4 and min(x.shape[2:]) > 1 else x,
}


class Graph(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, x):
        values = [x]
        for name, number in self.steps:
            if (value := STEPS[name](values[-1], values, number)).dim() <= 5 and value.numel() < 2**18:
                values.append(value)
        return values[-1] * 1, values[len(values) // 3] * 1


GRAPHS = given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 23)), min_size=6, max_size=14),
    st.one_of(st.tuples(st.integers(1, 2), SIZES, SIZES, SIZES), st.tuples(SIZES, SIZES, SIZES)),
    st.booleans(),
)


@torch.no_grad()
def check_graph(steps, shape, trace):
    graph, x = Graph(steps), weight(*shape) + 0.5
    for opt_level in (0, 1, 2):
        assert_close(program(graph, x, opt_level=opt_level, trace=trace)(x), graph(x), 1e-2)


@settings(max_examples=5)
@GRAPHS
def test_random_graphs(steps, shape, trace):
    check_graph(steps, shape, trace)


@pytest.mark.slow
@settings(max_examples=150)
@GRAPHS
def test_more_random_graphs(steps, shape, trace):
    check_graph(steps, shape, trace)
