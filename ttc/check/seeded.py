"""Makes up values for the arguments of an IR file, from the way in which its ops use each one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from xdsl.ir import Operation, SSAValue

from ttc.dialects import aten
from ttc.dialects.call import CallOp
from ttc.dialects.control import ControlOp, WhileOp, YieldOp
from ttc.dialects.literal import leaves
from ttc.dialects.module import weight_name
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_float, rank_of, shape_of

_LOOP_COUNT = 3  # The value of an integer that bounds a loop.
_LARGEST_INTEGER = 8  # For an integer that is not used as an index.
_POSITIVE_DOMAIN = ("sqrt", "rsqrt", "log", "log2", "log10", "reciprocal", "lgamma")
_MAX_POOL_GRADIENTS = (
    *("aten.max_pool2d_with_indices_backward", "aten.max_pool3d_with_indices_backward"),
    *("aten.adaptive_max_pool2d_backward", "aten.adaptive_max_pool3d_backward"),
)
_SCALING = ("mul", "div", "layer_norm", "rms_norm", "group_norm")


class Ranges(NamedTuple):
    """Further limits on the values, for a module that PyTorch cannot run without them."""

    positive_inputs: bool = False  # Whether every float input is positive.
    largest_integer: int = 2**31 - 1


class _Use(NamedTuple):
    """A use of `value` as this argument of an op, or as an element of that argument."""

    op: CallOp
    parameter: str
    value: SSAValue

    @property
    def function(self) -> str:
        """The op's name without dialect and overload, as in `add`."""
        return self.op.name.split(".")[1]


def _across_region_edge(op: Operation, operand_index: int) -> list[SSAValue]:
    """What an operand of a loop or of a yield becomes: arguments of regions, and results."""
    control = op.parent_op() if isinstance(op, YieldOp) else op
    assert isinstance(control, ControlOp)
    for channel in control.channels():
        if (op, operand_index) in channel.feeds:
            return channel.receivers
    if op is control and control.name in ("aten.scan", "aten.map"):  # A sequence, whose rows the body takes.
        return [control.blocks[0].args[operand_index]]
    return []


def _uses(argument: SSAValue, passes_through: Callable[[_Use], bool]) -> list[_Use]:
    """The uses of an argument and of what is made from it, through loops and through the ops that pass it on."""
    found, pending, seen = [], [argument], {argument}
    while pending:
        value = pending.pop()
        for use in value.uses:
            op, following = use.operation, []
            if not isinstance(op, CallOp):
                continue
            if isinstance(op, ControlOp | YieldOp):
                following += _across_region_edge(op, use.index)
            for parameter, given in op.arguments.items():
                if any(leaf is value for leaf in leaves(given)):
                    found.append(_Use(op, parameter, value))
                    if passes_through(found[-1]):
                        following += op.results
            pending += (x for x in following if x not in seen)
            seen.update(following)
    return found


def _keeps_values(use: _Use) -> bool:
    """Whether the op only rearranges or casts the value, or adds a number such as an epsilon to it."""
    if not isinstance(use.op, aten.AtenOp) or len(use.op.operands) != 1:
        return False
    return "view" in use.op.tags or use.function in ("_to_copy", "clone", "repeat", "add")


def _gives_integers(use: _Use) -> bool:
    """Whether the op computes integers or booleans from the value, other than by using it as an index."""
    if isinstance(use.op, ControlOp) or any(_index_limits(use)):
        return False
    return not any(is_float(dtype_of(result)) for result in use.op.results)


def _index_limits(use: _Use) -> Iterator[int]:
    """If the use is as an index, the size of the dimension that it indexes."""
    arguments = use.op.arguments
    if not isinstance(use.op, aten.AtenOp) or not isinstance(indexed := next(iter(arguments.values())), SSAValue):
        return
    shape = shape_of(indexed)
    if use.parameter == "indices" and use.function == "embedding":
        yield shape[0]
    elif use.parameter == "indices" and isinstance(arguments["indices"], tuple):
        yield from (size for size, index in zip(shape, arguments["indices"], strict=False) if index is use.value)
    elif use.parameter in ("index", "start") and isinstance(arguments.get("dim"), int):
        yield shape[arguments["dim"]] if shape else 1
    elif use.parameter == "target" and use.function.startswith("nll_loss"):
        yield shape[1] if len(shape) > 1 else shape[0]


def _ends_a_loop(use: _Use) -> bool:
    loop = use.op.parent_op()
    return isinstance(use.op, YieldOp) and isinstance(loop, WhileOp) and use.op.parent is loop.test


def _is_loop_carry(use: _Use) -> bool:
    return isinstance(use.op, WhileOp)


def _mask(shape: tuple[int, ...], generator: torch.Generator) -> torch.Tensor:
    """Mostly true, and true at the start of each row, so that attention hides no row entirely."""
    mask = torch.rand(shape, generator=generator) < 0.75
    if not shape:
        return torch.tensor(True)
    mask[..., :1] = True
    return mask


