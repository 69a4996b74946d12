"""The functions of a module, and the attributes of their arguments.

`@forward` takes and returns torch tensors. These attributes mark its arguments:

- `tt.weight`: a tensor that stays the same from call to call. `tt-hoist-weights` moves these to `@prepare`, which
  runs once.
- `tt.resident`: a result of `@prepare`, which is kept between calls.
- `tt.on_device`: an argument or a result that `convert-aten-to-tt` turns into a ttnn tensor. See forms.py.
- `tt.updated`: such an argument, whose new value is among the results, so that the caller needs the old one no more.

`tt-update-in-place` adds `tt.overwritten` to the updated arguments that the function writes into, `tt.private` to
the results that share their buffer with nothing else, and `tt.shared` to the arguments whose buffer a result may have.

The module's attribute `tt.training` says that it is a backward graph, or the forward graph of one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

FORWARD, PREPARE = "forward", "prepare"
WEIGHT, RESIDENT, ON_DEVICE = "tt.weight", "tt.resident", "tt.on_device"
UPDATED, OVERWRITTEN, PRIVATE, SHARED = "tt.updated", "tt.overwritten", "tt.private", "tt.shared"
TRAINING = "tt.training"

Attrs = Sequence[dict[str, Attribute]]


def functions(module: ModuleOp) -> dict[str, FuncOp]:
    """The module's functions that have a body, by name."""
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks}


def ops_in(parent: Operation) -> list[Operation]:
    """The ops inside `parent` at any depth, in the order of `walk`, which takes a generator for each op and level."""
    found = []
    for region in parent.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    found += ops_in(op)
                op = op.next_op
    return found


def _array_or_none(attrs: Attrs) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr(DictionaryAttr(entry) for entry in attrs) if any(attrs) else None


def make_function(name: str, body: Block, arg_attrs: Attrs, res_attrs: Attrs = ()) -> FuncOp:
    assert body.last_op is not None
    signature = ([arg.type for arg in body.args], list(body.last_op.operand_types))
    return FuncOp(
        name, signature, Region(body), arg_attrs=_array_or_none(arg_attrs), res_attrs=_array_or_none(res_attrs)
    )


def mark(function: FuncOp, key: str, *, arguments: Collection[int] = (), results: Collection[int] = ()) -> None:
    """Give the unit attribute `key` to the arguments and results at these positions."""

    def marked(attrs: ArrayAttr[DictionaryAttr] | None, count: int, chosen: Collection[int]) -> Attrs:
        old = [dict(entry.data) for entry in attrs] if attrs else [{}] * count
        return [entry | {key: UnitAttr()} if index in chosen else entry for index, entry in enumerate(old)]

    function.arg_attrs = _array_or_none(marked(function.arg_attrs, len(function.args), arguments))
    function.res_attrs = _array_or_none(marked(function.res_attrs, len(function.function_type.outputs), results))


def positions_with(key: str, attrs: ArrayAttr[DictionaryAttr] | None) -> list[int]:
    """Of a function's `arg_attrs` or `res_attrs`, the positions that have the attribute `key`."""
    return [index for index, entry in enumerate(attrs or ()) if key in entry.data]


def argument_attribute(value: SSAValue, key: str) -> Attribute | None:
    """The attribute `key` of `value`, if that is a function's argument and has it."""
    if not isinstance(value, BlockArgument):
        return None
    function = value.block.parent_op()
    if not isinstance(function, FuncOp) or not function.arg_attrs or value.index >= len(function.arg_attrs):
        return None
    return function.arg_attrs.data[value.index].data.get(key)


def weight_name(value: SSAValue) -> str | None:
    name = argument_attribute(value, WEIGHT)
    return name.data if isinstance(name, StringAttr) else None


def is_resident(value: SSAValue) -> bool:
    return argument_attribute(value, RESIDENT) is not None


def is_training(op: Operation) -> bool:
    """Whether `op` is a module with the attribute `tt.training`, or is in one."""
    module = op.get_toplevel_object()
    return isinstance(module, ModuleOp) and TRAINING in module.attributes
