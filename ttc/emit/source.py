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
from ttc.emit.functions import Function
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
_TEXT = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")  # Comments and strings.


@dataclass(frozen=True)
class Source:
    text: str
    origins: dict[int, Origin]  # By line number.
    recipes: tuple[Recipe, ...]


def definitions(body: str, constants: dict[Constant, str]) -> str:
    """Those that `body` mentions."""
    called = set(re.findall(r"(?<![.\w])(\w+)\(", _TEXT.sub("", body)))
    settings = "".join(f"{name} = {text}\n" for text, name in constants.items())
    helpers = "".join(f"\n{text}" for name, text in HELPERS.items() if name in called)
    return (settings and f"\n{settings}") + helpers


def emit(module: ModuleOp, probes: Mapping[Operation, int] = {}) -> Source:
    """After each op in `probes`, its results are replaced by `probe(number, results, operands)`."""
    found = functions(module)
    if FORWARD not in found or not found.keys() <= {FORWARD, PREPARE}:
        raise TtcError(f"{describe(module)}: to emit Python, the module needs @{FORWARD}, and at most @{PREPARE} too")
    found = {PREPARE: make_function(PREPARE, Block([ReturnOp()]), ())} | found
    constants: dict[Constant, str] = {}
    written = {name: Function(function, constants, probes) for name, function in found.items()}
    lines = [line for function in written.values() for line in (("", None), ("", None), *function.lines)]
    body = "\n".join(text for text, _ in lines)
    head = _HEADER.format(target=tt.target_of(module).name) + definitions(body, constants)
    ops = {number: op for number, (_, op) in enumerate(lines, head.count("\n") + 1) if op}
    made = recipes(found[PREPARE], {op: number for number, op in ops.items()}, written[PREPARE].names)
    return Source(f"{head}{body}\n", {number: Origin.of(op) for number, op in ops.items()}, made)
