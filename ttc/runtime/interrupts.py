"""Holds Ctrl-C back from the first write into a tensor on the device until all of a call's updates have been made."""

from __future__ import annotations

import signal
import threading
from types import FrameType
from typing import Any


class _Interrupts(threading.local):
    """A front door wraps each call in this. A second Ctrl-C is not held, so that an endless loop can be stopped."""

    depth, is_pending = 0, False
    handler: Any = None  # The one that `hold` has replaced.

    def hold(self) -> None:
        can_hold = self.depth and self.handler is None and threading.current_thread() is threading.main_thread()
        if can_hold and callable(signal.getsignal(signal.SIGINT)):
            self.handler = signal.signal(signal.SIGINT, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        was_pending, self.is_pending = self.is_pending, not self.is_pending
        if was_pending:
            self.handler(number, frame)

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self.depth or self.handler is None:
            return
        handler, self.handler = self.handler, None
        signal.signal(signal.SIGINT, handler)
        if self.is_pending:
            self.is_pending = False
            signal.raise_signal(signal.SIGINT)


INTERRUPTS = _Interrupts()
