"""The Python for one function: one line for each op, and `while`, `for` and `if` for its regions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ttc.dialects import aten, control, tt
from ttc.dialects.call import CallOp
from ttc.dialects.control import block_of, terminator
from ttc.dialects.module import FORWARD, is_resident, weight_name
from ttc.dialects.origin import Origin
from ttc.dialects.tensors import is_number, is_torch, shape_of
from ttc.dialects.text import describe
from ttc.emit.calls import Constant, call, expression
from ttc.errors import TtcError

MAX_NESTING = 20  # Python takes no more loops inside each other.

Line = tuple[str, Operation | None]  # A line of Python, and the op that it comes from.


def _viewed_outside(value: SSAValue, block: Block) -> SSAValue | None:
    """The value from outside the block whose buffer `value` surely has, if there is one."""
    while block_of(value) is block:
        if not (isinstance(value.owner, tt.TtOp) and value.owner.is_view):
            return None
        value = value.owner.operands[0]
    return value


class Names:
    """Python names for one function's values. A numbered suffix keeps each clear of every other name."""

    def __init__(self, constants: dict[Constant, str]) -> None:
        self._constants = constants  # Shared by all the program's functions.
        self._names: dict[SSAValue, str] = {}
        self._counts: Counter[str] = Counter()

    def __call__(self, value: SSAValue | Constant) -> str:
        if not isinstance(value, Constant):
            return self._names[value]
        if value not in self._constants:
            count = sum(other.stem == value.stem for other in self._constants)
            self._constants[value] = f"{value.stem}_{count}" if count else value.stem
        return self._constants[value]

    def bind(self, value: SSAValue, text: str) -> None:
        self._names[value] = text

    def define(self, hint: str, *values: SSAValue) -> str:
        """One new name, for all of `values`."""
        stem = re.sub(r"^(?=\d)|\W", "_", hint, flags=re.ASCII)
        name = f"{stem}_{self._counts[stem]}"
        self._counts[stem] += 1
        self._names.update(dict.fromkeys(values, name))
        return name


