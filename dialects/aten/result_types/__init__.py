"""The types that an aten op's results must have, worked out from its arguments without PyTorch.

Lowerings trust an op's result types, so each overload that has a lowering needs a rule here. A rule must accept every
type that PyTorch can give, eager or traced, because the importer makes a fallback of an op that does not verify.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.aten.result_types import (  # noqa: F401 - importing a family registers its rules.
    complex_numbers,
    creation,
    elementwise,
    indexing,
    matmul,
    movement,
    normalization,
    reduction,
    windows,
)
from ttc.dialects.aten.result_types.rule import RULES, Expected, Rule
from ttc.dialects.call import CallOp
from ttc.dialects.literal import leaves
from ttc.dialects.tensors import dtype_of, is_number, shape_of

_POSITIONS = ("start", "end", "index")  # The integer arguments that the rules also take as run-time numbers.


def _has_run_time_sizes(op: CallOp) -> bool:
    """Whether a size, a dimension or a flag is known only at run time. No lowering can read such an argument."""
    if not any(map(is_number, op.operands)):
        return False
    names = [name for name, parameter in op.parameters.items() if parameter.kind.startswith(("int", "bool"))]
    arguments = [op.argument(name) for name in names if name not in _POSITIONS]
    return any(isinstance(leaf, SSAValue) for leaf in leaves(arguments))


def _expected(op: CallOp, rule: Rule) -> Sequence[Expected | None]:
    try:
        expected = rule(*op.arguments.values())
    except (ArithmeticError, LookupError, TypeError, ValueError):  # Such as a rank too low for the op.
        operands = ", ".join(str(value.type) for value in op.operands)
        raise VerifyException(f"its arguments do not fit its operands, ({operands})") from None
    return [expected] if isinstance(expected, Expected) else expected


def _matches(result: SSAValue, expected: Expected) -> bool:
    shape = shape_of(result)
    if dtype_of(result) not in expected.dtypes or len(shape) != len(expected.shape):
        return False
    return all(wanted in (size, None) for size, wanted in zip(shape, expected.shape, strict=True))


def _as_text(expected: Expected) -> str:
    sizes = ["?" if size is None else str(size) for size in expected.shape]
    return f"tensor<{'x'.join([*sizes, expected.dtypes[0]])}>"


def verify_result_types(op: CallOp, overload: str) -> None:
    """Hold the results to the overload's rule, if it has one."""
    if overload not in RULES or _has_run_time_sizes(op):
        return
    types = _expected(op, RULES[overload])
    if len(types) != len(op.results):
        raise VerifyException(f"has {len(types)} results, not {len(op.results)}")
    for result, expected in zip(op.results, types, strict=True):
        if expected is not None and not _matches(result, expected):
            which = "the result" if len(types) == 1 else f"result #{result.index}"
            raise VerifyException(f"{which} must be {_as_text(expected)}, not {result.type}")
