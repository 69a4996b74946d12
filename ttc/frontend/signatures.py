"""What must stay the same about a program's arguments from call to call, and how an error spells it."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch

from ttc.capture.export import Inputs
from ttc.capture.private import pytree
from ttc.errors import printable
from ttc.shipping.nesting import Unquoted

Signature = tuple[torch.dtype, torch.Size] | str

tensor_signature: Callable[[torch.Tensor], Signature] = attrgetter("dtype", "shape")


def signature(value: Any) -> Signature:
    """A tensor's dtype and shape, or any other value itself."""
    return tensor_signature(value) if isinstance(value, torch.Tensor) else repr(value)


def in_words(found: Signature) -> str:
    return found if isinstance(found, str) else f"a {found[0]} tensor of shape {list(found[1])}"


def as_call(inputs: Inputs) -> str:
    """Inputs as they are written in a call, with each tensor's type in its place: `(int64[1, 32], scale=0.5)`."""

    def brief(x: torch.Tensor) -> Unquoted:
        return Unquoted(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}")

    args = [repr(pytree.tree_map_only(torch.Tensor, brief, x)) for x in inputs.args]
    kwargs = [f"{name}={pytree.tree_map_only(torch.Tensor, brief, x)!r}" for name, x in inputs.kwargs.items()]
    return printable(f"({', '.join(args + kwargs)})")
