"""Special functions, to the precision of float32. ttnn has kernels for some, but not that accurate or that general.

Each is brought into a form that is smooth over a range. There it is a polynomial through some of the values that
PyTorch's own function has in float64, so no table of coefficients is needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, special

from ttc.capture.decompositions.table import Function, decomposes, in_float32

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30)  # The second, the fourth and so on.
_SUMMED = 6  # How many terms of a series are summed before its asymptotic form takes over.
_PI = (3.140625, 9.67502593994140625e-4, math.pi - 3.140625 - 9.67502593994140625e-4)  # The first two have few bits.
_LARGEST_ORDER = 30  # Of a derivative, so that its factorial fits float32.


class _Fit:
    """The polynomial that equals `function` at the Chebyshev points between `low` and `high`."""

    def __init__(self, function: Callable[[Tensor], Tensor], low: float, high: float, terms: int) -> None:
        self._middle, self._scale = (low + high) / 2, 2 / (high - low)
        powers = torch.arange(terms, dtype=torch.float64, device="cpu")
        points = ((powers + 0.5) * math.pi / terms).cos()
        values = function(points / self._scale + self._middle)
        self._coefficients: list[float] = torch.linalg.solve(points[:, None] ** powers, values).tolist()

    def __call__(self, x: Tensor) -> Tensor:
        x = (x - self._middle) * self._scale
        *lower, second, highest = self._coefficients
        total = x * highest + second
        for coefficient in reversed(lower):
            total = total * x + coefficient
        return total


def _special(*names: str) -> Callable[[Function], Function]:
    """Register a formula. It would not do for float64, which is left to PyTorch."""

    def register(function: Function) -> Function:
        @decomposes(*names)
        def rule(*args: Any) -> Any:
            is_wide = any(torch.is_tensor(x) and x.dtype == torch.float64 for x in args)
            return NotImplemented if is_wide else in_float32(function)(*args)

        return function

    return register


def _zeta(s: Any, q: Tensor) -> Tensor:
    """The sum of (q + k) ** -s for a positive `q`: its first terms, and the rest by the Euler-Maclaurin formula."""
    end = q + _SUMMED
    term = end ** (1 - s)
    total: Tensor = term * (1 / (s - 1) + 0.5 / end)
    term = term / end * s / end
    for position, number in enumerate(_BERNOULLI, start=1):
        total = total + term * (number / math.factorial(2 * position))
        term = term * (s + 2 * position - 1) / end * (s + 2 * position) / end
    for k in reversed(range(_SUMMED)):
        total = total + (q + k) ** -s
    return total


def _zeta_of_whole_order(s: Any, q: Tensor) -> Tensor:
    """For a negative `q`, the terms below zero are those of a sum upwards from their smallest magnitude."""
    first_positive = torch.where(q > 0, q, q - q.floor())
    above, below, beyond = _zeta(s, torch.stack([first_positive, (q.ceil() - q).abs(), 1 + q.abs()]))
    mirrored = above + (1 - 2 * (s % 2)) * (below - beyond)
    return torch.where(q > 0, above, torch.where(q == q.floor(), math.inf, mirrored))


@_special("special_zeta", "special_zeta.other_scalar", "special_zeta.self_scalar")
def zeta(s: Any, q: Any) -> Tensor:
    s, q = torch.broadcast_tensors(*(x if torch.is_tensor(x) else torch.full((), float(x)) for x in (s, q)))
    is_undefined = (s < 1) | ((q < 0) & (q != q.floor()) & (s != s.floor()))
    return torch.where(s == 1, math.inf, torch.where(is_undefined, math.nan, _zeta_of_whole_order(s, q)))


@_special("digamma")
def digamma(x: Tensor) -> Tensor:
    positive = torch.where(x < 0, 1 - x, x)
    end = positive + _SUMMED
    total = end.log() - 0.5 / end
    for position, number in enumerate(_BERNOULLI[:3], start=1):
        total = total - number / (2 * position) * (1 / (end * end)) ** position
    for k in range(_SUMMED):
        total = total - 1 / (positive + k)
    offset = x - x.round()
    mirrored = torch.where(offset == 0, math.nan, total - math.pi / (math.pi * offset).tan())
    return torch.where(x == 0, -torch.full((), math.inf).copysign(x), torch.where(x < 0, mirrored, total))


def _trigamma(x: Tensor) -> Tensor:
    """PyTorch takes the sine of the rounded product with pi, and so has finite values at the negative poles."""
    angle = x * math.pi
    for part in _PI:
        angle = angle - x.round() * part
    total = _zeta(2, torch.where(x < 0.5, 1 - x, x))
    return torch.where(x < 0.5, (math.pi / angle.sin()) ** 2 - total, total)


@decomposes("polygamma")
def polygamma(order: int, x: Tensor) -> Any:
    def derivative(x: Tensor) -> Tensor:
        if order < 2:
            return _trigamma(x) if order else digamma(x)
        return _zeta_of_whole_order(order + 1, x) * float(-((-1) ** order) * math.factorial(order))

    return in_float32(derivative)(x) if x.dtype != torch.float64 and 0 <= order <= _LARGEST_ORDER else NotImplemented


def _scaled_erfc(t: Tensor) -> Tensor:
    return special.erfcx(2 / t - 2) / t  # type: ignore[no-any-return]


_ERFCX = _Fit(_scaled_erfc, 0, 1, 13)  # Of 2 / (2 + x).


@_special("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    t = 2 / (2 + x.abs())
    positive = t * _ERFCX(t)
    return torch.where(x < 0, 2 * (x * x).exp() - positive, positive)


@_special("erfc")
def erfc(x: Tensor) -> Tensor:
    """ttnn's erfc is 0.4% off at zero (tt-metal#54053)."""
    t = 2 / (2 + x.abs())
    tail = t * _ERFCX(t) * (-x * x).exp()
    return torch.where(x < 0, 2 - tail, tail)


