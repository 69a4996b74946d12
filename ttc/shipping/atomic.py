"""Puts a whole folder in place, or none of it."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replace(old: Path, new: Path) -> None:
    """Put the folder `new` at `old`: in one step where Linux can, and else in two, between which there is none."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if exchange is None or exchange(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE):
        aside = old.rename(new.with_name("old"))
        try:
            new.rename(old)
        except BaseException:
            aside.rename(old)
            raise


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` unless the block raises."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ttc-save-", dir=folder.parent) as work:
        new = Path(work, "new")
        new.mkdir()
        yield new
        for path in (*new.iterdir(), new):
            _sync(path)
        if folder.exists():
            _replace(folder, new)
        else:
            new.rename(folder)
