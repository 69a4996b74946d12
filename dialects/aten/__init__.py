"""The aten dialect: one op for each functional overload of PyTorch's, on builtin tensor types.

schemas.txt lists the overloads. An op's class is made when it is first asked for, because making
all of them would take longer than compiling most models.
"""

from __future__ import annotations

import ast
import re
from functools import cache
from importlib import resources
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Dialect
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.aten.control import CondOp, MapOp, ScanOp, WhileOp, YieldOp
from ttc.dialects.aten.numbers import CheckOp, ItemOp, NumberOp, SeedOp
from ttc.dialects.call import REQUIRED, CallOp, Parameter
from ttc.dialects.literal import map_leaves
from ttc.dialects.tensors import dtype_of, is_float, verify_host_value, verify_torch_tensor

# Conversion leaves an aten op in place only with one of these two attributes.
ONCE = "once"  # It depends on weights alone, so PyTorch computes it when they are uploaded.
FALLBACK = "fallback"  # PyTorch computes it on each call, for the reason given.

_SCHEMA = re.compile(r"[\w.]+\((?P<parameters>.*)\) -> \((?P<results>.*)\)(?P<random> random)?")
_DIVIDES = re.compile(r"aten\.(div|floor_divide|remainder|fmod)\b")
_REJECTS_VALUES = re.compile(r"index|gather|\.scatter|embedding|take|loss|linalg|cholesky|interleave|bincount|opaque")


class AtenOp(CallOp):
    result_kinds: ClassVar[tuple[str, ...]]
    is_random: ClassVar[bool] = False

    @property
    def is_pure(self) -> bool:
        # Attention is listed as random for the sake of its dropout.
        draws = self.is_random and ("dropout_p" not in self.parameters or self.argument("dropout_p") > 0)
        return bool(self.results) and not draws

    @property
    def may_fail(self) -> bool:
        if ONCE in self.attributes:
            return False
        divides_integers = _DIVIDES.match(self.name) and not is_float(dtype_of(self.results[0]))
        return bool(self.fallback_reason or divides_integers or _REJECTS_VALUES.search(self.name))

    @property
    def fallback_reason(self) -> str | None:
        reason = self.attributes.get(FALLBACK)
        return reason.data if isinstance(reason, StringAttr) else None

    def verify_(self) -> None:
        super().verify_()
        for value in self.operands:
            verify_host_value(value)
        for value in self.results:
            verify_torch_tensor(value)
        if "Tensor[]" not in self.result_kinds and len(self.results) != len(self.result_kinds):
            raise VerifyException(f"has {len(self.result_kinds)} results, not {len(self.results)}")


class OpaqueOp(AtenOp):
    """A call of an op that has no schema here, such as one of `torch.library`'s. It always runs in PyTorch."""

    name = "aten.opaque"
    result_kinds = ("Tensor[]",)

    target = Parameter("str")
    args = Parameter("Any[]")
    kwargs = Parameter("Any[][]", (), keyword=True)

    @property
    def is_pure(self) -> bool:
        return False

    def verify_(self) -> None:
        super().verify_()
        if not re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+){2}", self.target):
            raise VerifyException("the target must be namespace.op.overload")
        if not all(len(pair) == 2 and isinstance(pair[0], str) and pair[0].isidentifier() for pair in self.kwargs):
            raise VerifyException("kwargs must be pairs of a name and a value")


@cache
def schemas() -> dict[str, str]:
    lines = resources.files(__name__).joinpath("schemas.txt").read_text().splitlines()
    return {line.partition("(")[0]: line for line in lines if not line.startswith("#")}


@cache
def op(overload: str) -> type[AtenOp]:
    """The class of an overload, named as in `relu` or `add.Tensor`."""
    schema = _SCHEMA.fullmatch(schemas()[overload])
    assert schema is not None
    parameters, keyword = {}, False
    for text in filter(None, schema["parameters"].split(", ")):
        if text == "*":
            keyword = True
            continue
        kind, _, rest = text.partition(" ")
        name, _, default = rest.partition("=")
        value = map_leaves(lambda leaf: leaf, ast.literal_eval(default)) if default else REQUIRED
        parameters[name] = Parameter(kind, value, keyword, name=name)
    members = {
        "name": f"aten.{overload}",
        "parameters": parameters,
        "result_kinds": tuple(filter(None, schema["results"].split(", "))),
        "is_random": bool(schema["random"]),
    }
    return type(overload.title().replace(".", "").replace("_", "") + "Op", (AtenOp,), members)


Aten = Dialect("aten", [OpaqueOp, NumberOp, ItemOp, SeedOp, CheckOp, CondOp, WhileOp, ScanOp, MapOp, YieldOp])
