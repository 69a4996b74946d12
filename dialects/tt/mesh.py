"""Ops between the chips of a mesh. Every other op runs on each chip alone."""

from __future__ import annotations

from ttc.dialects.call import Parameter
from ttc.dialects.tensors import shape_of, with_size
from ttc.dialects.tt.base import BF16_ONLY, NUMBERS, TtOp, operand, require
from ttc.dialects.tt.types import Layout, Memory, Spec


class MeshOp(TtOp):
    takes_memory_config = False

    chips = Parameter("int", keyword=True)

    def result_spec(self) -> Spec:
        splits = isinstance(self, MeshPartitionOp)
        require(self.chips > 1, "needs several chips")
        require(self.has_split_operand != splits, f"needs a tensor that is {'not ' * splits}split")
        return super().result_spec()._replace(split=splits)


class AllGatherOp(MeshOp):
    """Each chip gets all the parts, joined along `dim`."""

    name = "tt.all_gather"
    only_moves = True

    input = operand(dtypes=NUMBERS, memories=(Memory.DRAM,), min_rank=2)
    dim = Parameter("int")

    def result_spec(self) -> Spec:
        self.check_dims(self.dim)
        shape = shape_of(self.input)
        return super().result_spec()._replace(shape=with_size(shape, self.dim, shape[self.dim] * self.chips))


class AllReduceOp(MeshOp):
    """Each chip gets the sum of the parts. At any rank but four, it is reported to be wrong."""

    name = "tt.all_reduce"

    input = operand(dtypes=BF16_ONLY, memories=(Memory.DRAM,), min_rank=4, max_rank=4)

    @property
    def inner_rank(self) -> int:
        return 0


class MeshPartitionOp(MeshOp):
    """Each chip keeps its part along `dim`. In tiles, the parts would have to fill them."""

    name = "tt.mesh_partition"
    only_moves = True

    input = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,), min_rank=2)
    dim = Parameter("int")

    def result_spec(self) -> Spec:
        self.check_dims(self.dim)
        spec = super().result_spec()
        require(spec.shape[self.dim] % self.chips == 0, "the chips must divide the dimension")
        return spec._replace(shape=with_size(spec.shape, self.dim, spec.shape[self.dim] // self.chips))
