"""Where an op came from, kept in its MLIR location: its identity, the user's op, its module and its source line.

    loc("#7"("aten.gelu"("encoder.act"("model.py":12:0))))

One line of a model can hold many ops, so each aten op gets an identity of its own, here `#7`, before the passes run.
A new op takes the location of the op that it replaces, and thus inherits all of this. An attribute would not do, since
CSE merges only ops whose attributes are equal.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from ttc.errors import printable


def identity_of(op: Operation) -> str | None:
    if isinstance(op.location, NameLoc) and op.location.desc.data.startswith("#"):
        return op.location.desc.data
    return None


def source_location(op: Operation) -> LocationAttr:
    """The op's location without its identity."""
    return cast(LocationAttr, cast(NameLoc, op.location).location) if identity_of(op) else op.location


def set_identity(op: Operation, identity: str) -> None:
    op.location = NameLoc(StringAttr(identity), source_location(op))


@dataclass(frozen=True)
class Origin:
    """The user's op, as errors and reports name it."""

    op: str
    module: str = ""
    file: str = ""
    line: int = 0

    @classmethod
    def of(cls, op: Operation) -> Origin:
        names: list[str] = []
        location: Attribute = source_location(op)
        while isinstance(location, NameLoc):
            names.append(location.desc.data)
            location = location.location
        name = names[0] if names else op.name
        module = names[1] if len(names) > 1 else ""
        if isinstance(location, FileLineColLoc):
            return cls(name, module, location.filename.data, location.line.data)
        return cls(name, module)

    @property
    def location(self) -> LocationAttr:
        file = self.file.encode(errors="replace").decode()  # A path need not be valid UTF-8.
        place: LocationAttr = FileLineColLoc(StringAttr(file), IntAttr(self.line), IntAttr(0))
        if self.module:
            place = NameLoc(StringAttr(self.module), place)
        return NameLoc(StringAttr(self.op), place)

    def __str__(self) -> str:
        place = f" at {self.file}:{self.line}" if self.file else ""
        module = f" (in {self.module})" if self.module else ""
        return printable(f"{self.op}{place}{module}")
