"""Changes the type of a value where it enters or leaves a region or a function."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ttc.dialects.control import Feed
from ttc.passes.rewrite.builder import Builder


def feed(b: Builder, place: Feed, convert: Callable[[SSAValue], SSAValue]) -> None:
    """Replace an operand by what `convert` makes of it, with the new ops just before its user."""
    op, index = place
    op.operands[index] = convert(op.operands[index])
    Rewriter.insert_op(b.take(), InsertPoint.before(op))


def receive(b: Builder, value: SSAValue, new_type: Attribute, convert: Callable[[SSAValue], SSAValue]) -> None:
    """Give a block argument or a result a new type. `convert` turns it back into the old type, for its users."""
    users = [(use.operation, use.index) for use in value.uses]
    value = Rewriter.replace_value_with_new_type(value, new_type)
    if not users:
        return
    converted, owner = convert(value), value.owner
    assert isinstance(owner, Block | Operation)
    Rewriter.insert_op(b.take(), InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner))
    for op, index in users:
        op.operands[index] = converted
