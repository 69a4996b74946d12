"""Tells the user about work that stays in PyTorch."""

from __future__ import annotations

import warnings

from ttc.driver.report import Fallback
from ttc.errors import FallbackWarning, TtcError
from ttc.passes.aten.keep_on_host import CHOSEN


class FallbackPolicy:
    """The `fallback` option. It warns once for each op, source line and reason."""

    def __init__(self, option: str) -> None:
        self._is_error = option == "error"
        self._warned: set[tuple[str, str, int, str]] = set()

    def notify(self, fallback: Fallback, what: str = "it") -> None:
        if fallback.reason == CHOSEN:  # The user asked for it, with `keep_on_host`.
            return
        if self._is_error:
            raise TtcError(f'{fallback}. Write it another way, or pass fallback="warn" to run {what} in PyTorch')
        key = (fallback.op, fallback.file, fallback.line, fallback.reason)
        if key not in self._warned:
            message = f"{fallback}. PyTorch runs {what} instead"
            warnings.warn_explicit(message, FallbackWarning, fallback.file or "<model>", fallback.line)
            self._warned.add(key)