def _positions_of_maxima(backward: CallOp, generator: torch.Generator) -> torch.Tensor:
    """The indices for a max pool's gradient. Each must lie in its own window, so they come from pooling noise."""
    _, image, *window, indices = backward.arguments.values()
    noise = torch.randn(shape_of(image), generator=generator)
    pool = getattr(torch.ops.aten, backward.name.removeprefix("aten.").removesuffix("_backward"))
    if not window:  # An adaptive pool takes the spatial size of its result.
        window = [shape_of(indices)[-3:] if "3d" in backward.name else shape_of(indices)[-2:]]
    positions: torch.Tensor = pool(noise, *window)[1]
    return positions


def _integers(argument: SSAValue, ranges: Ranges, generator: torch.Generator) -> torch.Tensor:
    shape, uses = shape_of(argument), _uses(argument, _gives_integers)
    for use in _uses(argument, _keeps_values):
        is_for_max_pool = use.parameter == "indices" and use.op.name in _MAX_POOL_GRADIENTS
        if is_for_max_pool and math.prod(shape_of(use.value)) == math.prod(shape):
            return _positions_of_maxima(use.op, generator).reshape(shape)
    limits = [limit for use in uses for limit in _index_limits(use)]
    if math.prod(shape) == 1 and any(map(_ends_a_loop, uses)):
        is_counter = any(use.value is argument and _is_loop_carry(use) for use in uses)
        # A counter starts below any bound, and a countdown still has a step to make.
        count = 1 if is_counter else _LOOP_COUNT
        return torch.full(shape, min(count, ranges.largest_integer, *(limit - 1 for limit in limits)))
    if limits:  # Indices differ where they can, since the order of writes to one place is not defined.
        limit = max(1, min(*limits, ranges.largest_integer + 1, torch.iinfo(_torch_dtype(argument)).max))
        count = math.prod(shape)
        return (torch.randperm(max(limit, count), generator=generator)[:count] % limit).reshape(shape)
    casts = [use for use in _uses(argument, _keeps_values) if use.function == "_to_copy"]
    if len(shape) > 1 and any(dtype_of(use.op.result) not in ("i32", "i64") for use in casts):
        return _mask(shape, generator).long().clamp_max(ranges.largest_integer)  # As an attention mask is used.
    largest = min(_LARGEST_INTEGER, ranges.largest_integer)
    smallest = 1 if largest > 1 else 0  # It may be a divisor.
    return torch.randint(smallest, largest + 1, shape, generator=generator)


def _must_be_positive(use: _Use) -> bool:
    return use.parameter == "running_var" or use.function in _POSITIVE_DOMAIN


def _is_scale(use: _Use) -> bool:
    return use.parameter != "bias" and (use.function in _SCALING or use.parameter == "weight")


def _fan_in(weight: SSAValue, uses: list[_Use]) -> int:
    """How many of the weight's elements are summed into one element of a result."""
    for use in uses:
        shape = shape_of(use.value)
        if use.function == "embedding":
            return 1
        if use.function in ("mm", "bmm", "addmm", "matmul") and use.parameter in ("mat2", "other") and len(shape) > 1:
            return shape[-2]
    return math.prod(shape_of(weight)[1:])


def _floats(argument: SSAValue, ranges: Ranges, generator: torch.Generator) -> torch.Tensor:
    """Weights are scaled so that each layer keeps its input's magnitude, and a deep model stays finite."""
    shape, uses = shape_of(argument), _uses(argument, _keeps_values)
    is_weight = weight_name(argument) is not None
    if any(map(_must_be_positive, uses)) or (ranges.positive_inputs and not is_weight):
        return 0.5 + torch.rand(shape, generator=generator)
    dtype = torch.complex64 if _torch_dtype(argument).is_complex else torch.float32
    noise = torch.randn(shape, generator=generator, dtype=dtype)
    if not is_weight:
        return noise
    if rank_of(argument) > 1:
        return noise / math.sqrt(max(1, _fan_in(argument, uses)))
    return 1 + 0.1 * noise if any(map(_is_scale, uses)) else 0.1 * noise


def _torch_dtype(value: SSAValue) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, TORCH_DTYPES[dtype_of(value)])
    return dtype


def seeded_value(argument: SSAValue, ranges: Ranges, generator: torch.Generator) -> torch.Tensor:
    """A tensor of the argument's type. For a Python number, it has rank 0."""
    dtype = _torch_dtype(argument)
    if dtype == torch.bool:
        tensor = _mask(shape_of(argument), generator)
    elif dtype.is_floating_point or dtype.is_complex:
        tensor = _floats(argument, ranges, generator)
    else:
        tensor = _integers(argument, ranges, generator)
    return tensor.to(dtype)
