"""The cost of one inference, by ttc and beside it: `make bench`. Without a card, the device is a mock Wormhole."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch

import ttc
from benchmarks import by_hand, tuned, workloads
from benchmarks.cost import count
from ttc.runtime.devices import Device, open_device

Run = Callable[[], object]

_ROUNDS, _CALLS = 30, 5
_COLUMNS = "{:17}{:>6}  {:18}{:>5}{:>10}{:>9}{:>7}{:>9}{:>14}{:>13}{:>13}"
_HEADINGS = (
    "workload",
    "batch",
    "program",
    "ops",
    "movement",
    "DRAM MB",
    "L1 kB",
    "host ms",
    "first call s",
    "estimate ms",
    "measured ms",
)
_FIRST_CALL = """
import sys, time, torch
from benchmarks import workloads
from ttc.runtime.devices import open_device
model, inputs = workloads.load(sys.argv[1])
compiled = torch.compile(model, backend="ttc", options={"device": open_device("auto", None).handle})
with torch.no_grad():
    start = time.process_time()
    compiled(*inputs)
print(time.process_time() - start)
del compiled
torch._dynamo.reset()
"""


def _seconds(run: Run, clock: Callable[[], float]) -> float:
    start = clock()
    run()
    return clock() - start


def _warm_seconds(runs: dict[str, Run], clock: Callable[[], float]) -> dict[str, float]:
    """The time of each program's warm call. They take turns, so that a busy spell of the machine falls on all."""
    rounds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_ROUNDS):
        for name, run in runs.items():
            rounds[name].append(min(_seconds(run, clock) for _ in range(_CALLS)))
    return {name: statistics.median(times) for name, times in rounds.items()}


def _programs(name: str, batch: int, device: Device) -> Iterator[tuple[str, Run, dict[str, Any] | None]]:
    """The programs to compare: a label, a function that runs one inference, and any options for the estimate.

    Each program has a model of its own, so that it uploads its own weights.
    """
    ttnn, handle = device.real, device.handle
    for label, changes in (("ttc", {}), ("ttc, opt_level=0", {"opt_level": 0})):
        model, inputs = workloads.load(name, batch)
        options: dict[str, Any] = {"device": handle, "fallback": "error", **changes}
        yield label, partial(torch.compile(model, backend="ttc", dynamic=False, options=options), *inputs), options
    if name in by_hand.PROGRAMS:
        model, inputs = workloads.load(name, batch)
        program = cache(partial(ttc.compile, model, inputs, device=handle, fallback="error"))
        yield "ttc.compile", lambda: program()(*inputs), None  # Without Dynamo's guards.
        yield "by hand", by_hand.PROGRAMS[name](ttnn, handle, batch), None
    if name == "bert" and tuned.fits(device.target, batch):
        yield "hand-tuned", tuned.whole_bert(device.target, ttnn, handle), None
    if importlib.util.find_spec("torch_ttnn"):
        torch_ttnn = importlib.import_module("torch_ttnn")
        model, inputs = workloads.load(name, batch)
        compiled = torch.compile(model, backend=torch_ttnn.backend, options=torch_ttnn.TorchTtnnOption(device=handle))
        yield "torch_ttnn", partial(compiled, *inputs), None


def _first_call(name: str, folder: str) -> float:
    """The CPU seconds of a new process's first call."""
    command = [sys.executable, "-c", _FIRST_CALL, name]
    finished = subprocess.run(command, env=os.environ | {"TTC_CACHE_DIR": folder}, stdout=subprocess.PIPE, check=True)
    return float(finished.stdout)


def _cache_table(names: list[str]) -> None:
    print("A new process's first call, in CPU seconds, by the state of the compile cache.")
    print(f"{'workload':17}{'empty':>7}{'warm':>7}{'saved':>7}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            empty, warm = _first_call(name, folder), _first_call(name, folder)
        print(f"{name:17}{empty:7.1f}{warm:7.1f}{empty - warm:7.1f}", flush=True)


def _compare(name: str, batch: int, device: Device) -> None:
    """Print a row of the table for each program of one workload."""
    torch._dynamo.reset()
    runs, first_calls, estimates = {}, {}, {}
    for label, run, options in _programs(name, batch, device):
        runs[label] = run
        first_calls[label] = _seconds(run, time.perf_counter)
        if options:
            estimates[label] = f"{ttc.compile(*workloads.load(name, batch), **options).report.estimate_ms:.2f}"
    host = _warm_seconds(runs, time.process_time)
    wall = _warm_seconds(runs, time.perf_counter) if device.kind == "hardware" else {}
    for label, run in runs.items():
        cost = count(device.real, run)
        counts = cost.operations, cost.movement, cost.dram_mb, cost.l1_kb
        times = f"{host[label] * 1e3:.2f}", f"{first_calls[label]:.1f}", estimates.get(label, "")
        measured = f"{wall[label] * 1e3:.2f}" if wall else ""
        print(_COLUMNS.format(name, batch, label, *counts, *times, measured), flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--batches", type=int, nargs="+", help="by default 1, and 8 for the first five")
    args = parser.parse_args()
    if importlib.util.find_spec("ttnn") is None:
        parser.exit(1, "The benchmark needs ttnn, and so Linux and Python 3.12.\n")
    _cache_table(args.workloads)  # Before this process takes the card.
    os.environ["TTC_CACHE_MB"] = "0"
    device = open_device("auto", None)
    if device.real is None:
        parser.exit(1, "ttnn's mock device cannot open.\n")
    kind = "a card" if device.kind == "hardware" else "the mock"
    print(f"\n{device.target.name}, {kind}. The estimate is of the kernels' time, by ttc's model.")
    print(_COLUMNS.format(*_HEADINGS))
    for name in args.workloads:
        for batch in args.batches or ([1, 8] if name in workloads.BATCHED else [1]):
            _compare(name, batch, device)
    torch._dynamo.reset()  # ttnn complains at exit of a device that is still referred to.


if __name__ == "__main__":
    main()
