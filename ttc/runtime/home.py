"""The folder for ttc's own files: compiled programs, the mock's kernels, and ttnn's logs."""

from __future__ import annotations

import os
from pathlib import Path


def home() -> Path:
    """Where ttc keeps what it can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ttc")
