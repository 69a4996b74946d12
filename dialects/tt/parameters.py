"""The kinds of argument that a tt op can declare: tensors with what ttnn needs of them, and ttnn's named settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ttc.dialects.call import REQUIRED, Parameter, require
from ttc.dialects.tt.activation import spelling_with_a_number
from ttc.dialects.tt.types import INTERLEAVED, DType, Layout, Memory

BF16_ONLY = (DType.BF16,)
FLOATS = (DType.BF16, DType.F32)
ALL_FLOATS = (*FLOATS, DType.BF8)
WEIGHTS = (*ALL_FLOATS, DType.BF4)
NUMBERS = (DType.BF16, DType.F32, DType.I32)
INDICES = (DType.U32,)


class Role(StrEnum):
    """What an operand is to its op, which decides the dtype that it must have."""

    DATA = "data"  # All of an op's data share one dtype, which is also its result's.
    PREDICATE = "predicate"  # Zeros and ones, which take the data's dtype.
    COORDINATE = "coordinate"  # Floats, with a dtype of their own.
    INDEX = "index"  # Integers, with a dtype of their own.


# What the kernels of caches need of the positions that they read.
POSITIONS: dict[str, Any] = {
    "role": Role.INDEX,
    "dtypes": (DType.I32,),
    "layout": Layout.ROW_MAJOR,
    "memories": (Memory.DRAM,),
}


@dataclass(kw_only=True)
class Operand(Parameter):
    """A tensor argument, and what ttnn needs of it. The first dtype and the first memory are preferred."""

    role: Role = Role.DATA
    dtypes: tuple[DType, ...] = (*NUMBERS, *INDICES)
    layout: Layout | None = Layout.TILE  # None if either will do.
    memories: tuple[Memory, ...] = INTERLEAVED
    min_rank: int = 0
    max_rank: int = 8
    whole_tiles: bool = False  # The last dimension must fill whole tiles, and may be extended with zeros.
    padding: float | None = None  # What the tile padding must hold, if it reaches the result.
    padded_dim: int = -1  # The dimension along which `padding` is needed.


def operand(kind: str = "Tensor", *, keyword: bool = False, **needs: Any) -> Any:
    """Declare a tensor argument. `needs` are the fields of `Operand`. One of kind `Tensor?` may be left out."""
    return Operand(kind, None if kind.endswith("?") else REQUIRED, keyword, **needs)


@dataclass(kw_only=True)
class Choice(Parameter):
    """A string argument, or a list of them, that stands for one of ttnn's constants."""

    spellings: Mapping[str, str]  # The Python for each string that it may be.

    def spelling(self, word: str) -> str:
        require_choice(word, list(self.spellings))
        return self.spellings[word]


class Activation(Choice):
    """A choice among the unary ops that can be fused into the kernel. The emitter makes each a global constant."""


class BinaryActivation(Activation):
    """An activation of a binary op, which may also be a sum or a product with a number."""

    def spelling(self, word: str) -> str:
        return spelling_with_a_number(word) or super().spelling(word)


class Grid(Parameter):
    """A grid of cores, as `[columns, rows]`."""


def require_choice(value: str, choices: Sequence[str]) -> None:
    require(value in choices, f"'{value}' is not one of {', '.join(choices)}")
