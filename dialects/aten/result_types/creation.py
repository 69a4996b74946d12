"""Result types of the ops that make, copy or cast a tensor."""

from __future__ import annotations

import math
from typing import Any

from xdsl.ir import SSAValue

from ttc.dialects.aten.result_types.promotion import DEFAULT_FLOATS, is_integral, promoted
from ttc.dialects.aten.result_types.rule import INDEX, Expected, given_dtype, like, result_of
from ttc.dialects.call import require
from ttc.dialects.tensors import Shape, shape_of


@result_of("scalar_tensor")
def scalar_tensor(value: Any, dtype: object, *_: Any) -> Expected:
    return Expected((), given_dtype(dtype, DEFAULT_FLOATS))


@result_of("rand")
def rand(size: Shape, dtype: object, *_: Any) -> Expected:
    return Expected(size, given_dtype(dtype, DEFAULT_FLOATS))


@result_of("full")
def full(size: Shape, value: Any, dtype: object, *_: Any) -> Expected:
    return Expected(size, given_dtype(dtype, promoted(value)))


@result_of("arange.start_step")
def arange(start: Any, end: Any, step: Any, dtype: object, *_: Any) -> Expected:
    bounds = (start, end, step)
    of_integers = is_integral(promoted(*bounds)[0])
    dtypes = given_dtype(dtype, INDEX if of_integers else DEFAULT_FLOATS)
    if any(isinstance(bound, SSAValue) for bound in bounds):
        return Expected([None], dtypes)
    require(step != 0, "the step must not be zero")
    if of_integers:
        return Expected([len(range(*bounds))], dtypes)
    if dtypes == INDEX:  # PyTorch's versions differ in whether they truncate the bounds first.
        return Expected([None], dtypes)
    return Expected([math.ceil((end - start) / step)], dtypes)


@result_of("alias", "clone")
def clone(x: SSAValue, *_: Any) -> Expected:
    return like(x)


@result_of("_to_copy")
def cast(x: Any, dtype: object, *_: Any) -> Expected:
    shape = shape_of(x) if isinstance(x, SSAValue) else ()
    return Expected(shape, given_dtype(dtype, promoted(x)))


@result_of("copy")
def copy(destination: Any, *_: Any) -> Expected:
    return cast(destination, None)
