"""The emulated device's `ttnn`: the real one validates and allocates each call, and the CPU computes it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import torch

from ttc.semantics import FUNCTIONS, Config, Constant, Tensor, make_ttnn
from ttc.semantics.window import Prepared

_SHAPE_IS_TTNNS_CHOICE = ("max_pool2d", "avg_pool2d")  # [N, H, W, C] when it works in slices.


def _to_real(ttnn: Any, value: Any) -> Any:
    match value:
        case Tensor():
            return value.real
        case Constant():
            return attrgetter(value.path)(ttnn)
        case Config():
            return getattr(ttnn, value.path)(*_to_real(ttnn, value.args), **_to_real(ttnn, value.fields))
        case dict():
            return {key: _to_real(ttnn, item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_to_real(ttnn, item) for item in value)
    return value


def _pair_up(ttnn: Any, path: str, model: Tensor, real: Any) -> None:
    """Give `model` its real twin, which it must resemble."""
    model.real = real
    if isinstance(model, Prepared):
        return
    if path in _SHAPE_IS_TTNNS_CHOICE and real.logical_volume() == model.data.numel():
        model.data = model.data.reshape(tuple(real.shape))
    expected = (model.shape, *_to_real(ttnn, (model.dtype, model.layout)), model.on_device)
    if (found := (tuple(real.shape), real.dtype, real.layout, ttnn.is_tensor_storage_on_device(real))) != expected:
        raise RuntimeError(f"ttnn.{path} gives {found}, but ttc expects {expected}")


def _call(ttnn: Any, path: str, compute: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    real = attrgetter(path)(ttnn)(*_to_real(ttnn, args), **_to_real(ttnn, kwargs))
    result = compute(*args, **kwargs)
    if isinstance(result, torch.Tensor):
        if (result.shape, result.dtype) != (real.shape, real.dtype):
            raise RuntimeError(f"ttnn.{path} gives {real.dtype} {list(real.shape)}, which ttc does not expect")
    elif isinstance(result, tuple):
        for model, twin in zip(result, real, strict=True):
            _pair_up(ttnn, path, model, twin)
    elif result is not None:
        _pair_up(ttnn, path, result, real)
    return result


def emulate(ttnn: Any) -> Any:
    return make_ttnn({path: partial(_call, ttnn, path, compute) for path, compute in FUNCTIONS.items()})
