"""Adds ops for FX nodes to a block, and translates the nodes' types and literals."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch.fx import Node
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ttc.capture import stacks
from ttc.capture.imported import NotImportable
from ttc.capture.origins import Place, origin_of
from ttc.capture.shapes import Sizes, python_type
from ttc.dialects import aten, tt
from ttc.dialects.literal import Symbol
from ttc.dialects.tensors import NUMBER_TYPES, TORCH_DTYPES, torch_type

Op = TypeVar("Op", bound=Operation)

_DTYPES = {getattr(torch, name): dtype for dtype, name in TORCH_DTYPES.items()}


class Builder:
    """Each method takes the node that is being imported, for the location of its ops and for errors."""

    def __init__(self, block: Block, sizes: Sizes, caller: Place) -> None:
        self.block, self.sizes, self.caller = block, sizes, caller
        self.values: dict[Node, Any] = {}  # What each node has become: SSA values, literals, or a tuple of those.

    def add(self, node: Node, op: Op) -> Op:
        op.location = origin_of(node, self.caller).location
        self.block.add_op(op)
        return op

    def type_of(self, node: Node, example: Any) -> Attribute:
        if not isinstance(example, torch.Tensor):
            return NUMBER_TYPES[python_type(example)]
        if example.dtype == stacks.STACK:
            return tt.StackType()
        if example.dtype not in _DTYPES or example.layout != torch.strided or example.device.type != "cpu":
            kind = f"{example.dtype}, {example.layout} on {example.device}"
            raise NotImportable(node, f"ttc takes dense CPU tensors of the usual dtypes, not {kind}")
        return torch_type(self.sizes.each(example.shape), _DTYPES[example.dtype])

    def literal(self, node: Node, leaf: Any) -> Any:
        """One leaf of a node's arguments, as an op's arguments hold it."""
        leaf = self.values[leaf] if isinstance(leaf, Node) else self.sizes(leaf)
        if isinstance(leaf, torch.dtype | torch.layout | torch.memory_format):
            return Symbol(str(leaf))
        if isinstance(leaf, torch.device):
            return str(leaf)
        if leaf is None or isinstance(leaf, SSAValue | int | float | complex | str | list | tuple):
            return leaf
        raise NotImportable(node, f"the IR has no form for a {type(leaf).__name__}")

    def value(self, node: Node, given: SSAValue | float) -> SSAValue:
        """Make an SSA value of a number, for a place that takes no literal, such as a loop's carry."""
        if isinstance(given, SSAValue):
            return given
        arguments = {"function": type(given).__name__, "args": [given]}
        return self.add(node, aten.NumberOp.call(arguments, [self.type_of(node, given)])).result

    def token(self, node: Node) -> SSAValue:
        """The empty tensor by which AOTAutograd orders ops with effects."""
        return self.add(node, aten.op("empty.memory_format").call({"size": (0,)}, [torch_type((0,), "f32")])).result
