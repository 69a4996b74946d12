"""The Python for the ops that make no ttnn call of their own: PyTorch's, those on numbers, and the prelude's."""

from __future__ import annotations

from typing import Any

from ttc.dialects import aten, tt
from ttc.dialects.aten.numbers import FUNCTIONS
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_complex, is_float, is_number
from ttc.emit.calls import Code, Namer, call, expression, python_call


def _without_default_dtype(op: aten.AtenOp, name: Namer) -> list[tuple[str | None, Any]]:
    """The op's arguments. One that makes floats of none would follow PyTorch's default dtype, which may change."""
    arguments = list(op.spelled_arguments())
    tensors = [x for x in op.operands if not is_number(x)]
    makes_floats = len(op.results) == 1 and is_float(dtype_of(op.result))
    if not makes_floats or any(is_float(dtype_of(x)) or is_complex(dtype_of(x)) for x in tensors):
        return arguments
    dtype = Code(f"torch.{TORCH_DTYPES[dtype_of(op.result)]}")
    if "dtype" in op.parameters:
        return arguments if op.argument("dtype") else [*arguments, ("dtype", dtype)]
    return [(key, Code(f"{name(x)}.to({dtype})") if x in tensors else x) for key, x in arguments]


@call.register
def _aten(op: aten.AtenOp, name: Namer) -> str:
    # A download is contiguous whatever eager's tensor was, and `view` could then fail further on.
    overload = "aten.reshape" if op.name == "aten.view" else op.name
    if overload.count(".") != 2:
        overload += ".default"
    return python_call(f"torch.ops.{overload}", _without_default_dtype(op, name), name)


@call.register
def _opaque(op: aten.OpaqueOp, name: Namer) -> str:
    text = python_call(f"torch.ops.{op.target}", [*((None, value) for value in op.args), *op.kwargs], name)
    return f"tensors_in({text})" if op.results else text


@call.register
def _prelude_function(
    op: aten.ModerateOp | aten.RoundFactorOp | tt.CheckIndicesOp | tt.NarrowOp | tt.StartWritesOp | tt.VisiblePrefixOp,
    name: Namer,
) -> str:
    """Each of these has a function of its name in prelude.py."""
    return python_call(op.name.partition(".")[2], op.spelled_arguments(), name)


@call.register
def _check(op: aten.CheckOp, name: Namer) -> str:
    return python_call("require", op.spelled_arguments(), name)


@call.register
def _number(op: aten.NumberOp, name: Namer) -> str:
    return FUNCTIONS[op.function].format(*(expression(arg, name) for arg in op.args))


@call.register
def _item(op: aten.ItemOp, name: Namer) -> str:
    return f"{name(op.input)}.item()"


@call.register
def _seed(op: aten.SeedOp, name: Namer) -> str:
    return "torch.randint(1, 2**31, ()).item()"  # For ttnn, zero means no seed.


@call.register
def _split_complex(op: tt.SplitComplexOp, name: Namer) -> str:
    return f"torch.view_as_real({name(op.input)}.resolve_conj()).unbind(-1)"


@call.register
def _join_complex(op: tt.JoinComplexOp, name: Namer) -> str:
    return python_call("torch.complex", op.spelled_arguments(), name)


@call.register
def _stack(op: tt.NewStackOp | tt.PushOp | tt.PopOp, name: Namer) -> str:
    """A stack is `()` or the pair `(rest, top)`. So each of these is a tuple of its operands, which a pop unpacks."""
    return f"({', '.join(map(name, op.operands))})"


@call.register
def _has_items(op: tt.HasItemsOp, name: Namer) -> str:
    return f"torch.tensor(bool({name(op.stack)}))"


@call.register
def _deallocate(op: tt.DeallocateOp, name: Namer) -> str:
    return f"del {name(op.input)}"
