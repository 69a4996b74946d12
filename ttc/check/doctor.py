"""`ttc doctor`: checks what a card needs of the machine, and then runs a few small programs against eager PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from ttc.check.probing import error_of
from ttc.errors import TtcError, printable
from ttc.frontend.program import compile
from ttc.runtime import machine
from ttc.runtime.devices import open_device
from ttc.runtime.machine import Finding

_TOLERANCE = 0.03  # A relative L2 error, of bfloat16.
_IF_WRONG = "Mend what is listed above, reset the card with `tt-smi -r`, and see that its firmware suits ttnn"


def _programs() -> dict[str, tuple[Callable[..., Any], tuple[torch.Tensor, ...]]]:
    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=torch.bfloat16)

    with torch.random.fork_rng(devices=()):
        torch.manual_seed(0)
        return {
            "elementwise": (lambda x, y: (x * y).tanh(), (torch.randn(5, 40), torch.randn(40))),
            "linear": (nn.Sequential(nn.Linear(40, 64), nn.LayerNorm(64)).bfloat16().eval(), (normal(5, 40),)),
            "convolution": (nn.Conv2d(8, 16, 3).bfloat16().eval(), (normal(1, 8, 8, 8),)),
            "attention": (lambda x: F.scaled_dot_product_attention(x, x, x), (normal(1, 2, 9, 32),)),
        }


@torch.no_grad()
def _run(model: Callable[..., Any], inputs: tuple[torch.Tensor, ...]) -> Finding:
    try:
        error = error_of(compile(model, inputs, fallback="error")(*inputs), model(*inputs))
    except TtcError as failure:
        return Finding(str(failure), _IF_WRONG)
    return Finding(f"{error:.1e} from eager PyTorch", None if error <= _TOLERANCE else _IF_WRONG)


def _findings() -> Iterator[tuple[str, Finding]]:
    yield "Python", machine.python()
    yield "ttnn", machine.ttnn()
    has_card = not machine.is_simulated() and (machine.cards() or machine.has_card_on_bus())
    if machine.ttnn_package() and (has_card or machine.is_simulated()):
        yield "SFPI", machine.sfpi()
    if has_card:
        yield "driver", machine.driver()
        yield "huge pages", machine.huge_pages()
        yield "in use", (holders := machine.holders())
        if holders.remedy:  # Opening the card would wait.
            return
    try:
        device = open_device("auto", None)
    except TtcError as error:
        yield "device", Finding(str(error), "No program can run until that is mended")
        return
    described = {
        "hardware": "the simulator of a {}" if machine.is_simulated() else "a {} card",
        "emulated": "no card, so the emulated {} is used: ttnn checks each call, and the CPU computes it",
        "reference": "no card, so the reference {} is used: the CPU computes each call unchecked",
    }
    yield "device", Finding(described[device.kind].format(device.target.name))
    for name, (model, inputs) in _programs().items():
        yield name, _run(model, inputs)


def examine() -> bool:
    """Print each finding as soon as it is made, since the next may hang. Gives whether all is well."""
    is_well = True
    for name, finding in _findings():
        print(f"{'FAIL' if finding.remedy else 'ok':4}  {name:12} {printable(finding.found)}", flush=True)
        if finding.remedy:
            print(f"{'':18} {finding.remedy}", flush=True)
            is_well = False
    return is_well
