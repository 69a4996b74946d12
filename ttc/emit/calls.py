"""The Python for one op."""

from __future__ import annotations

import json
import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from functools import singledispatch
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten, tt
from ttc.dialects.aten.numbers import FUNCTIONS
from ttc.dialects.call import CallOp, Parameter
from ttc.dialects.literal import Symbol, map_leaves
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_float, is_number, shape_of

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


def _call(function: str, arguments: Iterable[tuple[str | None, Any]], name: Namer) -> Code:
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


def _memory_config(op: tt.TtOp) -> Code | None:
    """The op's `memory_config`, or None to leave it out.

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
            return map_leaves(lambda word: Constant(word.upper(), parameter.spellings[word]), value) or None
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
        arguments["memory_config"] = _memory_config(op)
    if op.takes_compute_config:
        arguments |= {"fidelity": None, "fast_math": None, "compute_kernel_config": compute_config(op)}
    if op.takes_result_dtype:
        arguments["dtype"] = arguments.pop("result_dtype")
    arguments |= changes
    positional = {key for key, parameter in op.parameters.items() if not parameter.keyword}
    spelled = [(None if key in positional else key, value) for key, value in arguments.items() if value is not None]
    return _call(f"ttnn.{op.ttnn}", spelled, name)


@singledispatch
def call(op: CallOp, name: Namer) -> str:
    """The expression that computes the op's results."""
    assert isinstance(op, tt.TtOp)
    return ttnn_call(op, name)


def _without_default_dtype(op: aten.AtenOp, name: Namer) -> list[tuple[str | None, Any]]:
    """The op's arguments. One that makes floats of none would follow PyTorch's default dtype, which may change."""
    arguments = list(op.spelled_arguments())
    tensors = [x for x in op.operands if not is_number(x)]
    makes_floats = len(op.results) == 1 and is_float(dtype_of(op.result))
    if not makes_floats or any(is_float(dtype_of(x)) or dtype_of(x).startswith("complex") for x in tensors):
        return arguments
    dtype = Code(f"torch.{TORCH_DTYPES[dtype_of(op.result)]}")
    if "dtype" in op.parameters:
        return arguments if op.argument("dtype") else [*arguments, ("dtype", dtype)]
    return [(key, Code(f"{name(x)}.to({dtype})") if x in tensors else x) for key, x in arguments]


@call.register
def _aten(op: aten.AtenOp, name: Namer) -> str:
    # A download is contiguous whatever eager's tensor was, and `view` could then fail further on.
    overload = "aten.reshape" if op.name == "aten.view" else op.name
    if overload.count(".") != 2:
        overload += ".default"
    return _call(f"torch.ops.{overload}", _without_default_dtype(op, name), name)


@call.register
def _helper(op: aten.ModerateOp | aten.RoundFactorOp, name: Namer) -> str:
    return _call(op.name.removeprefix("aten."), op.spelled_arguments(), name)


@call.register
def _opaque(op: aten.OpaqueOp, name: Namer) -> str:
    text = _call(f"torch.ops.{op.target}", [*((None, value) for value in op.args), *op.kwargs], name)
    return f"tensors_in({text})" if op.results else text


def _tensor_to_upload(op: tt.FromTorchOp, name: Namer) -> str:
    """The op's input as a torch tensor of the shape that ttnn needs. The chips' shares are stacked along dim 0."""
    source, dtype = name(op.input), dtype_of(op.input)
    if is_number(op.input):
        dtype = "f32" if is_float(op.dtype) else "i64"
        source = f"torch.tensor({source}, dtype=torch.{TORCH_DTYPES[dtype]})"
    if dtype == "i64":
        source = f"to_int32({source})"
    if op.saturate:
        source = f"to_bfloat16({source})"
    shape = list(op.shape)
    if op.parts:
        outer, units = op.parts
        chips = target_of(op).chips
        shape[0] *= chips
        if (outer, units) != (1, chips):
            return f"to_shares({source}, {outer}, {units}, {chips}).reshape({shape})"
    return source if list(shape_of(op.input)) == shape else f"{source}.reshape({shape})"


@call.register
def _from_torch(op: tt.FromTorchOp, name: Namer) -> str:
    arguments = [
        _tensor_to_upload(op, name),
        f"dtype={TTNN_CONSTANTS[op.dtype]}",
        f"layout={TTNN_CONSTANTS[op.layout]}",
    ]
    if op.parts:
        arguments.append("mesh_mapper=ttnn.ShardTensorToMesh(device, 0)")
    if op.memory != tt.Memory.HOST:
        arguments.append("device=device")
    if op.memory == tt.Memory.L1:
        arguments.append(f"memory_config={TTNN_CONSTANTS[op.memory]}")
    return f"ttnn.from_torch({', '.join(arguments)})"


@call.register
def _to_torch(op: tt.ToTorchOp, name: Namer) -> str:
    source, chips = name(op.input), target_of(op).chips
    if op.parts:
        outer, units = op.parts
        text = f"ttnn.to_torch({source}, mesh_composer=ttnn.ConcatMeshToTensor(device, 0))"
        if (outer, units) != (1, chips):
            text = f"from_shares({text}, {outer}, {units}, {chips})"
    elif chips > 1:  # Every chip has the same tensor.
        text = f"ttnn.to_torch(ttnn.get_device_tensors({source})[0])"
    else:
        text = f"ttnn.to_torch({source})"
    if shape_of(op.input) != op.shape or op.parts:
        text += f".reshape({list(op.shape)})"
    if dtype_of(op.input) != op.dtype:
        text += f".to(torch.{TORCH_DTYPES[op.dtype]})"
    return text


