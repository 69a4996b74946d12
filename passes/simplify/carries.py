"""tt-simplify-carries: carry only what changes, in the form in which the body makes it.

A conversion at the end of a loop's body moves to its start, where it cancels against the one that undid it.
Likewise, a conversion that ends both branches moves behind them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ttc.dialects import control, tt
from ttc.dialects.control import Channel, ControlOp, terminator
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.edges import feed, receive


def _reversible(op: object) -> tt.TtOp | None:
    """`op`, if it is a conversion that can be undone. Casts are not: a carry's initial value may not survive one."""
    return op if isinstance(op, tt.TtOp) and op.inverse_arguments() is not None else None


def _undo(b: Builder, conversion: tt.TtOp, value: SSAValue) -> SSAValue:
    arguments = conversion.inverse_arguments()
    assert arguments is not None
    return b.copy(conversion, input=value, **arguments).result


def _converts_an_argument(value: SSAValue) -> bool:
    """Whether `value` is a block argument after nothing but conversions. Moving those would never end."""
    while conversion := _reversible(value.owner):
        value = conversion.operands[0]
    return isinstance(value, BlockArgument)


def _last_conversion(op: ControlOp, channel: Channel) -> tt.TtOp | None:
    """The conversion that ends each region that feeds the channel, if moving it saves work."""
    found = []
    for yielder, index in channel.feeds:
        if yielder is op:
            continue
        value = yielder.operands[index]
        conversion = _reversible(value.owner)
        if conversion is None or not value.has_one_use() or _converts_an_argument(value):
            return None
        found.append(conversion)
    if len({(x.name, *x.properties.items(), x.operand_types) for x in found}) > 1:
        return None
    if isinstance(op, control.WhileOp):  # The test would need a conversion of its own.
        tested, carried, _ = channel.receivers
        if tested.uses and not all(_reversible(use.operation) for use in carried.uses):
            return None
    return found[0]


def _move_conversion(op: ControlOp, channel: Channel, target: tt.Target) -> bool:
    """Move the conversion that ends the regions to the channel's receivers. Returns whether there was one."""
    if (conversion := _last_conversion(op, channel)) is None:
        return False
    b = Builder(conversion, target)
    for value in channel.receivers:
        receive(b, value, conversion.operands[0].type, lambda new: b.copy(conversion, input=new).result)
    for yielder, index in channel.feeds:
        if yielder is op:
            feed(b, (op, index), partial(_undo, b, conversion))
        elif moved := _reversible(yielder.operands[index].owner):
            yielder.operands[index] = moved.operands[0]
            Rewriter.erase_op(moved)
    return True


def _drop_idle_carries(loop: control.LoopOp) -> control.LoopOp:
    """Drop the carries that never change, and those that nothing reads. Gives the loop that is left."""
    yielder = terminator(loop.body)
    idle = set()
    for index, channel in enumerate(loop.channels()):
        if yielder.operands[index] in (loop.body.args[index], loop.carries[index]):
            for value in channel.receivers:
                value.replace_all_uses_with(loop.carries[index])
        if not any(value.uses for value in channel.receivers):
            idle.add(index)
    if not idle:
        return loop

    def kept(values: Iterable[SSAValue]) -> list[SSAValue]:
        return [value for index, value in enumerate(values) if index not in idle]

    Rewriter.replace_op(yielder, loop.yielding(kept(yielder.operands)))
    new = type(loop).call({**loop.arguments, "carries": kept(loop.carries)}, [x.type for x in kept(loop.results)])
    new.location = loop.location
    for region in loop.regions:
        for index in sorted(idle, reverse=True):
            region.block.erase_arg(region.block.args[index])
        new.add_region(loop.detach_region(region))
    results = iter(new.results)
    Rewriter.replace_op(loop, new, [None if index in idle else next(results) for index in range(len(loop.results))])
    return new


@dataclass(frozen=True)
class SimplifyCarries(ModulePass):
    """Drop the carries that never change, and give the others the form in which the body makes them."""

    name = "tt-simplify-carries"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = tt.target_of(op)
        for found in [x for x in op.walk(region_first=True) if isinstance(x, ControlOp)]:
            current = _drop_idle_carries(found) if isinstance(found, control.LoopOp) else found
            while any(_move_conversion(current, channel, target) for channel in current.channels()):
                pass
