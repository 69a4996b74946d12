"""The comparisons see a fault that is planted in a right result."""

import pytest
import torch

from tests.harness import BFLOAT16, assert_close, assert_gradients_close, relative_error


def test_one_wrong_element_at_the_edge_of_a_tile():
    want = torch.randn(64, 64).bfloat16()
    got = want.clone()
    got[31, 32] += 1
    assert relative_error(got, want) < BFLOAT16
    with pytest.raises(AssertionError, match="at worst"):
        assert_close(got, want, BFLOAT16)


def test_a_small_gradient_that_is_missing():
    large, small = torch.randn(64, 64), torch.randn(64) * 1e-4
    with pytest.raises(AssertionError, match="in all"):
        assert_gradients_close([large, torch.zeros(64)], [large, small], BFLOAT16)


def test_a_gradient_that_cancels_has_to_be_small():
    large, noise = torch.randn(64, 64), torch.randn(64) * 1e-8
    assert_gradients_close([large, noise * 1e4], [large, noise], BFLOAT16)
    with pytest.raises(AssertionError):
        assert_gradients_close([large, noise * 1e7], [large, noise], BFLOAT16)
