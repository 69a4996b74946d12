"""A whole model as data: one aten module, its tensors, and what each argument and result stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import SSAValue

from ttc.capture.aot import updates
from ttc.capture.export import Exported
from ttc.capture.imported import Argument, Imported, Returned
from ttc.capture.private import ForwardTokenAOTOutput, PlainAOTInput, PlainAOTOutput
from ttc.dialects.module import FORWARD, ON_DEVICE, argument_attribute, functions, weight_name
from ttc.errors import TtcError
from ttc.shipping import nesting


@dataclass(frozen=True)
class Snapshot:
    """A position, and the index of an `Argument`, counts through `tensors` and then `inputs`."""

    module: ModuleOp
    tensors: dict[str, torch.Tensor]  # Weights, constants, and the buffers that the model updates.
    inputs: list[Any]  # The examples, flat.
    arguments: list[int]  # The position of each argument of @forward.
    outputs: list[Any]  # As `Imported` has them: the model's, flat, and then a new value for each of `updated`.
    updated: list[int]
    input_tree: nesting.Tree
    output_tree: nesting.Tree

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

    def with_host_inputs(self) -> Snapshot:
        """A copy that takes and gives no `ttc.to_device` tensor."""
        module = self.module.clone()
        function = functions(module)[FORWARD]
        function.res_attrs = None
        if function.arg_attrs:
            function.arg_attrs = ArrayAttr(DictionaryAttr({}) if ON_DEVICE in x.data else x for x in function.arg_attrs)
        return replace(self, module=module)


def take_snapshot(model: Exported, graph: Graph, imported: Imported) -> Snapshot:
    """`imported` came from `graph`, which is AOTAutograd's form of the model."""
    given = [node.meta["desc"] for node in graph.find_nodes(op="placeholder")]
    made, updated = graph.output_node().meta["desc"], updates(graph)
    returned = [index for index, desc in enumerate(made) if isinstance(desc, PlainAOTOutput)]
    tokens = sum(isinstance(desc, ForwardTokenAOTOutput) for desc in made)
    outputs = [imported.outputs[index] for index in (*returned, *updated)]
    others = [*imported.inputs, *(x for x in outputs if isinstance(x, Argument)), *map(Argument, updated.values())]
    if len(outputs) + tokens != len(made) or not all(isinstance(given[x.index], PlainAOTInput) for x in others):
        raise TtcError("the model changes the shape of an argument, or arguments that overlap; work on clones of them")

    weights, positions = model.weights(), dict[Argument, int]()
    tensors = {
        name: weights[given[x.index].idx] if isinstance(x, Argument) else x for name, x in imported.weights.items()
    }
    positions |= {x: position for position, x in enumerate(imported.weights.values()) if isinstance(x, Argument)}
    for argument in dict.fromkeys(x for x in others if x not in positions and given[x.index].idx < len(weights)):
        name = model.weights.paths[index := given[argument.index].idx]
        while name in tensors:
            name += "_"
        positions[argument], tensors[name] = len(tensors), weights[index]
    positions = {x: len(tensors) + given[x.index].idx - len(weights) for x in others} | positions

    def moved(output: Any) -> Any:
        if isinstance(output, Returned) and output.updated:
            return Returned(output.index, moved(output.updated))
        return Argument(positions[output]) if isinstance(output, Argument) else output

    inputs, numbers = iter(imported.inputs), {name: position for position, name in enumerate(tensors)}
    names = map(weight_name, functions(imported.module)[FORWARD].args)
    return Snapshot(
        module=imported.module,
        tensors=tensors,
        inputs=model.inputs,
        arguments=[positions[next(inputs)] if name is None else numbers[name] for name in names],
        outputs=list(map(moved, outputs)),
        updated=[positions[Argument(index)] for index in updated.values()],
        input_tree=nesting.describe(model.input_structure),
        output_tree=nesting.describe(model.output_structure),
    )


def write_back(snapshot: Snapshot, args: Sequence[Any], outputs: list[Any]) -> list[Any]:
    """Update the arguments, and give the model's own outputs."""
    count = len(outputs) - len(snapshot.updated)
    pairs = zip(snapshot.outputs[count:], outputs[count:], strict=True)
    values = [value.clone() if isinstance(output, Argument) else value for output, value in pairs]
    for position, value in zip(snapshot.updated, values, strict=True):
        args[position].copy_(value)
    return outputs[:count]
