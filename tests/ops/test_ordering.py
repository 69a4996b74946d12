import math

import pytest
import torch

from tests.harness import EXACT, check

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)


@DTYPES
def test_sort_is_stable(dtype):
    x = (torch.randint(-4, 5, (3, 37)) * 40_000_001).to(dtype)
    check(lambda x: (x.sort(stable=True), x.sort(dim=0, descending=True, stable=True)), x, tolerance=EXACT)


def test_nan_sorts_last():
    x = torch.tensor([math.nan, 1, -math.inf, math.inf, -math.nan, -2, torch.finfo().max])
    check(lambda x: (x.sort(), x.sort(descending=True), x.median()), x, tolerance=EXACT)


def test_selection_by_rank():
    def f(x):
        return x.topk(3), x.topk(2, 0, largest=False), x.kthvalue(4), x.median(1), x[0, 0].topk(1)

    check(f, torch.randn(5, 70), tolerance=EXACT)


@DTYPES
def test_running_results(dtype):
    def f(x):
        return x.cumsum(-1), x.cumsum(0), x[:, :5].cumprod(1), x[:, :5].prod(), x.prod(0), x.cummax(1), x.cummin(0)

    check(f, (torch.rand(3, 37) * 2 + 1).to(dtype))


def test_running_sums_at_any_rank():
    check(lambda x: (x.cumsum(1), x.logcumsumexp(-1), (x > 0).flatten().cumsum(0)), torch.randn(2, 3, 1, 2, 2, 1, 5))


@DTYPES
def test_minimum_with_its_index(dtype):
    check(lambda x: (x.min(1), x.argmin(0), x.argmin()), torch.randint(-3, 4, (5, 37)).to(dtype), tolerance=EXACT)


def test_a_nan_of_either_sign_is_each_extreme():
    x = torch.tensor([[1, math.nan, -2], [1, -math.nan, -2], [1, 3, -2]])
    check(lambda x: (x.amin(1), x.amax(1), x.argmin(1)), x, tolerance=EXACT)


def test_searching():
    def f(bounds, x):
        return torch.searchsorted(bounds, x), torch.bucketize(x, bounds[0], right=True)

    check(f, torch.randint(9, (2, 11)).sort().values, torch.randint(-1, 11, (2, 37)))


def test_a_nan_in_a_bfloat16_input_is_found():
    def f(x):
        return x.T.isnan(), x != x, x.nan_to_num(0, 1, 2), x.nansum(1), torch.where(x == 7, 0, x).argmin(1), x.argmax(1)

    check(f, torch.tensor([[1, math.nan, -2], [1, -math.nan, math.inf], [1, 3, -2]]).bfloat16())
