"""The Python for a whole module."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation

from ttc.dialects import tt
from ttc.dialects.module import FORWARD, PREPARE, functions, make_function
from ttc.dialects.origin import Origin
from ttc.dialects.text import describe
from ttc.emit.calls import Constant
from ttc.emit.functions import FunctionWriter, Line
from ttc.emit.prelude import HELPERS
from ttc.emit.recipes import Recipe, recipes
from ttc.errors import TtcError

_HEADER = '''"""Emitted by ttc for {target}.

    resident = prepare(device, weights)  # Once, with the weights by name.
    outputs = forward(device, resident, *inputs)
"""

import math

import torch
import ttnn
'''
_COMMENTS_AND_STRINGS = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


@dataclass(frozen=True)
class Source:
    text: str
    origins: dict[int, Origin]  # By line number.
    recipes: tuple[Recipe, ...]


def definitions(body: str, constants: dict[Constant, str]) -> str:
    """The Python that defines `constants`, and the helpers of the prelude that `body` calls."""
    called = set(re.findall(r"(?<![.\w])(\w+)\(", _COMMENTS_AND_STRINGS.sub("", body)))
    settings = "".join(f"{name} = {text}\n" for text, name in constants.items())
    helpers = "".join(f"\n{text}" for name, text in HELPERS.items() if name in called)
    return f"\n{settings}{helpers}" if settings else helpers


def emit(module: ModuleOp, probes: Mapping[Operation, int] = {}) -> Source:
    """The Python program for a legal module.

    `probes` numbers the ops to watch. After each, its results are replaced by `probe(number, results, operands)`.
    """
    found = functions(module)
    if FORWARD not in found or not found.keys() <= {FORWARD, PREPARE}:
        raise TtcError(f"{describe(module)}: to emit Python, the module needs @{FORWARD}, and at most @{PREPARE} too")
    found = {PREPARE: make_function(PREPARE, Block([ReturnOp()]), ())} | found
    constants: dict[Constant, str] = {}
    written = {name: FunctionWriter(function, constants, probes) for name, function in found.items()}
    blank: Line = ("", None)
    lines = [line for function in written.values() for line in (blank, blank, *function.lines)]
    body = "\n".join(text for text, _ in lines)
    head = _HEADER.format(target=tt.target_of(module).name) + definitions(body, constants)
    op_at = {number: op for number, (_, op) in enumerate(lines, start=head.count("\n") + 1) if op}
    line_of = {op: number for number, op in op_at.items()}
    origins = {number: Origin.of(op) for number, op in op_at.items()}
    return Source(f"{head}{body}\n", origins, recipes(found[PREPARE], line_of, written[PREPARE].names))
