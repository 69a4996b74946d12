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


def relative_error(got, want):
    return ((got.double() - want.double()).norm() / want.double().norm().clamp_min(1e-30)).item()


def assert_close(got, want, tolerance):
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
        assert relative_error(a[finite], b[finite]) <= tolerance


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
