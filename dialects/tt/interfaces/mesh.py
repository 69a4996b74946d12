"""What `tt-distribute` asks an op: how it can be split over the chips of a mesh.

Most ops answer by labelling their dimensions, as in an einsum. Dimensions with one label are split together, and one
with none must be whole. A label that the result lacks is summed over.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable
from typing import Any, ClassVar, NamedTuple

from xdsl.ir import SSAValue

from ttc.dialects.tensors import Shape, rank_of, shape_of, with_size
from ttc.dialects.tt.declaration import TtnnCall

Labels = tuple[Hashable | None, ...]


class Signature(NamedTuple):
    """The labels of the dimensions of each operand, and of the result."""

    operands: list[Labels]
    result: Labels


class Split(NamedTuple):
    """How a tensor is divided among the chips.

    Dimension `dim` is viewed as [before, units, -1], and each chip has an equal share of the units. A reshape that
    merges the batch into an earlier dimension makes `before` greater than one.

    If the batch divides evenly, there is one unit for each chip. If not, each item of the batch is a unit, and the last
    chips are filled up with spare copies.
    """

    dim: int
    before: int
    units: int

    def outer(self, shape: Shape) -> int:
        """The product of all the sizes in front of the units."""
        return math.prod(shape[: self.dim]) * self.before

    def share(self, size: int, chips: int) -> int:
        """One chip's part of the split dimension, whose whole size is `size`."""
        return size // self.units * math.ceil(self.units / chips)

    def local(self, shape: Shape, chips: int) -> Shape:
        """The shape of one chip's share."""
        return with_size(shape, self.dim, self.share(shape[self.dim], chips))

    def reshaped(self, old: Shape, new: Shape) -> Split | None:
        """The same shares after a reshape, unless it spreads the units over several dimensions."""
        for dim, size in enumerate(new):
            before, remainder = divmod(self.outer(old), math.prod(new[:dim]))
            if not remainder and size % (before * self.units) == 0:
                return Split(dim, before, self.units)
        return None


class SplitPlan(NamedTuple):
    """How an op needs each of its operands, and how it gives its results. None stands for a whole tensor."""

    operands: list[Split | None]
    result: Split | None = None
    is_partial: bool = False  # The chips' results have to be added up.


class WindowLookUp(NamedTuple):
    """A `tt.embedding` that gathers the pixels of sliding windows, as passes/aten_to_tt/windows.py makes them.

    `rows` has a row for each pixel, in the order [outer, images, -1]. `table` has the row numbers to look up, image by
    image and in the same pattern for each. So a chip that has some of the images needs only the start of the table.
    """

    table: SSAValue  # On the host.
    rows: SSAValue
    outer: int
    images: int
    has_zero_row: bool  # Whether a row of zeros follows `rows`, for what lies outside an image.


def labels_from_the_end(value: SSAValue, whole: Collection[int] = ()) -> Labels:
    """Each dimension's number, counted from the end as in broadcasting. Those in `whole` get no label."""
    return tuple(None if dim in whole else dim for dim in range(-rank_of(value), 0))


class MeshInterface(TtnnCall):
    """By default, an op runs whole on each chip."""

    splittable_weight: ClassVar[int | None] = None  # The position of a matrix of which a chip can hold some columns.
    gathers_columns: ClassVar[bool] = False  # With that matrix split, the result is best made whole at once.
    addend: ClassVar[str | None] = None  # An argument that is added to a sum, and so must be added only once.
    averages: ClassVar[bool] = False  # Over a label that the result lacks, it takes the mean and not the sum.

    def dimension_labels(self) -> Signature:
        return Signature([(None,) * rank_of(value) for value in self.operands], (None,) * rank_of(self.results[0]))

    def splits_except(self, *whole: int) -> Signature:
        """The labels of an op that can be split along any dimension but those in `whole`, counted from the end."""
        operands = [labels_from_the_end(value, whole) for value in self.operands]
        return Signature(operands, labels_from_the_end(self.results[0], whole))

    def plan_split(self, position: int, split: Split, chips: int) -> SplitPlan | None:
        """How the op runs with the operand at `position` split in this way, if it can."""
        labels = self.dimension_labels()
        label = labels.operands[position][split.dim]
        is_partial = label not in labels.result
        if label is None or (is_partial and split.units != chips):  # Spare units would be counted in the sum.
            return None
        splits: list[Split | None] = []
        sizes = set()
        for value, own in zip((*self.operands, self.results[0]), (*labels.operands, labels.result), strict=True):
            size = shape_of(value)[own.index(label)] if label in own else 1
            if size > 1:
                splits.append(split._replace(dim=own.index(label)))
                sizes.add(size)
            else:  # It is broadcast, so each chip needs all of it.
                splits.append(None)
        if any(size % split.units for size in sizes) or (split.before > 1 and len(sizes) > 1):
            return None
        *operands, result = splits
        return SplitPlan(operands, result, is_partial)

    def arguments_for_share(self, plan: SplitPlan, chips: int) -> dict[str, Any]:
        """The literal arguments that differ for one chip's share."""
        return {}

    @property
    def uploaded(self) -> SSAValue | None:
        """The host value that the op uploads, if it is an upload. An upload can split its result in any way."""
        return None

    def broadcast_operand(self, dim: int) -> SSAValue | None:
        """The tensor that the op repeats, if that has size one along `dim`. All shares along `dim` are then equal."""
        return None

    def as_window_look_up(self) -> WindowLookUp | None:
        """The op's parts, if it is a `WindowLookUp`."""
        return None
