"""The emitted Python, with what it needs to run from a saved folder without ttc."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ttc.capture.imported import Argument, Returned
from ttc.capture.outputs import Result
from ttc.emit import Recipe, Source
from ttc.emit.calls import expression
from ttc.shipping import nesting
from ttc.shipping.nesting import Unquoted
from ttc.shipping.snapshot import Snapshot
from ttc.shipping.tensors import example_key

_EMITTED_IMPORTS = "import math\n\nimport torch\nimport ttnn\n"
_IMPORTS = """import math
from pathlib import Path

import torch
import ttnn
from safetensors.torch import load_file
"""
_LATER_SHAPE = '''

def define_shape_{number}():
    """The program for INPUTS[{number}]. Its `prepare` makes only what no earlier shape has on the device."""
{body}
    return prepare, forward


prepare_{number}, forward_{number} = define_shape_{number}()
'''
_MODEL = '''

FOLDER = Path(__file__).parent
# For each shape: its flat inputs, by position or keyword.
INPUTS = [
{signatures}
]


def signature(x):
    return (x.dtype, list(x.shape)) if isinstance(x, torch.Tensor) else repr(x)


class Model:
    """`Model(device)(*inputs)`, with the arguments of one entry of INPUTS."""

    def __init__(self, device):
        self.device, self.weights = device, load_file(FOLDER / "weights.safetensors")
        self.shapes, self.resident = [{shapes}], []
{preparations}

    def tied(self, names):
        """The weights, also under the names that they are not stored by."""
        return self.weights | {{name: self.weights[stored] for name, stored in names.items()}}

    @torch.no_grad()
    def __call__(self, /, *inputs, **keywords):
        matches = []
        for run, expected in zip(self.shapes, INPUTS):
            given = dict(zip(expected, inputs)) | keywords
            if len(given) == len(inputs) + len(keywords) and {{k: signature(x) for k, x in given.items()}} == expected:
                matches.append((run, [given[key] for key in expected]))
        if len(matches) != 1:
            found = {{key: signature(x) for key, x in (*enumerate(inputs), *keywords.items())}}
            advice = "Several fit, so pass the inputs by keyword" if matches else "Pad the inputs to fit"
            raise ValueError(f"the program was compiled for the inputs {{INPUTS}}, not {{found}}. {{advice}}")
        run, flat = matches[0]
        return run(*flat)
{methods}

def example_inputs(shape=0):
    stored = load_file(FOLDER / "inputs.safetensors")
    return [{examples}][shape]


if __name__ == "__main__":
    {opening}
    try:
        for shape, run in enumerate(Model(device).shapes):
            print(run(*example_inputs(shape)))
    finally:
        {closing}
'''
_METHOD = """
    def shape_{number}(self, *inputs):
        results = {forward}({arguments}){updates}
        return {outputs}
"""
_MESH = """ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    dispatch = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    whole = ttnn.open_mesh_device(ttnn.MeshShape(1, ttnn.GetNumAvailableDevices()), dispatch_core_config=dispatch)
    device = whole.create_submesh(ttnn.MeshShape(1, {chips}))  # The fabric must span all the machine's chips."""
_CLOSE_MESH = """ttnn.close_mesh_device(device)
        ttnn.close_mesh_device(whole)"""


@dataclass(frozen=True)
class Shape:
    """The program for one set of inputs."""

    number: int
    snapshot: Snapshot
    source: Source
    tied: dict[str, str]  # The stored name of each tensor whose own is another.

    def key_of(self, recipe: Recipe) -> tuple[str, ...]:
        """It is equal for recipes that make the same value."""
        return recipe.steps, *(self.tied.get(name, name) for name in recipe.weights)

    @property
    def residents(self) -> list[Recipe]:
        """The recipes of the results of `prepare`. The others are checks."""
        return [recipe for recipe in self.source.recipes if recipe.result != "None"]


def _later_shape(shape: Shape, earlier: Sequence[Shape]) -> str:
    """A shape's source in a scope of its own, without the lines of `prepare` whose results an earlier shape has."""
    made = {
        other.key_of(recipe): f"earlier[{other.number}][{index}]"
        for other in reversed(earlier)
        for index, recipe in enumerate(other.residents)
    }
    lines = shape.source.text.splitlines()
    start = lines.index("def prepare(device, weights):")
    end = next(index for index in range(start, len(lines)) if lines[index].startswith("    return "))
    needed = {number for recipe in shape.source.recipes if shape.key_of(recipe) not in made for number in recipe.lines}
    results = ", ".join(made.get(shape.key_of(recipe), recipe.result) for recipe in shape.residents)
    kept = (lines[number - 1] for number in sorted(needed))
    lines[start : end + 1] = "def prepare(device, weights, earlier):", *kept, f"    return [{results}]"
    body = "\n".join(lines).partition(_EMITTED_IMPORTS)[2].replace("\n\n\n", "\n\n")
    return _LATER_SHAPE.format(number=shape.number, body=textwrap.indent(body, "    ") + "\n")


