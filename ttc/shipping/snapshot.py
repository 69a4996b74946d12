"""A whole model as data: one aten module, its tensors, and what each argument and result stands for."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Graph
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import SSAValue

from ttc.capture.aot import updates
from ttc.capture.export import Exported
from ttc.capture.imported import Argument, Imported, Returned
from ttc.capture.private import ForwardTokenAOTOutput, PlainAOTInput, PlainAOTOutput
from ttc.capture.storage import view_of
from ttc.dialects.module import FORWARD, ON_DEVICE, argument_attribute, functions, weight_name
from ttc.errors import TtcError
from ttc.shipping import nesting


@dataclass(frozen=True)
class Snapshot:
    """A model as saved for one shape. Each position, and the index of each `Argument`, is an index into `values`."""

    module: ModuleOp
    tensors: dict[str, torch.Tensor]  # Weights, constants, and the buffers that the model updates.
    inputs: list[Any]  # The examples, flat.
    arguments: list[int]  # The position of each argument of @forward.
    outputs: list[Any]  # As `Imported` has them: the model's, flat, and then a new value for each of `updated`.
    updated: list[int]
    input_tree: nesting.Tree
    output_tree: nesting.Tree
    keywords: list[str] = field(default_factory=list)  # The names of the last children of `input_tree`.

    @property
    def values(self) -> list[Any]:
        return [*self.tensors.values(), *self.inputs]

    @property
    def parameters(self) -> list[tuple[SSAValue, int]]:
        """The arguments of @forward, with their positions."""
        return list(zip(functions(self.module)[FORWARD].args, self.arguments, strict=True))

    @property
    def on_device(self) -> list[int]:
        return [position for value, position in self.parameters if argument_attribute(value, ON_DEVICE) is not None]

    def imported(self) -> Imported:
        imported = Imported(self.module, outputs=self.outputs)
        for value, position in self.parameters:
            if (name := weight_name(value)) is None:
                imported.inputs[Argument(position)] = value.type
            else:
                imported.weights[name] = Argument(position)
        return imported

    def with_host_inputs(self, changing: Collection[int] = ()) -> Snapshot:
        """A copy that takes and gives no `ttc.to_device` tensor. The weights at the positions `changing` are inputs."""
        module = self.module.clone()
        function = functions(module)[FORWARD]
        function.res_attrs = None
        if function.arg_attrs:
            plain = {*self.on_device, *changing}
            pairs = zip(function.arg_attrs, self.arguments, strict=True)
            function.arg_attrs = ArrayAttr(DictionaryAttr({}) if position in plain else x for x, position in pairs)
        return replace(self, module=module)


def updated_views(snapshots: Sequence[Snapshot]) -> set[Hashable]:
    """The `view_of` each tensor that any of a model's shapes updates."""
    return {view_of(snapshot.values[position]) for snapshot in snapshots for position in snapshot.updated}


def standalone_forms(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Each snapshot as it runs without ttc's runtime, which is often itself.

    Nothing then keeps an input on the device, or notices that one shape has updated what is a weight to another.
    """
    updated, forms = updated_views(snapshots), []
    for snapshot in snapshots:
        values = snapshot.values
        weights = (position for value, position in snapshot.parameters if weight_name(value) is not None)
        changing = [position for position in weights if view_of(values[position]) in updated]
        forms.append(snapshot.with_host_inputs(changing) if changing or snapshot.on_device else snapshot)
    return forms


def take_snapshot(model: Exported, graph: Graph, imported: Imported) -> Snapshot:
    """Renumber the arguments of `imported` as a snapshot does. It came from `graph`, AOTAutograd's form of `model`."""
    # AOTAutograd describes each argument and output. The `idx` of a plain argument counts weights and then inputs.
    sources = [node.meta["desc"] for node in graph.find_nodes(op="placeholder")]
    descriptions, updated = graph.output_node().meta["desc"], updates(graph)
    returned = [index for index, desc in enumerate(descriptions) if isinstance(desc, PlainAOTOutput)]
    tokens = sum(isinstance(desc, ForwardTokenAOTOutput) for desc in descriptions)
    outputs = [imported.outputs[index] for index in (*returned, *updated)]
    # The arguments that are needed other than as weights of @forward.
    needed = [*imported.inputs, *(x for x in outputs if isinstance(x, Argument)), *map(Argument, updated.values())]
    all_plain = all(isinstance(sources[x.index], PlainAOTInput) for x in needed)
    if len(outputs) + tokens != len(descriptions) or not all_plain:
        raise TtcError("the model changes the shape of an argument, or arguments that overlap; work on clones of them")

    weights = model.weights
    tensors: dict[str, torch.Tensor] = {}
    positions: dict[Argument, int] = {}
    for name, source in imported.weights.items():
        if isinstance(source, Argument):
            positions[source] = len(tensors)
            tensors[name] = weights[sources[source.index].idx]
        else:
            tensors[name] = source
    for argument in needed:  # The model's other tensors, such as the buffers that it updates.
        index = sources[argument.index].idx
        if argument not in positions and index < len(weights):
            name = model.paths[index]
            while name in tensors:
                name += "_"
            positions[argument] = len(tensors)
            tensors[name] = weights[index]
    for argument in needed:  # The inputs come after all those.
        positions.setdefault(argument, len(tensors) + sources[argument.index].idx - len(weights))

    def renumbered(output: Any) -> Any:
        if isinstance(output, Returned) and output.updated:
            return Returned(output.index, renumbered(output.updated))
        return Argument(positions[output]) if isinstance(output, Argument) else output

    inputs = iter(imported.inputs)
    examples, input_structure = model.example.flatten()
    position_by_name = {name: position for position, name in enumerate(tensors)}
    names = map(weight_name, functions(imported.module)[FORWARD].args)
    return Snapshot(
        module=imported.module,
        tensors=tensors,
        inputs=examples,
        arguments=[positions[next(inputs)] if name is None else position_by_name[name] for name in names],
        outputs=list(map(renumbered, outputs)),
        updated=[positions[Argument(index)] for index in updated.values()],
        input_tree=nesting.describe(input_structure),
        output_tree=nesting.describe(model.output_structure),
        keywords=list(model.example.kwargs),
    )


def write_back(snapshot: Snapshot, args: Sequence[Any], outputs: list[Any]) -> list[Any]:
    """Update the arguments, and give the model's own outputs."""
    count = len(outputs) - len(snapshot.updated)
    pairs = zip(snapshot.outputs[count:], outputs[count:], strict=True)
    # A new value that is itself an argument is copied, since another of these updates may overwrite it first.
    values = [value.clone() if isinstance(output, Argument) else value for output, value in pairs]
    for position, value in zip(snapshot.updated, values, strict=True):
        args[position].copy_(value)
    return outputs[:count]
