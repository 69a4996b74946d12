"""Loops and branches, and the arguments and results of a function that stay on the device.

An edge is where a value enters or leaves a region or a function. Edges are converted in two steps:

1. Before the other ops are lowered, `open_edges` gives block arguments and results ttnn types, and downloads each for
   its users. A lowering takes the device tensor from behind such a download.
2. Afterwards, `close_edges` uploads the operands that feed them. That in turn skips the lowerings' downloads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ttc.dialects import aten, control, tt
from ttc.dialects.control import Channel, ControlOp, Feed, terminator
from ttc.dialects.forms import Form, Role, Step
from ttc.dialects.module import ON_DEVICE, functions
from ttc.dialects.tensors import Shape, dtype_of, is_torch, shape_of
from ttc.passes.aten_to_tt.transfers import Transfers
from ttc.passes.rewrite.edges import feed, receive

Upload = tuple[Transfers, Feed, Callable[[SSAValue], SSAValue]]  # An operand that `close_edges` uploads, and how.


def _remove_empty_loop(b: Transfers, loop: control.RowLoopOp) -> None:
    """A scan or a map over no rows gives its carries back, and empty tensors for its stacked results."""
    stacked = [b.empty(shape_of(value), dtype_of(value)) for value in loop.results[len(loop.carries) :]]
    Rewriter.replace_op(loop, b.take(), [*loop.carries, *stacked])


def _as_tt(op: ControlOp) -> ControlOp:
    """Replace an aten loop or branch by the tt op of the same name, which takes over its regions."""
    new = tt.CONTROL_OPS[op.name.replace("aten.", "tt.")].call(op.arguments, op.result_types)
    new.location = op.location
    for region in op.regions:
        Rewriter.replace_op(terminator(region.block), new.yielding(terminator(region.block).operands))
        new.add_region(op.detach_region(region))
    Rewriter.replace_op(op, new)
    return new


def _in_tiles(b: Transfers, shape: Shape, tensor: SSAValue) -> SSAValue:
    return b.to_layout(b.reshape(b.upload(tensor), shape), tt.Layout.TILE)


def _open(b: Transfers, channel: Channel, fed: Shape = (), received: Shape = ()) -> Iterator[Upload]:
    """Put a channel on the device if it can be there, with the shape `fed` going in and `received` coming out."""
    values = [*channel.receivers, *(op.operands[index] for op, index in channel.feeds)]
    if not is_torch(values[0]) or not b.can_keep(values[0]):
        return
    for value in channel.receivers:
        spec = tt.Spec(received, b.storage(dtype_of(value)))
        receive(b, value, tt.TensorType(spec), partial(b.download, shape=shape_of(value), dtype=dtype_of(value)))
    yield from ((b, place, partial(_in_tiles, b, fed)) for place in channel.feeds)


def _row_shape(row: SSAValue) -> Shape:
    """The shape on the device of one row of a scan or a map."""
    return (1,) * (tt.MIN_ROW_RANK - len(shape_of(row))) + shape_of(row)


def _open_regions(b: Transfers, op: ControlOp) -> Iterator[Upload]:
    for channel in list(op.channels()):
        shape = shape_of(channel.receivers[0])
        yield from _open(b, channel, shape, shape)
    if isinstance(op, control.RowLoopOp):
        yield_op, first, length = terminator(op.body), len(op.carries), op.length
        for index in range(first, len(op.operands)):
            row = _row_shape(op.body.args[index])
            yield from _open(b, Channel([(op, index)], [op.body.args[index]]), fed=(length, *row), received=row)
        for index in range(first, len(op.results)):
            row = _row_shape(yield_op.operands[index])
            yield from _open(b, Channel([(yield_op, index)], [op.results[index]]), fed=row, received=(length, *row))


def _rearranged(b: Transfers, x: SSAValue, steps: Sequence[Step]) -> SSAValue:
    for shape, order in steps:
        x = b.permute(b.reshape(x, shape), order)
    return x


def _stored(b: Transfers, value: SSAValue, form: Form) -> tt.Spec:
    """What the device holds of an argument or a result. A trained weight keeps the digits that its updates need."""
    is_exact = form.role == Role.TRAINED and b.narrows(dtype_of(value)) and tt.DType.F32 in b.target.dtypes
    spec = tt.Spec(form.stored_shape(shape_of(value)), tt.DType.F32 if is_exact else b.storage(dtype_of(value)))
    return spec._replace(layout=tt.Layout.ROW_MAJOR) if form.role == Role.FROZEN_TABLE else spec


def _from_form(b: Transfers, form: Form, shape: Shape, dtype: str, x: SSAValue) -> SSAValue:
    return b.download(_rearranged(b, b.to_layout(x, tt.Layout.TILE), form.steps), shape, dtype)


def _to_form(b: Transfers, form: Form, tensor: SSAValue) -> SSAValue:
    spec = _stored(b, tensor, form)
    x = b.reshape(_rearranged(b, b.upload(tensor), form.steps_back), spec.shape)
    return b.to_layout(b.cast(x, spec.dtype), spec.layout)


def _open_signature(b: Transfers, function: FuncOp) -> Iterator[Upload]:
    for argument, attributes in zip(function.args, function.arg_attrs or (), strict=False):
        if ON_DEVICE in attributes.data and is_torch(argument) and b.can_keep(argument):
            form = Form.of(attributes.data)
            convert = partial(_from_form, b, form, shape_of(argument), dtype_of(argument))
            receive(b, argument, tt.TensorType(_stored(b, argument, form)), convert)
    returned = terminator(function.body.block)
    for index, attributes in enumerate(function.res_attrs or ()):
        if ON_DEVICE in attributes.data and is_torch(value := returned.operands[index]) and b.can_keep(value):
            yield b, (returned, index), partial(_to_form, b, Form.of(attributes.data))


def open_edges(module: ModuleOp, precision: str) -> list[Upload]:
    """Give ttnn types to the values that regions and functions receive. The result is for `close_edges`."""
    uploads: list[Upload] = []
    builder_at = partial(Transfers, target=tt.target_of(module), precision=precision)
    for op in list(module.walk(region_first=True)):
        if isinstance(op, aten.ScanOp | aten.MapOp) and not op.length:
            _remove_empty_loop(builder_at(op), op)
    for op in list(module.walk()):
        if isinstance(op, ControlOp) and op.terminator is aten.YieldOp:
            uploads += _open_regions(builder_at(op), _as_tt(op))
        elif isinstance(op, tt.PushOp):
            uploads += _open(builder_at(op), Channel([(op, 1)], []), fed=shape_of(op.item))
        elif isinstance(op, tt.PopOp):
            _, item = op.results
            uploads += _open(builder_at(op), Channel([], [item]), received=shape_of(item))
    for function in functions(module).values():
        uploads += _open_signature(builder_at(function), function)
    return uploads


def close_edges(module: ModuleOp, uploads: list[Upload]) -> None:
    """Upload the operands that feed the values which `open_edges` put on the device."""
    for b, place, upload in uploads:
        feed(b, place, upload)
    for function in functions(module).values():
        function.update_function_type()
