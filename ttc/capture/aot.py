"""Runs AOTAutograd, which turns a graph of PyTorch calls into functional graphs of aten ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ttc.capture.centred_frames import join_centring_with_stft
from ttc.capture.decompositions import current_decompositions
from ttc.capture.flex_attention import spell_out_flex_attention
from ttc.capture.imported import SIZE_DEPENDS_ON_DATA, NotImportable
from ttc.capture.mutations import make_regions_functional
from ttc.capture.origins import calling_line
from ttc.capture.partition import partition
from ttc.capture.patches import aot_patches
from ttc.capture.private import (
    DATA_DEPENDENT_ERRORS,
    GradAOTOutput,
    InputMutationAOTOutput,
    PlainAOTInput,
    TracingContext,
    aot_autograd,
    mark_boxed,
)
from ttc.capture.quantized_tensors import remove_quantized_tensors
from ttc.capture.scalar_indices import select_scalar_indices
from ttc.capture.selections import StaticSelections
from ttc.dialects.forms import Form
from ttc.errors import TtcError

Runner = Callable[[Sequence[Any]], Sequence[Any]]

GRADIENT_FORMS = "ttc_gradient_forms"  # In the metadata of a backward graph's output node, by the outputs' positions.


def _metadata() -> Any:
    """What AOTAutograd has found out about the forward graph that it is compiling."""
    return TracingContext.get().fw_metadata


def mutated_arguments() -> set[int]:
    """The positions of the arguments that the forward graph now being compiled changes in place."""
    return set(_metadata().mutated_inp_runtime_indices)


def updates(graph: Graph) -> dict[int, int]:
    """For each output of a functional graph that is an argument's new value, the position of that argument."""
    positions = {node.meta.get("desc"): index for index, node in enumerate(graph.find_nodes(op="placeholder"))}
    outputs = enumerate(graph.output_node().meta.get("desc") or ())
    return {index: positions[x.mutated_input] for index, x in outputs if isinstance(x, InputMutationAOTOutput)}


def saved(graph: Graph) -> set[int]:
    """The positions of a forward graph's outputs that only the backward graph reads."""
    outputs = enumerate(graph.output_node().meta.get("desc") or ())
    return {index for index, x in outputs if type(x).__name__.startswith("SavedForBackwards")}


def _note_gradient_forms(backward: Graph, forms: Mapping[int, Form]) -> None:
    """`forms` has those of the gradients that stay on the device, by the positions of the forward graph's arguments."""
    meta = backward.output_node().meta
    primals = {index: x.grad_of for index, x in enumerate(meta.get("desc") or ()) if isinstance(x, GradAOTOutput)}
    positions = {index: x.idx for index, x in primals.items() if isinstance(x, PlainAOTInput)}
    meta[GRADIENT_FORMS] = {index: forms[position] for index, position in positions.items() if position in forms}


def _has_unknown_size(node: Node) -> bool:
    value = node.meta.get("example_value")
    return isinstance(value, Tensor) and bool(free_unbacked_symbols(value.shape))


def _failed_node(graph: GraphModule, error: Exception) -> Node:
    """The node that FX's interpreter has named in an error. A gradient has none, so take the first of unknown size."""
    nodes: list[Node] = list(graph.graph.nodes)
    named = re.findall(r"While executing %(\w+)", str(error))
    failed = [node for node in nodes if [node.name] == named[-1:]]
    unknown = (node for node in nodes if _has_unknown_size(node))
    return failed[0] if failed else next(unknown, nodes[-2])


def capture(
    graph: GraphModule,
    examples: Sequence[Any],
    weight_names: Callable[[Sequence[int]], Mapping[int, str]],
    compile: Callable[[GraphModule, Mapping[int, str]], Runner],
    gradient_forms: Mapping[int, Form] | None = None,
    **options: Any,
) -> Callable[..., Any]:
    """Give `graph` as a function that runs what `compile` makes of its forward and its backward graph.

    `weight_names` gets the positions that PyTorch marks as static, and names those that are weights.
    `gradient_forms` has the arguments whose gradients stay on the device.
    It raises `NotImportable` if PyTorch cannot trace the graph without knowing its data.
    """
    caller = calling_line()
    decompositions = current_decompositions()
    selections = StaticSelections(decompositions)
    names: dict[str, str] = {}  # Each weight's name, by its placeholder's name, which is the same in both graphs.

    def note_weights(functional: GraphModule, static: Sequence[int]) -> dict[int, str]:
        mutated = set(updates(functional.graph).values())
        named = {i: name for i, name in weight_names(static).items() if i not in mutated}
        given = functional.graph.find_nodes(op="placeholder")
        names.update((given[index].name, name) for index, name in named.items())
        return named

    def boxed(functional: GraphModule, weights: Mapping[int, str]) -> Runner:
        run = compile(functional, weights)
        return mark_boxed(lambda args: run(args))

    def compile_forward(functional: GraphModule, _: Any) -> Runner:
        _metadata().bw_donated_idxs = []  # Donating saved tensors would rule out `retain_graph`.
        selections.rewrite(functional)
        remove_quantized_tensors(functional)
        return boxed(functional, note_weights(functional, _metadata().static_input_indices))

    def compile_backward(functional: GraphModule, _: Any) -> Runner:
        _note_gradient_forms(functional.graph, gradient_forms or {})
        given = enumerate(functional.graph.find_nodes(op="placeholder"))
        return boxed(functional, {index: names[node.name] for index, node in given if node.name in names})

    def split(joint: GraphModule, inputs: Any, **settings: Any) -> Any:
        selections.rewrite(joint)
        weights = note_weights(joint, settings["static_lifetime_input_indices"])
        return partition(joint, inputs, weights, caller, **settings)

    compiler = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=compile_backward,
        decompositions=decompositions,
        partition_fn=split,
        **options,
    )
    spell_out_flex_attention(graph)
    join_centring_with_stft(graph)
    select_scalar_indices(graph)
    make_regions_functional(graph, caller)
    try:
        with aot_patches():
            return compiler(graph, examples)
    except TtcError as error:
        # FX's interpreter appends the node and a stack trace to the message of any error that passes through it.
        error.args = (str(error).partition("\n\nWhile executing")[0],)
        raise
    except DATA_DEPENDENT_ERRORS as error:
        raise NotImportable(_failed_node(graph, error), SIZE_DEPENDS_ON_DATA) from None
