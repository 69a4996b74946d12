"""Turns an index that is a tensor of one integer into a `select`, before AOTAutograd runs.

torch 2.13 asks for the integer's value while it traces `x[i]`, and fails.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ttc.capture.editor import graph_modules
from ttc.capture.private import are_functorch_transforms_active


def _is_scalar(entry: Any) -> bool:
    return isinstance(entry, torch.Tensor) and entry.dim() == 0 and not _is_mask(entry)


def _is_mask(entry: torch.Tensor) -> bool:
    return entry.dtype in (torch.bool, torch.uint8)


def _dims_taken(entry: Any) -> int:
    if entry is None or entry is ... or isinstance(entry, bool):
        return 0
    if isinstance(entry, list):
        entry = torch.as_tensor(entry)
    return entry.dim() if isinstance(entry, torch.Tensor) and _is_mask(entry) else 1


def _select_scalars(x: torch.Tensor, index: Any) -> tuple[torch.Tensor, tuple[Any, ...]]:
    """The view that the scalars of an index select, and the rest of the index."""
    entries = index if isinstance(index, tuple) else (index,)
    if are_functorch_transforms_active():  # Under `vmap`, a scalar stands for many integers.
        return x, entries
    skipped = x.dim() - sum(map(_dims_taken, entries))
    dim, rest = 0, []
    for entry in entries:
        if _is_scalar(entry):
            x = x.select(dim, entry.item())
        else:
            dim += skipped if entry is ... else _dims_taken(entry)
            rest.append(entry)
    return x, tuple(rest)


def _getitem(x: torch.Tensor, index: Any) -> torch.Tensor:
    view, rest = _select_scalars(x, index)
    return view[rest] if rest else view


def _setitem(x: torch.Tensor, index: Any, value: Any) -> None:
    view, rest = _select_scalars(x, index)
    view[rest or ...] = value


def select_scalar_indices(module: GraphModule) -> None:
    for graph in graph_modules(module):
        for old, new in ((operator.getitem, _getitem), (operator.setitem, _setitem)):
            for node in graph.graph.find_nodes(op="call_function", target=old):
                index = node.args[1]
                entries = index if isinstance(index, tuple) else (index,)
                if any(isinstance(x, Node) and _is_scalar(x.meta.get("example_value")) for x in entries):
                    node.target = new
        graph.recompile()
