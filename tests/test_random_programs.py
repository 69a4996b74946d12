"""Random programs of exact ops, on awkward shapes and mixed dtypes, give eager's values to the bit."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import EXACT, check

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.int32, torch.bool]


def along(step):
    """For a step that needs a dimension with something in it."""
    return lambda x, other, n: step(x, other, n, n % x.dim()) if x.dim() and x.numel() else x[None]


def indices(x, dim, n, count=3):
    return (torch.arange(count) * 7 + n) % x.shape[dim]


def small(x):
    """Whole numbers that every dtype holds, so that no step rounds."""
    return x.long().remainder(7).sub(3).to(x.dtype)


def numeric(x):
    return x.int() if x.dtype == torch.bool else x


# Each takes the latest value, an earlier one that broadcasts to it, and a number.
STEPS = {
    "cast": lambda x, other, n: x.to(DTYPES[n % 5]),
    "add": lambda x, other, n: small(numeric(x) + other),
    "multiply": lambda x, other, n: small(x * other),
    "divide": lambda x, other, n: small(numeric(x).div(n % 3 + 2, rounding_mode=("floor", "trunc")[n % 2])),
    "extreme": lambda x, other, n: (torch.maximum, torch.minimum)[n % 2](x, other),
    "compare": lambda x, other, n: (torch.lt, torch.eq, torch.ge, torch.logical_xor)[n % 4](x, other),
    "where": lambda x, other, n: torch.where(other > 0, x, n % 3),
    "bits": lambda x, other, n: small((x.int() << n % 3) ^ other.int()),
    "unsqueeze": lambda x, other, n: x.unsqueeze(n % (x.dim() + 1)),
    "expand": lambda x, other, n: x.expand(2, *x.shape),
    "flatten": lambda x, other, n: x.flatten(n % max(x.dim(), 1)),
    "stack": lambda x, other, n: torch.stack([x, other.expand_as(x)], n % (x.dim() + 1)),
    "move": along(lambda x, other, n, d: x.movedim(d, n // 4 % x.dim())),
    "slice": along(lambda x, other, n, d: x[(slice(None),) * d + (slice(n % 3, None, n // 8 + 1),)]),
    "select": along(lambda x, other, n, d: x.select(d, -1)),
    "flip": along(lambda x, other, n, d: x.flip(d).roll(n, d)),
    "pad": along(lambda x, other, n, d: F.pad(x, (n % 2, 2) * min(d + 1, 3), value=n % 2)),
    "take": along(lambda x, other, n, d: x.index_select(d, indices(x, d, n))),
    "gather": along(lambda x, other, n, d: x.gather(d, other.expand_as(x).long() % x.shape[d])),
    "scatter": along(lambda x, other, n, d: small(x.float().scatter_add(d, x.long() % x.shape[d], x.float()))),
    "fill": along(lambda x, other, n, d: x.index_fill(d, indices(x, d, n, 2), 1)),
    "sum": along(lambda x, other, n, d: small(x.sum(d, keepdim=n > 11, dtype=torch.float32 if n % 2 else torch.int64))),
    "max": along(lambda x, other, n, d: small((x.max, x.min)[n % 2](d)[n // 12])),
    "any": along(lambda x, other, n, d: (x.any, x.all)[n % 2](d)),
    "cumsum": along(lambda x, other, n, d: small(x.cumsum(d, dtype=torch.int64))),
    "sort": along(lambda x, other, n, d: small(x.sort(dim=d, descending=n > 11, stable=True)[n % 2])),
    "triangle": lambda x, other, n: x.tril(n % 3 - 1) if x.dim() > 1 else x,
    "product": lambda x, other, n: small(x.float() @ x.float().mT) if x.dim() > 1 else x,
}


def broadcasts_to(other, x):
    return other.dim() <= x.dim() and all(a in (1, b) for a, b in zip(other.shape[::-1], x.shape[::-1], strict=False))


def program_of(steps):
    def function(x):
        values = [x]
        for name, number in steps:
            other = next(value for value in values if broadcasts_to(value, values[-1]))
            if (value := STEPS[name](values[-1], other, number)).dim() <= 8 and value.numel() < 2**16:
                values.append(value)
        return values[-1].clone(), values[len(values) // 2].clone()

    return function


PROGRAMS = given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 23)), min_size=5, max_size=12),
    st.one_of(
        st.lists(st.sampled_from([1, 2, 7, 31, 33, 65]), max_size=2),
        st.lists(st.sampled_from([1, 2, 3, 5, 33]), min_size=3, max_size=4).filter(lambda x: x.count(33) < 3),
        st.lists(st.sampled_from([1, 2, 3]), min_size=5, max_size=8),
        st.lists(st.sampled_from([0, 3]), min_size=1, max_size=3),
    ),
    st.sampled_from(DTYPES),
)


def check_program(steps, shape, dtype):
    x = torch.randint(-3, 4, shape[::-1], generator=torch.Generator().manual_seed(0)).to(dtype)
    check(program_of(steps), x.permute(*reversed(range(x.dim()))) if shape else x, tolerance=EXACT)


@settings(max_examples=12)
@PROGRAMS
def test_random_programs(steps, shape, dtype):
    check_program(steps, shape, dtype)


@pytest.mark.slow
@settings(max_examples=300)
@PROGRAMS
def test_more_random_programs(steps, shape, dtype):
    check_program(steps, shape, dtype)
