"""Gives a program's results eager PyTorch's strides, and one storage to results that share one in eager.

Views of the outputs rely on both, AOTAutograd's own among them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ttc.capture.imported import Returned
from ttc.capture.private import storage_id
from ttc.capture.storage import span


@dataclass(frozen=True)
class Result:
    """What @forward returns at `index`, and where eager PyTorch would store it."""

    index: int
    storage: int
    stride: tuple[int, ...]
    offset: int | Returned  # The latter if a tensor is the index of a view.


def lay_out(results: Sequence[Result], returned: Sequence[Any], given: Iterable[object]) -> dict[Result, torch.Tensor]:
    """The tensor for each result: the returned one if its layout is right and its storage its own, and else a copy.

    An op that PyTorch runs can give a view of what the program was `given`, where eager's op gives a copy.
    Each is detached, since autograd forbids an update in place of a view that a compiled function has made.
    """

    def offset(result: Result) -> Any:
        return returned[result.offset.index] if isinstance(result.offset, Returned) else result.offset

    groups: dict[int, dict[Result, torch.Tensor]] = defaultdict(dict)
    for result in results:
        groups[result.storage][result] = returned[result.index]
    laid_out: dict[Result, torch.Tensor] = {}
    # Besides those that were given, results that were merged as equal arrive as one tensor.
    taken = {storage_id(x) for x in given if isinstance(x, torch.Tensor) and x.layout == torch.strided}
    for group in groups.values():
        (result, tensor), *others = group.items()
        fits = (tensor.stride(), tensor.storage_offset()) == (result.stride, offset(result))
        if fits and not others and storage_id(tensor) not in taken:
            taken.add(storage_id(tensor))
            laid_out[result] = tensor.detach()
            continue
        storage = tensor.new_empty(max(offset(result) + span(x.shape, result.stride) for result, x in group.items()))
        for result, tensor in group.items():
            laid_out[result] = storage.as_strided(tensor.shape, result.stride, offset(result)).detach()
            # Along a broadcast dimension every element is the same one, which PyTorch lets us write only once.
            distinct = tuple(slice(None) if step else slice(1) for step in result.stride)
            laid_out[result][distinct] = tensor[distinct]
    return laid_out
