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
    """Computes the nodes that depend on no input, for one set of sizes."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._values: dict[Node, Any] = {}

    def _value(self, node: Node, depth: int = 50) -> Any:
        """Compute a node. Raise `DataDependent` if it depends on an input, a weight or a random number."""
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
        """Drop a mask that hides nothing, and turn a causal mask into `is_causal`."""
        if mask is None or causal:
            return None
        known = self._value(mask)
        if known.dtype == torch.bool:
            kept, hidden = known, ~known
        else:
            kept, hidden = known == 0, known == -math.inf
        queries, keys = (self._sizes(x.meta["val"].shape[-2]) for x in (query, key))
        if kept.all():
            return _ATTENTION, (query, key, value, None, dropout, False)
        if queries == keys and torch.where(torch.ones(keys, keys).tril() > 0, kept, hidden).all():
            return _ATTENTION, (query, key, value, None, dropout, True)
        return None

    def _index(self, x: Node, indices: list[Node | None]) -> Call | None:
        """Turn indices that name each element once, in order, into a reshape."""
        shape = self._sizes.each(x.meta["val"].shape)
        known = [None if index is None else self._value(index) for index in indices]
        if math.prod(shape) > _MOST_ELEMENTS:
            return None
        positions = torch.arange(math.prod(shape))
        with suppress(IndexError):  # The program reports a bad index, if it ever runs this op.
            chosen = aten.index.Tensor(positions.view(shape), known)
            if torch.equal(chosen.flatten(), positions):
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