@call.register
def _split_complex(op: tt.SplitComplexOp, name: Namer) -> str:
    return f"torch.view_as_real({name(op.input)}.resolve_conj()).unbind(-1)"


@call.register
def _join_complex(op: tt.JoinComplexOp, name: Namer) -> str:
    return _call("torch.complex", op.spelled_arguments(), name)


@call.register
def _check_indices(op: tt.CheckIndicesOp, name: Namer) -> str:
    return _call("check_indices", op.spelled_arguments(), name)


@call.register
def _number(op: aten.NumberOp, name: Namer) -> str:
    return FUNCTIONS[op.function].format(*(expression(arg, name) for arg in op.args))


@call.register
def _item(op: aten.ItemOp, name: Namer) -> str:
    return f"{name(op.input)}.item()"


@call.register
def _seed(op: aten.SeedOp, name: Namer) -> str:
    return "torch.randint(1, 2**31, ()).item()"  # For ttnn, zero means no seed.


@call.register
def _check(op: aten.CheckOp, name: Namer) -> str:
    return _call("require", op.spelled_arguments(), name)


@call.register
def _stack(op: tt.NewStackOp | tt.PushOp | tt.PopOp, name: Namer) -> str:
    """A stack is `()` or the pair `(rest, top)`. So each of these is a tuple of its operands, which a pop unpacks."""
    return f"({', '.join(map(name, op.operands))})"


@call.register
def _has_items(op: tt.HasItemsOp, name: Namer) -> str:
    return f"torch.tensor(bool({name(op.stack)}))"


@call.register
def _narrow(op: tt.NarrowOp, name: Namer) -> str:
    return _call("narrow", op.spelled_arguments(), name)


@call.register
def _deallocate(op: tt.DeallocateOp, name: Namer) -> str:
    return f"del {name(op.input)}"


@call.register
def _to_memory(op: tt.ToMemoryOp, name: Namer) -> str:
    if op.memory == tt.Memory.HOST:
        return f"ttnn.from_device({name(op.input)})"
    if tt.spec_of(op.input).memory == tt.Memory.HOST:
        return f"ttnn.to_device({name(op.input)}, device, memory_config={TTNN_CONSTANTS[op.memory]})"
    return ttnn_call(op, name, {"memory": result_config(op)})


@call.register
def _between_chips(op: tt.MeshOp, name: Namer) -> str:
    return ttnn_call(op, name, {"chips": None})


@call.register
def _reshape(op: tt.ReshapeOp, name: Namer) -> str:
    return ttnn_call(op, name, {"memory_config": None if op.is_view else _memory_config(op)})


@call.register
def _arithmetic(op: tt.ArithmeticOp, name: Namer) -> str:
    in_place = {"output_tensor": op.argument(op.overwrites), "dtype": None} if op.overwrites else {}
    return ttnn_call(op, name, {"overwrites": None} | in_place)


@call.register
def _extend_rows(op: tt.ExtendRowsOp, name: Namer) -> str:
    result = tt.spec_of(op.result)
    return f"ttnn.reshape({name(op.input)}, ttnn.Shape({list(result.shape)}), ttnn.Shape({list(result.padded_shape)}))"


@call.register
def _activation_gradient(op: tt.ActivationGradientOp, name: Namer) -> str:
    return f"{ttnn_call(op, name)}[0]"  # ttnn returns a list of gradients.


@call.register
def _softmax_gradient(op: tt.SoftmaxGradientOp, name: Namer) -> str:
    return ttnn_call(op, name, {"dim": len(shape_of(op.result)) - 1})


@call.register
def _pad(op: tt.PadOp, name: Namer) -> str:
    arguments = [(None, op.input), (None, Code(list(op.full_padding))), (None, 0)]
    placed = [("memory_config", place)] if (place := _memory_config(op)) else []
    return _call("ttnn.pad", [*arguments, *placed], name)


@call.register
def _update(op: tt.UpdateOp, name: Namer) -> str:
    cache = op.cache if op.in_place else Code(f"ttnn.clone({name(op.cache)})")
    return ttnn_call(op, name, {"cache": cache, "in_place": None})


@call.register
def _ternary(op: tt.TernaryOp, name: Namer) -> str:
    in_place = {"output_tensor": op.operands[0], "memory_config": None} if op.in_place else {}
    return ttnn_call(op, name, {"in_place": None} | in_place)


@call.register
def _adamw(op: tt.AdamWOp, name: Namer) -> str:
    outputs = {"exp_avg_out": op.exp_avg, "exp_avg_sq_out": op.exp_avg_sq} if op.in_place else {}
    return f"{ttnn_call(op, name, {'in_place': None} | outputs)}[:3]"  # The fourth result is AMSGrad's.


@call.register
def _slice_tiles(op: tt.SliceTilesOp, name: Namer) -> str:
    """ttnn takes the length as one of `num_devices` equal parts, and its kernel never reads the ends."""
    parts = shape_of(op.input)[2] // tt.TILE_SIZE
    bounds = Code(f"{name(op.starts)}, {name(op.starts)}")
    return ttnn_call(op, name, {"starts": bounds, "slice_dim": 2, "num_devices": parts})


@call.register
def _start_writes(op: tt.StartWritesOp, name: Namer) -> str:
    return "start_writes()"


@call.register
def _visible_prefix(op: tt.VisiblePrefixOp, name: Namer) -> str:
    return _call("visible_prefix", op.spelled_arguments(), name)
