"""Puts a whole folder in place, or none of it."""

from __future__ import annotations

import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_PREFIX, _LOCK = ".ttc-save-", "lock"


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


def _clear_abandoned(parent: Path) -> None:
    """Remove what killed saves have left. One that is still running holds its lock."""
    for new in parent.glob(f"{_PREFIX}*/new"):
        if new.with_name("old").exists():  # Killed between the two steps of `_replace`, so there is no other copy.
            continue
        with suppress(OSError), FileLock(new.with_name(_LOCK), timeout=0):
            shutil.rmtree(new.parent)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` unless the block raises."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(folder.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=folder.parent) as work, FileLock(Path(work, _LOCK)):
        new = Path(work, "new")
        new.mkdir()
        yield new
        for path in (*new.iterdir(), new):
            _sync(path)
        if folder.exists():
            _replace(folder, new)
        else:
            new.rename(folder)
