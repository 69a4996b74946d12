"""`--list-passes`: each pass, with what it does and with its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from typing import Any

from xdsl.passes import ModulePass
from xdsl.utils.hints import type_repr

from ttc.errors import TtcError
from ttc.opt.universes import warn


def _summary(kind: type[ModulePass]) -> str:
    """The first line of its docstring. A dataclass that has none is given its signature, which says nothing."""
    docstring = (kind.__doc__ or "").strip()
    return "" if docstring.startswith(f"{kind.__name__}(") else docstring.partition("\n")[0]


def _option(option: Field[Any]) -> str:
    kind = option.type if isinstance(option.type, str) else type_repr(option.type)
    default = option.default if option.default_factory is MISSING else option.default_factory()
    if default is MISSING:
        return f"{option.name}: {kind}, required"
    if isinstance(default, bool):
        default = str(default).lower()
    return f"{option.name}: {kind} = {default}"


def list_passes(passes: Mapping[str, Callable[[], type[ModulePass]]]) -> str:
    width, lines = max(map(len, passes)) + 2, []
    for name, make in passes.items():
        try:
            kind = make()
        except TtcError as error:
            warn(error)
            continue
        lines.append(f"{name:{width}}{_summary(kind)}".rstrip())
        lines += (f"    {_option(option)}" for option in fields(kind) if option.init)
    return "\n".join(lines)
