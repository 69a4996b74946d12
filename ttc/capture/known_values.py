"""Simplifies the ops whose mask or indices the shapes alone decide. The passes cannot, since they know no values."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ttc.capture.private import OpOverload
from ttc.capture.shapes import DataDependent, Sizes, is_symbolic
from ttc.capture.storage import is_random
from ttc.passes.aten_to_tt.lowering import PLUGIN_LOWERINGS

aten = torch.ops.aten

_ATTENTION = aten.scaled_dot_product_attention.default
_MOST_ELEMENTS = 2**20

Call = tuple[Any, tuple[Any, ...]]


class KnownValues:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._values: dict[Node, Any] = {}

    def _value(self, node: Node, depth: int = 50) -> Any:
        """Raises `DataDependent` if it depends on a tensor that is given, or on chance."""
        if is_symbolic(example := node.meta.get("val")):
            return self._sizes(example)
        if node not in self._values:
            target = node.target
            is_aten = isinstance(target, OpOverload) and target.namespace == "aten"
            if not depth or not is_aten or is_random(target):
                raise DataDependent
            args, kwargs = map_arg((node.args, node.kwargs), lambda arg: self._value(arg, depth - 1))
            self._values[node] = target(*args, **kwargs)  # type: ignore[operator]
        return self._values[node]

    def _attention(
        self, query: Node, key: Node, value: Node, mask: Any = None, dropout: float = 0.0, causal: bool = False
    ) -> Call | None:
        """A mask may hide nothing, or be causal."""
        if mask is None or causal:
            return None
        known = self._value(mask)
        kept, hidden = (known, ~known) if known.dtype == torch.bool else (known == 0, known == -math.inf)
        queries, keys = (self._sizes(x.meta["val"].shape[-2]) for x in (query, key))
        if kept.all() or (queries == keys and torch.where(torch.ones(keys, keys).tril() > 0, kept, hidden).all()):
            return _ATTENTION, (query, key, value, None, dropout, not kept.all())
        return None

    def _index(self, x: Node, indices: list[Node | None]) -> Call | None:
        """Indices may name each element once, in order."""
        shape, known = self._sizes.each(x.meta["val"].shape), [index and self._value(index) for index in indices]
        if math.prod(shape) > _MOST_ELEMENTS:
            return None
        positions = torch.arange(math.prod(shape))
        with suppress(IndexError):  # It is the program's to report, if it gets there.
            if torch.equal((chosen := aten.index.Tensor(positions.view(shape), known)).flatten(), positions):
                return aten.reshape.default, (x, tuple(chosen.shape))
        return None

    def simplify(self, node: Node) -> Call:
        """The op and the positional arguments to import for a node: simpler ones, or else its own."""
        rules: dict[Any, Callable[..., Call | None]] = {_ATTENTION: self._attention, aten.index.Tensor: self._index}
        if node.target in rules and str(node.target) not in PLUGIN_LOWERINGS:
            with suppress(DataDependent):
                if simpler := rules[node.target](*node.args):
                    return simpler
        return node.target, node.args
