"""What `tt-configure-kernels` asks an op: the ways in which it can run, and how exactly it has to multiply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ttc.dialects.tensors import dtype_of
from ttc.dialects.tt.declaration import TtnnCall
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import DType


@dataclass(frozen=True)
class Config:
    """One way to run an op, which ttnn may reject."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # Values for some of the op's arguments.
    shares_l1: bool = True  # Whether tensors may lie in L1 while the op runs.
    l1_bytes: int = 0  # An estimate of the buffers that the kernel makes in each core, or zero if they are small.

    @property
    def needs_plan(self) -> bool:
        """Whether it reads or writes shards, so that only the planner can choose it."""
        return any(self.settings.get(name) for name in ("memory_config", "input_shards"))


class KernelInterface(TtnnCall):
    """By default, an op has no settings. If ttnn rejects it, it is tried once more with L1 to itself."""

    has_general_form: ClassVar[bool] = False  # With no config left, its lowering does without it.

    def configs(self, target: Target) -> list[Config]:
        """The candidates, from the fastest to the one that asks least of the device."""
        return [Config(), Config(shares_l1=False)]

    def configure(self, config: Config) -> None:
        self.set_literals(**config.settings)

    def has(self, config: Config) -> bool:
        """Whether the op's arguments are those of this config."""
        writes_shards = bool(self.chosen_place and self.chosen_place.shards)
        same_settings = all(self.argument(name) == value for name, value in config.settings.items())
        return same_settings and writes_shards == ("memory_config" in config.settings)

    def factor_dtypes(self) -> set[str]:
        """The dtypes in which the matrix unit gets the op's tensors."""
        return {dtype_of(value) for _, value in self.tensors()}

    @property
    def has_fast_math(self) -> bool:
        return self.takes_fast_math and bool(self.argument("fast_math"))

    @property
    def sums_dtype(self) -> DType:
        """That in which the matrix unit keeps its sums."""
        return DType.BF16 if self.has_fast_math and DType.F32 not in self.factor_dtypes() else DType.F32

    def needed_fidelity(self, target: Target) -> str:
        """The fewest passes of the matrix unit that lose nothing of the operands' precision.

        The unit multiplies their high and low bits in up to four passes. Two cover all of a bfloat8 weight, and as many
        bits of the other operand. One does the same for a bfloat4 weight. The fourth adds about 2**-12 of the product,
        which only float32 can show, and on Wormhole it has a fault when the sums are kept in float32 (tt-metal#38306).

        Fast math takes one pass less, as Tenstorrent's tuned models do.
        """
        dtypes = self.factor_dtypes()
        if DType.BF4 in dtypes:
            return "LoFi"
        if self.has_fast_math:
            return "LoFi" if DType.BF8 in dtypes else "HiFi2"
        if DType.BF8 in dtypes:
            return "HiFi2"
        return "HiFi4" if DType.F32 in dtypes and target.name != "wormhole" else "HiFi3"
