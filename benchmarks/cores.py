"""The device operations that leave most cores idle: `python -m benchmarks.cores [WORKLOAD ...]`."""

from __future__ import annotations

import argparse
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from benchmarks import workloads
from benchmarks.cost import is_device_operation
from ttc.dialects.tt import TILE_SIZE, whole_tiles
from ttc.runtime.devices import Device, open_device

MANY_TILES = 256

Node = dict[str, Any]


class Operation(NamedTuple):
    name: str
    shape: tuple[int, ...]  # Of its largest operand or result.
    tiles: int  # Likewise.
    cores: int  # Those with a circular buffer. A kernel that reserves buffers on idle cores counts those too.


def _cores(buffer: Node) -> set[tuple[int, int]]:
    """ttnn prints rectangles by their corners, as in {[0-0 - 7-3], [0-4 - 1-4]}."""
    corners = re.findall(r"\[(\d+)-(\d+) - (\d+)-(\d+)\]", buffer["params"]["core_range_set"])
    rectangles = (map(int, rectangle) for rectangle in corners)
    return {(x, y) for x0, y0, x1, y1 in rectangles for x in range(x0, x1 + 1) for y in range(y0, y1 + 1)}


def _tiles_and_shape(tensor: Node) -> tuple[int, tuple[int, ...]]:
    shape = tuple(map(int, re.findall(r"\d+", str(tensor["params"]["shape"]))))
    *batch, height, width = 1, 1, *shape
    if "TILE" in tensor["params"]["layout"]:
        height, width = whole_tiles(height), whole_tiles(width)
    return math.prod(batch) * height * width // TILE_SIZE**2, shape


def operations(ttnn: Any, run: Callable[[], object]) -> Iterator[Operation]:
    """Those of one call. Only a capture that dispatches nothing says where the buffers are."""
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
    try:
        run()
    finally:
        nodes = ttnn.graph.end_graph_capture()
    starts = []
    for position, node in enumerate(nodes):
        if node["node_type"] == "function_start":
            starts.append(position)
        elif node["node_type"] == "function_end":
            name, inside = node["params"]["name"], nodes[starts.pop() : position]
            if not is_device_operation(name):
                continue
            tensors = [x for x in inside if x["node_type"] == "tensor"]
            tensors += [nodes[index] for index in inside[0]["input_tensors"]]
            tiles, shape = max(map(_tiles_and_shape, tensors), default=(0, ()))
            if cores := set().union(*(_cores(x) for x in inside if "core_range_set" in (x["params"] or ()))):
                yield Operation(name, shape, tiles, len(cores))


def on_few_cores(device: Device, run: Callable[[], object]) -> Counter[Operation]:
    """The operations of a warm call that have more than 256 tiles, and use under a quarter of the cores."""
    fewest = device.target.few_cores
    return Counter(op for op in operations(device.real, run) if op.tiles > MANY_TILES and op.cores < fewest)


@torch.no_grad()
def _list(device: Device, name: str) -> None:
    model, inputs = workloads.load(name)
    run = torch.compile(model, backend="ttc", options={"device": device.handle, "fallback": "error"})
    run(*inputs)
    found = on_few_cores(device, lambda: run(*inputs))
    print(f"{name}: {found.total()} operations on few cores", flush=True)
    for op, count in found.most_common():
        print(f"  {count} x {op.name} of {list(op.shape)}: {op.tiles} tiles on {op.cores} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(workloads.WORKLOADS), metavar="WORKLOAD")
    names, device = parser.parse_args().names, open_device("auto", None)
    for name in names:
        _list(device, name)
        torch._dynamo.reset()  # ttnn complains at exit of a device that is still referred to.


if __name__ == "__main__":
    main()
