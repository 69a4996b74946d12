"""Finds the passes and dialects of other packages, through xDSL's entry points.

xDSL's own `Universe.get_multiverse` will not do: it adds xDSL's passes, some of which have the names of ttc's, and one
broken package stops it with a traceback.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from xdsl.universe import Universe

from ttc.errors import TtcError, printable

Made = TypeVar("Made")

_XDSLS_OWN = "xdsl.universe:XDSL_UNIVERSE"


def warn(message: object) -> None:
    print(f"ttc-opt: warning: {printable(message)}", file=sys.stderr)


def _package(entry: EntryPoint) -> str:
    return f"the package {entry.dist.name if entry.dist else entry.name}"


def _cannot_load(what: str, entry: EntryPoint, error: Exception) -> str:
    reason = f"{type(error).__name__}: {error}"
    return printable(f"cannot load {what} of {_package(entry)} ({reason}); repair or uninstall that package")


@dataclass(frozen=True)
class _Factory(Generic[Made]):
    """Makes a pass or a dialect when it is first used, and names its package if that fails."""

    make: Callable[[], Made]
    name: str
    entry: EntryPoint

    def __call__(self) -> Made:
        try:
            return self.make()
        except Exception as error:
            raise TtcError(_cannot_load(self.name, self.entry, error)) from None


def _add(
    found: dict[str, Callable[[], Made]],
    offered: Mapping[str, Callable[[], Made]],
    reserved: Collection[str],
    entry: EntryPoint,
) -> None:
    for name, make in offered.items():
        if name in reserved or name in found:
            warn(f"{name} of {_package(entry)} is left out, since that name is taken; rename it")
        else:
            found[name] = _Factory(make, name, entry)


def outside_universe(own_dialects: Collection[str], own_passes: Collection[str]) -> Universe:
    """What the installed packages offer under other names than ttc's. A broken package gets a warning."""
    found = Universe()
    for entry in sorted(entry_points(group="xdsl.universe"), key=lambda entry: entry.name):
        if entry.value == _XDSLS_OWN:
            continue
        try:
            universe = entry.load()
            if not isinstance(universe, Universe):
                raise TypeError("it is no xdsl.universe.Universe")
        except Exception as error:
            warn(_cannot_load(entry.value, entry, error))
            continue
        _add(found.all_dialects, universe.all_dialects, own_dialects, entry)
        _add(found.all_passes, universe.all_passes, own_passes, entry)
    return found
