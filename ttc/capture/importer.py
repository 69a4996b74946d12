"""Imports a functional FX graph as a module in the aten dialect.

This module walks the graph, and makes the arguments of @forward. calls.py, regions.py and results.py import the rest.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg
from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, SSAValue

from ttc.capture.absent import absent_nodes, only_term
from ttc.capture.aot import updates
from ttc.capture.builder import Builder
from ttc.capture.calls import complex_part, import_call, import_number
from ttc.capture.formulas import formulas
from ttc.capture.imported import (
    OBSTACLE,
    SIZE_DEPENDS_ON_DATA,
    Argument,
    Imported,
    NotImportable,
    Placement,
)
from ttc.capture.known_values import KnownValues
from ttc.capture.origins import Place
from ttc.capture.partition import is_partitioned
from ttc.capture.private import FakeTensor, ForwardTokenAOTInput, tree_leaves
from ttc.capture.regions import RegionImporter
from ttc.capture.results import ResultImporter
from ttc.capture.shapes import DataDependent, Sizes, is_symbolic
from ttc.dialects import aten
from ttc.dialects.module import FORWARD, TRAINING, UPDATED, WEIGHT, make_function


class _Importer:
    """It has a method for each kind of FX node, named like the node's `op`."""

    def __init__(
        self, graph: Graph, weight_names: Mapping[int, str], placement: Placement, sizes: Sizes, caller: Place
    ) -> None:
        self.weight_names, self.on_device, self.sizes = weight_names, dict(placement.forms), sizes
        self.absent = absent_nodes(graph, placement.absent)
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
        if node in self.absent:
            zeros, options = (self.sizes.each(example.shape), 0), {"dtype": example.dtype}
            return import_call(self.builder, node, torch.ops.aten.full.default, zeros, options, example)
        form = self.on_device.get(argument.index)
        if not node.users and not form:
            return None
        if argument.index in self.weight_names and not form:
            return self.add_weight(node, example, argument, self.weight_names[argument.index])
        value = self.add_argument(node, example, form.attributes if form else {})
        self.imported.inputs[argument] = value.type
        if form:
            self.imported.forms[argument] = form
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
        if self.absent and (term := only_term(node, self.absent)):
            return self.values[term]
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
        results = ResultImporter(node, self.builder, self.arguments, self.on_device, self.absent)
        self.imported.outputs = results.outputs()
        self.entry.add_op(ReturnOp(*results.values()))
        updated = updates(node.graph).values()
        for placeholder, argument in self.arguments.items():
            if argument.index in self.on_device and argument.index in updated:
                self.arg_attrs[self.values[placeholder].index][UPDATED] = UnitAttr()
        function = make_function(FORWARD, self.entry, self.arg_attrs, results.attributes())
        self.imported.module.body.block.add_op(function)


def import_graph(
    graph: GraphModule, weight_names: Mapping[int, str], placement: Placement, sizes: Sizes, caller: Place
) -> Imported:
    """Import `graph` for one set of sizes.

    `weight_names` names the arguments that stay the same from call to call. Those on the device are never weights.
    """
    importer = _Importer(graph.graph, weight_names, placement, sizes, caller)
    for node in graph.graph.nodes:
        importer.visit(node)
    if decomposed := sorted(str(op).removesuffix(".default") for op in formulas() if op.namespace == "aten"):
        importer.imported.module.attributes[aten.DECOMPOSED] = ArrayAttr(map(StringAttr, decomposed))
    if is_partitioned(graph):
        importer.imported.module.attributes[TRAINING] = UnitAttr()
    return importer.imported
