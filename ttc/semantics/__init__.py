"""What each ttnn call computes, on the CPU.

This models ttnn and not PyTorch: its defaults, dtypes and rounding, and its faults. The sources are ttnn's
kernels, its golden functions and Tenstorrent's simulator. Nothing here knows the IR. A call whose result is
not known from those sources is refused.
"""

from ttc.semantics import (  # noqa: F401 - they register.
    activation,
    attention,
    decode,
    elementwise,
    group_norm,
    loss,
    matmul,
    mesh,
    movement,
    normalization,
    optimizers,
    reduction,
    sampling,
    storage,
    ternary,
    window,
)
from ttc.semantics.api import FUNCTIONS, compute, make_ttnn
from ttc.semantics.tensor import Config, Constant, Tensor

__all__ = ["FUNCTIONS", "Config", "Constant", "Tensor", "compute", "make_ttnn"]
