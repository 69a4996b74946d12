"""Collects the CPU functions into a stand-in for the `ttnn` module."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

import torch

from ttc.semantics.tensor import CONSTANTS, POISON, Config, Tensor, require

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
_CONFIGS: tuple[str, ...] = (
    "WormholeComputeKernelConfig",
    "Conv2dConfig",
    "SDPAProgramConfig",
    "UnaryWithParam",
    "CoreGrid",
)
_CONFIGS += ("ShardTensorToMesh", "ConcatMeshToTensor")
_PLACEMENT = ("memory_config", "core_grid")  # They change no value.


def _on_chip(value: Any, chip: int) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_on_chip(item, chip) for item in value)
    return value.on_chip(chip) if isinstance(value, Tensor) else value


def _on_each_chip(function: Callable[..., Any], chips: int, args: Any, kwargs: dict[str, Any]) -> Any:
    first, *others = (
        function(*_on_chip(args, chip), **{key: _on_chip(value, chip) for key, value in kwargs.items()})
        for chip in range(chips)
    )
    for result, *twins in zip(*(_leaves([made]) for made in (first, *others)), strict=True):
        result.others = tuple(twin.data for twin in twins)
    return first


def models(path: str, *, sees_mesh: bool = False) -> Callable[[Function], Function]:
    """Register the CPU version of the function at `path` under `ttnn`. Unless it `sees_mesh`, it is for one chip."""

    def register(function: Function) -> Function:
        def compute(*args: Any, **kwargs: Any) -> Any:
            kwargs = {key: value for key, value in kwargs.items() if key not in _PLACEMENT}
            tensors = [leaf for leaf in _leaves((*args, *kwargs.values())) if isinstance(leaf, Tensor)]
            chips = max([x.chips for x in tensors] + [getattr(kwargs.get("device"), "get_num_devices", int)()])
            differs = not sees_mesh and any(x.others for x in tensors)
            results = _on_each_chip(function, chips, args, kwargs) if differs else function(*args, **kwargs)
            for result in _leaves([results]) if chips > 1 and path != "get_device_tensors" else ():
                if isinstance(result, Tensor):
                    result.chips = chips
            return results

        FUNCTIONS[path] = compute
        return function

    return register


def _leaves(value: Any) -> Iterator[Any]:
    for item in value:
        yield from _leaves(item) if isinstance(item, tuple | list) else (item,)


def _call(path: str, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = list(_leaves((*args, *kwargs.values())))
    if path != "from_torch" and any(isinstance(leaf, torch.Tensor) for leaf in given):
        raise TypeError(f"ttnn.{path} needs ttnn tensors, but got a torch tensor; upload it with ttnn.from_torch")
    tensors = [leaf for leaf in given if isinstance(leaf, Tensor)]
    require(all(x.real is None or x.real.is_allocated() for x in tensors), f"ttnn.{path} got a deallocated tensor")
    result = run(*args, **kwargs)
    if path != "fill_implicit_tile_padding":  # Many kernels overwrite their operands' padding.
        for x in tensors:
            x.buffer.padding = POISON
    return result


def _config(path: str, /, *args: Any, **fields: Any) -> Config:
    return Config(path, fields, args)


def make_ttnn(functions: dict[str, Callable[..., Any]] = FUNCTIONS) -> Any:
    members: dict[str, Any] = {constant.path: constant for constant in CONSTANTS}
    members |= {path: partial(_config, path) for path in _CONFIGS}
    members |= {path: partial(_call, path, function) for path, function in functions.items()}
    module = SimpleNamespace()
    for path, member in members.items():
        group, _, name = path.rpartition(".")
        setattr(vars(module).setdefault(group, SimpleNamespace()) if group else module, name, member)
    return module