class FunctionWriter:
    """Writes one function into `lines`. `emit` says what `probes` are."""

    def __init__(self, function: FuncOp, constants: dict[Constant, str], probes: Mapping[Operation, int]) -> None:
        self.names, self._probes = Names(constants), probes
        self.lines: list[Line] = [(f"def {function.sym_name.data}({', '.join(self._parameters(function))}):", None)]
        self._depth, self._last_comment = 1, ""
        self._block(function.body.block)
        if not isinstance(returned := function.body.block.last_op, ReturnOp):
            raise TtcError(f"{describe(function)}: must end in func.return")
        # The caller may change an output, so it gets a copy of one that is kept between calls.
        results = (self._copy(x) if is_resident(x) else self.names(x) for x in returned.operands)
        self._write(f"return [{', '.join(results)}]", None)

    def _parameters(self, function: FuncOp) -> Iterator[str]:
        is_forward = function.sym_name.data == FORWARD
        yield "device"
        yield "resident" if is_forward else "weights"
        residents = 0
        for argument in function.args:
            if is_resident(argument):
                self.names.bind(argument, f"resident[{residents}]")
                residents += 1
            elif not is_forward and (weight := weight_name(argument)) is not None:
                self.names.bind(argument, f"weights[{expression(weight, self.names)}]")
            else:
                yield self.names.define("input", argument)

    def _write(self, text: str, op: Operation | None) -> None:
        self.lines.append(("    " * self._depth + text, op))

    @contextmanager
    def _indented(self, header: str, op: Operation) -> Iterator[None]:
        if self._depth > MAX_NESTING:
            raise TtcError(f"{describe(op)}: loops and branches can be nested at most {MAX_NESTING} deep")
        self._write(header, op)
        self._depth += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self._write("pass", None)
        self._depth -= 1

    def _copy(self, value: SSAValue) -> str:
        return self.names(value) + (".clone()" if is_torch(value) else "")

    def _assign(self, targets: Sequence[str], values: Sequence[SSAValue], op: Operation) -> None:
        pairs = [(target, self._copy(value)) for target, value in zip(targets, values, strict=True)]
        changes = {target: text for target, text in pairs if target != text}
        if changes:
            self._write(f"{', '.join(changes)} = {', '.join(changes.values())}", op)

    def _assign_yielded(self, block: Block, targets: Sequence[str]) -> None:
        """Assign what the block yields to `targets`, and delete its own names, which would keep the tensors alive."""
        yielder = terminator(block)
        self._assign(targets, yielder.operands[: len(targets)], yielder)
        local = [x for x in yielder.operands if tt.is_ttnn(x) and x.owner is not block and block_of(x) is block]
        if local:
            self._write(f"del {', '.join(dict.fromkeys(map(self.names, local)))}", yielder)

    def _comment(self, op: Operation) -> None:
        """Name the op's module and source line, unless the last comment did."""
        origin = Origin.of(op)
        place = f"{origin.module} {origin.file.rpartition('/')[2]}:{origin.line}".strip()
        if origin.file and place != self._last_comment and not isinstance(op, tt.DeallocateOp):
            self._write(f"# {place.encode('unicode_escape').decode()}", None)
            self._last_comment = place

    def _block(self, block: Block) -> None:
        for op in list(block.ops)[:-1]:
            self._comment(op)
            match op:
                case control.CondOp():
                    self._branch(op)
                case control.WhileOp():
                    self._while(op)
                case control.RowLoopOp():
                    self._for(op)
                case tt.TraceOp():
                    self._trace(op)
                case CallOp():
                    self._call(op)
                case _:
                    raise TtcError(f"{describe(op)}: only aten and tt ops can be emitted as Python")

    def _call(self, op: CallOp) -> None:
        text = call(op, self.names)
        hint = op.name.split(".")[1].lstrip("_")
        targets = ", ".join(self.names.define(hint, result) for result in op.results)
        if not targets:
            self._write(text, op)
        elif isinstance(op, aten.AtenOp) and "Tensor[]" in op.result_kinds:
            self._write(f"[{targets}] = {text}", op)
        else:
            self._write(f"{targets} = {text}", op)
        if op in self._probes:
            operands = expression(list(op.operands), self.names)
            self._write(f"[{targets}] = probe({self._probes[op]}, [{targets}], {operands})", op)

    def _branch(self, op: control.CondOp) -> None:
        results = [self.names.define("chosen", result) for result in op.results]
        for header, block in zip((f"if {self.names(op.predicate)}:", "else:"), op.blocks, strict=True):
            with self._indented(header, op):
                self._block(block)
                self._assign_yielded(block, results)

    def _trace(self, op: tt.TraceOp) -> None:
        (body,) = op.blocks
        name = self.names.define("trace")
        # A replay copies its inputs and its results. What it overwrites must stay where it is, as the weights do.
        written = [_viewed_outside(x.result, body) for x in body.ops if isinstance(x, tt.UpdateOp) and x.in_place]
        pinned = list(dict.fromkeys(self.names(x) for x in written if x))
        given = [x for inner in body.ops for x in inner.operands if block_of(x) is not body and not is_resident(x)]
        flags = list(dict.fromkeys(map(self.names, filter(is_number, given))))
        inputs = [x for x in dict.fromkeys(map(self.names, given)) if x not in (*pinned, *flags)]
        yielded = dict(zip(op.results, terminator(body).operands, strict=True))
        views = {
            result: base for result, x in yielded.items() if (base := _viewed_outside(x, body)) and base in written
        }
        copied = {result: x for result, x in yielded.items() if result not in views}
        with self._indented(f"def {name}({', '.join((*inputs, *flags))}):", op):
            self._block(body)
            self._write(f"return [{', '.join(map(self.names, copied.values()))}]", None)
        results = ", ".join(self.names.define("traced", result) for result in copied)
        staying = f"[*resident, {', '.join(pinned)}]" if pinned else "resident"
        arguments = (name, staying, *inputs, *(f"{flag}={flag}" for flag in flags))
        self._write(f"[{results}] = replay({', '.join(arguments)})", op)
        for result, base in views.items():
            view = f"ttnn.reshape({self.names(base)}, {list(shape_of(result))})"
            self._write(f"{self.names.define('traced', result)} = {view}", op)

    def _initialize_carries(self, loop: control.LoopOp) -> list[str]:
        carries = [self.names.define("carry", *channel.receivers) for channel in loop.channels()]
        self._assign(carries, loop.carries, loop)
        return carries

    def _while(self, loop: control.WhileOp) -> None:
        carries = self._initialize_carries(loop)
        with self._indented("while True:", loop):
            self._block(loop.test)
            self._write(f"if not {self.names(terminator(loop.test).operands[0])}:", loop)
            self._write("    break", None)
            self._block(loop.body)
            self._assign_yielded(loop.body, carries)

    def _for(self, loop: control.RowLoopOp) -> None:
        carries = self._initialize_carries(loop)
        stacked = {self.names.define("stacked", result): result for result in loop.results[len(carries) :]}
        for name in stacked:
            self._write(f"{name} = []", loop)
        step = self.names.define("step")
        with self._indented(f"for {step} in range({loop.length}):", loop):
            for row, sequence in zip(loop.body.args[len(carries) :], loop.sequences, strict=True):
                source = self.names(sequence)
                taken = f"{source}[{step}]" if is_torch(row) else f"take_row({source}, {step})"
                self._write(f"{self.names.define('row', row)} = {taken}", loop)
            self._block(loop.body)
            for name, made in zip(stacked, terminator(loop.body).operands[len(carries) :], strict=True):
                self._write(f"{name}.append({self.names(made)})", loop)
            self._assign_yielded(loop.body, carries)
        for name, result in stacked.items():
            self._write(f"{name} = {'torch.stack' if is_torch(result) else 'stack_rows'}({name})", loop)
