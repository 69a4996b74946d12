"""The stack on which a loop leaves its carries, for the loop that computes its gradient.

A stack is a value like any other: pushing gives a new one, and the old one stays as it was.
"""

from __future__ import annotations

from xdsl.ir import ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from ttc.dialects.call import CallOp, Parameter, require
from ttc.dialects.control import LoopOp
from ttc.dialects.effects import NO_EFFECTS, Effects
from ttc.dialects.tensors import is_torch, torch_type
from ttc.dialects.tt.types import Layout, Memory, is_ttnn, spec_of


@irdl_attr_definition
class StackType(ParametrizedAttribute, TypeAttribute):
    """Any number of tensors, of any types. Each must be popped with the type that it was pushed with."""

    name = "tt.stack"

    @property
    def dtype(self) -> str:
        return "stack"


def is_stack(value: SSAValue) -> bool:
    return isinstance(value.type, StackType)


class NewStackOp(CallOp):
    """An empty stack: `%stack = tt.new_stack() : !tt.stack`."""

    name = "tt.new_stack"

    def effects(self) -> Effects:
        return NO_EFFECTS

    def is_speculatable(self) -> bool:
        return True

    def verify_(self) -> None:
        super().verify_()
        require(self.result_types == (StackType(),), "gives a !tt.stack")


class _StackOp(CallOp):
    stack = Parameter("Value")

    def effects(self) -> Effects:
        return NO_EFFECTS

    def verify_(self) -> None:
        super().verify_()
        require(is_stack(self.stack), f"needs a !tt.stack, not {self.stack.type}")

    def verify_item(self, item: SSAValue) -> None:
        require(isinstance(self.parent_op(), LoopOp), "must stand directly in a loop")
        is_plain = is_ttnn(item) and spec_of(item).layout == Layout.TILE and spec_of(item).memory == Memory.DRAM
        require(is_plain or is_torch(item), "an item must be a torch tensor, or be in tiles and in DRAM")


class PushOp(_StackOp):
    """The stack with one more item on top: `%more = tt.push(%stack, %x) : !tt.stack`."""

    name = "tt.push"

    item = Parameter("Tensor")

    def verify_(self) -> None:
        super().verify_()
        self.verify_item(self.item)
        require(self.result_types == (StackType(),), "gives a !tt.stack")


class PopOp(_StackOp):
    """The rest of the stack, and its top item: `%rest, %x = tt.pop(%stack) : !tt.stack, tensor<4xf32>`."""

    name = "tt.pop"

    def verify_(self) -> None:
        super().verify_()
        require(len(self.results) == 2 and is_stack(self.results[0]), "gives a !tt.stack and an item")
        self.verify_item(self.results[1])


class HasItemsOp(_StackOp):
    """Whether the stack is not empty: `%again = tt.has_items(%stack) : tensor<i1>`."""

    name = "tt.has_items"

    def verify_(self) -> None:
        super().verify_()
        require(self.result_types == (torch_type((), "i1"),), "gives a tensor<i1>")


STACK_OPS = (NewStackOp, PushOp, PopOp, HasItemsOp)
