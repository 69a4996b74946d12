"""Where a torch tensor's elements lie, and which calls change them or draw them at random."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for live tensors that share a storage, fake ones included."""
    return int(tensor.untyped_storage()._cdata)


def span(shape: Sequence[int], stride: Sequence[int]) -> int:
    """How many elements of the storage lie from a tensor's first to its last."""
    return 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, stride, strict=True))


def is_random(op: Any) -> bool:
    """Attention is listed as random, but with dropout it is never kept whole."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) and "attention" not in op.name()


def named_arguments(op: torch._ops.OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip((parameter.name for parameter in op._schema.arguments), args, strict=False)) | dict(kwargs)


def written_arguments(op: torch._ops.OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[torch.Tensor]:
    """The tensors that a call changes in place. The schemas of the batch norms leave out their statistics."""
    given = named_arguments(op, args, kwargs)
    names = [parameter.name for parameter in op._schema.arguments if parameter.is_write]
    updates_statistics = given.get("training") or given.get("use_input_stats")
    if updates_statistics and not op._schema.name.endswith(("_functional", "_backward")):
        names += ("running_mean", "running_var")
    return [x for x in tree_leaves([given.get(name) for name in names]) if isinstance(x, torch.Tensor)]
