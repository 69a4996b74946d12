"""Which values may share a buffer, because one is a view of the other."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import SSAValue

from ttc.dialects import tt


def _viewed(op: object) -> SSAValue | None:
    """The operand that the op's result may be a view of. What an update gives is a new value, even in place."""
    return op.memory_source if isinstance(op, tt.TtOp) and not op.overwritable else None


def owner_of_buffer(value: SSAValue) -> SSAValue:
    """The value that `value` may be a view of, through any number of views, or else `value` itself."""
    while (viewed := _viewed(value.owner)) is not None:
        value = viewed
    return value


def with_views(value: SSAValue) -> Iterator[SSAValue]:
    """`value`, and each value that may be a view of it."""
    yield value
    for use in value.uses:
        if _viewed(use.operation) is value:
            yield from with_views(use.operation.results[0])
