"""How long ttc takes beside PyTorch's own tracing, and how its passes grow with the graph: `make bench-compile`."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import tempfile
import time
import unittest.mock
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp

from benchmarks import workloads
from benchmarks.decode import step_graph
from ttc.dialects.text import TtcContext
from ttc.driver import back_off, specializations
from ttc.passes.pipeline import AtenToTtnn
from ttc.runtime.executable import Executable

# The kernel's own count of peak memory would start at that of this process.
_MEASURED = """
import pathlib, time, ttc.opt
assert ttc.opt.main() == 0
print(time.process_time(), pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""
_BLOCK = """
  %a{i} = aten.linear(%x{i}, %w, %b) : !t
  %b{i} = aten.gelu(%a{i}) : !t
  %c{i} = aten.permute(%b{i}, [0, 2, 1]) : !t
  %d{i} = aten.matmul(%c{i}, %x{i}) : !t
  %e{i} = aten._softmax(%d{i}, -1, false) : !t
  %f{i} = aten.view(%e{i}, [128, 64]) : tensor<128x64xbf16>
  %g{i} = aten.mul.Tensor(%f{i}, 0.5) : tensor<128x64xbf16>
  %h{i} = aten.view(%g{i}, [2, 64, 64]) : !t
  %j{i} = aten.add.Tensor(%h{i}, %x{i}) : !t
  %x{next} = aten.layer_norm(%j{i}, [64], %b, %b) : !t"""


@torch.no_grad()
def _stages(name: str) -> Counter[str]:
    """The CPU seconds of a first call, by stage."""
    spent: Counter[Any] = Counter()

    def timed(owner: Any, function: str, stage: str) -> Any:
        original: Callable[..., Any] = getattr(owner, function)

        def run(*args: Any) -> Any:
            start = time.process_time()
            try:
                return original(*args)
            finally:
                spent[stage] += time.process_time() - start  # type: ignore[assignment]

        return unittest.mock.patch.object(owner, function, run)

    torch._dynamo.reset()
    gc.collect()
    model, inputs = workloads.load(name)
    compiled, start = torch.compile(model, backend="ttc"), time.process_time()
    building = timed(specializations.Specializations, "_specialize", "build")
    with building, timed(back_off, "try_out", "trial"), timed(Executable, "__call__", "run"):
        compiled(*inputs)
    spent["all"] = time.process_time() - start  # type: ignore[assignment]
    return spent


def _passes_seconds(module: ModuleOp) -> float:
    start = time.process_time()
    AtenToTtnn(precision="bfloat8").apply(TtcContext(), module)
    return time.process_time() - start


def _ttc_opt(ops: int, folder: Path) -> tuple[float, float]:
    """Its CPU seconds and its peak MB, from aten to Python."""
    weights = '%w: tensor<64x64xbf16> {tt.weight = "w"}, %b: tensor<64xbf16> {tt.weight = "b"}'
    body = "".join(_BLOCK.format(i=i, next=i + 1) for i in range(ops // 10))
    function = f"func.func @forward(%x0: !t, {weights}) -> !t {{{body}\n  func.return %x{ops // 10} : !t\n}}"
    (folder / "in.mlir").write_text(f"!t = tensor<2x64x64xbf16>\n{function}\n")
    command = [sys.executable, "-c", _MEASURED, "in.mlir", "-p", "aten-to-ttnn", "-t", "python", "-o", "out.py"]
    seconds, kilobytes = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout.split()
    return float(seconds), int(kilobytes) / 1e3


def main() -> None:
    os.environ["TTC_CACHE_MB"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        for ops in (10, 1000, 10_000):
            print("ttc-opt on {} ops: {:.1f} s, {:.0f} MB".format(ops, *_ttc_opt(ops, Path(folder))), flush=True)
    for name, tokens in (("decode", 1), ("prefill", 128)):
        for layers in (32, 8):
            model = workloads.unfilled_llama("Llama-3.1-8B", num_hidden_layers=layers)
            seconds = _passes_seconds(step_graph(model, 1, tokens))
            print(f"the passes on Llama's {name} graph of {layers} layers: {seconds:.1f} s", flush=True)
    for name in ("bert", "resnet18", "resnet50"):
        _stages(name)  # For the imports, and ttnn's kernels.
        spent = _stages(name)
        tracing, own = spent["all"] - spent["build"] - spent["run"], spent["build"] - spent["trial"]
        print(f"{name}: Dynamo and AOTAutograd {tracing:.2f} s, ttc {own:.2f} s, its trial {spent['trial']:.2f} s")


if __name__ == "__main__":
    main()
