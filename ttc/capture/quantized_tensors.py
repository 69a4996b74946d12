"""Removes the tensors of PyTorch's quantised dtypes, such as quint8. The tracers take those for float32."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from ttc.capture.editor import Editor, graph_modules

aten = torch.ops.aten

_QUANTIZERS = (aten.quantize_per_tensor.default, aten.quantize_per_tensor.tensor_qparams)
_CODES = {torch.quint8: torch.uint8, torch.qint8: torch.int8}


def _there_and_back(x: Tensor, scale: Any, zero: Any, dtype: torch.dtype) -> Tensor:
    limits = torch.iinfo(_CODES[dtype])
    return torch.fake_quantize_per_tensor_affine(x, scale, zero, limits.min, limits.max)


def _remove_from(module: GraphModule) -> None:
    for node in [node for node in module.graph.nodes if node.target in _QUANTIZERS]:
        if node.args[-1] in _CODES and all(user.target is aten.dequantize.self for user in node.users):
            editor = Editor(module)
            editor.place = node
            values = editor.trace(_there_and_back, *node.args)
            for user in list(node.users):
                user.replace_all_uses_with(values)
                module.graph.erase_node(user)
            module.graph.erase_node(node)
            module.recompile()


def remove_quantized_tensors(graph: GraphModule) -> None:
    """One that is only dequantised becomes a fake quantisation. The importer refuses any other."""
    for module in graph_modules(graph):
        _remove_from(module)