def _passed(shapes: Sequence[Shape]) -> list[dict[int, Any]]:
    """The flat inputs that each shape takes, by position: the tensors, or all if those cannot tell shapes apart."""
    everything = [dict(enumerate(shape.snapshot.inputs)) for shape in shapes]
    tensors = [{position: x for position, x in inputs.items() if torch.is_tensor(x)} for inputs in everything]
    distinct = {tuple((x.dtype, x.shape) for x in inputs.values()) for inputs in tensors}
    return tensors if len(distinct) == len(shapes) else everything


def _keywords(snapshot: Snapshot) -> Iterator[str | None]:
    """For each flat input, the keyword whose whole value it is."""
    _, _, arguments = snapshot.input_tree
    names = [*[None] * (len(arguments) - len(snapshot.keywords)), *snapshot.keywords]
    for name, tree in zip(names, arguments, strict=True):
        yield from [name] if tree is None else [None] * nesting.structure_of(tree).num_leaves


def _signatures(snapshot: Snapshot, passed: dict[int, Any]) -> dict[int | str, Any]:
    keywords = list(_keywords(snapshot))
    return {
        keywords[position] or index: (x.dtype, list(x.shape)) if torch.is_tensor(x) else repr(x)
        for index, (position, x) in enumerate(passed.items())
    }


def _preparation(shape: Shape) -> str:
    weights = f"self.tied({shape.tied})" if shape.tied else "self.weights"
    call = (
        f"prepare_{shape.number}(device, {weights}, self.resident)" if shape.number else f"prepare(device, {weights})"
    )
    return f"        self.resident.append({call})"


def _method(shape: Shape, passed: list[int]) -> str:
    snapshot = shape.snapshot
    # The expression for each of `snapshot.values`.
    names = [f"self.weights[{shape.tied.get(name, name)!r}]" for name in snapshot.tensors]
    names += (
        f"inputs[{passed.index(i)}]" if i in passed else expression(x, str) for i, x in enumerate(snapshot.inputs)
    )

    def code_for(output: Any) -> Unquoted:
        if isinstance(output, Result | Returned):
            return Unquoted(f"results[{output.index}]")
        return Unquoted(names[output.index] if isinstance(output, Argument) else expression(output, str))

    outputs = list(map(code_for, snapshot.outputs))
    updates = zip(snapshot.updated, outputs[len(outputs) - len(snapshot.updated) :], strict=True)
    inputs = (names[x.index] for x in snapshot.imported().inputs)
    return _METHOD.format(
        number=shape.number,
        forward=f"forward_{shape.number}" if shape.number else "forward",
        arguments=", ".join(["self.device", f"self.resident[{shape.number}]", *inputs]),
        updates="".join(f"\n        {names[position]}.copy_({value})" for position, value in updates),
        outputs=repr(nesting.fill(snapshot.output_tree, iter(outputs), plain=True)),
    )


def _example(number: int, passed: dict[int, Any]) -> str:
    values = (
        f"stored[{example_key(number, i)!r}]" if torch.is_tensor(x) else expression(x, str) for i, x in passed.items()
    )
    return f"[{', '.join(values)}]"


def standalone(shapes: Sequence[Shape], chips: int) -> str:
    """The text of a saved folder's program.py: each shape's emitted source, and a class that loads and calls them."""
    first = shapes[0].source.text.replace(_EMITTED_IMPORTS, _IMPORTS, 1)
    later = "".join(_later_shape(shape, shapes[: shape.number]) for shape in shapes[1:])
    pairs = list(zip(shapes, _passed(shapes), strict=True))
    model = _MODEL.format(
        signatures="\n".join(f"    {_signatures(shape.snapshot, passed)}," for shape, passed in pairs),
        shapes=", ".join(f"self.shape_{shape.number}" for shape in shapes),
        preparations="\n".join(map(_preparation, shapes)),
        methods="".join(_method(shape, list(passed)) for shape, passed in pairs),
        examples=", ".join(_example(shape.number, passed) for shape, passed in pairs),
        opening=_MESH.format(chips=chips) if chips > 1 else "device = ttnn.open_device(device_id=0)",
        closing=_CLOSE_MESH if chips > 1 else "ttnn.close_device(device)",
    )
    return first + later + model
