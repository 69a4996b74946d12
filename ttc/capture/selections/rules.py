"""What each op does with a selection that has all its rows.

A rule takes the op's arguments. It gives `Rows` if the result is a selection too, and else the node of the result.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ttc.capture.decompositions.table import overload
from ttc.capture.editor import example
from ttc.capture.private import assert_async, schema_of, tree_leaves
from ttc.capture.selections.rows import NeedsCompactRows, Rows, Selections, along, require
from ttc.capture.storage import named_arguments

Rule = TypeVar("Rule", bound=Callable[..., Rows | Node])

RULES: dict[Any, Callable[..., Rows | Node]] = {}

_DIVISIONS = ("div", "remainder", "fmod")
_NO_REDUCTION = 0  # Of a loss.


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(map(overload, names), function))
        return function

    return register


def _rank(node: Node) -> int:
    return int(example(node).dim())


def _dims(dim: int | Sequence[int] | None, rank: int) -> list[int]:
    listed = [dim] if isinstance(dim, int) else dim or range(rank)
    return [each % rank for each in listed]


def _is_integer(node: Node) -> bool:
    dtype = tree_leaves(example(node))[0].dtype
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def sole_mask(indices: Sequence[Node | None]) -> tuple[int, Node] | None:
    """The mask and its first dimension, if it is the only index."""
    (dim, index), *others = ((dim, index) for dim, index in enumerate(indices) if index is not None)
    return (dim, index) if not others and example(index).dtype == torch.bool else None


def merged(x: Tensor, dim: int, mask: Tensor) -> Tensor:
    """`x` with one dimension in place of those that the mask covers."""
    return x.reshape(*x.shape[:dim], mask.numel(), *x.shape[dim + mask.dim() :])


# Where selections begin.


def _select(s: Selections, full: Node, dim: int, mask: Node) -> Rows:
    rows = s.start(full, dim, mask)
    return s.filled(rows, 0) if _is_integer(full) else rows  # So that no row that is left out can overflow.


@rule("masked_select")
def masked_select(s: Selections, x: Node, mask: Node) -> Rows:
    require(x not in s.rows and mask not in s.rows)
    if not statically_known_true(sym_eq(example(mask).shape, example(x).shape)):
        mask = s.trace(lambda x, mask: torch.broadcast_tensors(x, mask)[1], x, mask)
        s.bounds[mask] = example(x).numel()  # PyTorch forgets that `x` may be broadcast too.
    return _select(s, s.trace(lambda x, mask: torch.broadcast_tensors(x, mask)[0].reshape(-1), x, mask), 0, mask)


@rule("nonzero")
def nonzero(s: Selections, x: Node) -> Rows:
    def coordinates(mask: Tensor) -> Tensor:
        return torch.stack(torch.meshgrid(*map(torch.arange, mask.shape), indexing="ij"), -1).flatten(0, -2)

    require(x not in s.rows and _rank(x) > 0)
    mask = x if example(x).dtype == torch.bool else s.trace(lambda x: x != 0, x)
    return s.start(s.trace(coordinates, mask), 0, mask)


def _positions(s: Selections, x: Node, indices: Sequence[Node | None]) -> tuple[int, Node, list[Node | None]]:
    """For adjacent indices that are selections of rank 1: the first dimension, their mask, and valid indices."""
    dims = [dim for dim, index in enumerate(indices) if index is not None]
    given = [s.of(indices[dim]) for dim in dims]
    require(x not in s.rows and dims[-1] - dims[0] + 1 == len(dims))
    require(all(rows.mask is given[0].mask and _is_integer(rows.node) and _rank(rows.node) == 1 for rows in given))
    return dims[0], given[0].mask, [*indices[: dims[0]], *(s.filled(rows, 0).node for rows in given)]


@rule("index.Tensor")
def index(s: Selections, x: Node, indices: Sequence[Node | None]) -> Rows:
    if found := sole_mask(indices):
        dim, mask = found
        require(x not in s.rows and mask not in s.rows)
        return _select(s, s.trace(merged, x, dim, mask), dim, mask)
    if x in s.rows:
        *whole, positions = indices
        require(not any(whole) and len(whole) > s.of(x).dim and positions not in s.rows)
        return replace(s.of(x), node=s.repeat())
    dim, mask, valid = _positions(s, x, indices)
    return Rows(s.call(s.place.target, x, valid), dim, mask)


@rule("index_select")
def index_select(s: Selections, x: Node, dim: int, positions: Node) -> Rows:
    if positions not in s.rows:
        require(s.of(x).dim != dim % _rank(x))
        return replace(s.of(x), node=s.repeat())
    _, mask, (valid,) = _positions(s, x, [positions])
    return Rows(s.call(s.place.target, x, dim, valid), dim % _rank(x), mask)


@rule("embedding")
def embedding(s: Selections, table: Node, positions: Node, *_: Any) -> Rows:
    require(table not in s.rows)
    return replace(s.of(positions), node=s.repeat({positions: s.filled(s.of(positions), 0).node}))


@rule("full", "rand", "empty.memory_format", "expand")
def of_size(s: Selections, *args: Any, **kwargs: Any) -> Rows:
    """An op that is given the size of its result."""
    position = 1 if s.place.target is overload("expand") else 0
    sizes, source = list(args[position]), s.rows.get(args[0]) if position else None
    if source:
        dim, mask, args = source.dim + len(sizes) - _rank(source.node), source.mask, (source.node, *args[1:])
    else:
        require(any(map(s.counts, sizes)))
        dim = next(dim for dim, size in enumerate(sizes) if s.counts(size))
        mask = s.mask_counted_by(example(sizes[dim]))
    sizes[dim] = s.trace(torch.numel, mask)
    args = (*args[:position], sizes, *args[position + 1 :])
    require(not any(map(s.counts, (*sizes, *args))))
    return Rows(s.call(s.place.target, *args, **kwargs), dim, mask)


# Where they end.


def _put_by_mask(x: Tensor, dim: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    rows = merged(x, dim, mask)
    values = values.reshape(values.shape[-rows.dim() :]).to(x.dtype).expand(rows.shape).reshape(x.shape)
    chosen = mask.reshape(mask.shape + (1,) * (rows.dim() - 1 - dim))
    return torch.where(chosen, x + values if accumulate else values, x)


def _put_at(x: Tensor, dim: int, mask: Tensor, indices: list[Any], values: Tensor, accumulate: bool) -> Tensor:
    """The rows that the mask leaves out go to a spare place, which is dropped. No given index can reach it."""
    size, first = x.shape[dim], indices[dim]
    past_the_spare = torch.where(first < 0, first - 1, torch.where(first < size, first, first + 1))
    indices[dim] = torch.where(mask.reshape(-1), past_the_spare, size)
    longer = torch.cat([x, x.narrow(dim, 0, 1)], dim)
    written: Tensor = torch.ops.aten.index_put(longer, indices, values, accumulate)
    return written.narrow(dim, 0, size).clone()


@rule("index_put")
def index_put(s: Selections, x: Node, indices: Sequence[Node | None], values: Node, accumulate: bool = False) -> Any:
    if found := sole_mask(indices):
        dim, mask = found
        require(x not in s.rows and mask not in s.rows)
        values = s.matching(values, dim + _rank(mask) - 1 - _rank(x), s.first_equal(mask))
        return s.trace(_put_by_mask, x, dim, mask, values, accumulate)
    dim, mask, valid = _positions(s, x, indices)
    return s.trace(_put_at, x, dim, mask, valid, s.matching(values, len(valid) - 1 - _rank(x), mask), accumulate)


def _neutral(name: str, dtype: torch.dtype) -> float:
    if name in ("sum", "mean", "any", "prod"):
        return name == "prod"
    is_largest = name.endswith("max")
    if dtype == torch.bool:
        return not is_largest
    if dtype.is_floating_point:
        return -math.inf if is_largest else math.inf
    limits = torch.iinfo(torch.int32 if dtype == torch.int64 else dtype)
    return limits.min if is_largest else limits.max


@rule("sum", "sum.dim_IntList", "mean", "mean.dim", "any", "any.dim", "any.dims", "prod", "prod.dim_int")
@rule("amax", "amin", "max", "min")
def reduction(s: Selections, x: Node, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    rows, name = s.of(x), s.place.target.overloadpacket.__name__  # type: ignore[union-attr]
    dims = _dims(dim, _rank(x))
    if rows.dim not in dims:
        return along_other_dims(s, x)

    def mean(x: Tensor, mask: Tensor) -> Tensor:
        terms = mask.sum() * math.prod(x.shape[other] for other in dims if other != rows.dim)
        return (x.sum(dims, keepdim, dtype=torch.promote_types(x.dtype, torch.float32)) / terms).to(dtype or x.dtype)

    full = s.filled(rows, _neutral(name, example(x).dtype)).node
    if name.endswith(("max", "min")):
        s.trace(lambda mask: assert_async(mask.any(), f"{name} needs a mask that selects something"), rows.mask)
    return s.trace(mean, full, rows.mask) if name == "mean" else s.repeat({x: full})


@rule("var.correction")
def variance(s: Selections, x: Node, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    rows, dims = s.of(x), _dims(dim, _rank(x))
    if rows.dim not in dims:
        return along_other_dims(s, x)
    require(example(x).is_floating_point())

    def of_selected(x: Tensor, mask: Tensor) -> Tensor:
        chosen, wide = along(mask, x, rows.dim), x.to(torch.promote_types(x.dtype, torch.float32))
        terms = mask.sum() * math.prod(x.shape[other] for other in dims if other != rows.dim)
        mean = torch.where(chosen, wide, 0).sum(dims, keepdim=True) / terms
        squares = torch.where(chosen, wide - mean, 0).square().sum(dims, keepdim)
        return (squares / (terms - (1 if correction is None else correction)).clamp(min=0)).to(x.dtype)

    return s.trace(of_selected, rows.node, rows.mask)


@rule("nll_loss_nd", "nll_loss_forward")
def nll_loss(
    s: Selections, x: Node, target: Node, weight: Node | None = None, how: int = 1, ignored: int = -100
) -> Any:
    rows, labels = s.of(x), s.of(target)
    require(rows.mask is labels.mask and rows.dim == labels.dim == 0 and weight not in s.rows)
    loss = s.repeat({x: s.filled(rows, 0).node, target: s.filled(labels, ignored).node})
    if how != _NO_REDUCTION:
        return loss
    require(torch.is_tensor(example(loss)))
    return replace(rows, node=loss)


@rule("scalar_tensor")
def count(s: Selections, number: Node, **_: Any) -> Any:
    return s.trace(lambda x: x.to(example(s.place).dtype), s.as_tensor(number))


@rule("_assert_scalar")
def assertion(s: Selections, condition: Node, _: str) -> Any:
    """What an op or the user asks of a count."""
    asked = re.sub(r"\bu\d+\b", "count", str(example(condition)))
    message = f"the count of places that the mask selects must satisfy {asked}"
    return s.trace(lambda holds: assert_async(holds, message), s.as_tensor(condition))


# What lies between.


def pointwise(s: Selections, *args: Any, **kwargs: Any) -> Any:
    given = [x for x in s.place.all_input_nodes if x in s.rows]
    op: Any = s.place.target

    def of_tensors(*operands: Any) -> Any:
        """Where a number has become a tensor, the op may need another overload."""
        return op.overloadpacket(*operands, **kwargs).to(example(s.place).dtype)

    if not given:  # Only a number depends on the mask.
        return s.trace(of_tensors, *map(s.as_tensor, args))
    rows = s.rows[given[0]]
    dim = rows.dim - _rank(rows.node)
    full = [s.matching(x, dim, rows.mask) for x in args]
    if _is_integer(s.place):  # A float that is left out may not fit an integer.
        floats = [x for x in given if example(x).is_floating_point()]
        full = [s.filled(s.of(x), 0).node if x in floats else each for x, each in zip(args, full, strict=True)]
    if op.overloadpacket.__name__ in _DIVISIONS and args[1] in s.rows and _is_integer(s.place):
        full[1] = s.filled(s.of(args[1]), 1).node
    if any(map(s.counts, args)):
        result = s.trace(of_tensors, *full)
    else:
        require(not any(isinstance(x, Node) for x in kwargs.values()))
        result = s.call(op, *full, **kwargs)
    return Rows(result, _rank(result) + dim, rows.mask)


rule("_to_copy", "clone", "alias", "detach", "copy", "gelu_backward", "silu_backward")(pointwise)
RULES[torch.ops.prims.convert_element_type.default] = pointwise


@rule("_softmax", "_log_softmax", "_softmax_backward_data", "cumsum", "argmax", "argmin", "max.dim", "min.dim")
@rule("sort", "topk", "slice.Tensor", "select.int", "split_with_sizes", "squeeze.dims", "flip")
@rule("cat", "gather", "scatter.value", "scatter.src", "scatter_add", "slice_scatter", "select_scatter")
def along_other_dims(s: Selections, *_: Any, **__: Any) -> Rows:
    """An op that works along its `dim`, and on each row by itself if that is another dimension."""
    op: Any = s.place.target
    defaults = {parameter.name: parameter.default_value for parameter in schema_of(op).arguments}
    arguments = defaults | named_arguments(op, s.place.args, s.place.kwargs)
    rows, *others = (s.of(x) for x in s.place.all_input_nodes if torch.is_tensor(example(x)))
    dims = _dims(arguments.get("dim", arguments.get("dims")), _rank(rows.node))
    require(rows.dim not in dims and all((x.dim, x.mask) == (rows.dim, rows.mask) for x in others))
    changes = {}
    if isinstance(positions := arguments.get("index"), Node) and positions in s.rows:
        changes[positions] = s.filled(s.of(positions), 0).node
    result = s.repeat(changes)
    first = example(result) if torch.is_tensor(example(result)) else example(result)[0]
    dropped = _rank(rows.node) - first.dim()
    require(dropped in (0, len(dims)))
    return Rows(result, rows.dim - sum(dim < rows.dim for dim in dims if dropped), rows.mask)


def getitem(s: Selections, results: Node, position: int) -> Rows:
    return replace(s.of(results), node=s.repeat())


RULES[operator.getitem] = getitem


@rule("unsqueeze")
def unsqueeze(s: Selections, x: Node, dim: int) -> Rows:
    rows = s.of(x)
    return Rows(s.repeat(), rows.dim + (dim % (_rank(x) + 1) <= rows.dim), rows.mask)


@rule("permute")
def permute(s: Selections, x: Node, dims: Sequence[int]) -> Rows:
    rows = s.of(x)
    return Rows(s.repeat(), _dims(dims, _rank(x)).index(rows.dim), rows.mask)


@rule("view", "reshape")
def view(s: Selections, x: Node, sizes: Sequence[Any]) -> Rows:
    """The rows must remain a dimension of their own."""
    rows, before, after = s.of(x), example(x).shape, example(s.place).shape

    def is_kept(dim: int) -> bool:
        same_outer = math.prod(after[:dim]) == math.prod(before[: rows.dim])
        return statically_known_true(after[dim] == before[rows.dim]) and statically_known_true(same_outer)

    dim = next(filter(is_kept, range(len(after))), None)
    if dim is None:
        raise NeedsCompactRows
    sizes = [*sizes[:dim], s.trace(torch.numel, rows.mask), *sizes[dim + 1 :]]
    require(not any(map(s.counts, sizes)))
    return Rows(s.call(overload("reshape"), rows.node, sizes), dim, rows.mask)


def batched(mixed_dims: Callable[..., int], s: Selections, x: Node, *args: Any, **_: Any) -> Rows:
    """A layer that mixes some last dimensions of its input."""
    rows = s.of(x)
    require(rows.dim < _rank(x) - mixed_dims(_rank(x), *args))
    require(not any(isinstance(other, Node) and other in s.rows for other in args))
    return replace(rows, node=s.repeat())


rule("linear")(partial(batched, lambda *_: 1))
rule("layer_norm", "native_layer_norm", "rms_norm")(partial(batched, lambda _, shape, *__: len(shape)))
rule("constant_pad_nd")(partial(batched, lambda _, amounts, *__: len(amounts) // 2))
rule("convolution", "group_norm")(partial(batched, lambda rank, *_: rank - 1))


@rule("mm", "bmm", "matmul", "addmm")
def product(s: Selections, *operands: Node, **_: Any) -> Any:
    *bias, x, y = operands
    left, right = s.rows.get(x), s.rows.get(y)
    require(all(_rank(each) < 2 and each not in s.rows for each in bias))
    if _rank(y) > 2:
        require(left and not right and _rank(x) == _rank(y) == left.dim + 2)
        return replace(s.of(x), node=s.repeat())
    if left and right:  # A sum over the rows, as in a weight's gradient.
        require(left.mask is right.mask and (left.dim, right.dim) == (_rank(x) - 1, 0))
        return s.repeat({x: s.filled(left, 0).node, y: s.filled(right, 0).node})
    if left:
        require(left.dim < _rank(x) - 1)
        return replace(left, node=s.repeat())
    require(s.of(y).dim == 1 and not bias)
    return Rows(s.repeat(), _rank(s.place) - 1, s.of(y).mask)
