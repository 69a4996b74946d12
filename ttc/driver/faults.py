"""Tells ttnn's refusal of a call, which may be cached, from a fault of the moment. Both are a RuntimeError."""

from __future__ import annotations

import re

from ttc.runtime import machine
from ttc.runtime.executable import gist

# An error names its place in ttnn's source. These are the kernel compiler, the loader, the queues and the driver.
_OF_THE_MACHINE = re.compile(r"/(jit_build|llrt|impl/dispatch|umd)/|Failed to generate binaries|filesystem error")
_OUT_OF_DRAM = re.compile(
    r"DRAM buffer .* each bank needs to store (?P<needed>\d+) B, but bank size is (?P<size>\d+) B "
    r"\(allocated: (?P<allocated>\d+) B"
)


def passing_fault(error: RuntimeError, dram_of_others: int) -> str | None:
    """The cause and the remedy, if the same call could succeed later. Others hold `dram_of_others` bytes of a bank."""
    if _OF_THE_MACHINE.search(message := str(error).partition("backtrace:")[0]):
        return f"the machine cannot run it now: {gist(error)[:300]}. {machine.advice(message)}"
    if dram_of_others and (full := _OUT_OF_DRAM.search(message)):
        needed, size, allocated = map(int, full.group("needed", "size", "allocated"))
        if needed + allocated - dram_of_others <= size:
            share = f"{dram_of_others / size:.0%}"
            return f"it finds no room in DRAM, {share} of which other tensors and programs hold. Free some of those"
    return None
