"""Compile a function and compare it with eager PyTorch."""

import subprocess
import sys
import textwrap

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import ttc

OPTIONS = {"fallback": "error", "check_stages": True}  # conftest.py adds the device and the target.

# Relative L2 errors. The matrix unit keeps about three decimal digits of a float32.
EXACT, FLOAT32, MATRIX_UNIT, BFLOAT16 = 0.0, 1e-5, 4e-3, 2e-2
# Rounding errors are about normal, so no element's is this many times what the tolerance allows them on average.
_SPREAD = 5
_NOISE = 1e-6  # A gradient below this share of the others is zero, apart from eager's own rounding.


def relative_error(got, want):
    return ((got.double() - want.double()).norm() / want.double().norm().clamp_min(1e-30)).item()


def _typical(x):
    return x.double().square().mean().sqrt()


def worst_error(got, want):
    """The largest error of one element, relative to its own size plus a typical one's."""
    errors = (got.double() - want.double()).abs() / (want.double().abs() + _typical(want)).clamp_min(1e-30)
    return errors.max().item() if errors.numel() else 0.0


def assert_close(got, want, tolerance):
    """Bounds the error of each tensor as a whole, and that of each element."""
    for a, b in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if not isinstance(b, torch.Tensor):
            assert (type(a), a) == (type(b), b)
            continue
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if not b.is_floating_point():
            assert torch.equal(a, b)
            continue
        finite = b.isfinite()  # A bfloat16 NaN becomes an infinity, so only the places can be compared.
        assert torch.equal(a.isfinite(), finite)
        assert torch.equal(a[b.isinf()], b[b.isinf()])
        whole, worst = relative_error(a[finite], b[finite]), worst_error(a[finite], b[finite])
        assert whole <= tolerance and worst <= _SPREAD * tolerance, f"{whole:.2g} in all, {worst:.2g} at worst"


def assert_gradients_close(got, want, tolerance):
    """Compares each on its own. One that cancels, as a bias's does before a batch norm, only has to be small."""
    typical = _typical(torch.cat([x.flatten() for x in want]))
    for a, b in zip(got, want, strict=True):
        if b.any() and _typical(b) < _NOISE * typical:
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            assert _typical(a) <= tolerance * typical
        else:
            assert_close(a, b, tolerance)


def compiled(function, **options):
    return torch.compile(function, backend="ttc", fullgraph=True, options=OPTIONS | options)


def program(function, *inputs, **options):
    return ttc.compile(function, inputs, **OPTIONS | options)


@torch.no_grad()
def check(function, *inputs, tolerance=None, **options):
    """Twice, so that a first call that spoils the resident weights shows."""
    torch._dynamo.reset()
    want = function(*tree_map_only(torch.Tensor, torch.clone, inputs))
    if tolerance is None:
        narrow = any(x.dtype in (torch.bfloat16, torch.float16) for x in tree_leaves((inputs, want)))
        tolerance = BFLOAT16 if narrow else FLOAT32
    run = compiled(function, **options)
    for _ in range(2):
        assert_close(run(*tree_map_only(torch.Tensor, torch.clone, inputs)), want, tolerance)


def run_python(code, **popen):
    """In a process of its own, since a process holds one kind of device."""
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, **popen)
    assert done.returncode == 0, done.stderr
    return done
