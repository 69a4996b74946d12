"""The types of ttnn tensors."""

from __future__ import annotations

import math
import re
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ttc.dialects.tensors import Shape

TILE_SIZE = 32
HALF_TILE = TILE_SIZE // 2
INT32_RANGE = range(-(2**31), 2**31)


class DType(StrEnum):
    BF4 = "bf4"  # bfloat4_b: like bfloat8_b, with 3 bits. Only a product's weight can have it.
    BF8 = "bf8"  # bfloat8_b: 7 bits and a sign, with one exponent for each 16 elements of a row.
    BF16 = "bf16"
    F32 = "f32"
    I32 = "i32"
    U32 = "ui32"
    U16 = "ui16"
    U8 = "ui8"  # Only an upload has it, and is cast at once.


class Layout(StrEnum):
    TILE = "tile"
    ROW_MAJOR = "row_major"


class Memory(StrEnum):
    """An interleaved tensor is dealt out page by page. A sharded one lies in one piece on each of some cores."""

    HOST = "host"
    DRAM = "dram"
    L1 = "l1"
    L1_HEIGHT_SHARDED = "l1_height_sharded"
    L1_WIDTH_SHARDED = "l1_width_sharded"
    L1_BLOCK_SHARDED = "l1_block_sharded"
    DRAM_WIDTH_SHARDED = "dram_width_sharded"  # Over the banks, which its shards count as a row of cores.


SHARDED = {
    "height": Memory.L1_HEIGHT_SHARDED,
    "block": Memory.L1_BLOCK_SHARDED,
    "width": Memory.L1_WIDTH_SHARDED,
}
INTERLEAVED = (Memory.DRAM, Memory.L1)
ON_DEVICE = (*INTERLEAVED, *SHARDED.values())

TTNN_DTYPES: dict[str, str] = {
    DType.BF4: "ttnn.bfloat4_b",
    DType.BF8: "ttnn.bfloat8_b",
    DType.BF16: "ttnn.bfloat16",
    DType.F32: "ttnn.float32",
    DType.I32: "ttnn.int32",
    DType.U32: "ttnn.uint32",
    DType.U16: "ttnn.uint16",
    DType.U8: "ttnn.uint8",
}
TTNN_LAYOUTS: dict[str, str] = {Layout.TILE: "ttnn.TILE_LAYOUT", Layout.ROW_MAJOR: "ttnn.ROW_MAJOR_LAYOUT"}
TTNN_MEMORIES: dict[str, str] = {Memory.DRAM: "ttnn.DRAM_MEMORY_CONFIG", Memory.L1: "ttnn.L1_MEMORY_CONFIG"}


class Shards(NamedTuple):
    """A grid of cores, and the tiles that each holds of a tensor whose leading dimensions are taken as rows.

    A single row of cores that is longer than the device's goes on in the device's next row.
    """

    columns: int
    rows: int
    height: int
    width: int


class Place(NamedTuple):
    """A memory config: `l1_block_sharded<8x4, 7x3>`. A sharded one without `shards` leaves those to ttnn."""

    memory: Memory
    shards: Shards | None = None

    def __str__(self) -> str:
        return self.memory + ("<{}x{}, {}x{}>".format(*self.shards) if self.shards else "")

    @classmethod
    def parse(cls, text: str) -> Place | None:
        stated = re.fullmatch(r"(\w+_sharded)<(\d+)x(\d+), (\d+)x(\d+)>", text)
        if stated and stated[1] in list(Memory):
            return cls(Memory(stated[1]), Shards(*map(int, stated.groups()[1:])))
        return cls(Memory(text)) if text in list(Memory) else None


IN_DRAM, IN_L1 = Place(Memory.DRAM), Place(Memory.L1)


