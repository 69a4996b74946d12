"""The product for a mixture of experts, which reads only the matrices that its indices name."""

from __future__ import annotations

from typing import Any

from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, ceil_div, shape_of, with_size
from ttc.dialects.tt.blocking import best_on_rectangles, rectangles
from ttc.dialects.tt.interfaces.kernel import Config
from ttc.dialects.tt.interfaces.mesh import Signature
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.matmul import ProductOp, product_of
from ttc.dialects.tt.parameters import ALL_FLOATS, BF16_ONLY, WEIGHTS, Role, operand
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.timing.products import Blocking, Product, buffer_bytes, product_time
from ttc.dialects.tt.types import DType, Layout, Memory, spec_of

_IN_DRAM_ROWS: dict[str, Any] = {"keyword": True, "layout": Layout.ROW_MAJOR, "memories": (Memory.DRAM,)}


class SparseMatmulOp(ProductOp):
    """`lhs[0, i] @ rhs[0, indices[0, i]]` for each `i`. An index may be repeated.

        %y = tt.sparse_matmul(%x, %experts, sparsity=%ones, indices=%chosen) : !tt.tensor<1x2x1x64xbf16, tile, dram>

    ttnn takes no more indices than `rhs` has matrices. It asks for `sparsity`, an element for each of those, but does
    not read it. One core sends each block of `lhs` to all the others, which share the columns.
    """

    name = "tt.sparse_matmul"
    fixed_arguments = {"is_input_a_sparse": "True", "is_input_b_sparse": "True"}

    lhs = operand(dtypes=ALL_FLOATS)
    rhs = operand(dtypes=WEIGHTS)
    sparsity = operand(role=Role.PREDICATE, dtypes=BF16_ONLY, **_IN_DRAM_ROWS)
    indices = operand(role=Role.INDEX, dtypes=(DType.U16,), **_IN_DRAM_ROWS)

    def result_shape(self) -> Shape:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        fits = len(lhs) == len(rhs) == 4 and lhs[0] == rhs[0] == 1 and lhs[3] == rhs[2]
        require(fits, "needs [1, blocks, rows, terms] and [1, matrices, terms, columns]")
        require(shape_of(self.indices) == lhs[:2], "needs one row of indices, with one for each block")
        require(shape_of(self.sparsity) == (1, 1, 1, rhs[1]), "the sparsity must be [1, 1, 1, matrices]")
        require(lhs[1] <= rhs[1] <= 2**16, "needs no more blocks than matrices, and at most 65536 of those")
        require(self.multicast in (None, "lhs") and not self.input_shards, "can only multicast an interleaved lhs")
        return with_size(lhs, -1, rhs[3])

    @property
    def is_batched(self) -> bool:
        return True

    def _product(self, run: Run, target: Target) -> Product:
        """The batched product that does the same work."""
        lhs, rhs, *_ = run.operands
        read = rhs._replace(shape=with_size(rhs.shape, 1, lhs.shape[1]))
        return product_of(self, run._replace(operands=(lhs, read)), target)

    def blocking(self, target: Target) -> Blocking:
        """ttnn needs one, so an op that has been given none takes the best for the least L1."""
        if self.multicast:
            return Blocking(self.multicast, self.per_core, self.block, self.subblock)
        return best_on_rectangles(self._product(self.as_planned, target), target)[-1]

    def grid(self, target: Target) -> tuple[int, int]:
        """The cores that have work. Where they fill no rectangle, it is left to ttnn to refuse them."""
        cores = ceil_div(spec_of(self.rhs).tiles[1], self.blocking(target).per_core[1])
        return rectangles(target).get(cores, target.grid)

    def configs(self, target: Target) -> list[Config]:
        product = self._product(self.as_planned, target)
        best = best_on_rectangles(product, target)
        configs = [Config(blocking._asdict(), l1_bytes=buffer_bytes(product, blocking)) for blocking in best]
        return [*configs, Config(dict.fromkeys(Blocking._fields), shares_l1=False)]

    def time(self, run: Run, target: Target) -> float:
        given = Blocking(*(run.arguments[name] for name in Blocking._fields))
        product = self._product(run, target)
        return product_time(product, given if given.multicast else best_on_rectangles(product, target)[-1], target)

    def dimension_labels(self) -> Signature:
        factors = [(None, None, None, "terms"), (None, None, "terms", "columns")]
        return Signature([*factors, (None,) * 4, (None,) * 2], (None, None, None, "columns"))
