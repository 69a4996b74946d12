"""What importing a graph gives: a module, and how its arguments and results map to the graph's."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ttc.dialects.forms import Form, Role

SIZE_DEPENDS_ON_DATA = "its size depends on the data, and ttc needs static shapes"
OBSTACLE = "ttc_obstacle"  # In the metadata of a selection by mask: what keeps it from having a static shape.


class NotImportable(Exception):
    """The IR cannot express this node, so its whole graph has to run in PyTorch."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node, self.reason = node, reason


@dataclass(frozen=True)
class Argument:
    """The graph's argument at `index`."""

    index: int


@dataclass(frozen=True)
class Returned:
    """What @forward returns at `index` and needs no laying out: a number, or an argument's update on the device."""

    index: int
    updated: Argument | None = None


@dataclass(frozen=True)
class Kept:
    """What @forward returns at `index` for another program. It stays on the device, if the device can hold it."""

    index: int
    type: Any
    dtype: torch.dtype
    stride: tuple[int, ...]
    role: Role


@dataclass(frozen=True)
class Placement:
    """Where a call's arguments are, by their positions: on the device in some form, or absent, as a gradient may be."""

    forms: tuple[tuple[int, Form], ...] = ()
    absent: tuple[int, ...] = ()

    def __contains__(self, position: int) -> bool:
        """Whether the argument is on the device."""
        return position in dict(self.forms)


@dataclass
class Imported:
    module: ModuleOp = field(default_factory=lambda: ModuleOp([]))
    # By name: the argument of the graph that holds each weight, or the tensor itself if it is a constant.
    weights: dict[str, Argument | torch.Tensor] = field(default_factory=dict)
    # The other arguments of @forward, with their types.
    inputs: dict[Argument, Attribute] = field(default_factory=dict)
    # Those of them that are on the device.
    forms: dict[Argument, Form] = field(default_factory=dict)
    # For each output of the graph: an `Argument`, a `Result`, a `Returned`, a `Kept` or a plain value.
    outputs: list[Any] = field(default_factory=list)
