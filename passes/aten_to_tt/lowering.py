"""What a lowering is, and what it has to work with.

A lowering takes a `Lowering` and the aten op's arguments in schema order, tensors already on the device.
It gives the result's values; conversion then reshapes and casts them to the result's type. It says what the
op means and leaves layout, memory, rank and padding to the legalisers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from xdsl.ir import SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.call import producer
from ttc.dialects.literal import leaves
from ttc.dialects.tensors import Shape, dtype_of, is_float, shape_of
from ttc.passes.aten_to_tt.transfers import Transfers, Unsupported


class Number:
    """A Python number that is known only at run time. `Lowering.promote` takes it; any other use falls back."""

    def __init__(self, value: SSAValue) -> None:
        self.value = value

    def refuse(self, *_: object) -> NoReturn:
        raise Unsupported("it needs a constant, but gets a number that is known only at run time")

    __bool__ = __int__ = __float__ = __index__ = __abs__ = __neg__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __mod__ = refuse


Value = SSAValue
Operand = SSAValue | float  # PyTorch lets a number stand in for some tensors.

# A lowering may give None for a result that it cannot compute, which is fine while nothing uses it.
_Lower = Callable[..., Value | Sequence[Value | None]]
Function = TypeVar("Function", bound=_Lower)

# By the overload's name, as in "add.Tensor".
LOWERINGS: dict[str, _Lower] = {}
# For the ops that other libraries define, by their full names.
LIBRARY_LOWERINGS: dict[str, _Lower] = {}
# By PyTorch's full name of the op, as in "aten.relu.default". They come before ttc's own lowerings and decompositions.
PLUGIN_LOWERINGS: dict[str, _Lower] = {}

_FLOAT32_MAX, BFLOAT16_MAX = (2 - 2**-23) * 2.0**127, (2 - 2**-7) * 2.0**127


def lowers(*overloads: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for overload in overloads:
            assert overload in aten.schemas() and overload not in LOWERINGS, overload
            LOWERINGS[overload] = function
        return function

    return register


def lowers_library_op(name: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LIBRARY_LOWERINGS[name] = function
        return function

    return register


class Lowering(Transfers):
    """The builder that a lowering gets. `source` is the aten op that it replaces."""

    source: aten.AtenOp

    def op(self, kind: type[tt.TtOp], *args: Any, **kwargs: Any) -> tt.TtOp:
        for leaf in leaves((args, tuple(kwargs.values()))):
            if isinstance(leaf, Number):
                leaf.refuse()
        return super().op(kind, *args, **kwargs)

    @property
    def shape(self) -> Shape:
        """The shape of the op's first result."""
        return shape_of(self.source.results[0])

    @property
    def dtype(self) -> tt.DType:
        """The device dtype of the op's first result."""
        return self.storage(dtype_of(self.source.results[0]))

    @property
    def gives_bool(self) -> bool:
        return dtype_of(self.source.results[0]) == "i1"

    def has(self, kind: type[tt.TtOp]) -> bool:
        """Whether the target has this op. Unlike `has_kernel`, it does not ask what the trial has rejected."""
        return self.target.name not in kind.missing_on

    def promote(self, x: Operand | Number, dtype: tt.DType | None = None) -> Any:
        """A tensor or a number in `dtype`, which by default is the result's."""
        dtype = dtype or self.dtype
        if isinstance(x, SSAValue):
            return self.cast(x, dtype)
        if isinstance(x, Number):
            return self.upload_number(x.value, dtype)
        if is_float(dtype):
            overflows = dtype == tt.DType.BF16 and BFLOAT16_MAX < abs(x) < math.inf
            return math.copysign(BFLOAT16_MAX, x) if overflows else float(x)
        if int(x) not in tt.INT32_RANGE:
            raise Unsupported(f"{x} does not fit int32, the device's widest integer")
        return int(x)

    def tensor(self, x: Operand | Number, dtype: tt.DType | None = None) -> Value:
        """Like `promote`, but a number becomes a constant of rank 0."""
        promoted = self.promote(x, dtype)
        return promoted if isinstance(promoted, SSAValue) else self.full((), promoted, dtype or self.dtype)

    def before_cast(self, x: Value) -> Value:
        """The op's first operand, or what it was cast from if PyTorch has it as a float32.

        Counts pass through floats, which a narrow precision keeps as bfloat16. That would round those above 256.
        """
        cast = producer(x, tt.TypecastOp)
        return cast.input if cast and dtype_of(self.source.operands[0]) == "f32" else x

    def unrounded(self, x: Value) -> Value:
        """The op's first operand, as it was before the precision rounded it to bfloat16."""
        return self.before_cast(x) if dtype_of(x) == tt.DType.BF16 else x

    def add_product(self, x: Value, lhs: Value, rhs: Value, value: float = 1.0) -> Value:
        """`x + value * lhs * rhs`, in one kernel where the target has that."""
        if self.has_kernel(tt.AddcmulOp):
            return self(tt.AddcmulOp, x, lhs, rhs, value=value)
        return self(tt.AddOp, x, self(tt.MultiplyOp, self(tt.MultiplyOp, lhs, rhs), value))

    def is_nan(self, x: Value) -> Value:
        return self(tt.IsnanOp, self.with_nans(x))

    def ranked(self, x: Value, nans: Value) -> Value:
        """Float32 keys in the order of `x`, with the NaNs of `nans` last. Halving makes room for them."""
        halved = self(tt.MinimumOp, self(tt.MultiplyOp, self.cast(x, tt.DType.F32), 0.5), _FLOAT32_MAX)
        return self(tt.WhereOp, self(tt.IsnanOp, nans), math.inf, halved)

    def with_nans(self, x: Value, depth: int = 8) -> Value:
        """`x` with its NaNs. Even a move makes a bfloat16 NaN infinite (tt-metal#51557), so what is only selected from
        uploads, by at most `depth` ops, is redone in float32.
        """
        op = producer(x, tt.TtOp)
        if op is None or not depth or not is_float(dtype_of(x)) or self.widest_float != tt.DType.F32:
            return x
        if isinstance(op, tt.FromTorchOp):
            return self.copy(op, dtype=tt.DType.F32).result if op.dtype == tt.DType.BF16 == dtype_of(op.input) else x
        if not (op.only_moves or isinstance(op, tt.WhereOp | tt.TypecastOp)) or isinstance(op, tt.EmbeddingOp):
            return x
        data = {value: self.with_nans(value, depth - 1) for needs, value in op.tensors() if needs.role == tt.Role.DATA}
        if all(old is new for old, new in data.items()):
            return x
        if isinstance(op, tt.TypecastOp):
            return data[op.input] if dtype_of(x) == tt.DType.F32 else x
        widened = self.copy_with_operands(op, lambda old: self.cast(data[old], tt.DType.F32) if old in data else old)
        return widened.result

    def positions(self, start: int | Number, count: int, step: int = 1) -> Value:
        """`count` integers from `start`."""
        if not isinstance(start, Number):
            return self.arange(start, start + count * step, step)
        first = self.reshape(self.tensor(start, tt.DType.I32), (1,))
        return first if count == 1 else self(tt.AddOp, self.arange(0, count * step, step), first)

    def check_indices(self, index: Value, low: int, high: int, ignored: int | None = None) -> bool:
        """Have the host check indices that it holds anyway, or the sum of two such. Gives whether it can."""
        total = producer(before_views(index), tt.AddOp)
        uploads = [producer(before_views(x), tt.FromTorchOp) for x in (total.operands if total else [index])]
        held = sorted((upload.input for upload in uploads if upload), key=lambda x: -math.prod(shape_of(x)))
        if len(held) != (2 if total else 1) or any(math.prod(shape_of(offset)) > 1 for offset in held[1:]):
            return False
        self.op(tt.CheckIndicesOp, held[0], low, high, ignored, offset=held[1] if total else None)
        return True


def before_views(x: Value, kinds: tuple[type[tt.TtOp], ...] = (tt.ReshapeOp, tt.PermuteOp, tt.RepeatOp)) -> Value:
    """The tensor from which a chain of ops of these `kinds` has made `x`."""
    while isinstance(x.owner, kinds):
        x = x.owner.operands[0]
    return x
