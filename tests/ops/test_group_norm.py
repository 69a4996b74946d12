"""Group norm: ttnn's kernel, the general form, and the choice between them."""

import pytest
import torch
from torch import nn

from tests.harness import BFLOAT16, MATRIX_UNIT, check, program

slow = pytest.mark.slow


def norm_of(shape, groups, dtype, affine=True):
    norm = nn.GroupNorm(groups, shape[1], affine=affine)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return norm.to(dtype)


def images(shape, dtype, mean=0.0):
    """Each image's channels have means and spreads of their own, so that a wrong grouping shows."""
    each = (*shape[:2], *[1] * (len(shape) - 2))
    return (torch.randn(shape) * (torch.rand(each) + 0.5) + torch.randn(each) + mean).to(dtype)


@pytest.mark.parametrize(
    ("shape", "groups", "affine"),
    [
        ((2, 64, 8, 8), 8, True),
        pytest.param((1, 320, 16, 16), 32, True, marks=slow, id="groups_cross_tiles"),
        pytest.param((1, 96, 32, 35), 2, False, marks=slow, id="groups_wider_than_a_tile"),
        pytest.param((3, 32, 32, 20), 1, True, marks=slow, id="one_group"),
        pytest.param((12, 256, 32), 32, True, marks=slow, id="several_images_for_a_core"),
        pytest.param((1, 64, 2, 4, 4), 32, True, marks=slow, id="volume"),
        pytest.param((1, 32, 256, 288), 4, True, marks=slow, id="several_blocks_for_a_core"),
    ],
)
def test_kernel(shape, groups, affine):
    norm, x = norm_of(shape, groups, torch.bfloat16, affine), images(shape, torch.bfloat16)
    assert program(norm, x).report.ops["group_norm"] == 1
    check(norm, x, tolerance=BFLOAT16 / 2)


@pytest.mark.parametrize(
    ("shape", "groups", "dtype"),
    [
        ((2, 40, 7, 9), 4, torch.float32),
        ((2, 64, 70), 64, torch.bfloat16),
        pytest.param((1, 64, 7, 7), 8, torch.bfloat16, marks=slow),
        pytest.param((1, 64, 8, 8), 1, torch.float32, marks=slow),
        pytest.param((2, 3, 60, 50), 3, torch.float32, marks=slow),
    ],
    ids=str,
)
def test_general_form_keeps_its_digits_with_a_large_mean(shape, groups, dtype):
    tolerance, mean = (MATRIX_UNIT, 1000.3) if dtype == torch.float32 else (BFLOAT16 / 2, 100.2)
    check(norm_of(shape, groups, dtype), images(shape, dtype, mean), tolerance=tolerance)


@slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_very_many_channels_need_no_matrix_of_all_their_pairs(dtype):
    shape = (2, 4200, 33)
    norm, x = norm_of(shape, 60, dtype), images(shape, dtype)
    assert "4200x4200" not in program(norm, x).ir("tt")
    check(norm, x, tolerance=MATRIX_UNIT if dtype == torch.float32 else BFLOAT16 / 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=slow)], ids=str)
def test_channels_stay_last_between_convolutions(dtype):
    model = nn.Sequential(nn.Conv2d(32, 64, 1), nn.GroupNorm(8, 64), nn.SiLU(), nn.Conv2d(64, 32, 3)).to(dtype)
    assert program(model, torch.randn(2, 32, 8, 8, dtype=dtype)).report.ops["permute"] == 2
