"""The CPU's stand-ins for ttnn's tensors and constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

TILE_SIZE = 32
POISON = math.nan  # Stands for what could be anything on a chip, such as tile padding, so that any use of it shows.
# Stands for what a cast to int32 makes of a float that is not finite. PyTorch and the chip disagree on that, so it may
# be moved, computed with and discarded, but not read. A tensor that holds one has data of 64 bits, in which it is a
# number that no narrower type has.
_UNDEFINED = {torch.int64: -(2**63), torch.float64: -1e300}


@dataclass(frozen=True)
class Constant:
    """One of ttnn's enum values, by its path under `ttnn`."""

    path: str

    def __repr__(self) -> str:
        return f"ttnn.{self.path}"


@dataclass(frozen=True)
class Config:
    """One of ttnn's configuration objects."""

    path: str
    fields: dict[str, Any]
    args: tuple[Any, ...] = ()


BF4, BF8, BF16, F32, I32, U32 = map(Constant, ("bfloat4_b", "bfloat8_b", "bfloat16", "float32", "int32", "uint32"))
U16, U8 = Constant("uint16"), Constant("uint8")
TILE, ROW_MAJOR = Constant("TILE_LAYOUT"), Constant("ROW_MAJOR_LAYOUT")
DRAM, L1, BY_HEADS = (Constant(f"{memory}_MEMORY_CONFIG") for memory in ("DRAM", "L1", "L1_HEIGHT_SHARDED"))
LOFI, HIFI2, HIFI3, HIFI4 = FIDELITIES = [Constant(f"MathFidelity.{x}") for x in ("LoFi", "HiFi2", "HiFi3", "HiFi4")]
SHARDINGS = [Constant(f"TensorMemoryLayout.{scheme}_SHARDED") for scheme in ("HEIGHT", "BLOCK", "WIDTH")]
GELU_ACCURATE, GELU_TANH, GELU_FAST = GELUS = [Constant(f"GeluVariant.{x}") for x in ("Accurate", "Tanh", "FastLut")]
UNSLICED = Constant("Conv2dL1FullSliceConfig")
CONSTANTS = [BF4, BF8, BF16, F32, I32, U32, U16, U8, TILE, ROW_MAJOR, DRAM, L1, BY_HEADS, UNSLICED]
CONSTANTS += (*GELUS, *FIDELITIES, *SHARDINGS)
CONSTANTS += (Constant(f"ShardStrategy.{scheme}") for scheme in ("HEIGHT", "BLOCK", "WIDTH"))
CONSTANTS += map(Constant, ("BufferType.DRAM", "ShardOrientation.ROW_MAJOR"))

FLOATS, ALL_FLOATS, NUMBERS = (BF16, F32), (BF8, BF16, F32), (BF16, F32, I32)
TORCH_DTYPES = dict.fromkeys((BF4, BF8, BF16), torch.bfloat16)
TORCH_DTYPES |= {F32: torch.float32, I32: torch.int32, U32: torch.int64, U16: torch.int64, U8: torch.uint8}
BLOCK_BITS = {BF4: 3, BF8: 7}  # What each element of a block float has, besides its sign.


@dataclass
class Buffer:
    """What a tensor shares with its views."""

    padding: float = POISON
    written: tuple[torch.Tensor, ...] = ()  # Each chip's elements, once an op has overwritten them.


@dataclass(eq=False)
class Tensor:
    """A ttnn tensor. `data` has its logical shape, without tile padding; on a mesh it is the first chip's share."""

    data: torch.Tensor
    dtype: Constant
    layout: Constant
    on_device: bool = True
    buffer: Buffer = field(default_factory=Buffer)
    real: Any = None  # On the emulated device, ttnn's own tensor.
    chips: int = 1
    others: tuple[torch.Tensor, ...] = ()  # What the chips after the first hold, if not the same.

    def follow_writes(self) -> None:
        """See what has been written into the buffer, maybe through another view."""
        if self.buffer.written:
            self.data, *others = (data.reshape(self.shape) for data in self.buffer.written)
            self.others = tuple(others)

    def on_chip(self, chip: int) -> Tensor:
        return replace(self, data=(self.data, *self.others)[chip], others=()) if self.others else self

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def may_hold_undefined(self) -> bool:
        return self.dtype in NUMBERS and self.data.dtype in _UNDEFINED

    @property
    def values(self) -> torch.Tensor:
        """The elements as the kernels compute with them."""
        if self.may_hold_undefined and (self.data == _UNDEFINED[self.data.dtype]).any():
            rule = "a float that was not finite, and was cast to an integer, does not fit int32"
            raise OverflowError(f"{rule}. Clamp it first, or discard it with torch.where before any sum or lookup")
        return self.data.float() if self.data.is_floating_point() else self.data.long()

    def padded(self, *dims: int) -> torch.Tensor:
        """`values` with the tile padding of the last two dimensions, or of one of them."""
        columns, rows = (-self.shape[dim] % TILE_SIZE if dim in dims else 0 for dim in (-1, -2))
        return torch.nn.functional.pad(self.values, (0, columns, 0, rows), value=self.buffer.padding)

    def moved(self, data: torch.Tensor, *, view: bool = False) -> Tensor:
        """The result of an op that only moves elements: `data`, in this tensor's dtype and layout."""
        return Tensor(data, self.dtype, self.layout, self.on_device, self.buffer if view else Buffer())


