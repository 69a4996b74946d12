"""The emitted Python, with what it needs to run from a saved folder without ttc."""

from __future__ import annotations

from typing import Any

import torch

from ttc.capture.imported import Argument, Returned
from ttc.capture.outputs import Result
from ttc.emit.calls import expression
from ttc.shipping import nesting
from ttc.shipping.snapshot import Snapshot

_IMPORTS = """import math
from pathlib import Path

import torch
import ttnn
from safetensors.torch import load_file
"""
_MODEL = '''

FOLDER = Path(__file__).parent
TIED = {tied}  # Weights that are stored under another name.
INPUTS = [{signatures}]


class Model:
    """`Model(device)(*inputs)`, with the model's tensor inputs as flat arguments."""

    def __init__(self, device):
        stored = load_file(FOLDER / "weights.safetensors")
        self.device, self.weights = device, stored | {{name: stored[other] for name, other in TIED.items()}}
        self.resident = prepare(device, self.weights)

    @torch.no_grad()
    def __call__(self, *inputs):
        if (found := [(x.dtype, list(x.shape)) for x in inputs]) != INPUTS:
            raise ValueError(f"the program was compiled for the inputs {{INPUTS}}, not {{found}}")
        results = forward({arguments}){updates}
        return {outputs}


def example_inputs():
    stored = load_file(FOLDER / "inputs.safetensors")
    return [stored[key] for key in sorted(stored, key=int)]


if __name__ == "__main__":
    {opening}
    try:
        print(Model(device)(*example_inputs()))
    finally:
        {closing}
'''
_MESH = """ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    dispatch = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    whole = ttnn.open_mesh_device(ttnn.MeshShape(1, ttnn.GetNumAvailableDevices()), dispatch_core_config=dispatch)
    device = whole.create_submesh(ttnn.MeshShape(1, {chips}))  # The fabric must span all the machine's chips."""
_CLOSE_MESH = """ttnn.close_mesh_device(device)
        ttnn.close_mesh_device(whole)"""


class _Code(str):
    """Python source, which the `repr` of a container shows without quotes."""

    __repr__ = str.__str__


def standalone(source: str, snapshot: Snapshot, tied: dict[str, str], chips: int) -> str:
    """The text of a saved folder's program.py: the emitted `source`, and a class that loads and calls it."""
    tensors = {index: x for index, x in enumerate(snapshot.inputs) if isinstance(x, torch.Tensor)}
    # The expression for each of `snapshot.values`.
    names = [f"self.weights[{name!r}]" for name in snapshot.tensors]
    names += (
        f"inputs[{list(tensors).index(i)}]" if i in tensors else expression(x, str)
        for i, x in enumerate(snapshot.inputs)
    )

    def code_for(output: Any) -> _Code:
        if isinstance(output, Result | Returned):
            return _Code(f"results[{output.index}]")
        return _Code(names[output.index] if isinstance(output, Argument) else expression(output, str))

    outputs = list(map(code_for, snapshot.outputs))
    updates = zip(snapshot.updated, outputs[len(outputs) - len(snapshot.updated) :], strict=True)
    return source.replace("import math\n\nimport torch\nimport ttnn\n", _IMPORTS, 1) + _MODEL.format(
        tied=tied,
        opening=_MESH.format(chips=chips) if chips > 1 else "device = ttnn.open_device(device_id=0)",
        closing=_CLOSE_MESH if chips > 1 else "ttnn.close_device(device)",
        signatures=", ".join(f"({x.dtype}, {list(x.shape)})" for x in tensors.values()),
        arguments=", ".join(["self.device", "self.resident", *(names[x.index] for x in snapshot.imported().inputs)]),
        updates="".join(f"\n        {names[position]}.copy_({value})" for position, value in updates),
        outputs=repr(nesting.fill(snapshot.output_tree, iter(outputs), plain=True)),
    )
