"""Where in the user's model an op came from, kept in its MLIR location.

loc("aten.gelu"("encoder.act"("model.py":12:0)))
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from ttc.errors import printable


@dataclass(frozen=True)
class Origin:
    op: str
    module: str = ""
    file: str = ""
    line: int = 0

    @classmethod
    def of(cls, op: Operation) -> Origin:
        names: list[str] = []
        location: Attribute = op.location
        while isinstance(location, NameLoc):
            names.append(location.desc.data)
            location = location.location
        name, module = names[0] if names else op.name, names[1] if len(names) > 1 else ""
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
        return printable(f"{self.op}{place}" + (f" (in {self.module})" if self.module else ""))
