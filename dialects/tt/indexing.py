"""Ops that read or write at the places that a tensor of indices names, and the check of those indices."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, cast

from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.call import Parameter, producer, require
from ttc.dialects.effects import CHECKS, Effects
from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tensors import Shape, rank_of, shape_of, with_size
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.interfaces.mesh import Signature, WindowLookUp, labels_from_the_end
from ttc.dialects.tt.interfaces.time import Run
from ttc.dialects.tt.movement import MovementOp, PadOp
from ttc.dialects.tt.parameters import (
    BF16_ONLY,
    INDICES,
    NUMBERS,
    Role,
    operand,
    require_choice,
)
from ttc.dialects.tt.target import Target
from ttc.dialects.tt.transfers import HostOperandOp
from ttc.dialects.tt.types import (
    IN_DRAM,
    Layout,
    Memory,
    Spec,
)

IMAGES = "images"  # An attribute of `tt.embedding`.


class GatherOp(MovementOp):
    """Pick elements along `dim`, as `torch.gather` does. ttnn takes no tensor of rank 1 (tt-metal#45155).

        %y = tt.gather(%x, -1, %index) : !tt.tensor<4x2xf32, tile, dram>

    The indices must be unsigned, so none can count from the end (tt-metal#43869).
    """

    name = "tt.gather"

    input = operand(dtypes=NUMBERS, min_rank=2)
    dim = Parameter("int")
    index = operand(role=Role.INDEX, dtypes=INDICES, min_rank=2)

    def result_shape(self) -> Shape:
        self.check_dims(self.dim)
        shape, wanted = shape_of(self.input), shape_of(self.index)
        require(len(shape) == len(wanted), "the index must have the input's rank")
        fits = all(a <= b for a, b in zip(with_size(wanted, self.dim, 0), shape, strict=True))
        require(fits, "the index may exceed the input only along `dim`")
        return wanted

    @property
    def _follows_index(self) -> bool:
        """Along any dimension but the last, ttnn puts the result where the index lies, whatever it is told."""
        return self.dim not in (-1, rank_of(self.input) - 1)

    def readable_memories(self, operand: SSAValue) -> set[Memory]:
        return {Memory.DRAM} if self._follows_index and operand is self.index else super().readable_memories(operand)

    def writable_l1(self, operand_shards: Set[Memory]) -> list[Memory]:
        return [] if self._follows_index else super().writable_l1(operand_shards)

    def dimension_labels(self) -> Signature:
        narrower = set(self.resized_dims(self.index)) - {self.dim}
        index = labels_from_the_end(self.index, narrower)
        return Signature([labels_from_the_end(self.input, {self.dim, *narrower}), index], index)


class ScatterOp(MovementOp):
    """`input`, with each element of `source` put where `index` says along `dim`.

        %y = tt.scatter(%x, -1, %index, %source, reduce="add") : !tt.tensor<4x8xf32, row_major, dram>

    Elements for one place are combined by `reduce`. Without that, the last stays. The op works in rows, since ttnn
    refuses float32 in tiles.
    """

    name = "tt.scatter"

    input = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, min_rank=2)
    dim = Parameter("int")
    index = operand(role=Role.INDEX, dtypes=INDICES, layout=Layout.ROW_MAJOR, min_rank=2)
    source = operand(dtypes=NUMBERS, layout=Layout.ROW_MAJOR, min_rank=2)
    reduce = Parameter("str?", None, keyword=True)

    def result_shape(self) -> Shape:
        require_choice(self.reduce or "add", ("add", "multiply"))
        self.check_dims(self.dim)
        shape, written = shape_of(self.input), shape_of(self.index)
        require(written == shape_of(self.source), "the index and the source must have one shape")
        alike = len(shape) == len(written) and with_size(shape, self.dim, 0) == with_size(written, self.dim, 0)
        require(alike, "the index may differ from the input only along `dim`")
        return shape

    def dimension_labels(self) -> Signature:
        return self.splits_except(self.dim)


class EmbeddingOp(MovementOp):
    """The rows of `table` that `index` names. Only a bfloat16 kernel exists, and it misreads operands in L1.

        %y = tt.embedding(%index, %table) {images = #tt.literal<[1, 8]>} : !tt.tensor<9x64x3xbf16, tile, dram>

    The attribute `images`, [outer, images], says that the op is a `WindowLookUp`, which a mesh can split by its images.
    """

    name = "tt.embedding"
    fixed_arguments = {"layout": "ttnn.TILE_LAYOUT"}
    attribute_types = MovementOp.attribute_types | {IMAGES: LiteralAttr}
    splittable_weight = 1
    gathers_columns = True  # They would spread to every residual sum, and be gathered for each norm.

    index = operand(
        role=Role.INDEX, dtypes=INDICES, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,), min_rank=2, max_rank=2
    )
    table = operand(dtypes=BF16_ONLY, layout=Layout.ROW_MAJOR, memories=(Memory.DRAM,))

    def time(self, run: Run, target: Target) -> float:
        """It reads only the rows that it gives."""
        return super().time(run._replace(operands=(run.results[0].at(IN_DRAM),)), target)

    @property
    def inner_rank(self) -> int:
        return 1

    def result_shape(self) -> Shape:
        require(rank_of(self.table) == 2, "the table must have rank 2")
        return (*shape_of(self.index), shape_of(self.table)[1])

    def result_spec(self) -> Spec:
        return super().result_spec()._replace(layout=Layout.TILE)

    def verify_(self) -> None:
        super().verify_()
        match self.attributes.get(IMAGES):
            case None:
                return
            case LiteralAttr(data=(int(outer), int(images))) if min(outer, images) > 0:
                fits = shape_of(self.table)[0] % (outer * images) in (0, 1)
                require(fits, "the table must have equally many rows for each image, and at most one more")
            case _:
                raise VerifyException(f"attribute '{IMAGES}' must be two positive numbers")

    def dimension_labels(self) -> Signature:
        index = labels_from_the_end(self.index)
        return Signature([index, (None, "columns")], (*index, "columns"))

    def as_window_look_up(self) -> WindowLookUp | None:
        upload = producer(self.index, TtOp)
        if IMAGES not in self.attributes or upload is None or upload.uploaded is None:
            return None
        outer, images = cast(Any, self.attributes[IMAGES]).data
        if shape_of(self.table)[0] % (outer * images) == 0:
            return WindowLookUp(upload.uploaded, self.table, outer, images, has_zero_row=False)
        pad = producer(self.table, PadOp)
        if pad is None or pad.padding != ((0, 1), (0, 0)):
            return None
        return WindowLookUp(upload.uploaded, pad.input, outer, images, has_zero_row=True)


class CheckIndicesOp(HostOperandOp):
    """Raise an error unless each element of `input + offset` is in [low, high) or is `ignored`.

        tt.check_indices(%index, 0, 10)

    It runs on the host. No kernel checks its indices.
    """

    name = "tt.check_indices"
    calls_ttnn = False
    work = None

    input = Parameter("Value")
    low = Parameter("int")
    high = Parameter("int")
    ignored = Parameter("int?", None)
    offset = Parameter("Value?", None, keyword=True)

    def effects(self) -> Effects:
        return CHECKS

    def is_speculatable(self) -> bool:
        return False

    def inferred_types(self) -> Sequence[Attribute]:
        return []
