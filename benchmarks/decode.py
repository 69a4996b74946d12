"""What a token costs a language model on one Wormhole: `make bench`. The programs are planned, and not run."""

from __future__ import annotations

import unittest.mock
from contextlib import suppress
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp

import ttc
from benchmarks import workloads
from ttc.dialects import tt
from ttc.dialects.text import TtcContext
from ttc.driver import compiler
from ttc.driver.report import make_report
from ttc.passes.analysis.time import kernel_times
from ttc.passes.pipeline import AtenToTtnn

_CACHE = 1024
_DRAM_BYTES_A_SECOND = 288e9  # An n150's rating.
_PUBLISHED = {"Llama-3.2-1B": 80.5, "Llama-3.2-3B": 46.6, "Llama-3.1-8B": 26.0}  # tt-metal's README, at batch 32.
_CASES = ((1, "bfloat8"), (1, "bfloat4"), (32, "bfloat4"))
_COLUMNS = "{:14}{:>6}  {:10}{:>11}{:>12}{:>9}{:>13}{:>13}{:>15}"


class _Captured(BaseException):
    """Ends a call as soon as its graph is imported."""


@torch.no_grad()
def step_graph(model: Any, batch: int, tokens: int) -> ModuleOp:
    """The aten IR of one call that adds `tokens` to a cache."""
    torch._dynamo.reset()
    step = torch.compile(model.forward, backend="ttc", fullgraph=True, options={"device": "reference"})
    with unittest.mock.patch.object(compiler, "_compile", side_effect=_Captured) as compile, suppress(_Captured):
        step(torch.ones(batch, tokens, dtype=torch.long), past_key_values=ttc.static_cache(model, _CACHE, batch))
    module: ModuleOp = compile.call_args.args[0]
    return module


def _bytes_read(op: tt.TtOp) -> int:
    """From DRAM, with a full cache. A look-up and an update touch only their rows."""
    if isinstance(op, tt.EmbeddingOp | tt.UpdateOp):
        return 0
    operands = (tt.spec_of(x) for _, x in op.tensors())
    return sum(x.nbytes for x in operands if x.memory in (tt.Memory.DRAM, tt.Memory.DRAM_WIDTH_SHARDED))


def main() -> None:
    print(
        f"One token on a Wormhole, with {_CACHE} in the cache. Ours are estimates of the tokens a second for each user."
    )
    titles = ("ttnn calls", "weights MB", "read MB", "DRAM allows", "the kernels", "Tenstorrent's")
    print(_COLUMNS.format("model", "batch", "precision", *titles))
    for name, published in _PUBLISHED.items():
        graphs = {batch: step_graph(workloads.unfilled_llama(name), batch, 1) for batch in dict(_CASES)}
        for batch, precision in _CASES:
            module = graphs[batch].clone()
            AtenToTtnn(precision=precision).apply(TtcContext(), module)
            kernels = [op for op, time in kernel_times(module).items() if time]
            report, read = make_report(module, "reference"), sum(map(_bytes_read, kernels))
            sizes = (f"{size / 1e6:,.0f}" for size in (report.weight_bytes, read))
            rates = (f"{rate:.1f}" for rate in (_DRAM_BYTES_A_SECOND / read, 1e3 / report.estimate_ms))
            theirs = published if batch == 32 else ""
            print(_COLUMNS.format(name, batch, precision, len(kernels), *sizes, *rates, theirs), flush=True)


if __name__ == "__main__":
    main()
