"""Imports a functional FX graph as a module in the aten dialect."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import torch
from torch._functorch._aot_autograd.descriptors import ForwardTokenAOTInput
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.capture import stacks
from ttc.capture.aot import saved, updates
from ttc.capture.known_values import KnownValues
from ttc.capture.origins import Place, origin_of
from ttc.capture.outputs import Result
from ttc.capture.regions import CONTROL_FLOW
from ttc.capture.shapes import DataDependent, Sizes, is_symbolic, python_type
from ttc.capture.storage import storage_id
from ttc.dialects import aten, tt
from ttc.dialects.aten.numbers import FUNCTIONS
from ttc.dialects.literal import Symbol, leaves, map_leaves
from ttc.dialects.module import FORWARD, ON_DEVICE, WEIGHT, make_function
from ttc.dialects.tensors import NUMBER_TYPES, TORCH_DTYPES, Shape, is_number, shape_of, torch_type

Op = TypeVar("Op", bound=Operation)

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


@dataclass(frozen=True)
class Returned:
    """What @forward returns at `index` and needs no laying out: a number, or an argument's update on the device."""

    index: int
    updated: Argument | None = None


@dataclass(frozen=True)
class Saved:
    """What @forward returns at `index` for the backward pass. It stays on the device, if the device can hold it."""

    index: int
    type: Attribute
    shape: Shape
    dtype: torch.dtype


@dataclass
class Imported:
    module: ModuleOp = field(default_factory=lambda: ModuleOp([]))
    weights: dict[str, Argument | torch.Tensor] = field(default_factory=dict)
    inputs: dict[Argument, Attribute] = field(default_factory=dict)  # With their types.
    outputs: list[Any] = field(
        default_factory=list
    )  # Each an `Argument`, `Result`, `Returned`, `Saved` or plain value.