def _inverse_erf_ratio(w: Tensor) -> Tensor:
    """erfinv(x) / x, where w = -log(1 - x * x)."""
    x = (-(-w).expm1()).sqrt()
    return -special.ndtri((-w).exp() / (2 + 2 * x)) / (math.sqrt(2) * x)  # type: ignore[no-any-return]


_ERFINV_CENTRE = _Fit(_inverse_erf_ratio, 0, 5, 11)
_ERFINV_TAIL = _Fit(lambda u: _inverse_erf_ratio(u**-2) * u, 0.09, 5**-0.5, 13)  # Of 1 / sqrt(w).


def _inverse_erf(x: Tensor, complement: Tensor) -> Tensor:
    """`complement` is 1 - x * x, without the digits that this would lose."""
    w = -complement.log()
    ratio = torch.where(w < 5, _ERFINV_CENTRE(w), _ERFINV_TAIL(w.rsqrt()) * w.sqrt())
    return torch.where(complement < 0, math.nan, x * torch.where(complement == 0, math.inf, ratio))


@_special("erfinv")
def erfinv(x: Tensor) -> Tensor:
    return _inverse_erf(x, (1 - x) * (1 + x))


@_special("special_ndtri")
def ndtri(p: Tensor) -> Tensor:
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 4 * p * (1 - p))


