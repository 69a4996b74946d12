"""What a result-type rule is, and the helpers that the families share.

A rule takes the op's arguments in schema order, as a lowering does, and gives an `Expected` for each result. Where
PyTorch would refuse the arguments, it may raise `VerifyException`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.literal import Symbol
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, shape_of

Sizes = Sequence[int | None]  # None is a size that depends on a number known only at run time.
Dtypes = tuple[str, ...]


class Expected(NamedTuple):
    """The types that one result may have. An error names the first dtype, so that is the usual one."""

    shape: Sizes
    dtypes: Dtypes


# A rule gives None in the place of a result whose type PyTorch leaves open.
Rule = Callable[..., Expected | list[Expected] | list[Expected | None]]
Function = TypeVar("Function", bound=Rule)

RULES: dict[str, Rule] = {}

BOOL: Dtypes = ("i1",)
INDEX: Dtypes = ("i64",)

_BY_SYMBOL = {f"torch.{name}": dtype for dtype, name in TORCH_DTYPES.items()}
_BY_SYMBOL |= {"torch.half": "f16", "torch.float": "f32", "torch.double": "f64"}
_BY_SYMBOL |= {"torch.short": "i16", "torch.int": "i32", "torch.long": "i64"}
_BY_SYMBOL |= {"torch.cfloat": "complex<f32>", "torch.cdouble": "complex<f64>"}


def result_of(*overloads: str) -> Callable[[Function], Function]:
    """Register a function as the rule of these overloads."""

    def register(rule: Function) -> Function:
        for overload in overloads:
            assert overload not in RULES, overload
            RULES[overload] = rule
        return rule

    return register


def like(x: SSAValue, shape: Sizes | None = None) -> Expected:
    """A result with the dtype of `x`, and by default with its shape too."""
    return Expected(shape_of(x) if shape is None else shape, (dtype_of(x),))


def given_dtype(argument: object, default: Dtypes) -> Dtypes:
    """The dtype that an argument such as `dtype=torch.int32` asks for, or `default` if it is `none`."""
    if argument is None:
        return default
    if not isinstance(argument, Symbol) or argument.name not in _BY_SYMBOL:
        raise VerifyException(f"the dtype must be one of torch.{', torch.'.join(TORCH_DTYPES.values())}")
    return (_BY_SYMBOL[argument.name],)


def wrap_dim(dim: int, rank: int) -> int:
    """`dim` counted from the front. PyTorch lets 0 and -1 name a dimension of a tensor of rank 0."""
    count = max(rank, 1)
    if not -count <= dim < count:
        raise VerifyException(f"dimension {dim} is out of range; it must be from {-count} to {count - 1}")
    return dim % count
