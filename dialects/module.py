"""The form of a whole module.

`@forward` takes and returns torch tensors. An argument with the attribute `tt.weight` stays the same
from call to call. Hoisting moves those to `@prepare`, whose results `@forward` then takes as arguments
with the attribute `tt.resident`. Conversion makes a ttnn tensor of each argument and result that has the attribute
`tt.on_device`.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue

FORWARD, PREPARE = "forward", "prepare"
WEIGHT, RESIDENT, ON_DEVICE = "tt.weight", "tt.resident", "tt.on_device"

Attrs = Sequence[dict[str, Attribute]]


def functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks}


def _listed(attrs: Attrs) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr(DictionaryAttr(entry) for entry in attrs) if any(attrs) else None


def make_function(name: str, body: Block, arg_attrs: Attrs, res_attrs: Attrs = ()) -> FuncOp:
    assert body.last_op is not None
    signature = ([arg.type for arg in body.args], list(body.last_op.operand_types))
    return FuncOp(name, signature, Region(body), arg_attrs=_listed(arg_attrs), res_attrs=_listed(res_attrs))


def argument_attribute(value: SSAValue, key: str) -> Attribute | None:
    if isinstance(value, BlockArgument) and isinstance(function := value.block.parent_op(), FuncOp):
        attrs = function.arg_attrs.data if function.arg_attrs else ()
        return attrs[value.index].data.get(key) if value.index < len(attrs) else None
    return None


def weight_name(value: SSAValue) -> str | None:
    name = argument_attribute(value, WEIGHT)
    return name.data if isinstance(name, StringAttr) else None


def is_resident(value: SSAValue) -> bool:
    return argument_attribute(value, RESIDENT) is not None
