"""A selection such as `x[mask]`, held with a row for every place of the mask. Rows that it leaves out hold anything."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.fx.node import map_arg

from ttc.capture.editor import Editor, example
from ttc.capture.private import assert_async
from ttc.capture.shapes import is_symbolic
from ttc.capture.storage import is_random

aten = torch.ops.aten


def _larger(x: Any, y: Any) -> Tensor:
    return torch.clamp_min(x, y) if torch.is_tensor(x) else torch.clamp_min(y, x)


# What computes each function of numbers, where one of them has become a tensor.
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC: dict[Any, Any] = {getattr(operator, name): getattr(operator, name) for name in _OPERATORS}
_ARITHMETIC |= {torch.sym_max: _larger, torch.sym_float: Tensor.float}


class NeedsCompactRows(Exception):
    """The op would give another result with the rows that the mask leaves out."""


def require(condition: object) -> None:
    if not condition:
        raise NeedsCompactRows


@dataclass(frozen=True)
class Rows:
    """`node` has one entry along `dim` for each element of `mask`."""

    node: Node
    dim: int
    mask: Node


def along(mask: Tensor, x: Tensor, dim: int) -> Tensor:
    """The mask, in a shape that broadcasts to the rows of `x`."""
    return mask.reshape([-1] + [1] * (x.dim() - 1 - dim))


def check_count(mask: Tensor, count: int) -> None:
    assert_async(mask.sum() == count, "the mask must select a place for each value")


def _spread(x: Tensor, dim: int, mask: Tensor) -> Tensor:
    """Put the rows of `x`, in order, at the places that the mask selects."""
    ranks = mask.reshape(-1).cumsum(0) - 1
    return x.index_select(dim, ranks.clamp(0, x.shape[dim] - 1))


class Selections(Editor):
    """What is known of one graph's selections, while their nodes are visited in order."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.rows: dict[Node, Rows] = {}
        self.masks: dict[Any, Node] = {}  # By the symbol that PyTorch has for the count of selected places.
        self.bounds: dict[Node, Any] = {}  # The most that PyTorch expects of a mask, where that is not its size.
        self._first: dict[Node, Node] = {}
        seen: dict[Any, Node] = {}
        for node in self.graph.nodes:
            if node.op == "call_function" and not is_random(node.target):
                call = node.target, repr(map_arg((node.args, node.kwargs), self.first_equal))
                self._first[node] = seen.setdefault(call, node)

    def first_equal(self, node: Node) -> Node:
        """The first node that computes the same. A model may spell its mask twice, as in `y[x > 0] = f(x[x > 0])`."""
        return self._first.get(node, node)

    def start(self, full: Node, dim: int, mask: Node) -> Rows:
        """Begin a selection. PyTorch may have inferred its size from a later op, and then no longer checks it."""
        count, mask = example(self.place).shape[dim], self.first_equal(mask)
        if free_unbacked_symbols(count):
            self.masks.setdefault(count.node.expr, mask)
        else:
            require(not statically_known_true(count <= 1))  # It would broadcast.
        return Rows(full, dim, mask)

    def counts(self, node: Any) -> bool:
        """Whether an argument is a number that depends on how much a mask selects."""
        return is_symbolic(example(node)) and not self.masks.keys().isdisjoint(free_unbacked_symbols(example(node)))

    def mask_counted_by(self, size: Any) -> Node:
        require(is_symbolic(size) and size.node.expr in self.masks)
        return self.masks[size.node.expr]

    def as_tensor(self, number: Any) -> Any:
        """A number that `counts`, computed from the mask."""
        if not self.counts(number):
            return number
        if example(number).node.expr in self.masks:
            return self.trace(torch.sum, self.mask_counted_by(example(number)))
        if number.target is aten.sym_numel.default and (rows := self.rows.get(number.args[0])):
            return self.trace(lambda x, mask: mask.sum() * (x.numel() // mask.numel()), rows.node, rows.mask)
        require(number.target in _ARITHMETIC)
        return self.trace(_ARITHMETIC[number.target], *map(self.as_tensor, number.args))

    def of(self, node: Any) -> Rows:
        require(isinstance(node, Node) and node in self.rows)
        return self.rows[node]

    def matching(self, operand: Any, dim: int, mask: Node) -> Any:
        """An operand that meets the rows of `mask` in dimension `dim`, counted from the end."""
        if not torch.is_tensor(value := example(operand)):
            return self.as_tensor(operand)
        if rows := self.rows.get(operand):
            require(rows.mask is mask and rows.dim == value.dim() + dim)
            return rows.node
        if value.dim() < -dim or statically_known_true(value.shape[dim] == 1):
            return operand
        require(not free_unbacked_symbols(value.shape[dim]))
        if mask in self.masks.values():  # Nothing else compares the two counts.
            self.trace(lambda x, mask: check_count(mask, x.shape[dim]), operand, mask)
        return self.trace(_spread, operand, dim, mask)

    def filled(self, rows: Rows, value: float) -> Rows:
        """The same selection, with `value` in the other rows."""

        def fill(x: Tensor, mask: Tensor) -> Tensor:
            return torch.where(along(mask, x, rows.dim), x, x.new_full((), value))

        return replace(rows, node=self.trace(fill, rows.node, rows.mask))

    def repeat(self, changes: dict[Node, Node] | None = None) -> Node:
        """The current op again, of all the rows. `changes` has other nodes for some operands."""

        def operand(node: Node) -> Node:
            require(not self.counts(node))
            return (changes or {}).get(node) or (self.rows[node].node if node in self.rows else node)

        args, kwargs = map_arg((self.place.args, self.place.kwargs), operand)
        return self.call(self.place.target, *args, **kwargs)
