"""PyTorch's type promotion, as `torch.result_type` does it."""

from __future__ import annotations

from functools import cache, reduce

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.rule import Dtypes
from ttc.dialects.tensors import dtype_of, is_complex, is_float, is_number, shape_of

# The IR does not record `torch.get_default_dtype()`, so a result that has the default dtype may have any of these.
DEFAULT_FLOATS: Dtypes = ("f32", "f64", "bf16", "f16")

_BOOL, _INTEGER, _FLOAT, _COMPLEX = range(4)  # The categories of dtypes. A higher one wins.
_TENSOR, _RANK_0, _NUMBER = range(3)  # The kinds of operands. Within a category, an earlier one wins.

_ASCENDING = ("i1", "ui8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64", "complex<f32>", "complex<f64>")
_NEITHER_HOLDS_THE_OTHER = {("ui8", "i8"): "i16", ("f16", "bf16"): "f32", ("f64", "complex<f32>"): "complex<f64>"}
_NUMBER_DTYPES = {bool: "i1", int: "i64", float: "f64", complex: "complex<f64>"}


def _category(dtype: str) -> int:
    if is_complex(dtype):
        return _COMPLEX
    if is_float(dtype):
        return _FLOAT
    return _BOOL if dtype == "i1" else _INTEGER


def is_integral(dtype: str) -> bool:
    """Whether it is an integer or bool."""
    return _category(dtype) <= _INTEGER


def real_part(dtype: str) -> str:
    return dtype.removeprefix("complex<").removesuffix(">")


def _complex_of(dtype: str) -> str:
    return "complex<f64>" if dtype == "f64" else "complex<f32>"


def promote_types(a: str, b: str) -> str:
    """`torch.promote_types`."""
    low, high = sorted((a, b), key=_ASCENDING.index)
    return _NEITHER_HOLDS_THE_OTHER.get((low, high), high)


def _combine(stronger: str, weaker: str) -> str:
    """A weaker kind of operand changes the dtype only if its category is higher."""
    if _category(weaker) <= _category(stronger):
        return stronger
    return _complex_of(stronger) if is_float(stronger) else weaker


def _with_default(kind: int, dtype: str, default: str) -> str:
    """A Python float counts as the default dtype, and a Python complex as its complex form."""
    if kind != _NUMBER or is_integral(dtype):
        return dtype
    return default if is_float(dtype) else _complex_of(default)


@cache
def _promoted(operands: frozenset[tuple[int, str]]) -> Dtypes:
    results = []
    for default in DEFAULT_FLOATS:
        by_kind: dict[int, list[str]] = {}
        for kind, dtype in sorted(operands):
            by_kind.setdefault(kind, []).append(_with_default(kind, dtype, default))
        result, *others = (reduce(promote_types, dtypes) for dtypes in reversed(by_kind.values()))
        for stronger in others:
            result = _combine(stronger, result)
        results.append(result)
    return tuple(dict.fromkeys(results))


def _kind_and_dtype(operand: SSAValue | complex) -> tuple[int, str]:
    if not isinstance(operand, SSAValue):
        return _NUMBER, _NUMBER_DTYPES[type(operand)]
    if is_number(operand):
        return _NUMBER, dtype_of(operand)
    return _TENSOR if shape_of(operand) else _RANK_0, dtype_of(operand)


def promoted(*operands: SSAValue | complex | None) -> Dtypes:
    """The dtype in which these tensors and numbers meet. There are several if it depends on the default dtype."""
    return _promoted(frozenset(_kind_and_dtype(operand) for operand in operands if operand is not None))


def promoted_to_float(*operands: SSAValue | complex | None) -> Dtypes:
    """Like `promoted`, for an op such as `sin` that gives the default dtype for integers."""
    dtypes = promoted(*operands)
    return DEFAULT_FLOATS if is_integral(dtypes[0]) else dtypes
