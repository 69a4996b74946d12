"""A file of aten IR as a model to check: seeded arguments, and PyTorch's results for the same ops."""

from __future__ import annotations

import math
import traceback
from collections import Counter
from itertools import count
from typing import Any

import torch
from xdsl.dialects.builtin import LocationAttr, ModuleOp, NameLoc, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from ttc.capture.imported import Returned
from ttc.check.seeded import Ranges, seeded_value
from ttc.dialects import aten, tt
from ttc.dialects.aten.result_types import RULES
from ttc.dialects.module import FORWARD, functions, weight_name
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import TORCH_DTYPES, dtype_of, is_number, is_torch, shape_of, torch_type
from ttc.dialects.text import describe, place_in_opened_file
from ttc.emit import emit
from ttc.errors import TtcError, printable
from ttc.runtime.executable import load_source
from ttc.shipping.allowed import require_allowed
from ttc.shipping.snapshot import Snapshot

MAX_ITERATIONS = 10_000  # For each while_loop, summed over the times that it is entered.
MAX_ELEMENTS = 2**32  # For each tensor. No chip's DRAM holds such a tensor and anything made from it.

# Tried in this order, until PyTorch's results are finite. Arithmetic on an index or a sign can defeat the first.
_ATTEMPTS = (
    Ranges(),
    Ranges(positive_inputs=True),
    Ranges(largest_integer=1),
    Ranges(positive_inputs=True, largest_integer=1),
    Ranges(positive_inputs=True, largest_integer=0),
)


def _runnable_forward(module: ModuleOp) -> FuncOp:
    """The module's @forward, if it holds only aten ops that compute, on values that ttc can make up."""
    for op in module.walk():
        if type(op) in tt.STACK_OPS:
            raise TtcError(
                f"{describe(op)}: ttc check cannot run the stack on which a loop saves values for its gradient; "
                "check the IR of a run without gradients"
            )
        if op.dialect_name() == "tt":
            raise TtcError(
                f"{describe(op)}: ttc check compares aten ops with PyTorch, and this op is of the tt dialect. Check "
                'the IR from before the passes: program.ir("aten"), or the first file of --dump-ir'
            )
    if (forward := functions(module).get(FORWARD)) is None:
        raise TtcError(f"{describe(module)}: has no func.func @{FORWARD} to run; give the function that name")
    try:
        require_allowed(module)
    except TtcError as error:
        raise TtcError(f"{error}. ttc check holds an IR file to the rules of a saved program") from None
    returned = forward.body.block.last_op
    if not isinstance(returned, ReturnOp) or not returned.operands:
        raise TtcError(f"{describe(forward)}: returns nothing to compare; end it in a func.return of its results")
    return forward


def _require_seedable(forward: FuncOp) -> None:
    for value in forward.args:
        is_tensor = is_torch(value) and dtype_of(value) in TORCH_DTYPES and min(shape_of(value), default=0) >= 0
        if not is_tensor and not (is_number(value) and weight_name(value) is None):
            raise TtcError(
                f"{describe(forward)}: ttc cannot make up argument {value.index}, of type {printable(value.type)}; "
                "use a tensor of static shape, or for an input i1, i64 or f64"
            )
    for name, uses in Counter(filter(None, map(weight_name, forward.args))).items():
        if uses > 1:
            raise TtcError(f"{describe(forward)}: {uses} weights are called {name!r}; give each a name of its own")
    for op in forward.walk():
        for defined in forward.args if op is forward else op.results:
            if math.prod(shape_of(defined)) > MAX_ELEMENTS:
                raise TtcError(f"{describe(op)}: no chip can hold a {defined.type}; use smaller sizes")


def _locate_in_file(op: Operation) -> None:
    """Make reports name the op as the file has it, and at its line there. After an edit, its `loc(...)` is stale."""
    location: LocationAttr | None = place_in_opened_file(op)
    if location is None:
        return
    if module_name := Origin.of(op).module:
        location = NameLoc(StringAttr(module_name), location)
    op.location = NameLoc(StringAttr(op.name), location)


def _as_if_imported(original: ModuleOp) -> ModuleOp:
    """A copy in the form that the importer gives, in which a Python number arrives as a tensor of rank 0."""
    module = original.clone()
    forward = functions(module)[FORWARD]
    block = forward.body.block
    for number in list(filter(is_number, block.args)):
        tensor = block.insert_arg(torch_type((), dtype_of(number)), number.index)
        item = aten.ItemOp.call({"input": tensor}, [number.type])
        item.location = forward.location
        block.insert_op_before(item, next(iter(block.ops)))
        number.replace_all_uses_with(item.result)
        block.erase_arg(number)
    forward.update_function_type()
    for op in module.walk():
        _locate_in_file(op)
    return module


