"""Splits the joint graph into a forward and a backward one. It saves what the latter reads, unless that is cheap."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ttc.capture.decompositions.table import overload
from ttc.capture.origins import Place, origin_of
from ttc.capture.private import InputMutationAOTOutput, default_partition, storage_id, tree_leaves
from ttc.capture.storage import is_random
from ttc.errors import TtcError

_TAG = "partitioner_tag"
_PARTITIONED = "ttc_partitioned"

aten = torch.ops.aten

# They leave a tensor as it is on the device. So they are repeated along with the op before them.
_VIEWS = tuple(map(overload, ("view", "_unsafe_view", "unsqueeze", "clone")))


def _is_cheaper_to_repeat(node: Node) -> bool:
    """Whether the node's result is larger than its operand, or is an activation that only a gate reads."""
    if node.target is overload("_to_copy"):
        return (node.all_input_nodes[0].meta["val"].dtype, node.meta["val"].dtype) == (torch.bfloat16, torch.float32)
    if node.target is aten.silu.default:
        return all(user.target is aten.mul.Tensor for user in node.users)
    return node.target is aten.expand.default


def _cheap_nodes(forward: Sequence[Node], results: Collection[Node]) -> Iterator[Node]:
    """Those that are cheaper to repeat than to save, and their views.

    None starts from an argument or a result, since the caller may change those before the backward pass.
    """
    visible = {storage_id(x.meta["val"]) for x in results if torch.is_tensor(x.meta.get("val"))}
    found: set[Node] = set()
    for node in forward:
        if "recompute" in node.meta or (not _is_cheaper_to_repeat(node) and node.target not in _VIEWS):
            continue
        source = node.all_input_nodes[0]
        if source in found or (_is_cheaper_to_repeat(node) and storage_id(source.meta["val"]) not in visible):
            found.add(node)
            yield node


def _repeat_cheap_work(joint: GraphModule, weights: Collection[int], result_count: int) -> None:
    """Copy ops into the backward graph: the cheap ones, and those on weights alone, which both graphs run only once."""
    graph = joint.graph
    copies: dict[Node, Node] = {}
    given = graph.find_nodes(op="placeholder")
    forward = [node for node in graph.nodes if node.meta.get(_TAG) == "is_forward"]
    backward = [node for node in graph.nodes if forward and node > forward[-1] and node.op != "output"]
    constant = {given[index] for index in weights}
    for node in forward:
        is_aten = getattr(node.target, "namespace", None) == "aten" and torch.is_tensor(node.meta.get("val"))
        if is_aten and not is_random(node.target) and constant.issuperset(node.all_input_nodes):
            constant.add(node)
    results = [x for x in tree_leaves(graph.output_node().args)[:result_count] if isinstance(x, Node)]
    repeated = constant | set(_cheap_nodes(forward, [*given, *results]))

    def copy(node: Node, user: Node) -> Node:
        if node in repeated and node.op != "placeholder" and node not in copies:
            inputs = {x: copy(x, user) for x in node.all_input_nodes}
            with graph.inserting_before(user):
                copies[node] = graph.node_copy(node, inputs.__getitem__)
            copies[node].meta[_TAG] = "is_backward"
        return copies.get(node, node)

    for user in backward:
        for node in user.all_input_nodes:
            user.replace_input_with(node, copy(node, user))


def _save_uploaded_images(joint: GraphModule, weights: Collection[int]) -> None:
    """Give a convolution's gradient a copy of an argument, which stays on the device and needs no second upload."""
    graph = joint.graph
    for index, image in enumerate(graph.find_nodes(op="placeholder")):
        forward = [x for x in image.users if x.target is aten.convolution.default and x.args[0] is image]
        backward = [x for x in image.users if x.target is aten.convolution_backward.default and x.args[1] is image]
        if index in weights or not forward or not backward or "recompute" in min(forward).meta:
            continue
        with graph.inserting_before(min(forward)):
            copy = graph.call_function(aten.clone.default, (image,))
        copy.meta = min(forward).meta | {"val": image.meta["val"].clone(), "tensor_meta": image.meta.get("tensor_meta")}
        for user in backward:
            user.update_arg(1, copy)


def _save_what_cannot_be_repeated(joint: GraphModule) -> None:
    """Keep activation checkpointing from drawing random numbers again, or reading a buffer after its update."""
    updated = {x.mutated_input for x in joint.graph.output_node().meta["desc"] if isinstance(x, InputMutationAOTOutput)}
    for node in joint.graph.nodes:
        reads_updated = any(x.op == "placeholder" and x.meta.get("desc") in updated for x in node.all_input_nodes)
        if "recompute" in node.meta and (is_random(node.target) or reads_updated):
            for kept in (node, *(user for user in node.users if user.target is operator.getitem)):
                kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _used_random_ops(graph: GraphModule) -> Iterator[Node]:
    used = {graph.graph.output_node()}
    for node in reversed(graph.graph.nodes):
        if node in used:
            used.update(node.all_input_nodes)
            if is_random(node.target):
                yield node


def partition(joint: GraphModule, inputs: Any, weights: Collection[int], caller: Place, **options: Any) -> Any:
    """Give the forward and the backward graph. `weights` are the positions of the arguments that are weights."""
    _repeat_cheap_work(joint, weights, options["num_fwd_outputs"])
    _save_uploaded_images(joint, weights)
    _save_what_cannot_be_repeated(joint)
    forward, backward = default_partition(joint, inputs, **options)
    for region in backward.modules():
        if region is backward or not isinstance(region, GraphModule):
            continue
        for node in _used_random_ops(region):
            rule = "the backward pass runs this region again, and would draw other numbers"
            raise TtcError(f"{origin_of(node, caller)}: {rule}. Draw them outside it, and pass them in")
    for graph in (forward, backward):
        graph.graph.output_node().meta[_PARTITIONED] = True
    return forward, backward


def is_partitioned(graph: GraphModule) -> bool:
    """Whether this is a backward graph, or the forward graph of one."""
    return _PARTITIONED in graph.graph.output_node().meta
