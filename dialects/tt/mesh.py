"""The collectives: ops between the chips of a mesh. Every other op runs on each chip alone."""

from __future__ import annotations

from typing import ClassVar

from ttc.dialects.call import Parameter, require
from ttc.dialects.tensors import shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.parameters import BF16_ONLY, NUMBERS, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.types import Layout, Memory, Spec


class MeshOp(TtOp):
    """Makes a whole tensor of a split one, or with `gives_split` the reverse."""

    takes_memory_config = False
    gives_split: ClassVar[bool] = False

    chips = Parameter("int", keyword=True)

    def result_spec(self) -> Spec:
        require(self.chips > 1, "needs several chips")
        if self.gives_split:
            require(not self.has_split_operand, "needs a tensor that is not split")
        else:
            require(self.has_split_operand, "needs a tensor that is split")
        return super().result_spec()._replace(split=self.gives_split)


class FabricOp(MeshOp):
    """A collective that sends data. It leaves semaphores in L1 for good, below whatever was there when it ran."""

    def own_l1_bytes(self, run: Run, target: Target) -> int:
        return target.l1  # With L1 empty, they go to its top, and stand in no later op's way.


class AllGatherOp(FabricOp):
    """Each chip gets all the parts, joined along `dim`. ttnn takes no tensor of rank 1 (tt-metal#40107).

    %y = tt.all_gather(%x, -2, chips=2) : !tt.tensor<8x32xbf16, tile, dram>
    """

    name = "tt.all_gather"
    only_moves = True

    input = operand(dtypes=NUMBERS, memories=(Memory.DRAM,), min_rank=2)
    dim = Parameter("int")

    def result_spec(self) -> Spec:
        self.check_dims(self.dim)
        shape = shape_of(self.input)
        return super().result_spec()._replace(shape=with_size(shape, self.dim, shape[self.dim] * self.chips))


class AllReduceOp(FabricOp):
    """Each chip gets the sum of the parts. At any rank but four, it is reported to be wrong (tt-metal#39953).

    %y = tt.all_reduce(%x, chips=2) : !tt.tensor<1x1x8x32xbf16, tile, dram>
    """

    name = "tt.all_reduce"

    input = operand(dtypes=BF16_ONLY, memories=(Memory.DRAM,), min_rank=4, max_rank=4)

    @property
    def inner_rank(self) -> int:
        return 0


class MeshPartitionOp(MeshOp):
    """Each chip keeps its part along `dim`. It works in rows, since ttnn refuses parts that fill no whole tiles.

    %y = tt.mesh_partition(%x, -2, chips=2) : !tt.tensor<4x32xbf16, row_major, dram, split>
    """

    name = "tt.mesh_partition"
    gives_split = True
    only_moves = True

    input = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,), min_rank=2)
    dim = Parameter("int")

    def result_spec(self) -> Spec:
        self.check_dims(self.dim)
        spec = super().result_spec()
        require(spec.shape[self.dim] % self.chips == 0, "the chips must divide the dimension")
        return spec._replace(shape=with_size(spec.shape, self.dim, spec.shape[self.dim] // self.chips))
