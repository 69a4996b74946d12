"""The types of ttnn tensors."""

from __future__ import annotations

import math
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ttc.dialects.tensors import Shape

TILE_SIZE = 32
INT32_RANGE = range(-(2**31), 2**31)


class DType(StrEnum):
    BF16 = "bf16"
    F32 = "f32"
    I32 = "i32"
    U32 = "ui32"


class Layout(StrEnum):
    TILE = "tile"
    ROW_MAJOR = "row_major"


class Memory(StrEnum):
    """A sharded tensor leaves its shards' exact shape to ttnn, whose choice differs from chip to chip."""

    HOST = "host"
    DRAM = "dram"
    L1 = "l1"
    L1_HEIGHT_SHARDED = "l1_height_sharded"
    L1_WIDTH_SHARDED = "l1_width_sharded"
    L1_BLOCK_SHARDED = "l1_block_sharded"


class Spec(NamedTuple):
    shape: Shape
    dtype: DType
    layout: Layout = Layout.TILE
    memory: Memory = Memory.DRAM

    @property
    def padded_shape(self) -> Shape:
        if self.layout == Layout.ROW_MAJOR:
            return self.shape
        *batch, height, width = (1,) * (2 - len(self.shape)) + self.shape
        return (*batch, whole_tiles(height), whole_tiles(width))

    @property
    def nbytes(self) -> int:
        return math.prod(self.padded_shape) * (2 if self.dtype == DType.BF16 else 4)


def whole_tiles(size: int) -> int:
    return -(-size // TILE_SIZE) * TILE_SIZE


Choice = TypeVar("Choice", bound=StrEnum)


def _choose(parser: AttrParser, choices: type[Choice], text: str, position: int) -> Choice:
    if text not in list(choices):
        parser.raise_error(f"expected one of {', '.join(choices)}, found '{text}'", position)
    return choices(text)


@irdl_attr_definition
class TensorType(Data[Spec], TypeAttribute):
    """`!tt.tensor<2x3xbf16, tile, dram>`: logical shape and dtype, layout, memory config."""

    name = "tt.tensor"

    def get_shape(self) -> Shape:
        return self.data.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Spec:
        def parse_choice(choices: type[Choice]) -> Choice:
            parser.parse_punctuation(",")
            position = parser.pos
            return _choose(parser, choices, parser.parse_identifier(), position)

        with parser.in_angle_brackets():
            position = parser.pos
            shape, element = parser.parse_ranked_shape()
            if min(shape, default=1) < 1:
                parser.raise_error("a ttnn tensor has a static shape and at least one element", position)
            dtype = _choose(parser, DType, str(element), position)
            return Spec(tuple(shape), dtype, parse_choice(Layout), parse_choice(Memory))

    def print_parameter(self, printer: Printer) -> None:
        shape, dtype, layout, memory = self.data
        printer.print_string(f"<{'x'.join([*map(str, shape), dtype])}, {layout}, {memory}>")


@irdl_attr_definition
class PreparedType(ParametrizedAttribute, TypeAttribute):
    """A convolution's weight or bias on the device, in an arrangement that only ttnn knows."""

    name = "tt.prepared"


def is_ttnn(value: Any) -> bool:
    return isinstance(value, SSAValue) and isinstance(value.type, TensorType)


def spec_of(value: SSAValue) -> Spec:
    assert isinstance(value.type, TensorType), value.type
    return value.type.data
