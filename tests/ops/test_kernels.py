"""Shapes at which ttnn picks kernels that whole models need, and no other op test builds. See tests/confirmed.py."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, EXACT, MATRIX_UNIT, check

DTYPES = [torch.float32, torch.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_permute_of_whole_tiles(dtype):
    check(lambda x: x.neg().permute(2, 0, 1, 3, 4).abs(), torch.randn(2, 3, 4, 5, 3, dtype=dtype), tolerance=EXACT)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(1, 380, 3000), (222, 224, 32), (1, 32, 1024)], ids=["wide", "tall", "flat"])
def test_many_tiles_to_rows_and_back(shape, dtype):
    check(lambda x: F.pad(x.neg(), (0, 0, 0, 0, 1, 0)).abs(), torch.randn(shape, dtype=dtype), tolerance=EXACT)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, MATRIX_UNIT), (torch.bfloat16, BFLOAT16)], ids=str)
def test_squeeze_and_excitation(dtype, tolerance):
    layers = nn.Sequential(nn.Conv2d(96, 32, 1), nn.SiLU(), nn.Conv2d(32, 120, 1), nn.Hardsigmoid()).to(dtype)
    check(layers, torch.randn(1, 96, 1, 1, dtype=dtype), tolerance=tolerance)
    image = torch.randn(1, 1, 3136, 16, dtype=dtype) + 1
    check(lambda x: x.mean(-2, keepdim=True), image, tolerance=tolerance)


def test_rotary_embedding_of_heads_of_one_tile():
    def f(x, cos, sin):
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    check(f, torch.randn(2, 3, 40, 32).bfloat16(), *torch.randn(2, 1, 1, 40, 32).bfloat16().clone())


@pytest.mark.parametrize("dtype", [*DTYPES, torch.int32], ids=str)
def test_a_slice_with_steps_of_rank_five(dtype):
    check(lambda x: x.neg()[::2, :, :, 1::2].abs(), (100 * torch.randn(3, 2, 3, 5, 3)).to(dtype), tolerance=EXACT)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, MATRIX_UNIT), (torch.bfloat16, BFLOAT16)], ids=str)
def test_rows_that_no_core_can_hold(dtype, tolerance):
    x = 3 * torch.randn(3, 9001, dtype=dtype)
    check(lambda x: (x.softmax(-1), F.layer_norm(x, (9001,)), F.rms_norm(x, (9001,))), x, tolerance=tolerance)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.int32], ids=str)
@pytest.mark.parametrize("opt_level", [1, 2], ids=["dram", "l1"])
def test_a_repeat_of_whole_tiles(dtype, opt_level):
    x = (100 * torch.randn(1, 1, 2, 1)).to(dtype)
    check(lambda x: x.neg().repeat(2, 1, 1, 1).abs(), x, tolerance=EXACT, opt_level=opt_level)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_repeat_of_a_cache_over_its_heads(dtype):
    x = torch.randn(1, 1, 160, 32, dtype=dtype)
    check(lambda x: x.neg()[:, :, None].expand(1, 1, 2, 160, 32).reshape(1, 2, 160, 32).abs(), x, tolerance=EXACT)


@pytest.mark.parametrize("length", [2100, 4200])
def test_a_sort_of_a_row_that_cores_share(length):
    check(lambda x: tuple(x.sort(stable=True)), torch.randn(1, length).round(decimals=2), tolerance=EXACT)
