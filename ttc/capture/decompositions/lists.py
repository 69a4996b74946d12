"""The `_foreach` ops, of which optimizers and `clip_grad_norm_` are made, as one op for each tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ttc.capture.decompositions.table import aten, decomposes

_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "pow", "lerp", "clamp_min", "clamp_max")},
    **{name: getattr(torch, name) for name in ("neg", "abs", "sign", "sqrt", "rsqrt", "reciprocal", "max")},
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": torch.linalg.vector_norm,
    "addcmul": lambda x, y, z, value=1: x + value * y * z,
    "addcdiv": lambda x, y, z, value=1: x + value * y / z,
}


def _for_each(function: Callable[..., torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    """Each list has an argument for each call, and any other argument serves them all."""
    count = len(next(x for x in args if isinstance(x, list | tuple)))
    return [function(*(x[i] if isinstance(x, list | tuple) else x for x in args), **kwargs) for i in range(count)]


for _name, _function in _FUNCTIONS.items():
    for _variant in getattr(aten, f"_foreach_{_name}").overloads():
        # The overload `Tensor` of the two with three lists has a vector of values.
        if not _variant.endswith("out") and not (_variant == "Tensor" and _name.startswith("addc")):
            decomposes(f"_foreach_{_name}.{_variant}")(partial(_for_each, _function))
