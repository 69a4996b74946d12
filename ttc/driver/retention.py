"""Decides which of a graph's programs are kept, since each may hold memory on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import count

from ttc.capture.aot import Runner
from ttc.driver.compiler import CompiledGraph

ALWAYS_KEPT = 16  # Those that were used last.
MOST_KEPT = 64
_SPARE_BYTES = 128e6  # What the others may hold between them, of values that those do not need.


@dataclass
class _Entry:
    program: Runner
    last_use: int = 0


def _affordable(programs: Sequence[Runner]) -> int:
    """How many of these programs to keep, from the front."""
    held: dict[int, int] = {}  # The bytes of each value, by its id. Programs share most of them.
    limit = math.inf
    for index, program in enumerate(programs[:MOST_KEPT]):
        if index == ALWAYS_KEPT:
            limit = sum(held.values()) + _SPARE_BYTES
        if isinstance(program, CompiledGraph):
            # No dtype on the device is wider than four bytes. A check's value has no shape.
            held |= {id(x): 4 * math.prod(getattr(x, "shape", ())) for x in program.resident_values()}
            if sum(held.values()) > limit or (index >= ALWAYS_KEPT and program.is_traced):  # Room for traces is fixed.
                return index
    return MOST_KEPT


class KeptPrograms:
    """A cache of what `make` gives, which drops the programs that were used longest ago."""

    def __init__(self, make: Callable[..., Runner]) -> None:
        self._make, self._clock = make, count()
        self._entries: dict[tuple[Hashable, ...], _Entry] = {}

    def __call__(self, *key: Hashable) -> Runner:
        entry = self._entries.get(key)
        if entry is None:
            entry = _Entry(self._make(*key), next(self._clock))
            self._entries[key] = entry
            self._make_room()
        entry.last_use = next(self._clock)
        return entry.program

    def _make_room(self) -> None:
        entries = self._entries.copy()  # Another thread may be adding one.
        if len(entries) > ALWAYS_KEPT:
            keys = sorted(entries, key=lambda key: -entries[key].last_use)
            for key in keys[_affordable([entries[key].program for key in keys]) :]:
                self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries.clear()
