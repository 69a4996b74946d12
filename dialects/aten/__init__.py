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

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Dialect
from xdsl.utils.exceptions import VerifyException

from ttc.dialects.aten.control import CondOp, MapOp, ScanOp, WhileOp, YieldOp
from ttc.dialects.aten.host import FALLBACK, ONCE, is_host_constant
from ttc.dialects.aten.numbers import CheckOp, ItemOp, NumberOp, SeedOp
from ttc.dialects.aten.result_types import verify_result_types
from ttc.dialects.aten.speculation import never_fails
from ttc.dialects.call import REQUIRED, CallOp, Parameter, require
from ttc.dialects.effects import DRAWS, NO_EFFECTS, Effects
from ttc.dialects.tensors import dtype_of, verify_host_value, verify_torch_tensor

# On `aten.scaled_dot_product_attention`, where the model wrote a softmax: a row that sees no key gives NaN, not zeros.
SPELLED_OUT = "spelled_out"
# On the gradient of max pooling: its indices are those of its own input's maxima, so a lowering may find them anew.
OWN_INDICES = "own_indices"
# On the module: the names of the aten ops that the user has given formulas for, and that no pass may thus bring back.
DECOMPOSED = "aten.decomposed"
# On the module: its weights have failed an `aten.moderate`, so no pass may rely on one.
UNFOLDED = "aten.unfolded"

_SCHEMA = re.compile(r"[\w.]+\((?P<parameters>.*)\) -> \((?P<results>.*)\)(?P<tags>[ a-z]*)")


class AtenOp(CallOp):
    """A call of one of PyTorch's overloads: `%y = aten.add.Tensor(%x, 2.5, alpha=3) : tensor<4xf32>`."""

    result_kinds: ClassVar[tuple[str, ...]]
    tags: ClassVar[frozenset[str]] = frozenset()  # PyTorch's: "pointwise", "reduction", "view" and "random".
    attribute_types = {ONCE: UnitAttr, FALLBACK: StringAttr, SPELLED_OUT: UnitAttr, OWN_INDICES: UnitAttr}

    @property
    def overload(self) -> str:
        """Its name without the dialect's, as in `add.Tensor`."""
        return self.name.removeprefix("aten.")

    @property
    def draws_random_numbers(self) -> bool:
        # Attention is tagged as random for the sake of its dropout.
        return "random" in self.tags and ("dropout_p" not in self.parameters or self.argument("dropout_p") > 0)

    def effects(self) -> Effects:
        if not self.results:
            return None
        return DRAWS if self.draws_random_numbers else NO_EFFECTS

    def is_speculatable(self) -> bool:
        if ONCE in self.attributes:  # Conversion marks an op so only where it may run.
            return True
        return not self.fallback_reason and never_fails(self, self.tags)

    @property
    def fallback_reason(self) -> str | None:
        reason = self.attributes.get(FALLBACK)
        return reason.data if isinstance(reason, StringAttr) else None

    def verify_(self) -> None:
        super().verify_()
        if SPELLED_OUT in self.attributes and self.overload != "scaled_dot_product_attention":
            raise VerifyException(f"only attention can be {SPELLED_OUT}")
        if ONCE in self.attributes and not all(map(is_host_constant, self.operands)):
            raise VerifyException(f"only an op of weights and of other such ops can be {{{ONCE}}}")
        for value in self.operands:
            verify_host_value(value)
        for value in self.results:
            verify_torch_tensor(value)
        if "Tensor[]" not in self.result_kinds and len(self.results) != len(self.result_kinds):
            raise VerifyException(f"has {len(self.result_kinds)} results, not {len(self.results)}")
        verify_result_types(self, self.overload)


class OpaqueOp(AtenOp):
    """A call of an op that has no schema here, such as one of `torch.library`'s. Only a plug-in can lower it.

    %y = aten.opaque("mine.shift.default", [%x], kwargs=[["by", 2]]) : tensor<2x3xf32>
    """

    name = "aten.opaque"
    result_kinds = ("Tensor[]",)

    target = Parameter("str")
    args = Parameter("Any[]")
    kwargs = Parameter("Any[][]", (), keyword=True)

    def effects(self) -> Effects:
        return None

    def verify_(self) -> None:
        super().verify_()
        if not re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+){2}", self.target):
            raise VerifyException("the target must be namespace.op.overload")
        if not all(len(pair) == 2 and isinstance(pair[0], str) and pair[0].isidentifier() for pair in self.kwargs):
            raise VerifyException("kwargs must be pairs of a name and a value")


class ModerateOp(AtenOp):
    """Its operand, once that is found to be finite and far from overflow. A fold that relies on this asks for it.

        %checked = aten.moderate(%scale) {once} : tensor<16xf32>

    If it fails, the driver marks the module as `UNFOLDED` and compiles it again.
    """

    name = "aten.moderate"
    result_kinds = ("Tensor",)

    input = Parameter("Tensor")

    def verify_(self) -> None:
        super().verify_()
        require(self.input.type == self.result.type, "the result must have the operand's type")


class RoundFactorOp(AtenOp):
    """The nearest float32 values with 10 significant bits, which is what the matrix unit reads of a right factor.

    %rounded = aten.round_factor(%weight) {once} : tensor<16x8xf32>
    """

    name = "aten.round_factor"
    result_kinds = ("Tensor",)

    input = Parameter("Tensor")

    def verify_(self) -> None:
        super().verify_()
        require(self.input.type == self.result.type and dtype_of(self.input) == "f32", "takes and gives float32")


@cache
def schemas() -> dict[str, str]:
    """Each overload's line of schemas.txt, by the overload's name."""
    lines = resources.files(__name__).joinpath("schemas.txt").read_text().splitlines()
    return {line.partition("(")[0]: line for line in lines if not line.startswith("#")}


def _parameters(declarations: str) -> dict[str, Parameter]:
    """Read a schema's parameters, as in `Tensor self, *, int[] dim=[0,1]`."""
    parameters, keyword = {}, False
    for text in filter(None, declarations.split(", ")):
        if text == "*":
            keyword = True
            continue
        kind, _, rest = text.partition(" ")
        name, _, default = rest.partition("=")
        value = ast.literal_eval(default) if default else REQUIRED
        if isinstance(value, list):
            value = tuple(value)
        parameters[name] = Parameter(kind, value, keyword, name=name)
    return parameters


@cache
def op(overload: str) -> type[AtenOp]:
    """The class of an overload, named as in `relu` or `add.Tensor`."""
    schema = _SCHEMA.fullmatch(schemas()[overload])
    assert schema is not None
    members = {
        "name": f"aten.{overload}",
        "parameters": _parameters(schema["parameters"]),
        "result_kinds": tuple(filter(None, schema["results"].split(", "))),
        "tags": frozenset(schema["tags"].split()),
    }
    return type(overload.title().replace(".", "").replace("_", "") + "Op", (AtenOp,), members)


Aten = Dialect(
    "aten",
    [OpaqueOp, ModerateOp, RoundFactorOp, NumberOp, ItemOp, SeedOp, CheckOp, CondOp, WhileOp, ScanOp, MapOp, YieldOp],
)
