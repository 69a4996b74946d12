"""Imports a functional FX graph as a module in the aten dialect.

This module walks the graph, and makes the arguments and results of @forward. calls.py and regions.py import the rest.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, SSAValue

from ttc.capture.aot import saved, updates
from ttc.capture.builder import Builder
from ttc.capture.calls import complex_part, import_call, import_number
from ttc.capture.formulas import formulas
from ttc.capture.imported import OBSTACLE, SIZE_DEPENDS_ON_DATA, Argument, Imported, NotImportable, Returned, Saved
from ttc.capture.known_values import KnownValues
from ttc.capture.offsets import storage_offset
from ttc.capture.origins import Place
from ttc.capture.outputs import Result
from ttc.capture.private import FakeTensor, ForwardTokenAOTInput, storage_id, tree_leaves
from ttc.capture.regions import RegionImporter
from ttc.capture.shapes import DataDependent, Sizes, is_symbolic
from ttc.dialects import aten
from ttc.dialects.module import FORWARD, ON_DEVICE, UPDATED, WEIGHT, make_function
from ttc.dialects.tensors import is_number, shape_of


class _Importer:
    """It has a method for each kind of FX node, named like the node's `op`."""

    def __init__(
        self, weight_names: Mapping[int, str], on_device: Collection[int], sizes: Sizes, caller: Place
    ) -> None:
        self.weight_names, self.on_device, self.sizes = weight_names, on_device, sizes
        self.imported = Imported()
        self.entry = Block()
        self.builder = Builder(self.entry, sizes, caller)
        self.values = self.builder.values
        self.known = KnownValues(sizes)
        self.regions = RegionImporter(self.builder, self.inline)
        self.arguments: dict[Node, Argument] = {}
        self.arg_attrs: list[dict[str, Attribute]] = []

    def visit(self, node: Node) -> None:
        try:
            self.values[node] = getattr(self, node.op)(node)
        except DataDependent:
            cause = f" ({node.meta[OBSTACLE]})" if OBSTACLE in node.meta else ""
            raise NotImportable(node, SIZE_DEPENDS_ON_DATA + cause) from None

    def inline(self, graph: GraphModule, args: Sequence[Any]) -> list[Any]:
        """Add a region's ops to the current block, and give its results."""
        self.values.update(zip(graph.graph.find_nodes(op="placeholder"), args, strict=True))
        for node in graph.graph.nodes:
            if node.op not in ("placeholder", "output"):
                self.visit(node)
        return [self.values[x] if isinstance(x, Node) else x for x in tree_leaves(graph.graph.output_node().args[0])]

    def add_argument(self, node: Node, example: torch.Tensor, attributes: dict[str, Attribute]) -> SSAValue:
        first_user = next(iter(node.users), node)  # An error should name an op, which has a source line.
        host_type = self.builder.type_of(first_user, example)
        self.arg_attrs.append(attributes)
        return self.entry.insert_arg(host_type, len(self.entry.args))

    def add_weight(self, node: Node, example: torch.Tensor, source: Argument | torch.Tensor, name: str) -> SSAValue:
        while name in self.imported.weights:
            name += "_"
        self.imported.weights[name] = source
        return self.add_argument(node, example, {WEIGHT: StringAttr(name)})

    def placeholder(self, node: Node) -> Any:
        argument = self.arguments[node] = Argument(len(self.arguments))
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return self.sizes(example)
        if isinstance(node.meta.get("desc"), ForwardTokenAOTInput):
            return self.builder.token(node)
        is_on_device = argument.index in self.on_device
        if not node.users and not is_on_device:
            return None
        if argument.index in self.weight_names and not is_on_device:
            return self.add_weight(node, example, argument, self.weight_names[argument.index])
        value = self.add_argument(node, example, {ON_DEVICE: UnitAttr()} if is_on_device else {})
        self.imported.inputs[argument] = value.type
        return value

    def get_attr(self, node: Node) -> Any:
        constant = operator.attrgetter(str(node.target))(node.graph.owning_module)
        if not isinstance(constant, torch.Tensor):
            return constant
        if isinstance(constant, FakeTensor) and not constant.numel():
            return self.builder.token(node)
        return self.add_weight(node, constant, constant, str(node.target).lstrip("_"))

    def call_function(self, node: Node) -> Any:
        b, target, args, example = self.builder, node.target, node.args, node.meta.get("val")
        if target is operator.getitem and isinstance(args[0], Node):
            return self.values[args[0]][args[1]]
        if is_symbolic(example) or isinstance(example, int | float):
            return import_number(b, node)
        if target in self.regions.rules:
            return self.regions.rules[target](node, *map_arg(args, self.values.__getitem__))
        if target is torch.ops.prims.convert_element_type.default:  # A Python number that changes arrives through this.
            source, dtype = args
            if node.all_input_nodes[0].meta["val"].dtype == dtype:
                return b.literal(node, source)
            return import_call(b, node, torch.ops.aten._to_copy.default, (source,), {"dtype": dtype}, example)
        if getattr(target, "__name__", "") == "with_effects":
            # It takes and gives a token first. Ops with effects keep their order in the IR, so any token will do.
            _, op, *operands = args
            return b.token(node), *import_call(b, node, op, tuple(operands), node.kwargs, node.meta["val"][1:])
        if part := complex_part(node):
            return import_call(b, node, *part, {}, example)
        return import_call(b, node, *self.known.simplify(node), node.kwargs, example)

    def output(self, node: Node) -> None:
        returned: dict[tuple[SSAValue, bool], int] = {}  # By the value, and whether it stays on the device.
        storages: dict[object, int] = {}
        updated, for_backward = updates(node.graph), saved(node.graph)

        def result_index(value: SSAValue, *, on_device: bool) -> int:
            return returned.setdefault((value, on_device), len(returned))

        def describe(position: int, leaf: Any) -> Any:
            value = self.values[leaf] if isinstance(leaf, Node) else leaf
            if isinstance(value, SSAValue) and updated.get(position) in self.on_device:
                return Returned(result_index(value, on_device=True), Argument(updated[position]))
            if isinstance(leaf, Node) and leaf in self.arguments:
                return self.arguments[leaf]
            if not isinstance(value, SSAValue):
                return value
            if is_number(value):
                return Returned(result_index(value, on_device=False))
            example = leaf.meta["val"]
            if position in for_backward:
                return Saved(result_index(value, on_device=True), value.type, shape_of(value), example.dtype)
            # A conjugate view has other values than the memory that it shares.
            storage = storages.setdefault((storage_id(example), example.dtype, example.is_conj()), len(storages))
            stride, offset = self.sizes.each(example.stride()), storage_offset(self.builder, leaf)
            if isinstance(offset, SSAValue):
                offset = Returned(result_index(offset, on_device=False))
            return Result(result_index(value, on_device=False), storage, stride, offset)

        self.imported.outputs = [describe(position, leaf) for position, leaf in enumerate(tree_leaves(node.args[0]))]
        self.entry.add_op(ReturnOp(*(value for value, _ in returned)))
        res_attrs: list[dict[str, Attribute]] = [{ON_DEVICE: UnitAttr()} if stays else {} for _, stays in returned]
        for placeholder, argument in self.arguments.items():
            if argument.index in self.on_device and argument.index in updated.values():
                self.arg_attrs[self.values[placeholder].index][UPDATED] = UnitAttr()
        function = make_function(FORWARD, self.entry, self.arg_attrs, res_attrs)
        self.imported.module.body.block.add_op(function)


def import_graph(
    graph: GraphModule, weight_names: Mapping[int, str], on_device: Collection[int], sizes: Sizes, caller: Place
) -> Imported:
    """Import `graph` for one set of sizes.

    `weight_names` names the arguments that stay the same from call to call. Those `on_device` are never weights.
    """
    importer = _Importer(weight_names, on_device, sizes, caller)
    for node in graph.graph.nodes:
        importer.visit(node)
    if decomposed := sorted(str(op).removesuffix(".default") for op in formulas() if op.namespace == "aten"):
        importer.imported.module.attributes[aten.DECOMPOSED] = ArrayAttr(map(StringAttr, decomposed))
    return importer.imported
