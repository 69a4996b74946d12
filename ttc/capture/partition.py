"""Splits the joint graph into a forward and a backward one. Like eager PyTorch, it saves what the latter reads."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ttc.capture.origins import Place, origin_of
from ttc.capture.private import InputMutationAOTOutput, default_partition
from ttc.capture.storage import is_random
from ttc.errors import TtcError

_TAG = "partitioner_tag"


def _repeat_work_on_weights(joint: GraphModule, weights: Collection[int]) -> None:
    """Copy the ops on weights alone into the backward graph, so that it too can run them once, on the host."""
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

    def copy(node: Node, user: Node) -> Node:
        if node in constant and node.op != "placeholder" and node not in copies:
            inputs = {x: copy(x, user) for x in node.all_input_nodes}
            with graph.inserting_before(user):
                copies[node] = graph.node_copy(node, inputs.__getitem__)
            copies[node].meta[_TAG] = "is_backward"
        return copies.get(node, node)

    for user in backward:
        for node in user.all_input_nodes:
            user.replace_input_with(node, copy(node, user))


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
    _repeat_work_on_weights(joint, weights)
    _save_what_cannot_be_repeated(joint)
    forward, backward = default_partition(joint, inputs, **options)
    for region in backward.modules():
        if region is backward or not isinstance(region, GraphModule):
            continue
        for node in _used_random_ops(region):
            rule = "the backward pass runs this region again, and would draw other numbers"
            raise TtcError(f"{origin_of(node, caller)}: {rule}. Draw them outside it, and pass them in")
    return forward, backward
