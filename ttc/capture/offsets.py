"""Computes where a view starts in its storage, if an index that is a tensor decides that, as in `x[i]`."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Node

from ttc.capture.builder import Builder
from ttc.capture.editor import example
from ttc.capture.private import storage_id
from ttc.capture.shapes import DataDependent
from ttc.capture.storage import named_arguments
from ttc.dialects import aten
from ttc.dialects.tensors import NUMBER_TYPES

_STARTS = {torch.ops.aten.select.int: "index", torch.ops.aten.slice.Tensor: "start"}


def storage_offset(b: Builder, view: Node) -> Any:
    """A plain number if the sizes decide it, and else the result of ops that compute it."""
    offset = example(view).storage_offset()
    with suppress(DataDependent):
        return b.sizes(offset)

    def compute(function: str, *args: Any, kind: type = int) -> Any:
        return b.add(view, aten.NumberOp.call({"function": function, "args": args}, [NUMBER_TYPES[kind]])).result

    base: Any = view.args[0]
    base = base.args[0] if view.target is operator.getitem else base
    if not isinstance(example(base), torch.Tensor) or storage_id(example(base)) != storage_id(example(view)):
        raise DataDependent
    if view.target not in _STARTS:
        return compute("add", storage_offset(b, base), b.sizes(offset - example(base).storage_offset()))
    given = named_arguments(view.target, view.args, view.kwargs)
    dim, start = given.get("dim", 0), b.literal(view, given.get(_STARTS[view.target]) or 0)
    size, stride = b.sizes.each((example(base).shape[dim], example(base).stride(dim)))
    from_the_end = compute("max", compute("add", start, size), 0)
    start = compute("ite", compute("lt", start, 0, kind=bool), from_the_end, compute("min", start, size))
    return compute("add", storage_offset(b, base), compute("mul", start, stride))
