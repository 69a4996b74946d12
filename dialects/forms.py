"""How a tensor lies on the device between two programs: what it is for, and in which order its elements stand.

An argument or a result with `tt.on_device` may have these attributes too:

- `tt.role = "trained"`: one of `Role`.
- `tt.steps = [[[576, 64], [0, 1]], [[3, 3, 64, 64], [3, 2, 0, 1]]]`: the reshapes, each followed by a permute, that
  lead from the ttnn tensor to the torch tensor. The first shape is the ttnn tensor's.
- `tt.any_form`, on a result: `tt-return-as-made` may choose the steps.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute

from ttc.dialects.module import ON_DEVICE
from ttc.dialects.tensors import Shape, inverse_permutation
from ttc.dialects.tt.types import whole_tiles

ROLE, STEPS, ANY_FORM = "tt.role", "tt.steps", "tt.any_form"

Step = tuple[Shape, Shape]  # A shape, and an order of its dimensions.


class Role(StrEnum):
    PLAIN = "plain"  # What `ttc.to_device` makes of a tensor. All the others come from a module that it was given.
    PASSED = "passed"  # An output, a saved activation, or the gradient of one.
    BUFFER = "buffer"
    TRAINED = "trained"  # A parameter, its gradient or its optimizer's state. No precision narrows it.
    FROZEN = "frozen"
    FROZEN_MATRIX = "frozen_matrix"  # At a precision with block floats, it is one.
    FROZEN_TABLE = "frozen_table"  # An embedding's, in rows.

    @property
    def is_frozen(self) -> bool:
        return self in (Role.FROZEN, Role.FROZEN_MATRIX, Role.FROZEN_TABLE)

    @property
    def is_parameter(self) -> bool:
        """Whether the tensor has no batch, so that each chip of a mesh holds all of it."""
        return self not in (Role.PLAIN, Role.PASSED)


def _nested(numbers: Any) -> Attribute:
    return IntegerAttr(numbers, i64) if isinstance(numbers, int) else ArrayAttr(map(_nested, numbers))


def _numbers(attribute: Any) -> Any:
    return attribute.value.data if isinstance(attribute, IntegerAttr) else tuple(map(_numbers, attribute))


@dataclass(frozen=True)
class Form:
    role: Role = Role.PLAIN
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Form:
        role = Role(attributes[ROLE].data) if ROLE in attributes else Role.PLAIN
        return cls(role, _numbers(attributes.get(STEPS, ())))

    @property
    def attributes(self) -> dict[str, Attribute]:
        role = {} if self.role == Role.PLAIN else {ROLE: StringAttr(self.role.value)}
        return {ON_DEVICE: UnitAttr(), **role, **({STEPS: _nested(self.steps)} if self.steps else {})}

    def stored_shape(self, shape: Shape) -> Shape:
        return self.steps[0][0] if self.steps else shape

    @property
    def steps_back(self) -> list[Step]:
        """The steps from the torch tensor to the ttnn tensor."""
        return [
            (tuple(shape[dim] for dim in order), tuple(inverse_permutation(order)))
            for shape, order in reversed(self.steps)
        ]


def _with_padding(shape: Shape) -> int:
    return math.prod(shape[:-2]) * math.prod(map(whole_tiles, shape[-2:]))


def parameter_steps(shape: Shape) -> tuple[Step, ...]:
    """Filters, [out, in, *window], would be mostly padding. They lie as the matrix that a convolution multiplies by."""
    if len(shape) < 3:
        return ()
    outputs, inputs, *window = shape
    matrix, rank = (math.prod(window) * inputs, outputs), len(shape)
    if 2 * _with_padding(matrix) >= _with_padding(shape):
        return ()
    return (matrix, (0, 1)), ((*window, inputs, outputs), (rank - 1, rank - 2, *range(rank - 2)))
