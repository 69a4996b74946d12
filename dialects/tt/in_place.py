"""Ops that replace a part of a tensor, and can do so in its own buffer. `tt-update-in-place` says where they may."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ttc.dialects.call import Parameter, require
from ttc.dialects.effects import Effects, fresh_results
from ttc.dialects.tensors import Shape, dtype_of, shape_of
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.l1 import by_sequence
from ttc.dialects.tt.parameters import ALL_FLOATS, FLOATS, POSITIONS, Operand, operand
from ttc.dialects.tt.target import NOT_GRAYSKULL, Target
from ttc.dialects.tt.timing.streams import stream_time
from ttc.dialects.tt.transfers import HostOperandOp
from ttc.dialects.tt.types import TILE_SIZE, DType, Memory, Place, spec_of, tile_bytes


class UpdateOp(TtOp):
    """`cache`, with some elements replaced. ttnn overwrites its operand, so it gets a copy unless `in_place`."""

    missing_on = NOT_GRAYSKULL
    takes_memory_config = False

    cache = operand(dtypes=ALL_FLOATS, memories=(Memory.DRAM,))
    in_place = Parameter("bool", False, keyword=True)

    @property
    def overwritable(self) -> Sequence[SSAValue]:
        return (self.cache,)

    @property
    def is_view(self) -> bool:
        return bool(self.in_place)

    def effects(self) -> Effects:
        return None if self.in_place else super().effects()

    def writing_time(self, run: Run, target: Target) -> float:
        raise NotImplementedError

    def time(self, run: Run, target: Target) -> float:
        copying = 0 if self.in_place else stream_time("elementwise", [run.results[0]] * 2, target)
        return copying + self.writing_time(run, target)


class UpdateRowsOp(UpdateOp):
    """Replace one row in each head of a [batch, heads, length, size] cache, at each sequence's own position.

        %new = tt.update_rows(%cache, %rows, update_idxs_tensor=%positions) : !tt.tensor<2x4x128x64xbf16, tile, dram>

    `rows` is [1, batch, heads, size]. The kernel reads one tile of heads, and writes garbage for any after those.
    """

    name = "tt.update_rows"
    ttnn = "experimental.paged_update_cache"
    takes_compute_config = True  # For float32 registers, in which a float32 cache stays exact.

    rows = operand(dtypes=FLOATS)
    update_idxs_tensor = operand(keyword=True, **POSITIONS)

    def result_shape(self) -> Shape:
        shape = shape_of(self.cache)
        require(len(shape) == 4 and shape[1] <= TILE_SIZE, "needs a cache of rank 4, with at most 32 heads")
        require(shape_of(self.rows) == (1, *shape[:2], shape[3]), "needs one row for each sequence and head")
        require(shape_of(self.update_idxs_tensor) == shape[:1], "needs one position for each sequence")
        return shape

    def dimension_labels(self) -> Signature:
        cache = ("batch", None, None, None)
        return Signature([cache, (None, "batch", None, None), ("batch",)], cache)

    def needed_shards(self, needs: Operand, arguments: Mapping[str, Any]) -> Place | None:
        return by_sequence(spec_of(self.rows)).place if needs.name == "rows" else None

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        """A row of tiles in five forms, most of them twice, and one for each head that waits to be written."""
        cache = run.operands[0]
        return (9 + max(cache.shape[:2])) * cache.tiles[1] * tile_bytes(DType.F32)

    def writing_time(self, run: Run, target: Target) -> float:
        """A sequence's core unpacks each head's row of tiles, and packs it again."""
        batch, heads, _, size = run.operands[0].shape
        touched = run.operands[0]._replace(shape=(batch, TILE_SIZE, heads * size))
        return 2 * stream_time("layout", [touched], target)


class UpdateBlocksOp(UpdateOp):
    """Replace whole blocks of a cache of rank 4: `cache[table[i, 0]] = blocks[i]`. `batch_idx_tensor` counts from zero.

    %new = tt.update_blocks(%cache, %blocks, %table, batch_idx_tensor=%count) : !tt.tensor<16x1x32x64xbf16, tile, dram>
    """

    name = "tt.update_blocks"
    ttnn = "experimental.paged_fill_cache"

    blocks = operand(dtypes=ALL_FLOATS)
    table = operand(**POSITIONS)
    batch_idx_tensor = operand(keyword=True, **POSITIONS)

    def result_shape(self) -> Shape:
        shape, (count, *block) = shape_of(self.cache), shape_of(self.blocks) or (0,)
        require(len(shape) == 4 and tuple(block) == shape[1:], "needs a cache of rank 4, and blocks like its own")
        require(dtype_of(self.blocks) == dtype_of(self.cache), "the blocks must have the cache's dtype")
        fits = (shape_of(self.table), shape_of(self.batch_idx_tensor)) == ((count, 1), (count,))
        require(fits, "needs one place and one number for each block")
        return shape

    def writing_time(self, run: Run, target: Target) -> float:
        return stream_time("heads", [run.operands[1]] * 2, target)


class SliceTilesOp(TtOp):
    """One row of tiles from each matrix of a tensor of rank 4: `input[:, :, start : start + 32]`.

        %y = tt.slice_tiles(%x, %starts) : !tt.tensor<1x8x32x64xbf16, tile, dram>

    `starts` is `[0, 0, start, 0]`, and the kernel reads it on the device. `start` must be a multiple of 32.
    """

    name = "tt.slice_tiles"
    ttnn = "slice"
    missing_on = NOT_GRAYSKULL
    only_moves = True

    input = operand(dtypes=ALL_FLOATS, memories=(Memory.DRAM,))
    starts = operand(**POSITIONS)

    def result_shape(self) -> Shape:
        shape = shape_of(self.input)
        require(len(shape) == 4 and not any(size % TILE_SIZE for size in shape[2:]), "needs rank 4, and whole tiles")
        require(shape_of(self.starts) == (4,), "needs a start for each dimension")
        return (*shape[:2], TILE_SIZE, shape[3])

    def time(self, run: Run, target: Target) -> float:
        return stream_time("elementwise", [run.results[0]] * 2, target)


class CloneOp(TtOp):
    """The same elements in a buffer of their own, which a loop may then overwrite.

    %y = tt.clone(%x) : !tt.tensor<4x8xf32, tile, dram>
    """

    name = "tt.clone"
    work = "elementwise"
    only_moves = True

    input = operand(dtypes=tuple(DType), layout=None)

    def effects(self) -> Effects:
        return fresh_results(self)


class StartWritesOp(HostOperandOp):
    """Tell the runtime that the host's checks have passed, and that arguments are about to be overwritten.

    tt.start_writes()
    """

    name = "tt.start_writes"
    calls_ttnn = False
    work = None

    def is_speculatable(self) -> bool:
        return False

    def inferred_types(self) -> Sequence[Attribute]:
        return []
