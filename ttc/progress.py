"""Says what a long compile or upload is doing, on one line of a terminal that it erases afterwards."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("ttc")

QUIET_SECONDS = 2.0  # A stage that is over sooner shows nothing.
_ERASE = "\r\x1b[K"

_stages: list[str] = []


def _show(done: threading.Event) -> None:
    start = time.monotonic()
    if done.wait(QUIET_SECONDS):
        return
    while not done.is_set():
        innermost = "".join(_stages[-1:])  # One step, since another thread may empty the list.
        print(f"{_ERASE}ttc: {innermost}, {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True)
        done.wait(0.25)
    print(_ERASE, end="", file=sys.stderr, flush=True)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Show `name` while the block runs, and log its time. Stages nest, and the innermost one is shown."""
    done, start = threading.Event(), time.perf_counter()
    shows = not _stages and sys.stderr is not None and sys.stderr.isatty()
    _stages.append(name)
    if shows:
        display = threading.Thread(target=_show, args=(done,), daemon=True)
        display.start()
    try:
        yield
    finally:
        if shows:
            done.set()
            display.join()
        _stages.pop()
    log.debug("ttc: %s took %.3f s", name, time.perf_counter() - start)


def rename_stage(name: str) -> None:
    """Show `name` for the innermost stage from now on, to say how far it has come."""
    _stages[-1] = name