class Importer:
    def __init__(
        self, weight_names: Mapping[int, str], on_device: Collection[int], sizes: Sizes, caller: Place
    ) -> None:
        self.weight_names, self.on_device, self.sizes, self.caller = weight_names, on_device, sizes, caller
        self.imported, self.entry = Imported(), Block()
        self.block, self.known = self.entry, KnownValues(sizes)
        self.values: dict[Node, Any] = {}
        self.arguments: dict[Node, Argument] = {}
        self.arg_attrs: list[dict[str, Attribute]] = []

    def add(self, node: Node, op: Op) -> Op:
        op.location = origin_of(node, self.caller).location
        self.block.add_op(op)
        return op

    def type_of(self, node: Node, tensor: Any) -> Attribute:
        if not isinstance(tensor, torch.Tensor):
            return NUMBER_TYPES[python_type(tensor)]
        if tensor.dtype == stacks.STACK:
            return tt.StackType()
        if tensor.dtype not in _DTYPES or tensor.layout != torch.strided or tensor.device.type != "cpu":
            kind = f"{tensor.dtype}, {tensor.layout} on {tensor.device}"
            raise NotImportable(node, f"ttc takes dense CPU tensors of the usual dtypes, not {kind}")
        return torch_type(self.sizes.each(tensor.shape), _DTYPES[tensor.dtype])

    def add_argument(
        self, node: Node, example: torch.Tensor, source: Argument | torch.Tensor, name: str | None
    ) -> SSAValue:
        host_type = self.type_of(next(iter(node.users), node), example)
        if isinstance(source, Argument) and (name is None or source.index in self.on_device):
            self.imported.inputs[source] = host_type
            self.arg_attrs.append({ON_DEVICE: UnitAttr()} if source.index in self.on_device else {})
        elif name is not None:
            while name in self.imported.weights:
                name += "_"
            self.imported.weights[name] = source
            self.arg_attrs.append({WEIGHT: StringAttr(name)})
        return self.entry.insert_arg(host_type, len(self.entry.args))

    def token(self, node: Node) -> SSAValue:
        """The empty tensor by which AOTAutograd orders ops with effects."""
        return self.add(node, aten.op("empty.memory_format").call({"size": (0,)}, [torch_type((0,), "f32")])).result

    def placeholder(self, node: Node) -> Any:
        argument = self.arguments[node] = Argument(len(self.arguments))
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            return self.sizes(example)
        if isinstance(node.meta.get("desc"), ForwardTokenAOTInput):
            return self.token(node)
        if not node.users and argument.index not in self.on_device:
            return None
        return self.add_argument(node, example, argument, self.weight_names.get(argument.index))

    def get_attr(self, node: Node) -> Any:
        constant = operator.attrgetter(str(node.target))(node.graph.owning_module)
        if not isinstance(constant, torch.Tensor):
            return constant
        if isinstance(constant, FakeTensor) and not constant.numel():
            return self.token(node)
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

    def value(self, node: Node, given: SSAValue | float) -> SSAValue:
        """For where a literal will not do."""
        if isinstance(given, SSAValue):
            return given
        arguments = {"function": type(given).__name__, "args": [given]}
        return self.add(node, aten.NumberOp.call(arguments, [self.type_of(node, given)])).result

    def number(self, node: Node) -> Any:
        """A constant if the sizes decide it, and else an op that computes it."""
        with suppress(DataDependent):
            return self.sizes(node.meta["val"])
        args, types = map_leaves(partial(self.literal, node), node.args), [self.type_of(node, node.meta["val"])]
        if node.target in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.item.default):
            return self.add(node, aten.ItemOp.call({"input": args[0]}, types)).result
        function = getattr(node.target, "__name__", "").removeprefix("_").removeprefix("sym_")
        if function == "sum":
            total, *terms = leaves(args)
            for term in terms:
                total = self.add(node, aten.NumberOp.call({"function": "add", "args": [total, term]}, types)).result
            return total
        if function not in FUNCTIONS:
            raise DataDependent
        return self.add(node, aten.NumberOp.call({"function": function, "args": args}, types)).result

    def make_op(
        self, target: torch._ops.OpOverload, args: Any, kwargs: dict[str, Any], types: list[Attribute]
    ) -> Operation:
        """The op's own class where this PyTorch's schema is the dialect's, and else the opaque one."""
        if stack_op := stacks.OPS.get(target):  # Its other arguments only say what its results are.
            return stack_op.call(dict(zip(stack_op.parameters, args, strict=False)), types)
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
            return self.number(node)
        if target in CONTROL_FLOW:
            return CONTROL_FLOW[target](self, node, *map_arg(args, self.values.__getitem__))
        if target is torch.ops.prims.convert_element_type.default:  # How a changing Python number arrives.
            if node.all_input_nodes[0].meta["val"].dtype == args[1]:
                return self.literal(node, args[0])
            return self.call(node, torch.ops.aten._to_copy.default, args[:1], {"dtype": args[1]}, example)
        if getattr(target, "__name__", "") == "with_effects":
            # Ops with effects keep their order here anyway, so any token will do.
            return self.token(node), *self.call(node, args[1], args[2:], node.kwargs, node.meta["val"][1:])
        return self.call(node, *self.known.simplify(node), node.kwargs, example)

    def call(self, node: Node, target: Any, args: Any, kwargs: Mapping[str, Any], example: Any) -> Any:
        if not isinstance(target, torch._ops.OpOverload):
            raise NotImportable(node, "the IR has no form for it")
        if target._schema.name in _SETTLED_BY_TRACING:
            return None
        if target._schema.name.startswith(_READS_STORAGE) or target._schema.is_mutable:
            raise NotImportable(node, "it works on a tensor's storage, which the device arranges differently")
        literal = partial(self.literal, node)
        args, kwargs = map_leaves(literal, args), {key: map_leaves(literal, value) for key, value in kwargs.items()}
        if target in (torch.ops.aten.detach.default, torch.ops.aten.detach_copy.default):
            return args[0]
        if target is torch.ops.aten._assert_async.msg:
            args = self.add(node, aten.ItemOp.call({"input": args[0]}, [NUMBER_TYPES[bool]])).result, args[1]
        if target in (torch.ops.aten._assert_scalar.default, torch.ops.aten._assert_async.msg):
            if args[0] is not True:
                self.add(node, aten.CheckOp.call(aten.CheckOp.bind(args, {}), ()))
            return None
        types = [self.type_of(node, leaf) for leaf in tree_leaves(example) if isinstance(leaf, torch.Tensor)]
        if types == [tt.StackType()] and target not in stacks.OPS:  # A copy, which the tracers make freely.
            return args[0]
        results = iter(self.add(node, self.make_op(target, args, kwargs, types)).results)
        return tree_map(lambda leaf: next(results) if isinstance(leaf, torch.Tensor) else self.sizes(leaf), example)

    def visit(self, node: Node) -> None:
        try:
            self.values[node] = getattr(self, node.op)(node)
        except DataDependent:
            raise NotImportable(node, "its size depends on the data, and ttc needs static shapes") from None

    def inline(self, graph: GraphModule, args: Sequence[Any]) -> list[Any]:
        """Add a region's ops to the current block, and give its results."""
        self.values.update(zip(graph.graph.find_nodes(op="placeholder"), args, strict=True))
        for node in graph.graph.nodes:
            if node.op not in ("placeholder", "output"):
                self.visit(node)
        return [self.values[x] if isinstance(x, Node) else x for x in tree_leaves(graph.graph.output_node().args[0])]

    def output(self, node: Node) -> None:
        returned: dict[tuple[SSAValue, bool], int] = {}  # With whether it stays on the device.
        storages: dict[object, int] = {}
        updated, kept = updates(node.graph), saved(node.graph)
        for position, leaf in enumerate(tree_leaves(node.args[0])):
            value = self.values[leaf] if isinstance(leaf, Node) else leaf
            if isinstance(value, SSAValue) and updated.get(position) in self.on_device:
                value = Returned(returned.setdefault((value, True), len(returned)), Argument(updated[position]))
            elif isinstance(leaf, Node) and leaf in self.arguments:
                value = self.arguments[leaf]
            elif isinstance(value, SSAValue) and is_number(value):
                value = Returned(returned.setdefault((value, False), len(returned)))
            elif isinstance(value, SSAValue) and position in kept:
                index = returned.setdefault((value, True), len(returned))
                value = Saved(index, value.type, shape_of(value), leaf.meta["val"].dtype)
            elif isinstance(value, SSAValue):
                example = leaf.meta["val"]
                index = returned.setdefault((value, False), len(returned))
                storage = storages.setdefault((storage_id(example), example.dtype), len(storages))
                value = Result(index, storage, self.sizes.each(example.stride()), self.sizes(example.storage_offset()))
            self.imported.outputs.append(value)
        self.entry.add_op(ReturnOp(*(value for value, _ in returned)))
        res_attrs: list[dict[str, Attribute]] = [{ON_DEVICE: UnitAttr()} if stays else {} for _, stays in returned]
        function = make_function(FORWARD, self.entry, self.arg_attrs, res_attrs)
        self.imported.module.body.block.add_op(function)


def import_graph(
    graph: GraphModule, weight_names: Mapping[int, str], on_device: Collection[int], sizes: Sizes, caller: Place
) -> Imported:
    """`weight_names` names the arguments that stay the same from call to call. Those `on_device` are never weights."""
    importer = Importer(weight_names, on_device, sizes, caller)
    for node in graph.graph.nodes:
        importer.visit(node)
    return importer.imported
