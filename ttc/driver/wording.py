"""How reports spell sizes, paths and lists of ops, so that each entry fits a line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ttc.dialects.origin import Origin
from ttc.errors import printable

_LINE_OF_CALLS = 104  # Characters, beside the titles.


def in_units(size: float) -> str:
    """A number of bytes, as in "1.5 MB"."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.1f} kB"


def wrap_at_commas(line: str) -> list[str]:
    return re.findall(rf"\S.{{0,{_LINE_OF_CALLS}}}(?:,|$)", line)


def short_path(file: str) -> str:
    """The path from the working directory. Of a file that lies elsewhere or is a library's, only the name."""
    inside = file.removeprefix(os.path.join(os.getcwd(), ""))
    return os.path.basename(file) if os.path.isabs(inside) or "-packages/" in inside else inside


def short_place(origin: Origin) -> str:
    return str(replace(origin, file=short_path(origin.file)))


def _pattern(modules: Sequence[str]) -> str:
    """One name for several modules: `layer.*.mlp` if they differ only in their numbers."""
    parts = [module.split(".") for module in modules]
    if len({tuple("" if x.isdigit() else x for x in path) for path in parts}) > 1:
        return f"{modules[0] or 'the model'} and {len(modules) - 1} more"
    return ".".join(column[0] if len(set(column)) == 1 else "*" for column in zip(*parts, strict=True))


def grouped(entries: Iterable[tuple[Origin, str]]) -> Iterator[str]:
    """One line for each op, source line and remark, however many of the model's modules share them."""
    groups: dict[tuple[Origin, str], list[str]] = {}
    for origin, remark in entries:
        groups.setdefault((replace(origin, module=""), remark), []).append(origin.module)
    for (origin, remark), modules in groups.items():
        line = short_place(replace(origin, module=_pattern(modules)))
        if len(modules) > 1:
            line += f", {len(modules)} times"
        yield f"{line}: {printable(remark)}" if remark else line