def _require_declared_types(op: Operation, results: list[torch.Tensor]) -> None:
    for value, tensor in zip(op.results, results, strict=True):
        dtype = getattr(torch, TORCH_DTYPES[dtype_of(value)])
        if value.uses and (tensor.shape, tensor.dtype) != (shape_of(value), dtype):
            found = f"a {tensor.dtype} tensor of shape {list(tensor.shape)}"
            raise TtcError(f"{describe(op)}: PyTorch gives {found}, not {value.type}; correct the result's type")


class _InPyTorch:
    """Runs @forward's aten ops in PyTorch. It stops endless loops, and checks the types that the verifier cannot."""

    def __init__(self, original: ModuleOp) -> None:
        module = original.clone()
        self._probed: list[Operation] = []
        for op in list(module.walk()):
            if isinstance(op, aten.AtenOp) and op.overload not in RULES:
                self._probed.append(op)
            elif isinstance(op, aten.WhileOp):  # A check that always holds gives the probe a place in each iteration.
                tick = aten.CheckOp.call({"condition": True, "message": ""}, ())
                tick.location = op.location
                op.body.insert_op_before(tick, next(iter(op.body.ops)))
                self._probed.append(tick)
        self._source = emit(module, {op: number for number, op in enumerate(self._probed)})
        self._program = load_source(self._source, ttnn=None)
        self._program["probe"] = self._probe
        self._iterations = Counter[Operation]()

    def _probe(self, number: int, results: list[Any], operands: list[Any]) -> list[Any]:
        op = self._probed[number]
        if isinstance(op, aten.AtenOp):
            _require_declared_types(op, results)
            return results
        self._iterations[op] += 1
        if self._iterations[op] > MAX_ITERATIONS:
            loop = op.parent_op() or op
            raise TtcError(
                f"{describe(loop)}: has not ended after {MAX_ITERATIONS} iterations; add a bound to its test"
            )
        return results

    def __call__(self, *arguments: Any) -> list[Any]:
        self._iterations.clear()
        try:
            return list(self._program["forward"](None, [], *arguments))
        except TtcError:
            raise
        except Exception as error:
            steps = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in steps if frame.f_globals is self._program]
            origin = self._source.origins.get(lines[0], f"@{FORWARD}")
            reason = printable(str(error).partition("\n")[0])
            raise TtcError(f"{origin}: PyTorch cannot run it on seeded values: {reason}") from None


class IrFile:
    """The module with seeded values for its arguments. Calling it with the inputs runs its ops in PyTorch."""

    def __init__(self, module: ModuleOp) -> None:
        self._forward = _runnable_forward(module)
        _require_seedable(self._forward)
        imported = _as_if_imported(module)
        self._in_pytorch = _InPyTorch(imported)
        self.snapshot = self._snapshot(imported, self._seed())

    @torch.no_grad()
    def _seed(self) -> list[torch.Tensor]:
        """The first arguments that give finite results, or else the first that PyTorch can run."""
        first_runnable: list[torch.Tensor] | None = None
        errors: list[TtcError] = []
        for ranges in _ATTEMPTS:
            generator = torch.Generator().manual_seed(0)
            arguments = [seeded_value(argument, ranges, generator) for argument in self._forward.args]
            try:
                with torch.random.fork_rng(devices=()):
                    results = self._in_pytorch(*arguments)
            except TtcError as error:
                errors.append(error)
                continue
            if all(x.isfinite().all() for x in results if torch.is_tensor(x)):
                return arguments
            if first_runnable is None:
                first_runnable = arguments
        if first_runnable is None:
            raise errors[0]
        return first_runnable

    def _snapshot(self, module: ModuleOp, values: list[torch.Tensor]) -> Snapshot:
        names = list(map(weight_name, self._forward.args))
        weights = {name: x for name, x in zip(names, values, strict=True) if name is not None}
        inputs = [x for name, x in zip(names, values, strict=True) if name is None]
        # A snapshot numbers the weights first, and then the inputs.
        weight_positions, input_positions = count(0), count(len(weights))
        outputs = [Returned(index) for index in range(len(self._forward.function_type.outputs))]
        return Snapshot(
            module=module,
            tensors=weights,
            inputs=inputs,
            arguments=[next(input_positions if name is None else weight_positions) for name in names],
            outputs=outputs,
            updated=[],
            input_tree=["tuple", [], [None] * len(inputs)],
            output_tree=["list", [], [None] * len(outputs)],
        ).with_host_inputs()

    def __call__(self, *inputs: Any) -> list[Any]:
        values = [*self.snapshot.tensors.values(), *inputs]
        return self._in_pytorch(*(values[position] for position in self.snapshot.arguments))
