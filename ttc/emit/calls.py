"""The Python for one op. By default it follows from the op's declaration; an op that differs registers with `call`."""

from __future__ import annotations

import json
import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from functools import singledispatch
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects import tt
from ttc.dialects.call import CallOp, Parameter
from ttc.dialects.literal import Symbol, map_leaves

TTNN_CONSTANTS = tt.TTNN_DTYPES | tt.TTNN_LAYOUTS | tt.TTNN_MEMORIES


class Code(str):
    """Python source, as opposed to a string to quote."""


class Constant(Code):
    """An expression that a program evaluates once, and keeps under a name like `stem`."""

    stem: str

    def __new__(cls, stem: str, text: str) -> Self:
        self = super().__new__(cls, text)
        self.stem = stem
        return self


Namer = Callable[[SSAValue | Constant], str]  # Gives the Python variable that holds a value.


def expression(value: Any, name: Namer) -> str:
    """The Python for one argument."""
    match value:
        case SSAValue() | Constant():
            return name(value)
        case Code():
            return value
        case Symbol():
            return value.name
        case str():
            return json.dumps(value) if value.isascii() else repr(value)
        case float() if not math.isfinite(value):
            sign = "-" if math.copysign(1, value) < 0 else ""
            return f"{sign}math.{abs(value)}"
        case complex():
            return f"complex({expression(value.real, name)}, {expression(value.imag, name)})"
        case tuple() | list():
            return f"[{', '.join(expression(item, name) for item in value)}]"
    return repr(value)


def python_call(function: str, arguments: Iterable[tuple[str | None, Any]], name: Namer) -> Code:
    """A call of `function`. Each argument is a keyword, or None for a positional one, and a value."""

    def spell(key: str | None, value: Any) -> str:
        text = expression(value, name)
        if key is not None and keyword.iskeyword(key):
            return f'**{{"{key}": {text}}}'
        return text if key is None else f"{key}={text}"

    return Code(f"{function}({', '.join(spell(*argument) for argument in arguments)})")


def compute_config(op: tt.TtOp, *, sums_in_l1: bool = False) -> Constant:
    """The op's fidelity, with exact functions and its own sums. At ttnn's default settings, long sums drift."""
    fidelity, wide = op.argument("fidelity"), target_of(op).accumulates_in_float32 and op.sums_dtype == tt.DType.F32
    settings = f"math_fidelity=ttnn.MathFidelity.{fidelity}, math_approx_mode=False, fp32_dest_acc_en={wide}"
    if sums_in_l1 or op.has_fast_math:  # The packer adds each step's sums to those in L1, and never reads them back.
        settings += ", packer_l1_acc=True"
    return Constant(fidelity.upper(), f"ttnn.WormholeComputeKernelConfig(\n    {settings}\n)")


def target_of(op: Operation) -> tt.Target:
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    return tt.target_of(module)


def memory_config(place: tt.Place, target: tt.Target) -> Code:
    if (shards := place.shards) is None:
        return Code(TTNN_CONSTANTS[place.memory])
    shape = [shards.height * tt.TILE_SIZE, shards.width * tt.TILE_SIZE]
    if place.memory == tt.Memory.DRAM_WIDTH_SHARDED:
        banks = f"ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord({shards.columns - 1}, 0))])"
        spec = f"ttnn.ShardSpec(\n        {banks},\n        {shape}, ttnn.ShardOrientation.ROW_MAJOR,\n    )"
        kind = "ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.DRAM"
        return Constant("BANKS", f"ttnn.MemoryConfig(\n    {kind},\n    {spec},\n)")
    strategy = place.memory.split("_")[1].upper()
    cores = f"ttnn.CoreGrid(x={shards.columns}, y={shards.rows})"
    if shards.columns > target.grid[0]:
        cores = f"ttnn.num_cores_to_corerangeset({shards.columns}, ttnn.CoreCoord{target.grid}, row_wise=True)"
    settings = f"{shape}, {cores}, ttnn.ShardStrategy.{strategy}, use_height_and_width_as_shard_shape=True"
    return Constant("SHARDS", f"ttnn.create_sharded_memory_config(\n    {settings}\n)")


def result_config(op: tt.TtOp) -> Code:
    """The memory config of the op's result."""
    return memory_config(tt.spec_of(op.results[0]).place, target_of(op))


def optional_config(op: tt.TtOp) -> Code | None:
    """The op's `result_config`, or None if the call can do without it.

    By default some of ttnn's ops follow their operands and others use DRAM, so it is given unless all is in DRAM.
    """
    *given, wanted = (tt.spec_of(x).place for x in (*op.operands, op.results[0]) if tt.is_ttnn(x))
    is_plain = {*given, wanted} == {tt.IN_DRAM} and not isinstance(op, tt.WindowOp)
    return result_config(op) if not is_plain and (wanted.shards or wanted.memory in tt.INTERLEAVED) else None


def _ttnn_value(parameter: Parameter, value: Any) -> Any:
    """An argument as ttnn takes it, or None to leave it out."""
    if value is None:
        return None
    match parameter:
        case tt.Activation():
            return map_leaves(lambda word: Constant(word.split()[0].upper(), parameter.spelling(word)), value) or None
        case tt.Choice():
            return map_leaves(lambda word: Code(parameter.spellings[word]), value)
        case tt.Grid():
            return Constant("GRID", "ttnn.CoreGrid(x={}, y={})".format(*value))
    return value


def ttnn_call(op: tt.TtOp, name: Namer, changes: Mapping[str, Any] = {}) -> Code:
    """The declared arguments, with `changes` in place of some or after them. None leaves an argument out."""
    arguments = {key: _ttnn_value(op.parameters[key], value) for key, value in op.arguments.items()}
    arguments |= {key: Code(text) for key, text in op.fixed_arguments.items()}
    if op.takes_memory_config:
        arguments["memory_config"] = optional_config(op)
    if op.takes_compute_config:
        arguments |= {"fidelity": None, "fast_math": None, "compute_kernel_config": compute_config(op)}
    if op.takes_result_dtype:
        arguments["dtype"] = arguments.pop("result_dtype")
    arguments |= changes
    positional = {key for key, parameter in op.parameters.items() if not parameter.keyword}
    spelled = [(None if key in positional else key, value) for key, value in arguments.items() if value is not None]
    return python_call(f"ttnn.{op.ttnn}", spelled, name)


@singledispatch
def call(op: CallOp, name: Namer) -> str:
    """The expression that computes the op's results."""
    assert isinstance(op, tt.TtOp)
    return ttnn_call(op, name)
