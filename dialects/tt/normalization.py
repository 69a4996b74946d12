"""Softmax and the norms."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.declaration import stated_shards
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import bytes_per_core, own_shards
from ttc.dialects.tt.parameters import (
    BF16_ONLY,
    FLOATS,
    Operand,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.attention import softmax_time
from ttc.dialects.tt.timing.rates import rates_of
from ttc.dialects.tt.timing.streams import busiest_core, norm_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Memory, Place, spec_of, tile_bytes

MOST_MASKED_KEYS = 1024  # For rows that L1 cannot hold, ttnn takes another kernel.


class SoftmaxOp(TtOp):
    """Softmax along `dim`.

        %y = tt.softmax(%x, -1) : !tt.tensor<4x8xf32, tile, dram>

    The kernel hides the tile padding by adding -inf to it, which fails for +inf and NaN. So the padding must be set.
    """

    name = "tt.softmax"
    takes_compute_config = True
    fixed_arguments = {"numeric_stable": "True"}

    input = operand(dtypes=FLOATS, min_rank=2, padding=-math.inf)
    dim = Parameter("int")

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        return shape_of(self.input)

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """Along the last dimension, a core keeps a row of tiles and its exponentials, and some tiles besides."""
        x = run.operands[0]
        return (x.tiles[1] + 16) * (tile_bytes(x.dtype) + tile_bytes(DType.F32)) if self.dim == -1 else 0

    def time(self, run: Run, target: Target) -> float:
        return softmax_time(run.operands[0], run.results[0], target) if self.dim == -1 else super().time(run, target)


class MaskedSoftmaxOp(TtOp):
    """`softmax(input * scale + mask)` of [batch, heads, length, length], in place. The heads share the mask.

        %y = tt.masked_softmax(%x, 0.125, %mask) : !tt.tensor<2x4x64x64xf32, tile, dram>

    The kernel cuts the scale to bfloat16. It finds the next head's mask by counting keys, so the scores must be square.
    """

    name = "tt.masked_softmax"
    ttnn = "scale_mask_softmax_in_place"
    takes_compute_config = may_view = has_general_form = True
    takes_memory_config = False
    fixed_arguments = {"is_causal_mask": "True", "numeric_stable": "True"}  # The flag means a row for each query.

    input = operand(dtypes=(DType.F32,))
    scale = Parameter("float")
    mask = operand(dtypes=(DType.F32,))

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 4 and shape[2] == shape[3], "needs square scores of rank 4")
        require(shape[3] % TILE_SIZE == 0, "the keys must fill whole tiles")
        require(shape[3] <= MOST_MASKED_KEYS, f"takes at most {MOST_MASKED_KEYS} keys")
        require(shape_of(self.mask) == with_size(shape, 1, 1), "needs one mask for each of the batch")
        return shape

    def verify_(self) -> None:
        super().verify_()
        readers = [use for use in self.input.uses if use.operation.name != "tt.deallocate"]
        require(len(readers) == 1, "overwrites its input, which no other op may read")

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """A core keeps a row of tiles of the scores, of the mask and of two steps, and some tiles besides."""
        return (4 * run.operands[0].tiles[1] + 32) * tile_bytes(DType.F32)

    def time(self, run: Run, target: Target) -> float:
        return softmax_time(run.operands[0], run.results[0], target, is_masked=True)


class SoftmaxGradientOp(TtOp):
    """The gradient of a softmax along the last dimension, from its result. Only a bfloat16 kernel exists.

    %dx = tt.softmax_backward(%y, %dy) : !tt.tensor<4x8xbf16, tile, dram>
    """

    name = "tt.softmax_backward"
    ttnn = "moreh_softmax_backward"
    takes_compute_config = True

    output = operand(dtypes=BF16_ONLY, min_rank=2, padding=0.0)
    gradient = operand(dtypes=BF16_ONLY, min_rank=2, padding=0.0)

    def result_shape(self) -> Shape:
        require(shape_of(self.gradient) == shape_of(self.output), "the gradient must have the output's shape")
        return shape_of(self.output)

    def dimension_labels(self) -> Signature:
        return self.splits_except(-1)


class NormOp(TtOp):
    """Normalise `input + residual_input_tensor` over the last dimension. ttnn's default `epsilon` is not PyTorch's.

    %y = tt.layer_norm(%x, weight=%w, bias=%b, epsilon=1.0e-05) : !tt.tensor<8x64xbf16, tile, dram>
    """

    takes_compute_config = True

    input = operand(dtypes=FLOATS)
    epsilon = Parameter("float", keyword=True)
    weight = operand("Tensor?", keyword=True, dtypes=FLOATS)
    bias = operand("Tensor?", keyword=True, dtypes=FLOATS)
    residual_input_tensor = operand("Tensor?", keyword=True, dtypes=FLOATS)
    overwrites = Parameter("str?", None, keyword=True)  # "input", if the result takes that operand's shards.

    def verify_(self) -> None:
        super().verify_()
        if self.overwrites is not None:
            require_choice(self.overwrites, ("input",))
            require(spec_of(self.input).shards and self.input.type == self.result.type, "can only overwrite shards")

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        self.check_dims(-1)
        rows = [value for value in (self.weight, self.bias) if value is not None]
        require(all(shape_of(value) == shape[-1:] for value in rows), "weight and bias must be one row")
        require(shape_of(self.residual_input_tensor or self.input) == shape, "the residual must have the input's shape")
        return shape

    def dimension_labels(self) -> Signature:
        return self.splits_except(-1)

    def configs(self, target: Target) -> list[Config]:
        """In shards, a row of cores shares each row. That kernel keeps three shards of float32 for itself."""
        result = spec_of(self.result)
        if (place := own_shards(result, target)) is None:
            return super().configs(target)
        buffers = 3 * bytes_per_core(result.at(place)._replace(dtype=DType.F32), target)
        return [Config({"memory_config": str(place)}, l1_bytes=buffers), *super().configs(target)]

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        """In the kernel for shards, the input and the residual lie like the result.

        A result in height shards comes from the kernel for interleaved rows, since no kernel reads such shards.
        """
        place = None if needs.name in ("weight", "bias") else stated_shards(arguments["memory_config"])
        return None if place and place.memory == Memory.L1_HEIGHT_SHARDED else place

    def time(self, run: Run, target: Target) -> float:
        added_tiles = busiest_core("norm", run.tensors, target)[0] if self.residual_input_tensor else 0
        return norm_time(run.tensors, target) + added_tiles * rates_of(target).streams.elementwise


class LayerNormOp(NormOp):
    name = "tt.layer_norm"


class RmsNormOp(NormOp):
    name = "tt.rms_norm"


class LayerNormGradientOp(TtOp):
    """The gradient for a layer norm's input of [batch, rows, width], from its statistics of [batch, rows].

        %dx = tt.layer_norm_backward(%dy, %x, %mean, %rstd, gamma=%w) : !tt.tensor<2x8x64xbf16, tile, dram>

    The kernel cuts the width and its reciprocal to bfloat16, so the result is up to 1.5% too small.
    """

    name = "tt.layer_norm_backward"
    ttnn = "moreh_layer_norm_backward"
    takes_compute_config = has_general_form = True
    missing_on = ("blackhole",)  # It reads the statistics of an odd row at half of that chip's DRAM alignment.
    fixed_arguments = {"normalized_dims": "1"}

    gradient = operand(dtypes=BF16_ONLY, padding=0.0)
    input = operand(dtypes=BF16_ONLY, padding=0.0)
    mean = operand(dtypes=BF16_ONLY)
    rstd = operand(dtypes=BF16_ONLY)
    gamma = operand("Tensor?", keyword=True, dtypes=BF16_ONLY)

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 3 and shape_of(self.gradient) == shape, "needs a gradient and an input alike, of rank 3")
        require(shape_of(self.mean) == shape_of(self.rstd) == shape[:2], "needs a mean and an rstd for each row")
        require(self.gamma is None or shape_of(self.gamma) == (1, shape[2]), "gamma must be one row, of rank 2")
        return shape

    def dimension_labels(self) -> Signature:
        rows, statistics = ("batch", "rows", None), ("batch", "rows")
        gamma = [] if self.gamma is None else [(None, None)]
        return Signature([rows, rows, statistics, statistics, *gamma], rows)

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """A core keeps two rows of tiles in float32, and some tiles besides."""
        return min((2 * run.operands[0].tiles[1] + 24) * tile_bytes(DType.F32), target.l1)

    def time(self, run: Run, target: Target) -> float:
        """No time is published. It takes about twice as many steps as the norm."""
        return 2 * norm_time(run.tensors, target)
