"""Special functions, the rarer statistics and the rarer distributions."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import special

import ttc
from tests.harness import EXACT, check, compiled

slow = pytest.mark.slow

BESSEL = [f"{kind}{order}" for kind in ("bessel_j", "bessel_y", "modified_bessel_k") for order in (0, 1)]
OF_ANY_NUMBER = {
    name: getattr(special, name)
    for name in (*BESSEL, "scaled_modified_bessel_k0", "i0", "i1", "i0e", "i1e", "digamma", "erfcx", "log_ndtr")
} | {f"polygamma {order}": partial(torch.polygamma, order) for order in (1, 2, 5)}


def _by_ranges(function, x):
    """Each range has its own scale, and must not hide the errors of another."""
    return function(x).unbind()


@pytest.mark.parametrize("name", [x if x == "i0" else pytest.param(x, marks=slow) for x in OF_ANY_NUMBER])
def test_functions_of_one_number(name):
    x = torch.tensor([-7.0, -1, 0, 1, 3, 4, 8, 29])[:, None] + torch.linspace(0.03, 0.97, 40)
    check(partial(_by_ranges, OF_ANY_NUMBER[name]), x)


@slow
@pytest.mark.parametrize("name", ["digamma", "polygamma 2", "bessel_y1", "modified_bessel_k0", "i1e"])
def test_poles_and_limits(name):
    check(OF_ANY_NUMBER[name], torch.tensor([0.0, -1, -4, 2, math.nan]))


@slow
def test_inverses_of_the_error_function():
    p = torch.stack([torch.linspace(0, 1, 30), torch.logspace(-36, -2, 30), 1 - torch.logspace(-7, -2, 30)])
    check(lambda p: (*_by_ranges(special.ndtri, p), *_by_ranges(torch.erfinv, 1 - p), (2 + p).erfinv()), p)


@slow
def test_zeta():
    s, q = torch.tensor([0.5, 1, 1.1, 2, 3, 7.5])[:, None], torch.tensor([-3.3, -2, 0, 0.4, 1, 2.5, 60])
    check(lambda s, q: (*special.zeta(s, q), special.zeta(3, q), special.zeta(s, 2)), s, q)


def test_float64_is_left_to_pytorch():
    with pytest.warns(ttc.FallbackWarning):
        check(lambda x: (x.erfc(), x.digamma()), torch.rand(5, dtype=torch.float64), fallback="warn", tolerance=EXACT)


@slow
@pytest.mark.parametrize("dim", [0, -1])
def test_mode_and_nanmedian(dim):
    x = torch.randint(4, (7, 9)).float()
    with_nans = torch.where(x == 0, math.nan, torch.randn(7, 9))
    check(lambda x, y: (*x.mode(dim), *y.nanmedian(dim), y.nanmedian()), x, with_nans, tolerance=EXACT)


@slow
@pytest.mark.parametrize("size", [3, 40])
def test_nonzero_static(size):
    check(lambda x: x.nonzero_static(size=size, fill_value=-2), torch.randint(2, (3, 4, 5)))


@slow
@pytest.mark.parametrize("steps", [1, 2, 51])
def test_linspace_between_tensors(steps):
    check(lambda a, b: (torch.linspace(a, b, steps), torch.linspace(2, b, steps)), torch.tensor(-3), torch.tensor(0.7))


DRAWS = {
    "cauchy": lambda x: x.clone().cauchy_(1, 2),
    "log_normal": lambda x: x.clone().log_normal_(0.5, 0.7),
    "geometric": lambda x: x.clone().geometric_(0.2),
    "rrelu": lambda x: F.rrelu(x, 0.1, 0.4, training=True),
}


@slow
@pytest.mark.parametrize("name", DRAWS)
@torch.no_grad()
def test_distributions(name):
    """The share of the draws up to each of eager's deciles."""
    x = -torch.ones(128, 128)
    got, want = (draw(x).flatten() for draw in (compiled(DRAWS[name]), DRAWS[name]))
    deciles = want.quantile(torch.arange(1, 10) / 10, interpolation="lower")[:, None]
    assert ((got <= deciles).float().mean(1) - (want <= deciles).float().mean(1)).abs().max() < 0.025
