"""What a saved module may hold: calls that compute, and none that reach a file, a library or Python itself."""

from __future__ import annotations

from operator import attrgetter

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ttc.capture.private import dispatcher_op_names, schema_of
from ttc.dialects import aten
from ttc.dialects.call import CallOp
from ttc.dialects.literal import Symbol, leaves
from ttc.dialects.module import FORWARD, functions
from ttc.dialects.text import describe
from ttc.errors import TtcError, printable

_NOT_COMPUTING = ("aten.from_file", "aten._print")
_STRUCTURE = ("builtin.module", "func.func", "func.return")


def _opaque_obstacle(op: aten.OpaqueOp, registered: set[str]) -> str | None:
    """Why an `aten.opaque` is not allowed, if it is not.

    Only the dispatcher's ops are: `torch.ops` holds more than ops, and TorchScript's ops do more than compute.
    """
    namespace, name, overload = op.target.split(".")
    if f"{namespace}::{name}.{overload}".removesuffix(".default") not in registered:
        return f"this process has no op {op.target}; import the module that defines it first"
    if schema_of(attrgetter(op.target)(torch.ops)).is_mutable:
        return f"{op.target} writes to its arguments"
    texts = [x for x in leaves([op.args, [value for _, value in op.kwargs]]) if isinstance(x, str) and x != "cpu"]
    if texts and namespace != "aten":
        return f"{op.target} takes a string, which could name a file or code; wrap it in an op that takes none"
    return None


def _obstacle(op: Operation, registered: set[str]) -> str | None:
    if not isinstance(op, CallOp) or not op.name.startswith("aten."):
        return None if op.name in _STRUCTURE else "a saved program holds only aten ops"
    for symbol in (x for x in leaves(list(op.arguments.values())) if isinstance(x, Symbol)):
        named = vars(torch).get(symbol.name.removeprefix("torch."))
        if not isinstance(named, torch.dtype | torch.layout | torch.memory_format):
            return f"{symbol.name} is no dtype, layout or memory format"
    name = op.target.rpartition(".")[0] if isinstance(op, aten.OpaqueOp) else op.name
    if name in _NOT_COMPUTING:
        return "a saved program may neither read files nor print; do that outside the model"
    return _opaque_obstacle(op, registered) if isinstance(op, aten.OpaqueOp) else None


def require_allowed(module: ModuleOp) -> None:
    if list(functions(module)) != [FORWARD]:
        raise TtcError(f"a saved program has one function, @{FORWARD}")
    registered = set(dispatcher_op_names())
    for op in module.walk():
        if reason := _obstacle(op, registered):
            raise TtcError(f"{describe(op)}: {printable(reason)}")
