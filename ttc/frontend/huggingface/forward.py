"""The base of what stands in for a module's `forward`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from functools import lru_cache
from types import FunctionType, MethodType
from typing import Any

import torch

from ttc.capture.private import compile_lock, tree_leaves
from ttc.frontend.backend import backend

_KEPT = 64  # Compiled functions. The latest are kept.


def _forward(module: Any, inputs: dict[str, Any]) -> Any:
    return type(module).forward(module, **inputs)


def _describe(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    return value if isinstance(value, int | float | str) else type(value)


def _in_standard_layout(value: Any) -> Any:
    """Dynamo would compile again for each stride, such as those of slices of different texts."""
    return value.clone(memory_format=torch.contiguous_format) if torch.is_tensor(value) else value


class Compiled:
    """Compiles a module's own `forward` once for each kind of call."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._function = lru_cache(_KEPT)(self._compile)

    def _compile(self, _kind: Hashable) -> Callable[..., Any]:
        # Dynamo limits how often it compiles one code object, and all models share theirs. So each kind gets a copy.
        function = FunctionType(_forward.__code__.replace(), globals())
        return torch.compile(function, backend=backend, fullgraph=True, dynamic=False, options=self._options)

    def __call__(self, module: Any, inputs: dict[str, Any], state: Hashable = None) -> Any:
        """`state` is what else shapes the graph, besides the shapes and the Python values of `inputs`."""
        given = frozenset((name, *map(_describe, tree_leaves(value))) for name, value in inputs.items())
        function = self._function((given, state, module.training, torch.is_grad_enabled()))
        with compile_lock:  # While another thread traces a cache's shape, all compiled functions run in PyTorch.
            return function(module, inputs)

    def __deepcopy__(self, memo: Any) -> Compiled:
        return Compiled(self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._options,)


class Forward:
    """Has the signature of the module's own `forward`, which generate() inspects, and passes its arguments to `run`."""

    def __init__(self, module: Any, options: dict[str, Any]) -> None:
        self.module, self.compiled = module, Compiled(options)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(MethodType(type(self.module).forward, self.module))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return type(self.module).forward(self.module, *args, **kwargs)
        if args:
            kwargs = {**self.__signature__.bind_partial(*args).arguments, **kwargs}
        return self.run({name: _in_standard_layout(value) for name, value in kwargs.items() if value is not None})

    def run(self, inputs: dict[str, Any]) -> Any:
        raise NotImplementedError
