"""Spells out `flex_attention`, before AOTAutograd runs.

As in eager PyTorch, a block mask counts only through its mask function. Where the score function merely adds a bias,
the result is ordinary attention under a mask, for which ttnn has a fused kernel.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from ttc.capture.editor import graph_modules
from ttc.capture.private import TransformGetItemToIndex, flex_attention, tree_leaves
from ttc.capture.storage import with_strides

aten = torch.ops.aten

_SUMS = (operator.add, operator.iadd, torch.add, "add", aten.add.Tensor)
_DIFFERENCES = (operator.sub, operator.isub, torch.sub, "sub", aten.sub.Tensor)
_CHOICES = (torch.where, aten.where.self, aten.where.ScalarOther)


def _only_adds_a_bias(function: GraphModule) -> bool:
    """Whether a score function gives the score plus terms that do not depend on it, or -inf in its place."""
    score = function.graph.find_nodes(op="placeholder")[0]
    (result,) = tree_leaves(function.graph.output_node().args)
    while score is not result:
        if len(score.users) != 1:
            return False
        (user,) = score.users
        places = [place for place, x in enumerate(user.args) if x is score]
        is_term = (user.target in _SUMS and len(places) == 1) or (user.target in _DIFFERENCES and places == [0])
        is_hidden = user.target in _CHOICES and places == [1] and user.args[2:] == (-math.inf,)
        if user.kwargs or not (is_term or is_hidden):
            return False
        score = user
    return True


def _at_each_place(function: GraphModule, shape: Sequence[int], captured: Sequence[Any], *scores: Tensor) -> Tensor:
    """`function(*scores, batch, head, query, key, *captured)`, of size one in each dimension that it does not vary in.

    The scores are one for each place, or a single one for all.
    """

    def at_one_place(*args: Any) -> Any:
        (result,) = tree_leaves(Interpreter(function).run(*args, *captured))  # It keeps each node's source line.
        return result

    arguments = function.graph.find_nodes(op="placeholder")[len(scores) :]
    has_all_scores = bool(scores) and scores[0].dim() > 0
    sizes = [size if has_all_scores or node.users else 1 for size, node in zip(shape, arguments, strict=False)]
    mapped: Callable[..., Tensor] = at_one_place
    for dim in reversed(range(len(shape))):
        of_scores = [0 if has_all_scores else None] * len(scores)
        mapped = torch.vmap(mapped, (*of_scores, *(0 if other == dim else None for other in range(len(shape)))))
    with TransformGetItemToIndex():
        return mapped(*scores, *map(torch.arange, sizes))


def _attention(
    gives_statistics: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_function: GraphModule,
    block_mask: tuple[Any, ...],
    scale: float,
    kernel_options: Any,
    score_captures: Sequence[Any] = (),
    mask_captures: Sequence[Any] = (),
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The result, and each row's logsumexp and highest score in units of log 2."""
    if torch.is_autocast_enabled("cpu"):
        query, key, value = (x.to(torch.get_autocast_dtype("cpu")) for x in (query, key, value))
    shape, group = (*query.shape[:3], key.shape[2]), query.shape[1] // key.shape[1]
    key, value = (x.expand(shape[0], -1, -1, -1) for x in (key, value))
    wide = torch.promote_types(query.dtype, torch.float32)
    mask = _at_each_place(block_mask[-1], shape, mask_captures)
    if not gives_statistics and _only_adds_a_bias(score_function):
        if len(score_function.graph.nodes) > len(score_function.graph.find_nodes(op="placeholder")) + 1:
            bias = _at_each_place(score_function, shape, score_captures, torch.zeros((), dtype=wide))
            bias = torch.where(mask, bias, -math.inf)
            # The kernel rounds its mask to bfloat16, which keeps the differences that matter only near zero.
            mask = (bias - bias.amax(-1, keepdim=True).clamp(min=torch.finfo(wide).min)).to(query.dtype)
        result = F.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=bool(group > 1))
        return _laid_out_like(query, result), None, None
    key, value = (x.repeat_interleave(group, 1) for x in (key, value))
    with torch.autocast("cpu", enabled=False):
        scores = query.to(wide) @ key.to(wide).mT * scale
    scores = torch.where(mask, _at_each_place(score_function, shape, score_captures, scores).to(wide), -math.inf)
    highest = scores.amax(-1)
    weights = torch.where(highest[..., None] == -math.inf, 0, scores.softmax(-1))
    result = _laid_out_like(query, weights.to(query.dtype) @ value)
    return result, scores.logsumexp(-1) / math.log(2), highest / math.log(2)


def _laid_out_like(query: Tensor, result: Tensor) -> Tensor:
    """The graph's views of the result count on its having the query's order in memory."""
    return with_strides(result, query.stride())


def _gives_statistics(node: Node) -> bool:
    return any(user.target is not operator.getitem or (user.args[1] != 0 and user.users) for user in node.users)


def spell_out_flex_attention(module: GraphModule) -> None:
    for graph in graph_modules(module):
        for node in graph.graph.find_nodes(op="call_function", target=flex_attention):
            node.target = _attention
            node.args = (_gives_statistics(node), *node.args)
            graph.recompile()
