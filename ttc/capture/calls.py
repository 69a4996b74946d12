"""Imports the nodes that call an op, or that compute a Python number."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

import torch
from torch.fx import Node
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.capture import stacks
from ttc.capture.builder import Builder
from ttc.capture.imported import NotImportable
from ttc.capture.private import OpOverload, schema_of, tree_map
from ttc.capture.shapes import DataDependent
from ttc.capture.storage import tensors_in
from ttc.dialects import aten, tt
from ttc.dialects.aten.numbers import FUNCTIONS
from ttc.dialects.literal import leaves, map_leaves
from ttc.dialects.tensors import NUMBER_TYPES

# Assertions that have passed once the graph is traced.
_SETTLED_BY_TRACING = (
    "aten::_assert_tensor_metadata",
    "aten::sym_constrain_range_for_size",
    "aten::sym_constrain_range",
)
_READS_STORAGE = ("aten::as_strided", "aten::_as_strided", "aten::resize", "aten::set")


def import_number(b: Builder, node: Node) -> Any:
    """Give a constant if the sizes decide the node's number, and else the result of an op that computes it."""
    with suppress(DataDependent):
        return b.sizes(node.meta["val"])
    args = map_leaves(partial(b.literal, node), node.args)
    types = [b.type_of(node, node.meta["val"])]

    def compute(function: str, operands: Any) -> SSAValue:
        return b.add(node, aten.NumberOp.call({"function": function, "args": operands}, types)).result

    if node.target in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.item.default):
        return b.add(node, aten.ItemOp.call({"input": args[0]}, types)).result
    function = getattr(node.target, "__name__", "").removeprefix("_").removeprefix("sym_")
    if function == "sum":
        total, *terms = leaves(args)
        for term in terms:
            total = compute("add", [total, term])
        return total
    if function not in FUNCTIONS:
        raise DataDependent
    return compute(function, args)


def complex_part(node: Node) -> tuple[OpOverload, tuple[Any, ...]] | None:
    """`real` or `imag` with its operand, if the node is one. PyTorch spells them as a `select` from a view of pairs."""
    if node.target is not torch.ops.aten.select.int:
        return None
    pairs, dim, position = cast(tuple[Node, int, Any], node.args)
    is_part = dim in (-1, pairs.meta["val"].dim() - 1) and isinstance(position, int)
    if pairs.target is not torch.ops.aten.view_as_real.default or not is_part:
        return None
    return (torch.ops.aten.imag if position % 2 else torch.ops.aten.real).default, pairs.args


def _make_op(target: OpOverload, args: Any, kwargs: dict[str, Any], types: list[Attribute]) -> Operation:
    """An op of its own class where this PyTorch's schema is the dialect's, and else an `aten.opaque`."""
    if stack_op := stacks.OPS.get(target):  # Its other arguments only say what its results are.
        return stack_op.call(dict(zip(stack_op.parameters, args, strict=False)), types)
    overload = str(target).removeprefix("aten.").removesuffix(".default")
    if target.namespace == "aten" and overload in aten.schemas():
        kind = aten.op(overload)
        if list(kind.parameters) == [argument.name for argument in schema_of(target).arguments]:
            op = kind.call(kind.bind(args, kwargs), types)
            try:
                op.verify_()
                return op
            except VerifyException:
                op.drop_all_references()
    return aten.OpaqueOp.call({"target": str(target), "args": args, "kwargs": tuple(kwargs.items())}, types)


def _import_assertion(b: Builder, node: Node, condition: Any, message: str) -> None:
    if condition is not True:
        b.add(node, aten.CheckOp.call(aten.CheckOp.bind((condition, message), {}), ()))


def import_call(b: Builder, node: Node, target: Any, args: Any, kwargs: Mapping[str, Any], example: Any) -> Any:
    """Add the op for a call of `target`. Give its results, nested like the fake ones in `example`."""
    if not isinstance(target, OpOverload):
        raise NotImportable(node, "the IR has no form for it")
    schema = schema_of(target)
    if schema.name in _SETTLED_BY_TRACING:
        return None
    if schema.name.startswith(_READS_STORAGE) or schema.is_mutable:
        raise NotImportable(node, "it works on a tensor's storage, which the device arranges differently")
    if schema.name.startswith("aten::quantize_per"):
        raise NotImportable(node, "ttc takes a tensor of a quantised dtype only if it is dequantised at once")
    literal = partial(b.literal, node)
    args = map_leaves(literal, args)
    kwargs = {key: map_leaves(literal, value) for key, value in kwargs.items()}
    if target in (torch.ops.aten.detach.default, torch.ops.aten.detach_copy.default):
        return args[0]
    if target is torch.ops.aten._assert_scalar.default:
        return _import_assertion(b, node, *args)
    if target is torch.ops.aten._assert_async.msg:
        condition = b.add(node, aten.ItemOp.call({"input": args[0]}, [NUMBER_TYPES[bool]])).result
        return _import_assertion(b, node, condition, args[1])
    types = [b.type_of(node, tensor) for tensor in tensors_in(example)]
    if types == [tt.StackType()] and target not in stacks.OPS:  # A copy of a stack, which the tracers make freely.
        return args[0]
    results = iter(b.add(node, _make_op(target, args, kwargs, types)).results)
    return tree_map(lambda leaf: next(results) if isinstance(leaf, torch.Tensor) else b.sizes(leaf), example)
