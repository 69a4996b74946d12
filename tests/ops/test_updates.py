"""Writes to a part of a tensor. All are exact."""

import pytest
import torch
from torch import tensor

import ttc
from tests.harness import EXACT, check, compiled


def assigning(index):
    def f(x, values):
        x[index] = values[index]
        return x * 1

    return f


INDICES = {
    "row": 1,
    "column from the end": (..., -2),
    "slice": (slice(None), slice(1, 3)),
    "slice at the edge": slice(2, None),
    "strided": (..., slice(1, None, 3)),
    "one index": (slice(None), tensor([-1])),
    "indices": (..., tensor([[4, 0], [-1, 2]])),
    "adjacent indices": (slice(None), tensor([1, 3]), tensor([[0], [34]])),
    "separate indices": (tensor([2, 0]), slice(None), tensor([5, -1])),
    "one element": (tensor(1), tensor([2]), tensor([3])),
    "scalar tensor": tensor(-1),
    "scalar tensors among others": (None, tensor(2), ..., tensor(7)),
    "scalar tensor after indices": (tensor([2, 0]), slice(1, None), tensor(3)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@pytest.mark.parametrize("name", INDICES)
def test_assignment(name, dtype):
    x, values = (torch.randn(2, 3, 4, 35) * 1e8).to(dtype)
    check(assigning(INDICES[name]), x.clone(), values.clone(), tolerance=EXACT)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 2, 2, 2, 2, 5)])
@pytest.mark.parametrize("index", [[3], [4, 1]])
def test_index_copy_and_fill(shape, index):
    def f(x, index, values):
        return x.index_copy(-1, index, values), x.index_fill(-1, index, 2.5), (x > 0).index_copy(-1, index, values > 0)

    check(f, torch.randn(shape), tensor(index), torch.randn(*shape[:-1], len(index)), tolerance=EXACT)


def test_a_number_where_a_mask_says():
    def f(x, rows):
        return x.index_put((x > 0,), tensor(7.0)), x.index_put((rows,), tensor(-1.0))

    check(f, torch.randn(3, 4), tensor([True, False, True]), tolerance=EXACT)


@pytest.mark.parametrize(
    "index", [lambda i: i, lambda i: i + tensor([0]), pytest.param(lambda i: i * 1 - 0, marks=pytest.mark.ttnn)]
)
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(ttc.TtcError, match="index 5 is out of range"):
        compiled(lambda x, i: x.index_copy(0, index(i), x[:1]))(torch.ones(5, 2), tensor([5]))
