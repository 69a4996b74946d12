"""The chips, as data. A module names its own in the attribute `tt.target`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ttc.dialects.tt.types import DType


@dataclass(frozen=True)
class Target:
    """A kind of chip, with its sizes in bytes, and how many of them the program runs on."""

    name: str
    dtypes: tuple[DType, ...]
    # Chips of one kind differ in the rest, so an open device's own figures replace these.
    grid: tuple[int, int]  # The columns and rows of cores.
    l1: int  # Free bytes in each core.
    l1_small: int  # ttnn's `l1_small_size`.
    dram: int
    banks: int  # Of DRAM.
    chips: int = 1

    @property
    def cores(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def few_cores(self) -> float:
        """A kernel on fewer cores than this leaves too much of the grid idle."""
        return self.cores / 4

    @property
    def accumulates_in_float32(self) -> bool:
        return DType.F32 in self.dtypes


_NARROW = (DType.BF4, DType.BF8, DType.BF16, DType.U32)
TARGETS = {
    target.name: target
    for target in (
        Target("wormhole", tuple(DType), grid=(8, 8), l1=1_393_312, l1_small=0, dram=12_872_318_208, banks=12),
        Target("blackhole", tuple(DType), grid=(11, 10), l1=1_461_120, l1_small=0, dram=34_217_131_008, banks=8),
        Target("grayskull", _NARROW, grid=(12, 9), l1=1_000_000, l1_small=0, dram=8_000_000_000, banks=8),
    )
}
DEFAULT_TARGET = "wormhole"
NOT_GRAYSKULL = ("grayskull",)  # As an op's `missing_on`.
_SIZES = ("columns", "rows", "l1", "l1_small", "dram", "banks", "chips")


@irdl_attr_definition
class TargetAttr(Data[Target]):
    """`#tt.target<wormhole>`, or with the sizes that differ: `#tt.target<wormhole, rows=7>`."""

    name = "tt.target"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Target:
        with parser.in_angle_brackets():
            name = next((name for name in TARGETS if parser.parse_optional_keyword(name)), None)
            if name is None:
                parser.raise_error(f"expected one of {', '.join(TARGETS)}")
            sizes = _sizes(TARGETS[name])
            while parser.parse_optional_punctuation(","):
                key = next((key for key in _SIZES if parser.parse_optional_keyword(key)), None)
                if key is None:
                    parser.raise_error(f"expected one of {', '.join(_SIZES)}")
                parser.parse_punctuation("=")
                sizes[key] = parser.parse_integer(allow_boolean=False, allow_negative=False)
        if not sizes["chips"] or not sizes["banks"]:
            parser.raise_error("a target has at least one chip, and one bank")
        grid = sizes.pop("columns"), sizes.pop("rows")
        return replace(TARGETS[name], grid=grid, **sizes)

    def print_parameter(self, printer: Printer) -> None:
        usual = (("chips", 1), ("banks", TARGETS[self.data.name].banks))
        sizes = "".join(f", {key}={size}" for key, size in _sizes(self.data).items() if (key, size) not in usual)
        printer.print_string(f"<{self.data.name}{sizes}>")


def _sizes(target: Target) -> dict[str, Any]:
    return dict(zip(_SIZES, (*target.grid, *(getattr(target, name) for name in _SIZES[2:])), strict=True))


def target_of(module: ModuleOp) -> Target:
    attribute = module.attributes.get(TargetAttr.name)
    return attribute.data if isinstance(attribute, TargetAttr) else TARGETS[DEFAULT_TARGET]


def set_target(module: ModuleOp, target: Target) -> None:
    module.attributes[TargetAttr.name] = TargetAttr(target)
