"""What one training step asks of a device, for `make bench`: `python -m benchmarks.training`."""

from __future__ import annotations

import gc
import math
import unittest.mock
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

import ttc
from benchmarks import workloads
from benchmarks.cost import count
from ttc.runtime.devices import Device, open_device

_BATCH = 8
_COLUMNS = "{:11}{:>7}{:>10}{:>9}{:>8}{:>10}{:>13}{:>10}"

Task = tuple[nn.Module, Callable[[], Any]]  # A model, and a function whose first result is its loss.


def _megabytes_moved(ttnn: Any, step: Callable[[], object]) -> dict[str, float]:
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
    return {name: round(moved[name] / 1e6, 1) for name in patches}


def _whole_model(name: str) -> Task:
    model, inputs = workloads.load(name, _BATCH)
    return model, lambda: [model(*inputs).float().square().mean()]


def _lora() -> Task:
    """Four layers of a Llama, with adapters of rank 8 on the queries and the values."""
    import peft
    from transformers import LlamaConfig, LlamaForCausalLM

    heads = {"num_attention_heads": 16, "num_key_value_heads": 4}
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 4, "use_cache": False, **heads}
    base = LlamaForCausalLM(LlamaConfig.from_dict(sizes)).bfloat16()
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=8))
    tokens = torch.randint(base.config.vocab_size, (_BATCH, 128))
    return model, lambda: model(input_ids=tokens, labels=tokens)


def _measure(device: Device, model: nn.Module, forward: Callable[[], Any]) -> tuple[float, ...]:
    compiled = partial(torch.compile, backend="ttc", options={"device": device.handle, "fallback": "error"})
    optimizer = torch.optim.AdamW(x for x in ttc.to_device(model.train()).parameters() if x.requires_grad)
    run, update = compiled(forward), compiled(optimizer.step)

    def step() -> None:
        optimizer.zero_grad()
        (loss := run()[0]).backward()
        update()
        loss.item()

    step()
    ttnn: Any = device.real
    cost, moved = count(ttnn, step), _megabytes_moved(ttnn, step)
    dram = ttnn.get_memory_view(device.handle, ttnn.BufferType.DRAM)
    sizes = sum(x.nbytes for x in model.parameters()), dram.total_bytes_allocated_per_bank * dram.num_banks
    return cost.operations, cost.movement, round(cost.dram_mb), *moved.values(), *(round(x / 1e6) for x in sizes)


def main() -> None:
    device = open_device("auto", None)
    print(f"One warm training step at batch {_BATCH}, with the model and AdamW on the device.")
    print(_COLUMNS.format("workload", "ops", "movement", "DRAM MB", "up MB", "down MB", "weights MB", "held MB"))
    for name in ("resnet18", "bert", "lora"):
        print(
            _COLUMNS.format(name, *_measure(device, *(_lora() if name == "lora" else _whole_model(name)))), flush=True
        )
        torch.compiler.reset()  # Dynamo's graphs hold on to the model.
        gc.collect()


if __name__ == "__main__":
    main()
