"""What one warm inference asks of a mock Wormhole, counted by ttnn's own graph capture: `make cost`."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields

import torch

from benchmarks import workloads

MOVEMENT = re.compile("Tilize|Untilize|Permute|Transpose|Reshape|Typecast|Copy|Clone|Move|Shard|Reshard")


@dataclass(frozen=True)
class Cost:
    operations: int
    movement: int
    dram_mb: float
    uploads: int
    error: float  # Relative L2, against eager PyTorch.


def _capture(run: Callable[[], object]) -> tuple[Counter[str], int]:
    """The functions that ttnn enters, and the bytes of DRAM that it allocates."""
    ttnn = sys.modules["ttnn"]
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
    run()
    nodes = ttnn.graph.end_graph_capture()
    names = Counter(node["params"]["name"] for node in nodes if node["node_type"] == "function_start")
    buffers = [node["params"] for node in nodes if node["node_type"] == "buffer_allocate"]
    return names, sum(int(buffer["size"]) for buffer in buffers if buffer["type"] == "DRAM")


@torch.no_grad()
def measure(name: str) -> Cost:
    model, inputs = workloads.load(name)
    compiled = torch.compile(model, backend="ttc", fullgraph=True, options={"device": "emulated", "fallback": "error"})
    got, want = compiled(*inputs).float(), model(*inputs).float()
    names, dram = _capture(lambda: compiled(*inputs))
    # Device operations have bare capitalised names, such as MatmulDeviceOperation and Pool2D.
    operations = {name: count for name, count in names.items() if name[0].isupper() and "::" not in name}
    return Cost(
        operations=sum(operations.values()),
        movement=sum(count for name, count in operations.items() if MOVEMENT.search(name)),
        dram_mb=round(dram / 1e6, 1),
        uploads=names["Tensor::to_device"],
        error=round(float((got - want).norm() / want.norm()), 4),
    )


def main() -> None:
    print(f"{'workload':12}" + "".join(f"{field.name:>12}" for field in fields(Cost)))
    for name in workloads.WORKLOADS:
        print(f"{name:12}" + "".join(f"{figure:>12}" for figure in astuple(measure(name))), flush=True)


if __name__ == "__main__":
    main()
