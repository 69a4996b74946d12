"""Imports a functional FX graph as a module in the aten dialect."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.capture.origins import Place, origin_of
from ttc.capture.outputs import Result
from ttc.capture.shapes import DataDependent, Sizes, is_symbolic
from ttc.dialects import aten
from ttc.dialects.literal import Symbol, map_leaves
from ttc.dialects.program import FORWARD, WEIGHT, make_function
from ttc.dialects.tensors import TORCH_DTYPES, torch_type
from ttc.storage import storage_id

_DTYPES = {getattr(torch, name): dtype for dtype, name in TORCH_DTYPES.items()}
_SETTLED_BY_TRACING = (
    "aten::_assert_tensor_metadata",
    "aten::sym_constrain_range_for_size",
    "aten::sym_constrain_range",
)
_READS_STORAGE = ("aten::as_strided", "aten::_as_strided", "aten::resize", "aten::set")


class NotImportable(Exception):
    """The IR cannot express this node, so its whole graph has to run in PyTorch."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node, self.reason = node, reason


@dataclass(frozen=True)
class Argument:
    """The graph's argument at `index`."""

    index: int


@dataclass
class Imported:
    module: ModuleOp = field(default_factory=lambda: ModuleOp([]))
    weights: dict[str, Argument | torch.Tensor] = field(default_factory=dict)
    inputs: list[Argument] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)  # Each an `Argument`, a `Result` or a plain value.


