"""What both dialects know about a tensor value: its shape and its element type.

Element types go by their MLIR names, `f32` or `i64`, for torch tensors and ttnn tensors alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import zip_longest
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

Shape = tuple[int, ...]

TORCH_DTYPES = {
    "i1": "bool",
    "ui8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
NUMBER_TYPES: dict[type, Attribute] = {bool: builtin.i1, int: builtin.i64, float: builtin.f64}
_NUMBER_CLASSES = set(map(type, NUMBER_TYPES.values()))  # `isinstance` is slow for xDSL's abstract classes.


@cache
def _element_type(dtype: str) -> Any:
    return Parser(Context(), dtype).parse_type()


_dtype_name = cache(str)


def torch_type(shape: Sequence[int], dtype: str) -> builtin.TensorType:
    """The type of a torch tensor on the host."""
    return _shared_type(tuple(shape), dtype)


@lru_cache(4096)
def _shared_type(shape: Shape, dtype: str) -> builtin.TensorType:
    return builtin.TensorType(_element_type(dtype), shape)


def is_torch(value: SSAValue) -> bool:
    return type(value.type) is builtin.TensorType


def is_number(value: SSAValue) -> bool:
    """Whether the value is a Python number. A number has the shape and the dtype of a tensor of rank 0."""
    return type(value.type) in _NUMBER_CLASSES and value.type in NUMBER_TYPES.values()


def shape_of(value: SSAValue) -> Shape:
    """The shape of a torch or ttnn tensor, and `()` for any other value."""
    get_shape = getattr(value.type, "get_shape", None)
    return get_shape() if get_shape else ()


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value))


def dtype_of(value: SSAValue) -> str:
    kind = value.type
    own: str | None = getattr(kind, "dtype", None)  # That of a ttnn tensor.
    return own or _dtype_name(getattr(kind, "element_type", kind))


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def verify_torch_tensor(value: SSAValue) -> None:
    if not is_torch(value) or dtype_of(value) not in TORCH_DTYPES or min(shape_of(value), default=0) < 0:
        raise VerifyException(f"needs a torch tensor of static shape, such as tensor<2x3xf32>, not {value.type}")


def verify_host_value(value: SSAValue) -> None:
    if not is_number(value):
        verify_torch_tensor(value)


def broadcast(*shapes: Shape) -> Shape:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        distinct = set(sizes) - {1}
        if len(distinct) > 1:
            raise VerifyException(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
        result.append(distinct.pop() if distinct else 1)
    return tuple(reversed(result))


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    """`shape`, with `size` in dimension `dim`."""
    sizes = list(shape)
    sizes[dim] = size
    return tuple(sizes)


def inverse_permutation(dims: Sequence[int]) -> list[int]:
    """The permutation that undoes `dims`."""
    return sorted(range(len(dims)), key=dims.__getitem__)


def ceil_div(size: int, count: int) -> int:
    return -(-size // count)


def divisors(size: int) -> list[int]:
    return [count for count in range(1, size + 1) if size % count == 0]
