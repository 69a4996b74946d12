"""Loads the installed plug-ins, and describes all that plug-ins have added, for the key of the compile cache."""

from __future__ import annotations

import hashlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from ttc.errors import TtcError, printable

_ENTRY_POINTS = "ttc.plugins"

_digests: dict[str, str] = {}  # Of each installed plug-in's source, by the name of its top package.
_additions: list[tuple[str, str]] = []  # Each with the top package whose import made it.


def digest_of(folders: Iterable[str | Path]) -> str:
    """A hash of the source files in some folders. An editable install changes them without a new version."""
    files = (
        Path(inner, name) for top in folders for inner, _, names in os.walk(top, followlinks=True) for name in names
    )
    digest = hashlib.sha256()
    for file in sorted(file for file in files if file.suffix in (".py", ".txt", ".json") and file.is_file()):
        digest.update(file.read_bytes())
    return digest.hexdigest()


@cache
def load_plugins() -> None:
    """Import the module that each entry point of the group `ttc.plugins` names."""
    for entry in sorted(entry_points(group=_ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            entry.load()
        except Exception as error:
            problem = f"cannot load the plug-in {entry.value} ({type(error).__name__}: {error})"
            raise TtcError(printable(f"{problem}; repair or uninstall its package")) from error
        top = sys.modules[entry.module.partition(".")[0]]
        if hasattr(top, "__path__"):
            source = digest_of(top.__path__)
        else:
            source = hashlib.sha256(Path(str(top.__file__)).read_bytes()).hexdigest()
        _digests[top.__name__] = f"{entry.dist and entry.dist.version} {source}"


def note_addition(description: str) -> None:
    """Record a call, a lowering or a pass that a plug-in adds, and the module whose top-level code is adding it.

    Whose function it is would not tell: a script can pass its own arguments to a function of an installed package.
    """
    stack = traceback.walk_stack(inspect.currentframe())
    frames = (frame for frame, _ in stack if frame.f_code.co_name == "<module>")
    module = next((frame.f_globals.get("__name__", "") for frame in frames), "")
    _additions.append((module.partition(".")[0], description))


def additions() -> object:
    """All that plug-ins have added so far, with the hashes of the installed ones."""
    return _digests, _additions


def additions_are_installed() -> bool:
    """If not, a script or a notebook has added something, whose code no hash covers."""
    return all(package in _digests for package, _ in _additions)
