"""`ttc.while_loop`: a loop that may update buffers, and carry Python integers, while gradients are on."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.variables import higher_order_ops

from ttc.capture import loop_gradients


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Any) -> Any:
    """Like `torch.while_loop`. Outside a compiled model it is a Python loop."""
    if torch.compiler.is_compiling():
        return torch.while_loop(cond_fn, body_fn, carried_inputs)
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return carried_inputs


_trace_loop = higher_order_ops._call_while_loop


def _trace_loop_with_updates(variable: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
    """Dynamo refuses updates and Python integers, for the sake of PyTorch's gradient. This loop has ttc's."""
    caller = getattr(tracer, "parent", None)
    if caller is not None and caller.f_code is while_loop.__code__:
        variable = copy.copy(variable)
        variable.value, variable.supports_input_mutation = loop_gradients.while_loop, True
    return _trace_loop(variable, tracer, *args, **kwargs)


vars(loop_gradients.while_loop)["name"] = torch.ops.higher_order.while_loop.name  # For Dynamo's messages.
higher_order_ops._call_while_loop = _trace_loop_with_updates  # type: ignore[assignment]
