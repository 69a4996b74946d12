"""What one inference at batch 8 asks of each chip of a mesh, for `make bench`: `python -m benchmarks.meshes CHIPS`."""

from __future__ import annotations

import argparse
from functools import partial

import ttc
from benchmarks import workloads
from benchmarks.cost import count
from ttc.runtime.devices import open_device

_BATCH = 8
_COLUMNS = "{:11}{:>6}{:>7}{:>10}{:>13}{:>7}{:>12}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=int)
    chips = parser.parse_args().chips
    device = open_device("auto", None, chips)
    print(_COLUMNS.format("workload", "chips", "ops", "movement", "collectives", "L1 kB", "DRAM MB"))
    for name in workloads.BATCHED:
        model, inputs = workloads.load(name, _BATCH)
        program = ttc.compile(model, inputs, device=device.handle, fallback="error")
        program(*inputs)
        cost, report = count(device.real, partial(program, *inputs)), program.report
        collectives = sum(number for call, number in report.ops.items() if call.startswith("all_"))
        figures = cost.operations, cost.movement, collectives, cost.l1_kb, round(report.dram_bytes / 1e6)
        print(_COLUMNS.format(name, chips, *figures), flush=True)


if __name__ == "__main__":
    main()
