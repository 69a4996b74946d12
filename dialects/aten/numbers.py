"""Python numbers that are known only at run time, such as a loop's counter. Their types are i1, i64 and f64.

They stay Python numbers in the emitted program, so these ops pass through conversion as they are.
"""

from __future__ import annotations

from ttc.dialects.call import CallOp, Parameter, require
from ttc.dialects.effects import CHECKS, NO_EFFECTS, Effects, fresh_results
from ttc.dialects.tensors import is_number, shape_of, verify_torch_tensor

_INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_MATH = ("floor", "ceil", "trunc", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "log2")

# The Python for each function, by the name that it has in `operator`, `math` or, after `sym_`, in `torch`.
FUNCTIONS = {
    **{name: f"{{}} {symbol} {{}}" for name, symbol in _INFIX.items()},
    **{name: f"math.{name}({{}})" for name in _MATH},
    **{name: f"{name}({{}})" for name in ("abs", "bool", "int", "float", "round")},
    **{name: f"{name}({{}}, {{}})" for name in ("min", "max", "pow")},
    **{"neg": "-{}", "pos": "+{}", "not": "not {}", "ite": "{1} if {0} else {2}"},
}


class _GivesNumber(CallOp):
    def effects(self) -> Effects:
        return NO_EFFECTS

    def verify_(self) -> None:
        super().verify_()
        require(len(self.results) == 1 and is_number(self.result), "gives one number: i1, i64 or f64")


class NumberOp(_GivesNumber):
    """Applies one of `FUNCTIONS` to Python numbers.

    %next = aten.number("add", [%i, 1]) : i64
    """

    name = "aten.number"

    function = Parameter("str")
    args = Parameter("Scalar[]")

    def verify_(self) -> None:
        super().verify_()
        require(self.function in FUNCTIONS, f"'{self.function}' is not one of {', '.join(FUNCTIONS)}")
        count = FUNCTIONS[self.function].count("{")
        require(len(self.args) == count, f"'{self.function}' takes {count} numbers")


class ItemOp(_GivesNumber):
    """The one element of a torch tensor, as a Python number.

    %n = aten.item(%count) : i64
    """

    name = "aten.item"

    input = Parameter("Tensor")

    def is_speculatable(self) -> bool:
        return True

    def verify_(self) -> None:
        super().verify_()
        verify_torch_tensor(self.input)
        require(set(shape_of(self.input)) <= {1}, "needs a tensor of one element")


class SeedOp(_GivesNumber):
    """A seed for the device's random numbers, drawn from PyTorch's generator.

    %seed = aten.seed() : i64
    """

    name = "aten.seed"

    def effects(self) -> Effects:
        return fresh_results(self)


class CheckOp(CallOp):
    """`torch._check`: stop with the message unless the condition holds.

    aten.check(%is_positive, "the length must be positive")
    """

    name = "aten.check"

    condition = Parameter("bool")
    message = Parameter("str")

    def effects(self) -> Effects:
        return CHECKS

    def verify_(self) -> None:
        super().verify_()
        require(not self.results, "has no results")
