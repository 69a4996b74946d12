"""Keeps ttnn's log of a refused call off the screen. It calls each one critical, though ttc has other plans to try."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_STDOUT = 1  # ttnn's C++ writes here, and offers no way to change its level of logging.


@contextmanager
def hushed_if_it_fails() -> Iterator[None]:
    """Hold back what is printed in the block, and drop it if that raises. If the process dies, the file remains."""
    with tempfile.NamedTemporaryFile(prefix="ttc-trial-", suffix=".log") as held, open(os.dup(_STDOUT), "wb") as screen:
        os.dup2(held.fileno(), _STDOUT)
        try:
            yield
        finally:
            os.dup2(screen.fileno(), _STDOUT)
        held.seek(0)
        screen.write(held.read())
