"""Runs AOTAutograd, which turns a graph of PyTorch calls into functional graphs of aten ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._functorch.partitioners import default_partition, min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule, Node

from ttc.capture.decompositions import decompositions
from ttc.capture.mutations import make_regions_functional
from ttc.capture.origins import calling_line
from ttc.capture.whole_ops import keep_ops_whole

Runner = Callable[[Sequence[Any]], Sequence[Any]]


def _is_random(node: Node) -> bool:
    if node.target is torch.ops.aten.scaled_dot_product_attention.default:
        return False  # With dropout it is not kept whole.
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _is_repeatable(joint: GraphModule) -> bool:
    if any(isinstance(output, InputMutationAOTOutput) for output in joint.graph.output_node().meta["desc"]):
        return False
    calls = [node for node in joint.graph.nodes if isinstance(node.target, torch._ops.OperatorBase)]
    return all(node.target.namespace in ("aten", "prims") and not _is_random(node) for node in calls)


def _partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
    """Where it is safe, the backward pass recomputes what it needs, and the forward pass is that of inference."""
    if not _is_repeatable(joint):
        return default_partition(joint, inputs, **options)
    with config.patch(activation_memory_budget=0):
        return min_cut_rematerialization_partition(joint, inputs, **options)


def _metadata() -> Any:
    return TracingContext.get().fw_metadata


def mutated_arguments() -> set[int]:
    """Those that the forward graph now being compiled changes in place."""
    return set(_metadata().mutated_inp_runtime_indices)


def updates(graph: Graph) -> dict[int, int]:
    """For each output of a functional graph that is an argument's new value, the position of that argument."""
    positions = {node.meta.get("desc"): index for index, node in enumerate(graph.find_nodes(op="placeholder"))}
    outputs = enumerate(graph.output_node().meta.get("desc") or ())
    return {index: positions[x.mutated_input] for index, x in outputs if isinstance(x, InputMutationAOTOutput)}


def capture(
    graph: GraphModule,
    examples: Sequence[Any],
    weight_names: Callable[[Sequence[int]], Mapping[int, str]],
    forward: Callable[[GraphModule, Mapping[int, str]], Runner],
    backward: Callable[[GraphModule], Runner],
    **options: Any,
) -> Callable[..., Any]:
    """Give `graph` as a function that runs `forward`'s and `backward`'s runners, and writes mutations back.

    `weight_names` gets the positions that PyTorch marks as static, and names those that are weights.
    """

    def boxed(run: Runner) -> Runner:
        def call(args: Sequence[Any]) -> Sequence[Any]:
            return run(args)

        call._boxed_call = True  # type: ignore[attr-defined]
        return call

    def compile_forward(functional: GraphModule, _: Any) -> Runner:
        named, mutated = weight_names(_metadata().static_input_indices), updates(functional.graph).values()
        return boxed(forward(functional, {index: name for index, name in named.items() if index not in mutated}))

    compiler = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda functional, _: boxed(backward(functional)),
        decompositions=decompositions(),
        partition_fn=_partition,
        **options,
    )
    make_regions_functional(graph, calling_line())
    with keep_ops_whole():
        return compiler(graph, examples)
