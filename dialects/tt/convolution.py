"""Convolution, and the preparation of its weights. window.py says how an image is stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.l1 import ceil_div, cores_used, row_bytes
from ttc.dialects.tt.parameters import (
    FLOATS,
    WEIGHTS,
    Activation,
    Choice,
    Operand,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import (
    ON_DEVICE,
    SHARDED,
    TILE_SIZE,
    TTNN_LAYOUTS,
    DType,
    Layout,
    Memory,
    PreparedType,
    Spec,
    is_prepared,
    spec_of,
    whole_tiles,
)
from ttc.dialects.tt.window import WindowOp, padding_sides

_L1_SHARE = 0.8  # What a convolution's buffers may take of L1, by their rough estimate.
_BLOCK_ROWS = (0, 256, 128, 64, 32)  # Zero stands for all of a core's pixels.


class ConvGeometry(WindowOp):
    """What a convolution and the preparation of its weights must agree on."""

    takes_compute_config = True

    in_channels = Parameter("int", keyword=True)
    out_channels = Parameter("int", keyword=True)
    batch_size = Parameter("int", keyword=True)
    input_height = Parameter("int", keyword=True)
    input_width = Parameter("int", keyword=True)
    kernel_size = Parameter("int[]", keyword=True)
    stride = Parameter("int[]", keyword=True)
    padding = Parameter("int[]", keyword=True)
    dilation = Parameter("int[]", keyword=True)
    groups = Parameter("int", keyword=True)
    # With this, ttnn takes the whole image, and shards it in this way whatever it gets.
    shard_layout = Parameter("str?", None, keyword=True)
    block_rows = Parameter("int", 0, keyword=True)  # How many pixels a core unrolls at a time, if not all of its own.
    weights_dtype = Parameter("str?", None, keyword=True)  # If not the image's.

    @property
    def is_pointwise(self) -> bool:
        return bool(self.kernel_size == self.stride == (1, 1) and not any(self.padding))

    def verify_(self) -> None:
        require_choice(self.shard_layout or "height", list(SHARDED))
        require_choice(self.weights_dtype or DType.BF16, WEIGHTS)
        super().verify_()

    def factor_dtypes(self) -> set[str]:
        return super().factor_dtypes() | ({self.weights_dtype} if self.weights_dtype else set())


_RAW_WEIGHT: dict[str, Any] = {"dtypes": FLOATS, "layout": Layout.ROW_MAJOR, "memories": (Memory.HOST,)}


class Conv2dOp(ConvGeometry):
    """A convolution of two dimensions. Weight and bias are either as PyTorch has them and on the host, or prepared."""

    name = "tt.conv2d"

    input_tensor = operand(keyword=True, dtypes=FLOATS, layout=None, memories=(Memory.DRAM,))
    weight_tensor = operand(keyword=True, **_RAW_WEIGHT)
    bias_tensor = operand("Tensor?", keyword=True, **_RAW_WEIGHT)
    activation = Activation("str?", None, keyword=True, spellings=PRODUCT_ACTIVATIONS)

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        """Tiles would pad a few channels to 32, and L1 has to hold that padding too."""
        for needs, value in super().tensors():
            if needs.name == "input_tensor":
                layout = Layout.ROW_MAJOR if self.in_channels < TILE_SIZE else None
                needs = replace(needs, layout=layout, memories=ON_DEVICE if self.shard_layout else needs.memories)
            yield needs, value

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        return SHARDED.get(self.shard_layout, Memory.DRAM)

    def verify_operand(self, value: SSAValue) -> None:
        if value is self.input_tensor or not is_prepared(value):
            super().verify_operand(value)

    def result_spec(self) -> Spec:
        divides = self.groups > 0 and self.in_channels % self.groups == self.out_channels % self.groups == 0
        require(divides, "the groups must divide the channels")
        raw_shapes = (
            (self.out_channels, self.in_channels // self.groups, *self.kernel_size),
            (1, 1, 1, self.out_channels),
        )
        for value, shape in zip((self.weight_tensor, self.bias_tensor), raw_shapes, strict=True):
            require(value is None or is_prepared(value) or shape_of(value) == shape, f"needs a tensor of {list(shape)}")
        return super().result_spec()._replace(layout=Layout.TILE)

    def result_shape(self) -> Shape:
        rows = self.result_rows((self.input_height, self.input_width), self.in_channels, self.dilation)
        return (1, 1, rows, self.out_channels)

    @property
    def is_prepared(self) -> bool:
        return any(map(is_prepared, self.operands))

    def configs(self, target: Target) -> list[Config]:
        """Each way of sharding that seems to fit L1, and then slices from DRAM. Only the first shares L1."""

        def fits(scheme: str, block_rows: int) -> bool:
            return self._sharded_l1_bytes(scheme, block_rows, target) <= _L1_SHARE * target.l1

        schemes = [scheme for scheme in self._preferred_schemes(target) if fits(scheme, TILE_SIZE)]
        plans: list[tuple[str | None, int]] = []
        if schemes:
            plans.append((schemes[0], next(rows for rows in _BLOCK_ROWS if fits(schemes[0], rows))))
        plans += [*((scheme, TILE_SIZE) for scheme in schemes), (None, 0), (None, TILE_SIZE)]
        settings = [{"shard_layout": scheme, "block_rows": rows} for scheme, rows in plans]
        return [Config(settings[0]), *(Config(each, shares_l1=False) for each in settings)]

    def _preferred_schemes(self, target: Target) -> list[str]:
        """The pixels alone decide, so that neighbouring layers agree and need no resharding."""
        if self.in_channels < 2 * TILE_SIZE:
            return ["height"]
        # Cores that have all the channels of their pixels need not pass them to each other, which is worth leaving
        # half of them idle.
        is_tall = shape_of(self.result)[2] >= TILE_SIZE * target.cores / 2
        return ["height", "block", "width"] if is_tall else ["block", "height", "width"]

    def _sharded_l1_bytes(self, scheme: str, block_rows: int, target: Target) -> int:
        """A core's part of the image, a copy with borders, blocks of windows, weights and sums, and the result."""
        image, result = spec_of(self.input_tensor), spec_of(self.result)
        down, across = cores_used(result, scheme, target)
        pixel_in, pixel_out = (ceil_div(row_bytes(spec), across) for spec in (image, result))  # Bytes, in one core.
        rows_in, rows_out = ceil_div(image.shape[2], down), whole_tiles(ceil_div(result.shape[2], down))
        element = Spec((1,), result.dtype, Layout.ROW_MAJOR).nbytes
        if self.is_pointwise:  # It is a matrix product, which keeps float32 sums for all its rows.
            return rows_in * pixel_in + rows_out * pixel_out * (1 + 4 // element) + 2 * pixel_in * pixel_out // element
        padded_width = self.input_width + sum(padding_sides(self.padding)[1])
        bordered = rows_in * padded_width // self.input_width + self.kernel_size[0] * self.dilation[0] * padded_width
        block, window = min(block_rows or rows_out, rows_out), self.kernel_size[1] * pixel_in
        blocks = 3 * block * window + window * pixel_out // element + block * pixel_out * 4 // element
        return int((rows_in + bordered) * pixel_in + blocks + rows_out * pixel_out)

    def configure(self, config: Config) -> None:
        """A sharding that the op already has stays, and so do the settings for which its weights were prepared."""
        if not self.shard_layout and not self.is_prepared:
            self.set_literals(memory_config=spec_of(self.result).memory, **config.settings)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [SHARDED[self.shard_layout], Memory.L1] if self.shard_layout else []

    def own_l1_bytes(self, target: Target) -> int:
        if not self.shard_layout:  # ttnn sizes its slices for all of L1.
            return target.l1
        return self._sharded_l1_bytes(self.shard_layout, self.block_rows, target)

    def place_results(self, memory: Memory) -> None:
        """Told nothing, ttnn leaves the result in shards, wherever the image was."""
        self.set_literals(memory_config=None if memory in SHARDED.values() else memory)


class PrepareConvOp(ConvGeometry):
    """Arranges a weight or a bias for one convolution, whose settings it repeats."""

    takes_memory_config = False

    input_layout = Choice("str", keyword=True, spellings=TTNN_LAYOUTS)

    def inferred_types(self) -> Sequence[Attribute]:
        return [PreparedType()]


class PrepareConvWeightsOp(PrepareConvOp):
    name = "tt.prepare_conv_weights"
    fixed_arguments = {"weights_format": '"OIHW"', "input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    weight_tensor = operand(keyword=True, **_RAW_WEIGHT)
    has_bias = Parameter("bool", keyword=True)


class PrepareConvBiasOp(PrepareConvOp):
    name = "tt.prepare_conv_bias"
    fixed_arguments = {"input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    bias_tensor = operand(keyword=True, **_RAW_WEIGHT)