class _Bessel:
    """The Bessel functions of order 0 or 1. Up to `NEAR` they are fitted in x * x, and beyond it in 1 / x."""

    NEAR, NEAR_K = 4, 1  # K is small, so its terms would cancel sooner.

    def __init__(self, order: int) -> None:
        self.order = order
        names = ("bessel_j", "bessel_y", "modified_bessel_i", "modified_bessel_k", "scaled_modified_bessel_k")
        j, y, i, k, scaled_k = (getattr(special, f"{name}{order}") for name in names)
        scaled_i = special.i1e if order else special.i0e

        def near(function: Callable[[Tensor], Tensor], end: float, terms: int) -> _Fit:
            return _Fit(lambda square: function(square.sqrt()), 0, end**2, terms)

        def far(function: Callable[[Tensor], Tensor], start: float, terms: int) -> _Fit:
            return _Fit(lambda inverse: function(1 / inverse) / inverse.sqrt(), 0, 1 / start, terms)

        self._near_j = near(lambda x: j(x) / x**order, self.NEAR, 8)
        self._near_i = near(lambda x: i(x) / x**order, self.NEAR, 9)
        self._near_y = near(lambda x: (y(x) - 2 / math.pi * x.log() * j(x)) * x**order, self.NEAR, 9)
        self._near_k = near(lambda x: (k(x) + (-1) ** order * x.log() * i(x)) * x**order, self.NEAR_K, 6)
        self._far_cos = far(lambda x: j(x) * x.cos() + y(x) * x.sin(), self.NEAR, 7)
        self._far_sin = far(lambda x: j(x) * x.sin() - y(x) * x.cos(), self.NEAR, 7)
        self._far_i = far(scaled_i, self.NEAR, 13)
        self._far_k = far(scaled_k, self.NEAR_K, 12)

    def _odd(self, result: Tensor, x: Tensor) -> Tensor:
        return result * x if self.order else result

    def _with_pole(self, regular: Tensor, x: Tensor) -> Tensor:
        return regular / x if self.order else regular

    def _wave(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return (self._far_cos(1 / x) * cos + self._far_sin(1 / x) * sin) * x.rsqrt()

    def j(self, x: Tensor) -> Tensor:
        size = x.abs()
        far = self._odd(self._wave(size, size.cos(), size.sin()), x.sign())
        return torch.where(size <= self.NEAR, self._odd(self._near_j(x * x), x), far)

    def y(self, x: Tensor) -> Tensor:
        logarithmic = 2 / math.pi * x.log() * self._odd(self._near_j(x * x), x)
        near = self._with_pole(self._near_y(x * x), x) + logarithmic
        result = torch.where(x <= self.NEAR, near, self._wave(x, x.sin(), -x.cos()))
        return torch.where(x > 0, result, torch.where(x == 0, -math.inf, math.nan))

    def i(self, x: Tensor, *, scaled: bool) -> Tensor:
        size = x.abs()
        near, far = self._odd(self._near_i(x * x), x), self._odd(self._far_i(1 / size) * size.rsqrt(), x.sign())
        near, far = (near * (-size).exp(), far) if scaled else (near, far * size.exp())
        return torch.where(size <= self.NEAR, near, far)

    def k(self, x: Tensor, *, scaled: bool) -> Tensor:
        logarithmic = x.log() * self._odd(self._near_i(x * x), x)
        near = self._with_pole(self._near_k(x * x), x) - (-1) ** self.order * logarithmic
        far = self._far_k(1 / x) * x.rsqrt()
        near, far = (near * x.exp(), far) if scaled else (near, far * (-x).exp())
        result = torch.where(x <= self.NEAR_K, near, far)
        return torch.where(x > 0, result, torch.where(x == 0, math.inf, math.nan))


for _order in (0, 1):
    _bessel = _Bessel(_order)
    _special(f"special_bessel_j{_order}")(_bessel.j)
    _special(f"special_bessel_y{_order}")(_bessel.y)
    _special("special_i1" if _order else "i0", f"special_modified_bessel_i{_order}")(partial(_bessel.i, scaled=False))
    _special(f"special_i{_order}e")(partial(_bessel.i, scaled=True))
    _special(f"special_modified_bessel_k{_order}")(partial(_bessel.k, scaled=False))
    _special(f"special_scaled_modified_bessel_k{_order}")(partial(_bessel.k, scaled=True))


@_special("special_spherical_bessel_j0")
def spherical_bessel(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
