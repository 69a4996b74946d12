"""The form of a whole module.

`@forward` takes and returns torch tensors. An argument with the attribute `tt.weight` stays the same
from call to call. Hoisting moves those to `@prepare`, whose results `@forward` then takes as arguments
with the attribute `tt.resident`.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue

FORWARD, PREPARE = "forward", "prepare"
WEIGHT, RESIDENT = "tt.weight", "tt.resident"


def functions(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks}


def make_function(name: str, body: Block, arg_attrs: Sequence[dict[str, Attribute]]) -> FuncOp:
    assert body.last_op is not None
    signature = ([arg.type for arg in body.args], list(body.last_op.operand_types))
    attrs = ArrayAttr(DictionaryAttr(entry) for entry in arg_attrs) if any(arg_attrs) else None
    return FuncOp(name, signature, Region(body), arg_attrs=attrs)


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
