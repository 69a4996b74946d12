"""The Python for a whole module: one function for each of its functions, one line for each op."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.call import CallOp
from ttc.dialects.origin import Origin
from ttc.dialects.program import FORWARD, PREPARE, functions, is_resident, weight_name
from ttc.dialects.tensors import is_torch
from ttc.dialects.text import describe
from ttc.emit.calls import call, expression
from ttc.emit.prelude import definitions
from ttc.errors import TtcError

_HEADER = '''"""Emitted by ttc for {target}.

    resident = prepare(device, weights)  # Once, with the weights by name.
    outputs = forward(device, resident, *inputs)
"""

import math

import torch
import ttnn
'''

Line = tuple[str, Origin | None]


@dataclass(frozen=True)
class Source:
    text: str
    origins: dict[int, Origin]  # By line number.


class _Names:
    """Python names for one function's values. A numbered suffix keeps each clear of every other name."""

    def __init__(self) -> None:
        self._names: dict[SSAValue, str] = {}
        self._counts: Counter[str] = Counter()

    def __call__(self, value: SSAValue) -> str:
        return self._names[value]

    def bind(self, value: SSAValue, text: str) -> None:
        self._names[value] = text

    def define(self, value: SSAValue, hint: str) -> str:
        stem = re.sub(r"^(?=\d)|\W", "_", hint, flags=re.ASCII)
        self.bind(value, f"{stem}_{self._counts[stem]}")
        self._counts[stem] += 1
        return self(value)


def _statement(op: Operation, names: _Names) -> str:
    if not isinstance(op, CallOp):
        raise TtcError(f"{describe(op)}: only aten and tt ops can be emitted as Python")
    text = call(op, names)
    if not op.results:
        return text
    targets = ", ".join(names.define(result, op.name.split(".")[1].lstrip("_")) for result in op.results)
    gives_list = isinstance(op, aten.AtenOp) and "Tensor[]" in op.result_kinds
    return f"[{targets}] = {text}" if gives_list else f"{targets} = {text}"


def _function(function: FuncOp) -> list[Line]:
    names, body = _Names(), function.body.block
    is_forward = function.sym_name.data == FORWARD
    parameters = ["device", "resident" if is_forward else "weights"]
    residents = 0
    for argument in body.args:
        if is_resident(argument):
            names.bind(argument, f"resident[{residents}]")
            residents += 1
        elif not is_forward and (weight := weight_name(argument)) is not None:
            names.bind(argument, f"weights[{expression(weight, names)}]")
        else:
            parameters.append(names.define(argument, "input"))

    lines: list[Line] = [(f"def {function.sym_name.data}({', '.join(parameters)}):", None)]
    commented = None
    for op in body.ops:
        if isinstance(op, ReturnOp):
            # The caller may change an output, so it gets a copy of one that is kept between calls.
            results = (names(x) + (".clone()" if is_resident(x) and is_torch(x) else "") for x in op.operands)
            lines.append((f"    return [{', '.join(results)}]", None))
            continue
        origin = Origin.of(op)
        place = f"{origin.module} {origin.file.rpartition('/')[2]}:{origin.line}".strip()
        if origin.file and place != commented and not isinstance(op, tt.DeallocateOp):
            lines.append((f"    # {place.encode('unicode_escape').decode()}", None))
            commented = place
        lines.append((f"    {_statement(op, names)}", origin))
    return lines


def emit(module: ModuleOp) -> Source:
    found, target = functions(module), tt.target_of(module)
    if FORWARD not in found or not found.keys() <= {FORWARD, PREPARE}:
        raise TtcError(f"{describe(module)}: to emit Python, the module needs @{FORWARD}, and at most @{PREPARE} too")
    lines: list[Line] = []
    if PREPARE not in found:
        lines += [("", None), ("", None), ("def prepare(device, weights):", None), ("    return []", None)]
    for function in found.values():
        lines += [("", None), ("", None), *_function(function)]
    body = "\n".join(text for text, _ in lines)
    needed = (text for name, text in definitions(target).items() if name in body)
    head = _HEADER.format(target=target.name) + "".join("\n" * text.startswith("\ndef") + text for text in needed)
    first = head.count("\n") + 1
    return Source(f"{head}{body}\n", {number: origin for number, (_, origin) in enumerate(lines, first) if origin})
