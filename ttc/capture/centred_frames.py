"""Joins `stft` with the reflection that centres its frames, before AOTAutograd runs.

Apart, the reflection makes a copy of the whole signal as one row, which in tiles takes 32 times its size.
"""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ttc.capture.decompositions import plugin_ops
from ttc.capture.decompositions.signals import stft
from ttc.capture.editor import graph_modules
from ttc.capture.formulas import formulas

aten = torch.ops.aten


def _operand(node: Any, target: Any) -> Any:
    """The first operand of a call of `target` that has no other user."""
    return node.args[0] if isinstance(node, Node) and node.target is target and len(node.users) == 1 else None


def _join_call(node: Node) -> None:
    """Dynamo keeps the call of `torch.stft`."""
    bound = inspect.signature(torch.stft).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    if (arguments.pop("center"), arguments.pop("pad_mode")) == (True, "reflect"):
        node.target, node.args, node.kwargs = stft, tuple(arguments.values()), {"reflects": True}


def _join_ops(node: Node) -> None:
    """torch.export has its parts: a view as one channel, the padding, a view back, and the transform."""
    padded, size, *rest = node.args
    pad = _operand(padded, aten.view.default)
    view = _operand(pad, aten.pad.default)
    x = _operand(view, aten.view.default)
    if x is None or not isinstance(size, int) or pad.args[1:] != ([size // 2] * 2, "reflect"):
        return
    assert isinstance(padded, Node)
    before, after = x.meta["val"].shape, padded.meta["val"].shape
    if view.next is pad and padded.next is node and after == (*before[:-1], before[-1] + size // 2 * 2):
        node.target, node.args, node.kwargs = stft, (x, size, *rest), {**node.kwargs, "reflects": True}
        for unused in (padded, pad, view):
            node.graph.erase_node(unused)


def join_centring_with_stft(module: GraphModule) -> None:
    if aten.stft.default in (*formulas(), *plugin_ops()):
        return
    for graph in graph_modules(module):
        for target, join in ((torch.stft, _join_call), (aten.stft.default, _join_ops)):
            for node in graph.graph.find_nodes(op="call_function", target=target):
                join(node)
                graph.recompile()
