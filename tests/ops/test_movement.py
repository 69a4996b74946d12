"""Ops that only move or select values are exact."""

import pytest
import torch
import torch.nn.functional as F

from tests.harness import BFLOAT16, EXACT, check

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool], ids=str)

MOVES = {
    "reshape": lambda x: (x.reshape(-1), x.view(15, 7), x[None, :, None].squeeze(2), x.flatten(1).clone()),
    "permute": lambda x: (x.permute(2, 0, 1).clone(), x.mT.contiguous(), x[:1].transpose(0, 1).clone()),
    "slice": lambda x: (x[1:, ::2, -3:].clone(), x[..., 2:100].clone(), x[-1].clone(), x[0, 0, 0].clone()),
    "split": lambda x: [part.clone() for part in (*x.split(3, -1), *x.unbind(), *x.split([0, 5], 1))],
    "cat": lambda x: (torch.cat([x, x[:, :2]], 1), torch.stack([x, x], -1), torch.cat([x[0, 0], x[1, 1, :0], x[2, 2]])),
    "repeat": lambda x: (x[:, :1].expand(2, -1, 4, -1).clone(), x.repeat(2, 1, 3)),
    "flip": lambda x: (x.flip(0), x.flip(-1, 1), x[0, 0].flip(0), x[0, 0, 0].flip(0)),
    "pad": lambda x: (F.pad(x, (1, 2, 0, 3, 1, 0)), F.pad(x, (-1, 2)), F.pad(x[0, 0], (3, 0))),
    "pad_that_crops_everything": lambda x: F.pad(x, (-7, 2), value=1),
    "pad_with_a_value": lambda x: F.pad(x, (2, 1, 1, 0), value=1.1 if x.is_floating_point() else 1),
    "pad_at_rank_six": lambda x: F.pad(x.expand(2, 1, 2, -1, -1, -1), (1, 1)),
    "pad_four_dimensions": lambda x: F.pad(x[None], (1, 0) * 4),
}
SELECTIONS = {
    "index_select": lambda x, i: (x.index_select(0, i[0]), x.index_select(-1, i[1]), x[0, 0].index_select(0, i[0])),
    "gather": lambda x, i: (x.gather(2, i[None]), x.gather(0, i[None]), x[0, 0].gather(0, i[0])),
    "index": lambda x, i: (x[i], x[:, i], x[i[0] - 3, i], x[i, :, i[1]], x[i, i, i]),
}


def sample(dtype):
    x = torch.randint(-(2**30), 2**30, (3, 5, 7))  # No float32 holds these.
    return x > 0 if dtype == torch.bool else x.to(dtype)


@DTYPES
@pytest.mark.parametrize("name", MOVES)
def test_move(name, dtype):
    check(MOVES[name], sample(dtype), tolerance=EXACT)


@pytest.mark.parametrize("order", [(0, 1, 3, 2), (0, 2, 1, 3), (1, 0, 2, 3), (0, 2, 3, 1), (3, 1, 2, 0)], ids=str)
def test_a_permute_keeps_all_bits_of_an_integer(order):
    def f(x):
        return x.permute(order).contiguous(), (x + 1).permute(order) - 2  # In rows, and in tiles.

    check(f, torch.randint(-(2**30), 2**30, (2, 3, 33, 40)))


@DTYPES
@pytest.mark.parametrize("name", SELECTIONS)
def test_select(name, dtype):
    check(SELECTIONS[name], sample(dtype), torch.tensor([[2, 0, 0, 1], [1, 2, 0, 2]]), tolerance=EXACT)


@pytest.mark.parametrize("shape", [(), (5,), (2, 9), (2, 3, 4)], ids=str)
def test_embedding(shape):
    check(torch.nn.Embedding(1000, 24).bfloat16(), torch.randint(257, 1000, shape), tolerance=EXACT)


def test_embedding_rounds_a_float32_table():
    check(torch.nn.Embedding(50, 32), torch.randint(50, (2, 9)), tolerance=BFLOAT16)


def test_narrow_indices():
    table = torch.randn(256, 8, dtype=torch.bfloat16)
    check(lambda i: F.embedding(i.long(), table), torch.tensor([1, 255], dtype=torch.uint8), tolerance=EXACT)


def test_cat_promotes():
    check(lambda a, x: torch.cat([a, x]), torch.arange(3), torch.randn(4), tolerance=EXACT)
