"""What one training step asks of a device, for `make bench`: `python -m benchmarks.training`."""

from __future__ import annotations

import math
import unittest.mock
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from benchmarks import workloads
from benchmarks.cost import count
from ttc.runtime.devices import open_device

_BATCH = 8
_COLUMNS = "{:11}{:>6}{:>7}{:>10}{:>9}{:>8}{:>10}{:>13}"


def _megabytes_moved(ttnn: Any, step: Callable[[], object]) -> Counter[str]:
    """How much one step passes to `ttnn.from_torch` and to `ttnn.to_torch`, by the function's name."""
    moved: Counter[str] = Counter()

    def counting(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        tensor = result if name == "from_torch" else args[0]
        moved[name] += math.prod(tensor.shape) * (2 if tensor.dtype == ttnn.bfloat16 else 4)
        return result

    patches = {name: partial(counting, name, getattr(ttnn, name)) for name in ("from_torch", "to_torch")}
    with unittest.mock.patch.multiple(ttnn, **patches):  # type: ignore[call-overload]
        step()
    return Counter({name: round(size / 1e6) for name, size in moved.items()})


def _step(run: Callable[..., torch.Tensor], optimizer: torch.optim.Optimizer, inputs: tuple[Any, ...]) -> None:
    optimizer.zero_grad()
    run(*inputs).float().square().mean().backward()
    optimizer.step()


def _megabytes(model: nn.Module) -> int:
    return round(sum(parameter.nbytes for parameter in model.parameters()) / 1e6)


def main() -> None:
    device = open_device("auto", None)
    print("One warm training step with SGD. The weights go up for each of the two passes, and the gradients come down.")
    print(_COLUMNS.format("workload", "batch", "ops", "movement", "DRAM MB", "up MB", "down MB", "weights MB"))
    for name in ("resnet18", "bert"):
        model, inputs = workloads.load(name, _BATCH)
        run = torch.compile(model.train(), backend="ttc", options={"device": device.handle, "fallback": "error"})
        step = partial(_step, run, torch.optim.SGD(model.parameters(), 0.01), inputs)
        step()
        cost, moved = count(device.real, step), _megabytes_moved(device.real, step)
        figures = cost.operations, cost.movement, round(cost.dram_mb), moved["from_torch"], moved["to_torch"]
        print(_COLUMNS.format(name, _BATCH, *figures, _megabytes(model)), flush=True)
    del run, step
    torch._dynamo.reset()  # ttnn complains at exit of a device that is still referred to.


if __name__ == "__main__":
    main()
