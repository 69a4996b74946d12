"""The ops of `tt.stack`, as PyTorch traces them. To PyTorch, a stack is an empty tensor of a dtype of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ttc.dialects import tt
from ttc.errors import TtcError

STACK = torch.bits16


def token(items: Any = ()) -> Tensor:
    """An empty tensor that carries a stack's items from the forward to the backward pass."""
    made = torch.empty(0, dtype=STACK)
    made.items = items  # type: ignore[attr-defined]
    return made


def items(value: Any) -> Any:
    """The stack that a token stands for. Anything else stays as it is."""
    if value.dtype != STACK:
        return value
    if not hasattr(value, "items"):
        raise TtcError("a saved-tensors hook has replaced a while_loop's stack; have it pass empty tensors through")
    return value.items


def _refuse() -> NoReturn:
    """The ops below exist only to be traced. PyTorch runs them only if their whole graph falls back."""
    raise TtcError("a while_loop with gradients cannot be in a graph that falls back as a whole; split the graph")


@torch.library.custom_op("ttc::new_stack", mutates_args=())
def new_stack() -> Tensor:
    _refuse()


@torch.library.custom_op("ttc::push", mutates_args=())
def push(stack: Tensor, item: Tensor) -> Tensor:
    _refuse()


@torch.library.custom_op("ttc::pop", mutates_args=())
def pop(stack: Tensor, size: Sequence[int], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    _refuse()


@torch.library.custom_op("ttc::has_items", mutates_args=())
def has_items(stack: Tensor) -> Tensor:
    _refuse()


new_stack.register_fake(token)
push.register_fake(lambda stack, item: token())
pop.register_fake(lambda stack, size, dtype: (token(), torch.empty(size, dtype=dtype)))
has_items.register_fake(lambda stack: torch.empty((), dtype=torch.bool))

OPS = {getattr(torch.ops.ttc, kind.name.removeprefix("tt.")).default: kind for kind in tt.STACK_OPS}
