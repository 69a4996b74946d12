"""Loops and branches, and the arguments and results of a function that stay on the device.

Conversion takes two steps, around that of the other ops. What a region or a function receives becomes a ttnn tensor
with a download, which the lowerings see through. Afterwards, what is fed to it is uploaded, which sees through theirs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ttc.dialects import aten, control, tt
from ttc.dialects.control import Channel, ControlOp, Feed, terminator
from ttc.dialects.module import ON_DEVICE, argument_attribute, functions
from ttc.dialects.tensors import Shape, dtype_of, is_torch, shape_of
from ttc.passes.aten_to_tt.transfers import Transfers
from ttc.passes.rewrite.edges import feed, receive

Upload = tuple[Transfers, Feed, Shape]  # One that is left for the second step.


def _skip(b: Transfers, loop: control.RowLoopOp) -> None:
    """A loop over no rows."""
    stacked = [b.empty(shape_of(value), dtype_of(value)) for value in loop.results[len(loop.carries) :]]
    Rewriter.replace_op(loop, b.take(), [*loop.carries, *stacked])


def _as_tt(op: ControlOp) -> ControlOp:
    new = tt.CONTROL_OPS[op.name.replace("aten.", "tt.")].call(op.arguments, op.result_types)
    new.location = op.location
    for region in op.regions:
        Rewriter.replace_op(terminator(region.block), new.yielding(terminator(region.block).operands))
        new.add_region(op.detach_region(region))
    Rewriter.replace_op(op, new)
    return new


def _open(b: Transfers, channel: Channel, fed: Shape, received: Shape) -> Iterator[Upload]:
    values = [*channel.receivers, *(op.operands[index] for op, index in channel.feeds)]
    if not is_torch(values[0]) or not b.can_keep(values[0]):
        return
    for value in channel.receivers:
        spec = tt.Spec(received, b.storage(dtype_of(value)))
        receive(b, value, tt.TensorType(spec), partial(b.download, shape=shape_of(value), dtype=dtype_of(value)))
    yield from ((b, place, fed) for place in channel.feeds)


def _row_shape(row: SSAValue) -> Shape:
    return (1,) * (tt.MIN_ROW_RANK - len(shape_of(row))) + shape_of(row)


def _open_regions(b: Transfers, op: ControlOp) -> Iterator[Upload]:
    for channel in list(op.channels()):
        shape = shape_of(channel.receivers[0])
        yield from _open(b, channel, shape, shape)
    if isinstance(op, control.RowLoopOp):
        yielder, first, length = terminator(op.body), len(op.carries), op.length
        for index in range(first, len(op.operands)):
            row = _row_shape(op.body.args[index])
            yield from _open(b, Channel([(op, index)], [op.body.args[index]]), (length, *row), row)
        for index in range(first, len(op.results)):
            row = _row_shape(yielder.operands[index])
            yield from _open(b, Channel([(yielder, index)], [op.results[index]]), row, (length, *row))


def _open_signature(b: Transfers, function: FuncOp) -> Iterator[Upload]:
    for argument in function.args:
        if argument_attribute(argument, ON_DEVICE):
            yield from _open(b, Channel([], [argument]), (), shape_of(argument))
    returned = terminator(function.body.block)
    for index, attributes in enumerate(function.res_attrs or ()):
        if ON_DEVICE in attributes.data:
            yield from _open(b, Channel([(returned, index)], []), shape_of(returned.operands[index]), ())


def open_edges(module: ModuleOp, precision: str) -> list[Upload]:
    """The first step."""
    uploads: list[Upload] = []
    target = tt.target_of(module)
    for op in list(module.walk(region_first=True)):
        if isinstance(op, aten.ScanOp | aten.MapOp) and not op.length:
            _skip(Transfers(op, target, precision), op)
    for op in list(module.walk()):
        if isinstance(op, ControlOp) and op.terminator is aten.YieldOp:
            uploads += _open_regions(Transfers(op, target, precision), _as_tt(op))
        elif isinstance(op, tt.PushOp):
            uploads += _open(Transfers(op, target, precision), Channel([(op, 1)], []), shape_of(op.item), ())
        elif isinstance(op, tt.PopOp):
            uploads += _open(
                Transfers(op, target, precision), Channel([], [op.results[1]]), (), shape_of(op.results[1])
            )
    for function in functions(module).values():
        uploads += _open_signature(Transfers(function, target, precision), function)
    return uploads


def close_edges(module: ModuleOp, uploads: list[Upload]) -> None:
    """The second step."""

    def upload(b: Transfers, shape: Shape, tensor: SSAValue) -> SSAValue:
        return b.to_layout(b.reshape(b.upload(tensor), shape), tt.Layout.TILE)

    for b, place, shape in uploads:
        feed(b, place, partial(upload, b, shape))
    for function in functions(module).values():
        function.update_function_type()
