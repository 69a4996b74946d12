"""Builds the ops that replace one op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.aten import AtenOp
from ttc.dialects.call import CallOp
from ttc.dialects.literal import Symbol, map_leaves
from ttc.dialects.tensors import TORCH_DTYPES, Shape, dtype_of, rank_of, shape_of, torch_type, with_size

Op = TypeVar("Op", bound=Operation)

# The torch dtype in which the host computes a constant of each device dtype. Integers stay wide, so
# that the upload notices an overflow.
HOST_DTYPES = {"bf16": "bf16", "f32": "f32", "i32": "i64", "ui32": "i64", "ui16": "i64"}


def torch_dtype(dtype: str) -> Symbol:
    return Symbol(f"torch.{TORCH_DTYPES[dtype]}")


class Builder:
    """Collects new ops, which enter the module only if the rewrite succeeds.

    `b(tt.AddOp, x, y)` adds an op and gives its result. The named methods skip an op that would do nothing.
    """

    def __init__(self, source: Operation, target: tt.Target) -> None:
        self.source, self.target = source, target  # New ops take the location of `source`.
        self.ops: list[Operation] = []

    def add(self, op: Op) -> Op:
        op.location = self.source.location
        self.ops.append(op)
        return op

    def take(self) -> list[Operation]:
        """Hand over the ops built so far, for the caller to insert."""
        taken, self.ops = self.ops, []
        return taken

    def discard(self) -> None:
        """Drop the ops built so far, and their uses of other values."""
        while self.ops:
            self.ops.pop().drop_all_references()

    def op(self, kind: type[tt.TtOp], *args: Any, **kwargs: Any) -> tt.TtOp:
        return self.add(kind.infer(kind.bind(args, kwargs)))

    def __call__(self, kind: type[tt.TtOp], *args: Any, **kwargs: Any) -> SSAValue:
        return self.op(kind, *args, **kwargs).result

    def copy(self, op: tt.TtOp, **changes: Any) -> tt.TtOp:
        """Add an op like `op`, with some arguments changed. It keeps the location and the identity of `op`."""
        new = self.op(type(op), **{**op.arguments, **changes})
        new.attributes, new.location = dict(op.attributes), op.location
        return new

    def copy_with_operands(self, op: tt.TtOp, convert: Callable[[SSAValue], SSAValue]) -> tt.TtOp:
        """Like `copy`, with what `convert` makes of each operand in its place."""

        def converted(leaf: Any) -> Any:
            return convert(leaf) if isinstance(leaf, SSAValue) else leaf

        return self.copy(op, **{name: map_leaves(converted, given) for name, given in op.arguments.items()})

    def upload_after(self, step: type[CallOp], upload: tt.FromTorchOp) -> SSAValue:
        """The upload of a constant, after a step that the host takes once and that keeps its type."""
        on_host = self.add(step.call({"input": upload.input}, [upload.input.type]))
        on_host.attributes[aten.ONCE] = UnitAttr()
        return self.copy(upload, input=on_host.results[0]).result

    @property
    def rejections(self) -> tt.Rejections:
        module = self.source.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        return tt.Rejections(module)

    def has_kernel(self, *kinds: type[tt.TtOp]) -> bool:
        """Whether the target has these ops, and the trial has rejected none that came from the aten op of `source`."""
        rejected = self.rejections.kinds_for(self.source)
        return not any(self.target.name in kind.missing_on or kind.name in rejected for kind in kinds)

    def aten(self, overload: str, shape: Shape, element: str, /, *args: Any, **kwargs: Any) -> AtenOp:
        """Add an aten op whose one result has this shape and element type."""
        kind = aten.op(overload)
        return self.add(kind.call(kind.bind(args, kwargs), [torch_type(shape, element)]))

    def once(self, overload: str, shape: Shape, element: str, /, *args: Any, **kwargs: Any) -> SSAValue:
        """An aten op on constants, which PyTorch computes once."""
        op = self.aten(overload, shape, element, *args, **kwargs)
        op.attributes[aten.ONCE] = UnitAttr()
        return op.result

    def empty(self, shape: Shape, dtype: str) -> SSAValue:
        """A torch tensor with no elements."""
        return self.once("empty.memory_format", shape, dtype, shape, dtype=torch_dtype(dtype))

    def arange(self, start: int, end: int, step: int = 1) -> SSAValue:
        shape = (len(range(start, end, step)),)
        on_host = self.once("arange.start_step", shape, "i64", start, end, step)
        return self(tt.FromTorchOp, on_host, shape, tt.DType.I32)

    def full(self, shape: Shape, value: float, dtype: str) -> SSAValue:
        wide = HOST_DTYPES[dtype]
        on_host = self.once("full", shape, wide, shape, value, dtype=torch_dtype(wide))
        return self(tt.FromTorchOp, on_host, shape, dtype)

    def cast(self, x: SSAValue, dtype: str) -> SSAValue:
        return x if dtype_of(x) == dtype else self(tt.TypecastOp, x, dtype)

    def to_layout(self, x: SSAValue, layout: tt.Layout) -> SSAValue:
        return x if tt.spec_of(x).layout == layout else self(tt.ToLayoutOp, x, layout)

    def to_memory(self, x: SSAValue, memory: tt.Memory) -> SSAValue:
        return x if tt.spec_of(x).memory == memory else self(tt.ToMemoryOp, x, memory)

    def reshape(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        return x if shape_of(x) == tuple(shape) else self(tt.ReshapeOp, x, shape)

    def with_rank(self, x: SSAValue, rank: int) -> SSAValue:
        """Put dimensions of size one in front, until there are at least `rank`."""
        return self.reshape(x, (1,) * (rank - rank_of(x)) + shape_of(x))

    def permute(self, x: SSAValue, dims: Sequence[int]) -> SSAValue:
        return x if list(dims) == sorted(dims) else self(tt.PermuteOp, x, dims)

    def move_dim(self, x: SSAValue, source: int, destination: int) -> SSAValue:
        dims = list(range(rank_of(x)))
        dims.insert(destination % len(dims), dims.pop(source))
        return self.permute(x, dims)

    def slice(self, x: SSAValue, dim: int, start: int, end: int, step: int = 1) -> SSAValue:
        shape, rank = shape_of(x), rank_of(x)
        if (start, end, step) == (0, shape[dim], 1):
            return x
        starts, steps = with_size((0,) * rank, dim, start), with_size((1,) * rank, dim, step)
        return self(tt.SliceOp, x, starts, with_size(shape, dim, end), steps)

    def concat(self, parts: Sequence[SSAValue], dim: int) -> SSAValue:
        rank = rank_of(parts[0])
        return parts[0] if len(parts) == 1 else self(tt.ConcatOp, parts, dim % rank - rank)

    def expand(self, x: SSAValue, shape: Shape) -> SSAValue:
        x = self.with_rank(x, len(shape))
        repeats = [wanted // size for size, wanted in zip(shape_of(x), shape, strict=True)]
        return x if shape_of(x) == shape else self(tt.RepeatOp, x, repeats)
