import pytest
import torch
import torch.nn.functional as F

import ttc
from tests.harness import EXACT, check, compiled

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)


def numbers(*shape, dtype=torch.float32):
    return (torch.rand(shape) * 4 + 1).to(dtype)


@DTYPES
def test_scatter_into_a_corner(dtype):
    def f(x, index, source):
        return x.scatter(1, index, source), x.scatter(1, index, 7), x.scatter_add(0, index % 5, source)

    index = torch.stack([torch.randperm(37)[:9] for _ in range(3)])
    check(f, numbers(5, 37, dtype=dtype), index, numbers(4, 11, dtype=dtype))


@pytest.mark.parametrize("how", ["sum", "prod", "mean", "amax", "amin"])
def test_scatter_reduce(how):
    def f(x, index, source):
        return [x.scatter_reduce(1, index, source, how, include_self=own) for own in (True, False)]

    check(f, numbers(3, 7), torch.randint(6, (3, 9)), numbers(3, 9))


def test_repeated_indices_accumulate():
    def f(x, i, j, rows):
        return x.index_add(0, i, rows), x.index_put((i, j), rows[:, 0], accumulate=True)

    check(f, numbers(5, 37), torch.tensor([4, 0, 4, 4]), torch.tensor([-1, 2, 36, 3]), numbers(4, 37))


def test_masked_scatter():
    check(torch.masked_scatter, numbers(3, 37), torch.rand(37) > 0.5, numbers(120), tolerance=EXACT)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    def f(table, index, offsets):
        return F.embedding_bag(index, table, offsets, mode=mode, padding_idx=2)

    check(f, torch.randn(9, 37), torch.tensor([1, 2, 8, 2, 0, 1, 5]), torch.tensor([0, 3, 3, 4]))


def test_views_by_strides():
    def f(x):
        views = x.as_strided((3, 4), (2, 7), 5), x.T.as_strided((6,), (3,)), x.diagonal(2), x.unfold(1, 4, 3)
        return [view + 0 for view in views], x.diagonal_scatter(x[0, :4], -1), x.roll((2, -3), (0, 1))

    check(f, numbers(5, 37), tolerance=EXACT)
    check(lambda x, y: x.as_strided_scatter(y, (2, 3), (1, 9), 4), numbers(5, 7), numbers(2, 3), tolerance=EXACT)


def test_empty_operands():
    def f(x, none, index):
        return none.sum(1), none @ none.T, x.index_add(1, index, none)

    check(f, numbers(3, 4), numbers(3, 0), torch.zeros(0, dtype=torch.long), tolerance=EXACT)


def test_an_offset_into_the_storage_is_not_taken_for_another():
    run, x = compiled(lambda x: x.as_strided((2,), (1,), 3) + 0), torch.arange(9.0)
    assert run(x[:6]).tolist() == [3, 4]
    with pytest.raises(ttc.TtcError, match="Pass a clone"):
        run(x[2:8])


def test_rows_written_through_a_mask():
    def f(x, mask, rows):
        return x.index_put((mask,), rows), x.index_put((mask,), rows[0], accumulate=True)

    check(f, numbers(4, 37), torch.tensor([True, False, False, True]), numbers(2, 37))


def test_a_module_of_embedding_bags():
    check(torch.nn.EmbeddingBag(9, 37, mode="max"), torch.randint(9, (3, 5)), tolerance=EXACT)
