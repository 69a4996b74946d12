"""The rules that pad heads to whole tiles once, in the weights of the linears before and after attention.

The further columns of query, key and value are zero, so they add nothing to a score, and give zeros in the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.tensors import Shape, dtype_of, rank_of, shape_of, with_size
from ttc.passes.analysis.constants import is_constant
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, private_producer

rules = Rules()


def _keeps_heads_whole(op: Operation, size: int) -> bool:
    """Whether the op only moves heads of `size` elements, which lie side by side along the last dimension."""
    if not isinstance(op, tt.ReshapeOp | tt.PermuteOp | tt.SliceOp):
        return False
    if not rank_of(op.input) or shape_of(op.input)[-1] % size:
        return False
    if isinstance(op, tt.SliceOp):
        return bool(op.starts[-1] % size == op.ends[-1] % size == 0 and op.steps[-1] == 1)
    return not isinstance(op, tt.PermuteOp) or op.dims[-1] == len(op.dims) - 1


@dataclass
class _Widener:
    """Builds tensors again with zeros after each head."""

    b: Builder
    size: int
    made: dict[SSAValue, SSAValue] = field(default_factory=dict)

    def _sizes(self, sizes: Sequence[int]) -> Shape:
        return *sizes[:-1], sizes[-1] // self.size * tt.whole_tiles(self.size)

    def constant(self, x: SSAValue, dim: int) -> SSAValue:
        """A weight or a bias whose heads lie along `dim`."""
        shape = shape_of(x)
        heads = self.b.reshape(x, (*shape[:dim], shape[dim] // self.size, self.size, *shape[dim + 1 :]))
        missing = with_size(shape_of(heads), dim + 1, -self.size % tt.TILE_SIZE)
        padded = self.b.concat([heads, self.b.full(missing, 0, dtype_of(x))], dim + 1)
        return self.b.reshape(padded, (*self._sizes(shape[: dim + 1]), *shape[dim + 1 :]))

    def rebuilt(self, value: SSAValue) -> SSAValue:
        """`value` must come from a linear or from one of `made`, through ops that keep heads whole."""
        if value not in self.made:
            op = value.owner
            assert isinstance(op, tt.TtOp)
            if isinstance(op, tt.LinearOp):
                changes = {"weight": self.constant(op.weight, 1), "bias": op.bias and self.constant(op.bias, 0)}
            elif isinstance(op, tt.WhereOp):
                changes = {"if_true": self.rebuilt(op.if_true)}
            else:
                bounds = op.parameters.keys() & {"shape", "starts", "ends"}
                changes = {"input": self.rebuilt(op.operands[0])} | {x: self._sizes(op.argument(x)) for x in bounds}
            self.made[value] = self.b.copy(op, **changes).result
        return self.made[value]


def _path_from_linear(value: SSAValue, size: int) -> list[Operation]:
    """The ops that make heads of a linear's result, with that linear. Empty if `value` has another source."""
    op = value.owner
    if isinstance(op, tt.LinearOp):
        return [op] if not op.activation and all(map(is_constant, op.operands[1:])) else []
    if not isinstance(op, Operation) or not _keeps_heads_whole(op, size):
        return []
    earlier = _path_from_linear(op.operands[0], size)
    return [*earlier, op] if earlier else []


@rules.on(tt.AttentionOp)
def widen_projections(b: Builder, op: tt.AttentionOp) -> SSAValue | None:
    size = shape_of(op.query)[-1]
    if size % tt.TILE_SIZE == 0:
        return None
    paths = {name: _path_from_linear(op.argument(name), size) for name in ("query", "key", "value")}
    inside = {op, *(step for path in paths.values() for step in path)}
    private = [
        name
        for name, path in paths.items()
        if path and all(use.operation in inside for step in path for use in step.results[0].uses)
    ]
    if not private:
        return None
    widener, padding = _Widener(b, size), [(0, -size % tt.TILE_SIZE)]
    wide = {
        name: widener.rebuilt(op.argument(name)) if name in private else b(tt.PadOp, op.argument(name), padding)
        for name in paths
    }
    return b.slice(b.copy(op, **wide).result, -1, 0, size)


def _narrowing_before(value: SSAValue, user: Operation) -> list[tt.TtOp]:
    """The ops from a slice of attention's result to `value`, if they have no other user."""
    op = private_producer(value, tt.TtOp, user)
    if isinstance(op, tt.SliceOp) and isinstance(op.input.owner, tt.AttentionOp):
        return [op]
    if isinstance(op, tt.WhereOp):  # It marks the queries that see no key.
        marks_rows = shape_of(op.predicate)[-1:] == (1,) and tt.is_ttnn(op.if_true) and not tt.is_ttnn(op.if_false)
        earlier = _narrowing_before(op.if_true, op) if marks_rows else []
    else:
        earlier = _narrowing_before(op.input, op) if isinstance(op, tt.ReshapeOp | tt.PermuteOp) else []
    return [*earlier, op] if op and earlier else []


@rules.on(tt.LinearOp)
def widen_output_projection(b: Builder, op: tt.LinearOp) -> SSAValue | None:
    if not is_constant(op.weight) or not (path := _narrowing_before(op.input, op)):
        return None
    cut, *steps = path
    wide, size = cut.operands[0], shape_of(cut.result)[-1]
    if any(cut.argument("starts")) or set(cut.argument("steps")) != {1} or shape_of(op.input)[-1] % size:
        return None
    is_padding = shape_of(wide) == with_size(shape_of(cut.result), -1, tt.whole_tiles(size))
    if not is_padding or not all(isinstance(x, tt.WhereOp) or _keeps_heads_whole(x, size) for x in steps):
        return None
    widener = _Widener(b, size, {cut.result: wide})
    return b.copy(op, input=widener.rebuilt(op.input), weight=widener.constant(op.weight, 0)).result
