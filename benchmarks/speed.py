"""Time on the chip, for ttc and for hand-tuned programs: `make bench`. Without a card, there is only the estimate."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

import ttc
from benchmarks import tuned, workloads
from ttc.passes.analysis.time import kernel_times
from ttc.runtime.devices import Device, open_device

_PRECISIONS: dict[str, dict[str, Any]] = {"default": {}, "bfloat8, fast": {"precision": "bfloat8", "fast_math": True}}
_COLUMNS = "{:11}{:>6}{:>8}  {:15}{:34}{:>13}{:>13}"


class Case(NamedTuple):
    workload: str
    batch: int
    tokens: int | None = None
    published: str = ""  # What Tenstorrent measured for its own program, on one Wormhole.


# The published figures are from tt-metal's device performance tests, and the README of its ModernBERT.
_CASES = (
    Case("vit", 8, published="ViT: kernels take 4.88 ms"),
    Case("bert", 8, 128),
    Case("bert", 8, 384, published="Sentence-BERT: kernels take 17.4 ms"),
    Case("distilgpt2", 8, 128),
    Case("resnet18", 8),
    Case("resnet50", 8),
    Case("resnet50", 16, published="ResNet-50: kernels take 2.53 ms"),
)


def _programs(case: Case, options: dict[str, Any], device: Device) -> Iterator[tuple[str, float, Callable[[], object]]]:
    """Each one's label and estimate, and a function that runs it."""
    model, inputs = workloads.load(case.workload, case.batch)
    if case.tokens:
        inputs = tuple(x.repeat(1, case.tokens // x.shape[1]) for x in inputs)
    program = ttc.compile(model, inputs, device=device.handle, fallback="error", trace=True, **options)
    yield "ttc", program.report.estimate_ms, partial(program, *inputs)
    encoder = tuned.ENCODERS.get(case.workload)
    if encoder and tuned.fits(device.target, case.batch) and case.tokens in (None, encoder.tokens):
        module = tuned.module_of(case.workload, device.target, is_fast=bool(options))
        run = tuned.runner(module, device.real, device.handle)
        yield "hand-tuned, the layers alone", sum(kernel_times(module).values()) / 1e6, run


@torch.no_grad()
def main() -> None:
    device = open_device("auto", None)
    is_card = device.kind == "hardware"
    print(f"{device.target.name}, {'a card' if is_card else 'the mock'}. The estimate is of the kernels' time.")
    print("A call is measured on a card, with its transfers. ttc's is a trace, and the hand-tuned one is not.")
    print(_COLUMNS.format("workload", "batch", "tokens", "precision", "program", "estimate ms", "a call's ms"))
    for case in _CASES:
        row = partial(_COLUMNS.format, case.workload, case.batch, case.tokens or "")
        for precision, options in _PRECISIONS.items():
            for label, estimate, run in _programs(case, options, device):
                seconds = min(timeit.repeat(run, repeat=20 if is_card else 1, number=1))
                print(row(precision, label, f"{estimate:.2f}", f"{seconds * 1e3:.2f}" if is_card else ""), flush=True)
        if case.published:
            print(row("their own", f"Tenstorrent's {case.published}", "", ""))


if __name__ == "__main__":
    main()