class Spec(NamedTuple):
    """Everything that the type of a ttnn tensor says."""

    shape: Shape
    dtype: DType
    layout: Layout = Layout.TILE
    memory: Memory = Memory.DRAM
    split: bool = False  # On a mesh, each chip has a part of its own, of this shape. Otherwise all have the same.
    shards: Shards | None = None

    @property
    def place(self) -> Place:
        return Place(self.memory, self.shards)

    def at(self, place: Place) -> Spec:
        return Spec(self.shape, self.dtype, self.layout, place.memory, self.split, place.shards)

    @property
    def is_sharded(self) -> bool:
        return self.memory in SHARDED.values()

    @property
    def tiles(self) -> tuple[int, int]:
        """The rows of tiles, over all leading dimensions, and the columns."""
        *leading, width = self.padded_shape or (1,)
        return whole_tiles(math.prod(leading)) // TILE_SIZE, whole_tiles(width) // TILE_SIZE

    @property
    def has_fitting_shards(self) -> bool:
        """Whether its shards, if it states any, cover it and leave no core empty."""
        if self.shards is None:
            return True
        (rows, columns), (across, down, height, width) = self.tiles, self.shards
        if self.memory != Memory.L1_BLOCK_SHARDED:  # All the cores stand in one line.
            across, down = (1, across * down) if self.memory == Memory.L1_HEIGHT_SHARDED else (across * down, 1)
        covered = (down - 1) * height < rows <= down * height and (across - 1) * width < columns <= across * width
        return covered and self.layout == Layout.TILE

    @property
    def padded_shape(self) -> Shape:
        """The shape as it is stored: in tiles, the last two dimensions are rounded up to whole tiles."""
        if self.layout == Layout.ROW_MAJOR:
            return self.shape
        *batch, height, width = (1,) * (2 - len(self.shape)) + self.shape
        return (*batch, whole_tiles(height), whole_tiles(width))

    def is_view_of(self, other: Spec) -> bool:
        """Whether ttnn reshapes one to the other without moving anything."""
        same_rows = self.shape[-2:-1] == other.shape[-2:-1] or self.layout == Layout.ROW_MAJOR
        unpadded = all(spec.padded_shape[-2:-1] == spec.shape[-2:-1] for spec in (self, other))
        return self.shape[-1:] == other.shape[-1:] and (same_rows or unpadded or math.prod(self.shape[:-1]) == 1)

    @property
    def nbytes(self) -> int:
        return math.prod(self.padded_shape) * tile_bytes(self.dtype) // TILE_SIZE**2


def tile_bytes(dtype: DType) -> int:
    return {DType.BF4: 576, DType.BF8: 1088, DType.BF16: 2048, DType.U16: 2048, DType.U8: 1024}.get(dtype, 4096)


def whole_tiles(size: int) -> int:
    """`size`, rounded up to a multiple of the tile size."""
    return -(-size // TILE_SIZE) * TILE_SIZE


Word = TypeVar("Word", bound=StrEnum)


def _choose(parser: AttrParser, choices: type[Word], text: str, position: int) -> Word:
    if text not in list(choices):
        parser.raise_error(f"expected one of {', '.join(choices)}, found '{text}'", position)
    return choices(text)


def _parse_shards(parser: AttrParser) -> Shards | None:
    pairs = parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_dimension_list)
    if pairs is None:
        return None
    if list(map(len, pairs)) != [2, 2]:
        parser.raise_error("expected the grid and the tiles of a shard, as in <8x4, 7x3>")
    return Shards(*pairs[0], *pairs[1])


@irdl_attr_definition
class TensorType(Data[Spec], TypeAttribute):
    """`!tt.tensor<2x3xbf16, tile, dram>`: logical shape and dtype, layout, memory config, and maybe `split`."""

    name = "tt.tensor"

    def get_shape(self) -> Shape:
        return self.data.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Spec:
        def parse_choice(choices: type[Word]) -> Word:
            parser.parse_punctuation(",")
            position = parser.pos
            return _choose(parser, choices, parser.parse_identifier(), position)

        with parser.in_angle_brackets():
            position = parser.pos
            if shape := parser.parse_dimension_list():
                parser.parse_shape_delimiter()
            if min(shape, default=1) < 1:
                parser.raise_error("a ttnn tensor has a static shape and at least one element", position)
            dtype = _choose(parser, DType, parser.parse_identifier(), position)
            layout, memory = parse_choice(Layout), parse_choice(Memory)
            shards = _parse_shards(parser) if memory.endswith("_sharded") else None
            split = parser.parse_optional_punctuation(",") is not None
            if split:
                parser.parse_keyword("split")
            spec = Spec(tuple(shape), dtype, layout, memory, split, shards)
            if not spec.has_fitting_shards:
                parser.raise_error("the shards must cover the tensor's tiles, and leave no core empty", position)
            return spec

    def print_parameter(self, printer: Printer) -> None:
        spec = self.data
        parts = ["x".join([*map(str, spec.shape), spec.dtype]), spec.layout, str(spec.place)]
        if spec.split:
            parts.append("split")
        printer.print_string(f"<{', '.join(parts)}>")


@irdl_attr_definition
class PreparedType(ParametrizedAttribute, TypeAttribute):
    """A convolution's weight or bias on the device, in an arrangement that only ttnn knows."""

    name = "tt.prepared"


def is_ttnn(value: Any) -> bool:
    return type(getattr(value, "type", None)) is TensorType  # `isinstance` is slow for xDSL's abstract classes.


def is_prepared(value: SSAValue) -> bool:
    return isinstance(value.type, PreparedType)


def spec_of(value: SSAValue) -> Spec:
    kind = value.type
    assert isinstance(kind, TensorType), kind
    return kind.data


def shards_of(value: SSAValue) -> Shards:
    shards = spec_of(value).shards
    assert shards is not None, value.type
    return shards
