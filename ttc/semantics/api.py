"""Collects the CPU functions into a stand-in for the `ttnn` module."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, TypeVar

import torch

from ttc.semantics.tensor import CONSTANTS, POISON, Config, Tensor, require

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # By their paths under `ttnn`.

_CONSTANTS = {constant.path: constant for constant in CONSTANTS}
_CONFIGS = (
    *("WormholeComputeKernelConfig", "Conv2dConfig", "Conv3dConfig", "SDPAProgramConfig", "UnaryWithParam", "CoreGrid"),
    *("MatmulMultiCoreReuseProgramConfig", "MatmulMultiCoreReuseMultiCastProgramConfig"),
    *("MatmulMultiCoreReuseMultiCast1DProgramConfig", "LayerNormShardedMultiCoreProgramConfig"),
    *("MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig", "SoftmaxShardedMultiCoreProgramConfig", "Shape"),
    *("MemoryConfig", "ShardSpec", "CoreRangeSet", "CoreRange", "CoreCoord", "num_cores_to_corerangeset"),
    *("create_sharded_memory_config", "ShardTensorToMesh", "ConcatMeshToTensor", "MinimalMatmulConfig"),
)
_PLACEMENT = ("memory_config", "core_grid")  # These arguments change no value,
_SEES_PLACEMENT = ("transformer.split_query_key_value_and_split_heads",)  # but for these functions.


def _leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples."""
    for item in value:
        if isinstance(item, tuple | list):
            yield from _leaves(item)
        else:
            yield item


def tensors_in(*values: Any) -> list[Tensor]:
    return [leaf for leaf in _leaves(values) if isinstance(leaf, Tensor)]


def _on_chip(value: Any, chip: int) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_on_chip(item, chip) for item in value)
    return value.on_chip(chip) if isinstance(value, Tensor) else value


def _on_each_chip(function: Callable[..., Any], chips: int, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run `function` on each chip's data. The first chip's results then carry those of the others."""
    by_chip = [
        function(*_on_chip(args, chip), **{key: _on_chip(value, chip) for key, value in kwargs.items()})
        for chip in range(chips)
    ]
    for first, *others in zip(*map(tensors_in, by_chip), strict=True):
        first.others = tuple(other.data for other in others)
    return by_chip[0]


def over_chips(
    function: Callable[..., Any], *, sees_mesh: bool = False, leaves_mesh: bool = False
) -> Callable[..., Any]:
    """`function` on a mesh of any size. Unless it `sees_mesh`, it is written for one chip.

    If it `leaves_mesh`, each of its results lies on one chip.
    """

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        tensors = tensors_in(*args, *kwargs.values())
        chips = max((x.chips for x in tensors), default=1)
        if (device := kwargs.get("device")) is not None:
            chips = max(chips, device.get_num_devices())
        if not sees_mesh and any(x.others for x in tensors):
            results = _on_each_chip(function, chips, args, kwargs)
        else:
            results = function(*args, **kwargs)
        if chips > 1 and not leaves_mesh:
            for result in tensors_in(results):
                result.chips = chips
        return results

    return wrapper


def _overwriting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function`, with its result in the buffer of its first operand."""

    @wraps(function)
    def wrapper(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(x, *args, **kwargs)
        x.buffer.written = result.data, *result.others
        x.follow_writes()
        return replace(x)

    return wrapper


def _with_outputs(function: Callable[..., Any], outputs: Sequence[str]) -> Callable[..., Any]:
    """`function`, with a keyword for each result that names a tensor to write it into."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name, None) for name in outputs]
        results = function(*args, **kwargs)
        for target, result in zip(targets, tensors_in(results), strict=True):
            if target is not None:
                result.buffer = target.buffer
                result.buffer.written = result.data, *result.others
        return results

    return wrapper


def models(
    path: str,
    *,
    sees_mesh: bool = False,
    leaves_mesh: bool = False,
    in_place: bool = False,
    outputs: Sequence[str] = (),
) -> Callable[[Function], Function]:
    """Register the CPU version of the function at `path` under `ttnn`."""

    def register(function: Function) -> Function:
        FUNCTIONS[path] = over_chips(function, sees_mesh=sees_mesh, leaves_mesh=leaves_mesh)
        if in_place:
            FUNCTIONS[path] = _overwriting(FUNCTIONS[path])
        if outputs:
            FUNCTIONS[path] = _with_outputs(FUNCTIONS[path], outputs)
        return function

    return register


def compute(path: str, /, *args: Any, **kwargs: Any) -> Any:
    """Run the CPU version of a ttnn function."""
    unseen = () if path in _SEES_PLACEMENT else _PLACEMENT
    return FUNCTIONS[path](*args, **{key: value for key, value in kwargs.items() if key not in unseen})


def _call(run: Callable[..., Any], path: str, /, *args: Any, **kwargs: Any) -> Any:
    """What every function does around its own work."""
    if path != "from_torch" and any(isinstance(leaf, torch.Tensor) for leaf in _leaves((*args, *kwargs.values()))):
        raise TypeError(f"ttnn.{path} needs ttnn tensors, but got a torch tensor; upload it with ttnn.from_torch")
    tensors = tensors_in(*args, *kwargs.values())
    require(all(x.real is None or x.real.is_allocated() for x in tensors), f"ttnn.{path} got a deallocated tensor")
    for x in tensors:
        x.follow_writes()
    result = run(path, *args, **kwargs)
    if path != "fill_implicit_tile_padding":  # Many kernels overwrite their operands' padding.
        for x in tensors:
            x.buffer.padding = POISON
    return result


def _config(path: str, /, *args: Any, **fields: Any) -> Config:
    return Config(path, fields, args)


class _Namespace:
    """`ttnn`, or a module or an enum in it. A member is made on first use, since a plug-in can add one at any time."""

    def __init__(self, run: Callable[..., Any], prefix: str = "") -> None:
        self._run, self._prefix = run, prefix

    def __getattr__(self, name: str) -> Any:
        path = self._prefix + name
        member: object
        if path in _CONSTANTS:
            member = _CONSTANTS[path]
        elif path in _CONFIGS:
            member = partial(_config, path)
        elif path in FUNCTIONS:
            member = partial(_call, self._run, path)
        elif any(known.startswith(f"{path}.") for known in (*_CONSTANTS, *FUNCTIONS)):
            member = _Namespace(self._run, f"{path}.")
        else:
            raise AttributeError(f"ttnn.{path} has no CPU semantics")
        setattr(self, name, member)
        return member


def make_ttnn(run: Callable[..., Any] = compute) -> Any:
    """A stand-in for the module `ttnn`, whose functions call `run` with their path and their arguments."""
    return _Namespace(run)