def require(condition: object, rule: str) -> None:
    if not condition:
        raise RuntimeError(rule)


def check(x: Tensor, dtypes: tuple[Constant, ...], layout: Constant | None = TILE) -> None:
    """Require a tensor on the device, in one of `dtypes` and in `layout`. None stands for either layout."""
    require(x.on_device, "the tensor must be on the device")
    require(x.dtype in dtypes, f"the tensor must be {' or '.join(map(repr, dtypes))}, not {x.dtype}")
    require(layout in (None, x.layout), f"the tensor must be in {layout}")


def check_precise(config: Config | None, fidelities: Sequence[Constant] = (HIFI3, HIFI4)) -> None:
    """Require an exact compute config: at lower fidelity, and at ttnn's defaults, long sums drift unpredictably.

    HiFi3 counts as exact, though it leaves out up to 2**-12 of a product.
    """
    fields = config.fields if config else {}
    precise = fields.get("math_fidelity") in fidelities and not fields.get("math_approx_mode", True)
    require(precise, "the call needs a compute config with HiFi3 or HiFi4, and no approximation")


def computed(values: torch.Tensor, dtype: Constant, layout: Constant = TILE) -> Tensor:
    """The result of a kernel: rounded to `dtype`, where a bfloat16 NaN becomes an infinity."""
    require(dtype != BF4, "only the host's rounding to bfloat4_b is modelled")
    if dtype in (BF16, BF8):
        values = values.float().nan_to_num(math.inf, math.inf, -math.inf)
    if dtype == BF8:  # The packer first rounds each element to seven bits.
        values = block_float(rounded_away(values, 17), on_device=True).where(values.isfinite(), values)
    elif dtype == I32 and not torch.equal(values.long(), values.int()):
        raise OverflowError("the result does not fit int32, the device's widest integer. Do this step in floats")
    return Tensor(values.to(TORCH_DTYPES[dtype]), dtype, layout)


def with_undefined(result: Tensor, places: torch.Tensor) -> Tensor:
    """The result, with undefined elements in these places."""
    if not places.any():
        return result
    wide = result.data.double() if result.data.is_floating_point() else result.data.long()
    return replace(result, data=wide.masked_fill(places, _UNDEFINED[wide.dtype]))


def defined(x: Tensor | float, stand_in: int = 1) -> tuple[Any, torch.Tensor]:
    """The operand with `stand_in` for each undefined element, and their places."""
    if not isinstance(x, Tensor) or not x.may_hold_undefined:
        return x, torch.tensor(False)
    places = x.data == _UNDEFINED[x.data.dtype]
    return replace(x, data=x.data.masked_fill(places, stand_in).to(TORCH_DTYPES[x.dtype])), places


def unpacked(x: Tensor) -> torch.Tensor:
    """The elements after the compute unit, where a bfloat16 NaN becomes the infinity of its sign (tt-metal#51557)."""
    if x.dtype != BF16:
        return x.data
    return torch.where(x.data.isnan(), torch.tensor(math.inf).copysign(x.data), x.data).to(x.data.dtype)


def order(values: torch.Tensor) -> torch.Tensor:
    """Integers in the order in which the kernels rank these values: a NaN lies beyond the infinity of its sign."""
    if not values.is_floating_point():
        return values
    bits = values.view(torch.int32)
    return torch.where(bits < 0, bits ^ 0x7FFF_FFFF, bits)  # Of two negative floats, the larger magnitude is lower.


def rounded_away(values: torch.Tensor, count: int = 16) -> torch.Tensor:
    """Round off the last `count` bits of each float32, and a tie away from zero."""
    return without_low_bits((values.view(torch.int32) + (1 << count - 1)).view(torch.float32), count)


def without_low_bits(values: torch.Tensor, count: int) -> torch.Tensor:
    """Clear the last `count` bits of each float32's mantissa."""
    return (values.view(torch.int32) >> count << count).view(torch.float32)


def matrix_input(x: Tensor) -> torch.Tensor:
    """The values as the matrix unit reads them: it drops the last 13 bits of a float32."""
    return without_low_bits(x.values, 13) if x.dtype == F32 else x.values


def block_float(data: torch.Tensor, dtype: Constant = BF8, *, on_device: bool = False) -> torch.Tensor:
    """Round to bfloat8_b or bfloat4_b: each 16 elements of a row take the exponent of the largest.

    The host rounds a tie to even, and the device away from zero.
    """
    width, bits = data.shape[-1], BLOCK_BITS[dtype]
    blocks = torch.nn.functional.pad(data.float(), (0, -width % 16)).unflatten(-1, (-1, 16))
    largest = blocks.abs().amax(-1, keepdim=True).nan_to_num()
    step = torch.exp2(torch.frexp(largest).exponent - float(bits))
    steps = (blocks / step + blocks.sign() / 2).trunc() if on_device else (blocks / step).round()
    return torch.mul(steps.clamp(1 - 2**bits, 2**bits - 1), step).flatten(-2)[..., :width].bfloat16()