class _Importer:
    def __init__(self, graph: GraphModule, weight_names: Mapping[int, str], sizes: Sizes, caller: Place) -> None:
        self.graph, self.weight_names, self.sizes, self.caller = graph, weight_names, sizes, caller
        self.imported, self.block = Imported(), Block()
        self.values: dict[Node, Any] = {}
        self.arguments: dict[Node, Argument] = {}
        self.arg_attrs: list[dict[str, Attribute]] = []

    def type_of(self, node: Node, tensor: torch.Tensor) -> Attribute:
        if tensor.dtype not in _DTYPES or tensor.layout != torch.strided or tensor.device.type != "cpu":
            kind = f"{tensor.dtype}, {tensor.layout} on {tensor.device}"
            raise NotImportable(node, f"ttc takes dense CPU tensors of the usual dtypes, not {kind}")
        return torch_type(self.sizes.each(tensor.shape), _DTYPES[tensor.dtype])

    def add_argument(
        self, node: Node, example: torch.Tensor, source: Argument | torch.Tensor, name: str | None
    ) -> SSAValue:
        if name is not None:
            while name in self.imported.weights:
                name += "_"
            self.imported.weights[name] = source
        elif isinstance(source, Argument):
            self.imported.inputs.append(source)
        self.arg_attrs.append({} if name is None else {WEIGHT: StringAttr(name)})
        return self.block.insert_arg(self.type_of(next(iter(node.users), node), example), len(self.block.args))

    def placeholder(self, node: Node) -> Any:
        argument = self.arguments[node] = Argument(len(self.arguments))
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return self.sizes(example)
        if all(user.op == "output" for user in node.users):
            return None
        return self.add_argument(node, example, argument, self.weight_names.get(argument.index))

    def get_attr(self, node: Node) -> Any:
        constant = operator.attrgetter(str(node.target))(self.graph)
        if not isinstance(constant, torch.Tensor):
            return constant
        return self.add_argument(node, constant, constant, str(node.target).lstrip("_"))

    def literal(self, node: Node, leaf: Any) -> Any:
        leaf = self.values[leaf] if isinstance(leaf, Node) else self.sizes(leaf)
        if isinstance(leaf, torch.dtype | torch.layout | torch.memory_format):
            return Symbol(str(leaf))
        if isinstance(leaf, torch.device):
            return str(leaf)
        if leaf is None or isinstance(leaf, SSAValue | int | float | complex | str | list | tuple):
            return leaf
        raise NotImportable(node, f"the IR has no form for a {type(leaf).__name__}")

    def make_op(
        self, target: torch._ops.OpOverload, args: Any, kwargs: dict[str, Any], types: list[Attribute]
    ) -> aten.AtenOp:
        """The op's own class where this PyTorch's schema is the dialect's, and else the opaque one."""
        overload = str(target).removeprefix("aten.").removesuffix(".default")
        if target.namespace == "aten" and overload in aten.schemas():
            kind = aten.op(overload)
            if list(kind.parameters) == [argument.name for argument in target._schema.arguments]:
                op = kind.call(kind.bind(args, kwargs), types)
                try:
                    op.verify_()
                    return op
                except VerifyException:
                    op.drop_all_references()
        return aten.OpaqueOp.call({"target": str(target), "args": args, "kwargs": tuple(kwargs.items())}, types)

    def call_function(self, node: Node) -> Any:
        target, args, example = node.target, node.args, node.meta.get("val")
        if target is operator.getitem and isinstance(args[0], Node):
            return self.values[args[0]][args[1]]
        if is_symbolic(example) or isinstance(example, int | float):
            return self.sizes(example)
        if target is torch.ops.prims.convert_element_type.default:  # How a changing Python number arrives.
            if node.all_input_nodes[0].meta["val"].dtype == args[1]:
                return self.literal(node, args[0])
            return self.call(node, torch.ops.aten._to_copy.default, args[:1], {"dtype": args[1]}, example)
        if getattr(target, "__name__", "") == "with_effects":
            # Ops with effects keep their order here anyway, so they need no token.
            return None, *self.call(node, args[1], args[2:], node.kwargs, node.meta["val"][1:])
        return self.call(node, target, args, node.kwargs, example)

    def call(self, node: Node, target: Any, args: Any, kwargs: Mapping[str, Any], example: Any) -> Any:
        if not isinstance(target, torch._ops.OpOverload):
            raise NotImportable(node, "the IR has no form for it")
        if target._schema.name in _SETTLED_BY_TRACING:
            return None
        if target._schema.name.startswith(_READS_STORAGE) or target._schema.is_mutable:
            raise NotImportable(node, "it works on a tensor's storage, which the device arranges differently")
        literal = partial(self.literal, node)
        args, kwargs = map_leaves(literal, args), {key: map_leaves(literal, value) for key, value in kwargs.items()}
        if target is torch.ops.aten._assert_scalar.default and args[0]:
            return None
        types = [self.type_of(node, leaf) for leaf in tree_leaves(example) if isinstance(leaf, torch.Tensor)]
        op = self.make_op(target, args, kwargs, types)
        op.location = origin_of(node, self.caller).location
        self.block.add_op(op)
        results = iter(op.results)
        return tree_map(lambda leaf: next(results) if isinstance(leaf, torch.Tensor) else self.sizes(leaf), example)

    def output(self, node: Node) -> None:
        returned: dict[SSAValue, int] = {}
        storages: dict[object, int] = {}
        for leaf in tree_leaves(node.args[0]):
            value = self.values[leaf] if isinstance(leaf, Node) else leaf
            if isinstance(leaf, Node) and leaf in self.arguments:
                value = self.arguments[leaf]
            elif isinstance(value, SSAValue):
                example = leaf.meta["val"]
                index = returned.setdefault(value, len(returned))
                storage = storages.setdefault((storage_id(example), example.dtype), len(storages))
                value = Result(index, storage, self.sizes.each(example.stride()), self.sizes(example.storage_offset()))
            self.imported.outputs.append(value)
        self.block.add_op(ReturnOp(*returned))


def import_graph(graph: GraphModule, weight_names: Mapping[int, str], sizes: Sizes, caller: Place) -> Imported:
    """`weight_names` names the arguments that stay the same from call to call."""
    importer = _Importer(graph, weight_names, sizes, caller)
    for node in graph.graph.nodes:
        try:
            importer.values[node] = getattr(importer, node.op)(node)
        except DataDependent:
            raise NotImportable(node, "its size or value depends on the data, and ttc needs static shapes") from None
    importer.imported.module.body.block.add_op(make_function(FORWARD, importer.block, importer.arg_attrs))
    return importer.imported
