"""What one warm inference asks of a device, counted by ttnn's own graph capture."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MOVEMENT = re.compile("Tilize|Untilize|Permute|Transpose|Reshape|Typecast|Copy|Clone|Move|Shard|Reshard")


@dataclass(frozen=True)
class Cost:
    operations: int
    movement: int  # Those of the operations that only move or convert data.
    dram_mb: float  # Allocated during the call.
    l1_kb: int  # The most that tensors take of one core, not counting the kernels' own buffers.
    uploads: int


def is_device_operation(name: str) -> bool:
    """Among the functions that ttnn captures, these have bare capitalised names, such as Pool2D."""
    return name[0].isupper() and "::" not in name


def count(ttnn: Any, run: Callable[[], object]) -> Cost:
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
    run()
    nodes = ttnn.graph.end_graph_capture()
    names = Counter(node["params"]["name"] for node in nodes if node["node_type"] == "function_start")
    buffers = [node["params"] for node in nodes if node["node_type"] == "buffer_allocate"]
    operations = {name: number for name, number in names.items() if is_device_operation(name)}
    return Cost(
        operations=sum(operations.values()),
        movement=sum(number for name, number in operations.items() if MOVEMENT.search(name)),
        dram_mb=round(sum(int(buffer["size"]) for buffer in buffers if buffer["type"] == "DRAM") / 1e6, 1),
        l1_kb=ttnn.graph.extract_resource_usage_per_core(nodes).peak_l1 // 1000,
        uploads=names["Tensor::to_device"],
    )
