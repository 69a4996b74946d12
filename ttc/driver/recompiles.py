"""Warns when a graph keeps meeting new sizes, each of which is compiled on its own."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ttc.capture.origins import Place, origin_of
from ttc.capture.shapes import DataDependent, Sizes
from ttc.driver.retention import ALWAYS_KEPT
from ttc.errors import RecompileWarning, printable

_MANY_VALUES = 5  # Of one size. Dynamo makes it symbolic at its second value, so this is usually the sixth program.
_PADDED = 8  # Sizes that are all multiples of this have been padded already.
_PAD = (
    "Pad it to a few sizes, as a tokenizer does with padding=True, pad_to_multiple_of=32, "
    "and keep the batches equally large"
)


@dataclass
class Warned:
    """Shared by all the graphs of one `torch.compile`, so that they warn once between them."""

    already: bool = False


def _growing_concatenation(graph: GraphModule, before: Sizes, now: Sizes) -> Node | None:
    """Find a concatenation whose result of the last call has come back as its input, as a growing cache's does."""
    concatenations: list[Node] = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.cat.default)
    for node in concatenations:
        try:
            was, became = (sizes.each(node.meta["val"].shape) for sizes in (before, now))
            inputs = [now.each(x.meta["val"].shape) for x in node.all_input_nodes if x.op == "placeholder"]
        except DataDependent:
            continue
        grown = sum(before.each(x.meta["val"].shape) != now.each(x.meta["val"].shape) for x in node.all_input_nodes)
        if was != became and was in inputs and grown == 1:
            return node
    return None


def _look_arbitrary(values: set[int]) -> bool:
    return len(values) >= _MANY_VALUES and any(value % _PADDED for value in values)


def _explain(source: str) -> tuple[str, str]:
    """What an expression of Dynamo's stands for, such as `L['x'].size()[1]`, and how to keep that from changing."""
    path = re.sub(r"^[LG]\['(\w+)'\]", r"\1", source)
    if size := re.fullmatch(r"(.*)\.size\(\)\[(\d+)\]", path):
        return f"dimension {size[2]} of the input {size[1]}", _PAD
    if layout := re.fullmatch(r"(.*)\.(stride|storage_offset)\(\).*", path):
        return f"the {layout[2]} of the input {layout[1]}", "Pass a contiguous clone"
    return f"the integer {path}", "Pass it as a tensor"


class SizeLog:
    """The sizes that one graph is compiled for. `sources` has Dynamo's expression for each symbol."""

    def __init__(self, graph: GraphModule, sources: Mapping[Any, str], caller: Place, warned: Warned) -> None:
        self._graph, self._sources, self._caller, self._warned = graph, sources, caller, warned
        self._seen: list[Sizes] = []

    def note(self, sizes: Sizes) -> None:
        if self._warned.already or sizes in self._seen:
            return
        self._seen.append(sizes)
        if found := self._growth() or self._variety():
            self._warned.already = True
            message, (file, line) = found
            warnings.warn_explicit(message, RecompileWarning, file, line)

    def _growth(self) -> tuple[str, Place] | None:
        if len(self._seen) < 2 or (node := _growing_concatenation(self._graph, *self._seen[-2:])) is None:
            return None
        origin = origin_of(node, self._caller)
        message = (
            f"{origin} makes an input longer on each call, so ttc compiles again each time. Update a tensor of fixed "
            'size instead. For Hugging Face models, that is the static cache: cache_implementation="static", '
            "or ttc.static_cache to keep it on the device"
        )
        return message, (origin.file, origin.line)

    def _variety(self) -> tuple[str, Place] | None:
        values: dict[str, set[int]] = defaultdict(set)
        for sizes in self._seen:
            for symbol, value in sizes.bindings:
                if symbol in self._sources:
                    values[self._sources[symbol]].add(value)
        if len(self._seen) <= ALWAYS_KEPT:  # All are kept, so only sizes that look arbitrary deserve a word.
            values = {source: met for source, met in values.items() if _look_arbitrary(met)}
        if not values:
            return None
        # A stride changes along with the sizes, which are the cause then.
        source = max(values, key=lambda source: (len(values[source]), ".size()" in source))
        what, remedy = _explain(source)
        met = ", ".join(map(str, sorted(values[source])))
        message = f"{what} keeps changing: it has lately been {met}, and ttc compiles a program for each. {remedy}"
        return printable(message), self._caller
