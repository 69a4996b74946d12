"""Convolution, and the preparation of its weights. window.py says how an image is stored."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, ceil_div, shape_of
from ttc.dialects.tt.activation import PRODUCT_ACTIVATIONS
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import bytes_per_core, cores_used, in_blocks, row_bytes
from ttc.dialects.tt.parameters import (
    ALL_FLOATS,
    FLOATS,
    Activation,
    Choice,
    Operand,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.windows import convolution_time, pointwise_bytes, unpacked_dtype, window_bytes
from ttc.dialects.tt.types import (
    ON_DEVICE,
    SHARDED,
    TILE_SIZE,
    TTNN_DTYPES,
    TTNN_LAYOUTS,
    DType,
    Layout,
    Memory,
    Place,
    PreparedType,
    Spec,
    is_prepared,
    spec_of,
)
from ttc.dialects.tt.window import WindowOp, padding_sides

_L1_SHARE = 0.8  # The fraction of L1 that a convolution's buffers may take, since their estimate is rough.
_DOUBLE_SHARE = 0.55  # With double buffers, which are not worth sending other tensors to DRAM.
_POINTWISE_WEIGHTS = 1 / 8  # Weights of one tap count as large from this share of L1.
_BLOCK_ROWS = (0, 256, 128, 64, 32)  # The candidates for `block_rows`, largest first. Zero means no limit.


class ConvGeometry(WindowOp):
    """The arguments that a convolution and the preparation of its weights must agree on."""

    takes_compute_config = takes_fast_math = takes_result_dtype = True
    is_transposed: ClassVar[bool] = False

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
    # "height", "block" or "width": ttnn shards the whole image over L1 in this way. With None, it works in slices.
    shard_layout = Parameter("str?", None, keyword=True)
    block_rows = Parameter("int", 0, keyword=True)  # How many pixels a core unrolls at a time, if not all of its own.
    double_buffered = Parameter("bool", False, keyword=True)  # It fetches windows and weights while it multiplies.
    weights_dtype = Parameter("str?", None, keyword=True)  # None means that of the tensor on the host.

    @property
    def is_pointwise(self) -> bool:
        return bool(self.kernel_size == self.stride == (1, 1) and not any(self.padding))

    @property
    def weight_count(self) -> int:
        return int(self.out_channels * self.in_channels // self.groups * math.prod(self.kernel_size))

    def verify_(self) -> None:
        require_choice(self.shard_layout or "height", list(SHARDED))
        require_choice(self.weights_dtype or DType.BF16, ALL_FLOATS)
        super().verify_()

    def factor_dtypes(self) -> set[str]:
        others = (self.weights_dtype, self.arguments.get("input_dtype"))
        return super().factor_dtypes() | set(filter(None, others))

    def needed_fidelity(self, target: Target) -> str:
        """Never the lowest, which shrinks each result. With the batch norms folded, no later op undoes that."""
        return "HiFi2" if self.has_fast_math else super().needed_fidelity(target)


RAW_WEIGHT: dict[str, Any] = {"dtypes": FLOATS, "layout": Layout.ROW_MAJOR, "memories": (Memory.HOST,)}


class PrepareConvOp(ConvGeometry):
    """Uploads a weight or a bias, arranged for one convolution, whose settings it repeats.

    %p = tt.prepare_conv_bias(bias_tensor=%b, in_channels=3, out_channels=16, batch_size=1, input_height=8,
        input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1,
        input_layout="row_major") : !tt.prepared
    """

    takes_memory_config = False
    work = None

    input_layout = Choice("str", keyword=True, spellings=TTNN_LAYOUTS)
    input_dtype = Choice("str?", None, keyword=True, spellings=TTNN_DTYPES)  # The image's, if not the weight's.

    def inferred_types(self) -> Sequence[Attribute]:
        return [PreparedType()]


class PrepareConvWeightsOp(PrepareConvOp):
    name = "tt.prepare_conv_weights"
    fixed_arguments = {"weights_format": '"OIHW"', "input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    weight_tensor = operand(keyword=True, **RAW_WEIGHT)
    has_bias = Parameter("bool", keyword=True)


class PrepareConvBiasOp(PrepareConvOp):
    name = "tt.prepare_conv_bias"
    fixed_arguments = {"input_memory_config": "ttnn.DRAM_MEMORY_CONFIG"}

    bias_tensor = operand(keyword=True, **RAW_WEIGHT)


class ConvolutionOp(ConvGeometry):
    """Weight and bias are either on the host, with the weight in PyTorch's shape, or results of a `PrepareConvOp`."""

    preparations: ClassVar[tuple[type[PrepareConvOp], type[PrepareConvOp]]]  # Of the weight and of the bias.

    input_tensor = operand(keyword=True, dtypes=ALL_FLOATS, layout=None, memories=(Memory.DRAM,))
    weight_tensor = operand(keyword=True, **RAW_WEIGHT)
    bias_tensor = operand("Tensor?", keyword=True, **RAW_WEIGHT)
    activation = Activation("str?", None, keyword=True, spellings=PRODUCT_ACTIVATIONS)

    def tensors(self) -> Iterator[tuple[Operand, SSAValue]]:
        """Windows of few channels must be row-major: tiles would pad them to 32, in L1 too (tt-metal#19762)."""
        for needs, value in super().tensors():
            if needs.name == "input_tensor":
                layout = Layout.ROW_MAJOR if self.in_channels < TILE_SIZE // 2 and not self.is_pointwise else None
                memories = ON_DEVICE if self.shard_layout else needs.memories
                needs = replace(needs, layout=layout, memories=memories)
            yield needs, value

    def default_memory(self, needs: Operand, first: Spec) -> Memory:
        return SHARDED.get(self.shard_layout, Memory.DRAM)

    def verify_operand(self, value: SSAValue) -> None:
        if value is self.input_tensor or not is_prepared(value):
            super().verify_operand(value)

    @property
    def bias_shape(self) -> Shape:
        return (1, 1, 1, self.out_channels)

    @property
    def filters_shape(self) -> Shape:
        """The shape in which a number for each output channel broadcasts to the raw weight."""
        return (1, self.out_channels, 1, 1) if self.is_transposed else (self.out_channels, 1, 1, 1)

    def result_spec(self) -> Spec:
        divides = self.groups > 0 and self.in_channels % self.groups == self.out_channels % self.groups == 0
        require(divides, "the groups must divide the channels")
        channels = self.out_channels, self.in_channels // self.groups
        raw_shapes = (*(channels[::-1] if self.is_transposed else channels), *self.kernel_size), self.bias_shape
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
        """Each way of sharding that seems to fit L1, and then slices from DRAM. Only the first ones share L1."""

        def fits(scheme: str, block_rows: int, *, is_double: bool = False, share: float = _L1_SHARE) -> bool:
            shards = sum(bytes_per_core(x.at(Place(SHARDED[scheme])), target) for x in self._image_and_result)
            return shards + self._buffer_bytes(scheme, block_rows, is_double, target) <= share * target.l1

        def settings(scheme: str | None, block_rows: int) -> dict[str, Any]:
            return {"shard_layout": scheme, "block_rows": block_rows}

        schemes = [scheme for scheme in self._preferred_schemes(target) if fits(scheme, TILE_SIZE)]
        plain = [settings(schemes[0], next(x for x in _BLOCK_ROWS if fits(schemes[0], x)))] if schemes else []
        plain += [*(settings(scheme, TILE_SIZE) for scheme in schemes), settings(None, 0), settings(None, TILE_SIZE)]
        sharing = plain[:1]
        if schemes and schemes[0] != "width" and not self.is_pointwise:
            roomy = (x for x in _BLOCK_ROWS if fits(schemes[0], x, is_double=True, share=_DOUBLE_SHARE))
            sharing[:0] = (settings(schemes[0], rows) | {"double_buffered": True} for rows in islice(roomy, 1))
        return [*map(Config, sharing), *(Config(each, shares_l1=False) for each in plain)]

    def _preferred_schemes(self, target: Target) -> list[str]:
        """The ways of sharding, best first.

        In height shards each core gets all the weights, and in blocks only its columns of them. But blocks must pass
        their pixels along the rows, which costs far more for windows than for single pixels. Width shards are
        for so few pixels that blocks would leave most of the grid idle.
        """
        if self.in_channels < 2 * TILE_SIZE:
            return ["height"]
        is_tall = shape_of(self.result)[2] >= TILE_SIZE * target.cores / 2
        taps = math.prod(self.kernel_size)
        weights = Spec((taps * self.in_channels // self.groups, self.out_channels), self._weights).nbytes
        is_light = weights <= target.l1 * (1 if taps > 1 else _POINTWISE_WEIGHTS)
        if is_tall and is_light:
            return ["height", "block", "width"]
        in_blocks, in_width = (math.prod(cores_used(spec_of(self.result), x, target)) for x in ("block", "width"))
        if taps > 1 and in_blocks < target.few_cores <= in_width:
            return ["width", "block", "height"]
        return ["block", "height", "width"]

    @property
    def _image_and_result(self) -> tuple[Spec, Spec]:
        return spec_of(self.input_tensor), spec_of(self.result)

    @property
    def _weights(self) -> DType:
        return DType(self.weights_dtype or unpacked_dtype(spec_of(self.input_tensor)))

    def _buffer_bytes(self, scheme: str, block_rows: int, is_double: bool, target: Target) -> int:
        """An estimate of what the convolution takes of one core's L1, besides its image and its result."""
        image, result = self._image_and_result
        sizes = (image, result, self._weights, self.sums_dtype, scheme)
        if self.is_pointwise:
            return pointwise_bytes(*sizes, target)
        pixel_cores, channel_cores = cores_used(result, scheme, target)
        pixel_bytes = ceil_div(row_bytes(image._replace(dtype=unpacked_dtype(image))), channel_cores)
        halo = int(self._halo_pixels(pixel_cores) * pixel_bytes)
        return halo + window_bytes(*sizes, self.kernel_size, block_rows, target, is_double=is_double)

    def _halo_pixels(self, cores: int) -> float:
        """ttnn copies a core's pixels together with their halo: the padding, and the neighbours that windows reach."""
        padded_width = self.input_width + sum(padding_sides(self.padding)[1])
        own = ceil_div(shape_of(self.input_tensor)[2], cores) / self.input_width * padded_width
        if self.input_height == self.kernel_size[0] == 1:  # A signal is one line, of which a window reaches little.
            return float(own + self.kernel_size[1] * self.dilation[1] + TILE_SIZE * self.stride[1])
        return float(own + self.kernel_size[0] * self.dilation[0] * padded_width)

    def configure(self, config: Config) -> None:
        """Apply the config, unless the op is already sharded or its weights were prepared for other settings."""
        if not self.shard_layout and not self.is_prepared:
            self.set_literals(memory_config=spec_of(self.result).memory, **config.settings)

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        """ttnn reads each row as if it had the channels that it pads it to, which can run past the end of L1.

        A pointwise convolution leaves an image in its blocks if the channels fill no whole tiles.
        """
        memories = super().readable_memories(operand)
        if self.is_pointwise and self.in_channels % TILE_SIZE and self.shard_layout != "block":
            memories -= {Memory.L1_BLOCK_SHARDED}
        if operand is not self.input_tensor or (image := spec_of(operand)).layout == Layout.TILE:
            return memories
        multiple = 8 if self.shard_layout == "height" and not self.is_pointwise else TILE_SIZE
        padded = image._replace(shape=(ceil_div(self.in_channels, multiple) * multiple,))
        return memories if padded.nbytes <= row_bytes(image) else memories - {Memory.L1}

    def _own_blocks(self, spec: Spec, target: Target) -> Place | None:
        """The shards that other ops state for this image or result, if they are those that ttnn gives it here."""
        place, result = in_blocks(spec, target), spec_of(self.result)
        if self.shard_layout != "block" or self.is_pointwise or place is None or place.shards is None:
            return None
        rows, columns = cores_used(result, "block", target)[0], cores_used(spec, "block", target)[1]
        has_whole_blocks = not self.block_rows or ceil_div(result.tiles[0], rows) * TILE_SIZE % self.block_rows == 0
        return place if place.shards[:2] == (columns, rows) and has_whole_blocks else None

    def _left_to_ttnn(self, spec: Spec, target: Target) -> Spec:
        is_own = spec.shards and spec.place == self._own_blocks(spec, target)
        return spec.at(Place(spec.memory)) if is_own else spec

    def reading_place(self, needs: Operand, value: SSAValue, place: Place, arguments: Mapping[str, Any]) -> Place:
        """ttnn moves stated blocks itself, if they are not the ones that it wants."""
        if place.memory == Memory.L1_BLOCK_SHARDED and self.shard_layout == "block":
            return place
        return super().reading_place(needs, value, place, arguments)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [Memory.L1] if self.shard_layout else []

    def own_places(self, target: Target) -> list[Place]:
        if not self.shard_layout:
            return []
        stated = self._own_blocks(spec_of(self.result), target)
        return [Place(SHARDED[self.shard_layout]), *([stated] if stated else [])]

    def has(self, config: Config) -> bool:
        """Where the result lies is no part of a convolution's config."""
        return all(self.argument(name) == value for name, value in config.settings.items())

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        if not self.shard_layout:  # ttnn sizes its slices for all of L1.
            return target.l1
        place = Place(SHARDED[self.shard_layout])
        tensors = (self._left_to_ttnn(x, target) for x in (run.operands[0], *run.results))
        copies = sum(bytes_per_core(x.at(place), target) for x in tensors if x.place != place)
        return copies + self._buffer_bytes(self.shard_layout, self.block_rows, self.double_buffered, target)

    def time(self, run: Run, target: Target) -> float:
        image, result = (self._left_to_ttnn(x, target) for x in (run.operands[0], run.results[0]))
        return convolution_time(image, result, self._weights, self.kernel_size, self.shard_layout, run.passes, target)

    def place_results(self, place: Place) -> None:
        """Without a `memory_config`, ttnn leaves the result in shards, wherever the image was."""
        self.set_literals(memory_config=None if place.memory in SHARDED.values() and not place.shards else str(place))


class Conv2dOp(ConvolutionOp):
    """A convolution of two dimensions.

    %y = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=3, out_channels=16, batch_size=1, input_height=8,
        input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1)
        : !tt.tensor<1x1x64x16xbf16, tile, dram>
    """

    name = "tt.conv2d"
    has_general_form = True
    preparations = PrepareConvWeightsOp, PrepareConvBiasOp

    def has_room_for_windows(self, target: Target) -> bool:
        """Whether L1 holds one row of tiles of windows and their weights, which no slicing of the image makes smaller.

        Width shards are no way out for groups: ttnn multiplies by zeros between them, and few cores would do it all.
        """
        sizes = (*self._image_and_result, self._weights, self.sums_dtype)
        schemes = SHARDED if self.groups == 1 else ("height", "block")
        needed = (window_bytes(*sizes, x, self.kernel_size, TILE_SIZE, target, is_double=False) for x in schemes)
        return self.is_pointwise or min(needed) <= target.l1
