"""Attention in parts, which never leave their cores: each row of cores has one sequence, and each core whole heads.

No core reads another's data, which makes these faster than the fused kernel wherever the scores fit L1.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import Shape, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.blocking import best_subblock
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import bytes_per_core
from ttc.dialects.tt.matmul import product_of
from ttc.dialects.tt.parameters import BF16_ONLY, Operand, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.attention import softmax_time
from ttc.dialects.tt.timing.products import Blocking, buffer_bytes, product_time
from ttc.dialects.tt.types import TILE_SIZE, DType, Memory, Place, Shards, Spec, TensorType, shards_of, spec_of

_IN_SHARDS: dict[str, Any] = {"dtypes": (DType.BF16, DType.BF8)}


def by_heads(spec: Spec, columns: int) -> Spec:
    """A tensor of [batch, heads, rows, size] in height shards, or one of [batch, rows, heads * size] in blocks."""
    batch, (height, width) = spec.shape[0], spec.tiles
    if len(spec.shape) == 3:
        return spec.at(Place(Memory.L1_BLOCK_SHARDED, Shards(columns, batch, height // batch, width // columns)))
    return spec.at(Place(Memory.L1_HEIGHT_SHARDED, Shards(columns, batch, height // (batch * columns), width)))


class PartOp(TtOp):
    """An op on tensors that lie `by_heads`."""

    takes_memory_config = False
    has_fixed_shards = True

    @property
    def columns(self) -> int:
        require(spec_of(self.operands[0]).shards, "needs an operand in stated shards")
        return shards_of(self.operands[0]).columns

    def check_shards(self, value: SSAValue, rank: int) -> Shape:
        """Verify that `value` lies by heads, and give its shape."""
        spec = spec_of(value)
        whole = len(spec.shape) == rank and not any(size % TILE_SIZE for size in spec.shape[-2:])
        require(whole, f"needs a tensor of rank {rank}, in whole tiles")
        require(rank == 3 or spec.shape[1] % self.columns == 0, "each core must have whole heads")
        require(spec == by_heads(spec, self.columns), "each row of cores must have one sequence")
        return spec.shape

    def result_spec(self) -> Spec:
        return by_heads(super().result_spec(), self.columns)


class SplitGroupsOp(PartOp):
    """Split rows that hold the query, key and value of one head after another. The keys come out transposed.

    %q, %k, %v = tt.split_groups(%x, num_heads=2) : !tt.tensor<2x2x64x32xbf16, tile, l1_height_sharded<2x2, 2x1>>,
        !tt.tensor<2x2x32x64xbf16, tile, l1_height_sharded<2x2, 1x2>>,
        !tt.tensor<2x2x64x32xbf16, tile, l1_height_sharded<2x2, 2x1>>
    """

    name = "tt.split_groups"
    work = "heads"
    ttnn = "transformer.split_query_key_value_and_split_heads"

    input = operand(**_IN_SHARDS)
    num_heads = Parameter("int", keyword=True)
    cores = Parameter("int", keyword=True)  # In each row.

    @property
    def columns(self) -> int:
        return int(self.cores)

    def inferred_types(self) -> Sequence[Attribute]:
        spec = spec_of(self.input)
        require(min(self.num_heads, self.cores) > 0, "needs a head and a core at least")
        require(self.num_heads % self.cores == 0, "each core must have whole heads")
        require(len(spec.shape) == 3, "needs an input of rank 3")
        batch, length, width = spec.shape
        require(length % TILE_SIZE == width % (3 * self.num_heads * TILE_SIZE) == 0, "each head must fill whole tiles")
        size = width // (3 * self.num_heads)
        shapes = ((length, size), (size, length), (length, size))
        return [TensorType(by_heads(spec._replace(shape=(batch, self.num_heads, *x)), self.cores)) for x in shapes]

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place:
        return by_heads(spec_of(self.input), self.cores).place


class HeadsOp(PartOp):
    """A part that comes after the split, and reads the heads where they are."""

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        return None if needs.name == "mask" else spec_of(arguments[needs.name]).place


class HeadsMatmulOp(HeadsOp):
    """Each head of `lhs` times that of `rhs`.

    %z = tt.heads_matmul(%x, %y) : !tt.tensor<2x2x64x64xbf16, tile, l1_height_sharded<2x2, 2x2>>
    """

    name = "tt.heads_matmul"
    ttnn = "matmul"
    takes_compute_config = takes_fast_math = takes_result_dtype = True

    lhs = operand(**_IN_SHARDS)
    rhs = operand(**_IN_SHARDS)

    def result_shape(self) -> Shape:
        lhs, rhs = self.check_shards(self.lhs, 4), self.check_shards(self.rhs, 4)
        require((*lhs[:2], lhs[3]) == rhs[:3], f"cannot multiply {list(lhs)} by {list(rhs)}")
        return (*lhs[:3], rhs[3])

    @property
    def blocking(self) -> Blocking:
        """One step for each head."""
        rows, inner, columns = (size // TILE_SIZE for size in (*shape_of(self.lhs)[2:], shape_of(self.rhs)[3]))
        subblock = best_subblock(rows, columns, self.sums_dtype, is_sharded=True)
        return Blocking("none", (shards_of(self.lhs).height, columns), (rows, columns, inner), subblock)

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        return buffer_bytes(product_of(self, run, target), self.blocking)

    def time(self, run: Run, target: Target) -> float:
        return product_time(product_of(self, run, target), self.blocking, target)


class HeadsSoftmaxOp(HeadsOp):
    """`softmax(input * scale + mask)`, in place. The mask has one row for each sequence, or one for each query.

    %y = tt.heads_softmax(%x, 0.125, %mask) : !tt.tensor<2x2x64x64xbf16, tile, l1_height_sharded<2x2, 2x2>>
    """

    name = "tt.heads_softmax"
    ttnn = "scale_mask_softmax_in_place"
    takes_compute_config = True
    may_view = True
    fixed_arguments = {"numeric_stable": "True"}

    input = operand(dtypes=BF16_ONLY)
    scale = Parameter("float")
    mask = operand(dtypes=BF16_ONLY)

    def result_shape(self) -> Shape:
        batch, _, queries, keys = shape = self.check_shards(self.input, 4)
        masks = [(batch, 1, rows, keys) for rows in (1, queries)]
        require(shape_of(self.mask) in masks, f"the mask must be {' or '.join(str(list(x)) for x in masks)}")
        return shape

    def verify_(self) -> None:
        super().verify_()
        readers = [use for use in self.input.uses if use.operation.name != "tt.deallocate"]
        require(len(readers) == 1, "overwrites its input, which no other op may read")

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        return bytes_per_core(spec_of(self.input), target)

    def time(self, run: Run, target: Target) -> float:
        return softmax_time(run.operands[0], run.results[0], target, is_masked=True)


class JoinHeadsOp(HeadsOp):
    """[batch, heads, length, size] becomes [batch, length, heads * size].

    %y = tt.join_heads(%x) : !tt.tensor<2x64x64xbf16, tile, l1_block_sharded<2x2, 2x1>>
    """

    name = "tt.join_heads"
    work = "heads"
    ttnn = "transformer.concatenate_heads"

    input = operand(**_IN_SHARDS)

    def result_shape(self) -> Shape:
        batch, heads, length, size = self.check_shards(self.input, 4)
        return (batch, length, heads * size)
