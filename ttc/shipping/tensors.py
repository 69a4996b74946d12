"""The files of tensors in a saved folder. Each tensor is stored once, whatever its names in the program's shapes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ttc.capture.private import storage_id
from ttc.capture.storage import view_of
from ttc.errors import TtcError
from ttc.runtime.device_tensor import on_host
from ttc.shipping.snapshot import Snapshot, updated_views


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    plain: torch.Tensor = on_host(tensor).detach()
    return plain.resolve_conj().resolve_neg()


def _have_equal_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return torch.equal(*(_plain(x).flatten().contiguous().view(torch.uint8) for x in (a, b)))


def distinct_tensors(snapshots: Sequence[Snapshot]) -> tuple[dict[str, torch.Tensor], list[dict[str, str]]]:
    """The tensors to store, by name. And for each snapshot, the stored name of each tensor whose own is another."""
    stored: dict[str, torch.Tensor] = {}
    names: dict[Hashable, str] = {}
    updated = updated_views(snapshots)

    def store(name: str, tensor: torch.Tensor) -> str:
        while name in stored:
            # Each trace makes its own copy of a constant such as `torch.tensor([1, 2])`.
            is_constant = updated.isdisjoint((view_of(tensor), view_of(stored[name])))
            if is_constant and _have_equal_bits(tensor, stored[name]):
                return name
            name += "_"
        stored[name] = tensor
        return name

    for snapshot in snapshots:
        for name, tensor in snapshot.tensors.items():
            if view_of(tensor) not in names:
                names[view_of(tensor)] = store(name, tensor)
    tied = [{name: names[view_of(x)] for name, x in s.tensors.items() if names[view_of(x)] != name} for s in snapshots]
    return stored, tied


def write_tensors(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    """Save tensors, copying those that safetensors would refuse: it takes contiguous ones that share no storage."""
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        plain[name] = _plain(tensor)
        if not plain[name].is_contiguous() or storage_id(plain[name]) in seen:
            plain[name] = plain[name].clone(memory_format=torch.contiguous_format)
        seen.add(storage_id(plain[name]))
    try:
        save_file(plain, path)
    except KeyError as error:
        raise TtcError(f"safetensors cannot hold {error}; use another dtype") from None


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Copy them out of the file, which is mapped and may change."""
    return {name: tensor.clone() for name, tensor in load_file(path).items()}


def example_key(number: int, position: int) -> str:
    """The stored name of an example input, by the number of its shape and its position among the flat inputs."""
    return f"{number}.{position}" if number else str(position)
