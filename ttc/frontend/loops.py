"""`ttc.while_loop`: a loop that may update buffers, and carry Python integers, while gradients are on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ttc.capture.patches import allow_updates_in_loops


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Any) -> Any:
    """Like `torch.while_loop`. Outside a compiled model it is a Python loop."""
    if torch.compiler.is_compiling():
        return torch.while_loop(cond_fn, body_fn, carried_inputs)
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return carried_inputs


allow_updates_in_loops(while_loop)
