"""Where a torch tensor's elements lie, and which calls change them or draw them at random."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from ttc.capture.private import OpOverload, TorchDispatchMode, schema_of, storage_id, tree_leaves


def span(shape: Sequence[int], stride: Sequence[int]) -> int:
    """How many elements of the storage lie from a tensor's first to its last."""
    return 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, stride, strict=True))


def with_strides(x: torch.Tensor, stride: Sequence[int]) -> torch.Tensor:
    """A dense copy of `x`, whose dimensions lie in memory in the order that `stride` gives them."""
    order = sorted(range(x.dim()), key=lambda dim: -stride[dim])
    return unpermuted(x.permute(order).clone(memory_format=torch.contiguous_format), order)


def unpermuted(x: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """Undo a `permute(order)`."""
    if order == sorted(order):
        return x
    return x.permute([order.index(dim) for dim in range(len(order))])


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def is_random(op: Any) -> bool:
    """Whether an op draws random numbers. PyTorch says so of attention, but ttc keeps it whole only without dropout."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) and "attention" not in op.name()


def named_arguments(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = (parameter.name for parameter in schema_of(op).arguments)
    return dict(zip(names, args, strict=False)) | dict(kwargs)


def written_arguments(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[torch.Tensor]:
    """The tensors that a call changes in place."""
    schema, given = schema_of(op), named_arguments(op, args, kwargs)
    names = [parameter.name for parameter in schema.arguments if parameter.is_write]
    # The schemas of the batch norms leave out their statistics: https://github.com/pytorch/pytorch/issues/73050
    updates_statistics = given.get("training") or given.get("use_input_stats")
    if updates_statistics and not schema.name.endswith(("_functional", "_backward")):
        names += ("running_mean", "running_var")
    return tensors_in([given.get(name) for name in names])


class WriteRecorder(TorchDispatchMode):
    """While it is active, it notes the `storage_id` of each tensor that an op changes in place."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.storages: set[int] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, OpOverload):
            self.storages.update(map(storage_id, written_arguments(op, args, kwargs)))
        return op(*args, **kwargs)


@contextmanager
def dry_run(fake_mode: Any) -> Iterator[None]:
    """Run on fake tensors whose results no graph keeps, so that no data-dependent size has to be accounted for."""
    forget_sizes = fake_mode.shape_env.ignore_fresh_unbacked_symbols() if fake_mode.shape_env else nullcontext()
    with fake_mode, forget_sizes, torch.no_grad():
        yield


def view_of(tensor: torch.Tensor) -> Hashable:
    """A key that is equal for live tensors that read the same memory in the same way."""
    place = storage_id(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
    return *place, tensor.dtype, tensor.is_conj(), tensor.is_neg()
