"""The base classes of the loops and branches, which the aten and tt dialects share.

    %n, %y = aten.while_loop([%zero, %x]) : i64, tensor<3xf32> test {
    ^bb0(%i: i64, %h: tensor<3xf32>):
      ...
      aten.yield([%again])
    } body {
    ^bb0(%i: i64, %h: tensor<3xf32>):
      ...
      aten.yield([%next_i, %next_h])
    }

A region is one block, which may use the values around it. Its arguments are the values that change from one iteration
to the next: the carries, which are scf's `iter_args`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from ttc.dialects.call import CallOp, Parameter, require
from ttc.dialects.tensors import dtype_of, is_number, is_torch, shape_of, verify_host_value

Feed = tuple[Operation, int]  # An op, and the index of one of its operands.


class Channel(NamedTuple):
    """One carry of a loop or one result of a branch, followed across the boundaries of the regions.

    All its parts have one type, so a pass that changes the type must change them together.
    """

    feeds: list[Feed]  # The operands that supply the value: the loop's own, and those of the terminators.
    receivers: list[SSAValue]  # The block arguments that it becomes, and then the op's result.


class YieldOp(CallOp):
    """The terminator of a loop's or a branch's region."""

    traits = traits_def(IsTerminator())

    values = Parameter("Value[]")

    def verify_(self) -> None:
        super().verify_()
        parent = self.parent_op()
        require(isinstance(parent, ControlOp) and parent.terminator is type(self), "must end a region of its dialect")
        require(not self.results, "has no results")


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def block_of(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def is_in_region(op: Operation) -> bool:
    """Whether the op is inside a loop or a branch, and so may not run at all."""
    return isinstance(op.parent_op(), ControlOp)


def _types(values: Iterable[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


def _require_types(what: str, values: Iterable[SSAValue], expected: Sequence[Attribute]) -> None:
    found, wanted = ", ".join(map(str, _types(values))), ", ".join(map(str, expected))
    require(found == wanted, f"{what} must be ({wanted}), not ({found})")


def _require_predicate(values: Sequence[SSAValue]) -> None:
    on_host = len(values) == 1 and (is_torch(values[0]) or is_number(values[0]))
    one_boolean = on_host and dtype_of(values[0]) == "i1" and set(shape_of(values[0])) <= {1}
    found = ", ".join(map(str, _types(values)))
    require(one_boolean, f"the predicate must be one boolean on the host, not ({found})")


class ControlOp(CallOp):
    """An op with one single-block region for each of `region_names`."""

    terminator: ClassVar[type[YieldOp]]

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    def yielding(self, values: Sequence[SSAValue]) -> YieldOp:
        """A new terminator for one of this op's regions."""
        op = self.terminator.call({"values": tuple(values)}, ())
        op.location = self.location
        return op

    def channels(self) -> Iterator[Channel]:
        raise NotImplementedError

    def verify_value(self, value: SSAValue) -> None:
        """Check the type of a value that enters or leaves a region."""
        if value.type.name != "tt.stack":
            verify_host_value(value)

    def verify_(self) -> None:
        super().verify_()
        for name, region in zip(self.region_names, self.regions, strict=True):
            well_formed = len(region.blocks) == 1 and isinstance(region.block.last_op, self.terminator)
            require(well_formed, f"'{name}' must be one block that ends in {self.terminator.name}")
            for value in (*region.block.args, *terminator(region.block).operands):
                self.verify_value(value)
        for value in (*self.operands, *self.results):
            self.verify_value(value)

    def print(self, printer: Printer) -> None:
        super().print(printer)
        for name, region in zip(self.region_names, self.regions, strict=True):
            printer.print_string(f" {name} ")
            printer.print_region(region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        for name in cls.region_names:
            parser.parse_keyword(name)
            op.add_region(parser.parse_region())
        return op


class CondOp(ControlOp):
    """Runs `then` or `else`, and gives what that region yields, like `scf.if`."""

    region_names = ("then", "else")

    predicate = Parameter("Value")

    def channels(self) -> Iterator[Channel]:
        for index, result in enumerate(self.results):
            yield Channel([(terminator(block), index) for block in self.blocks], [result])

    def verify_(self) -> None:
        super().verify_()
        _require_predicate(self.operands)
        for name, block in zip(self.region_names, self.blocks, strict=True):
            require(not block.args, f"'{name}' takes no arguments")
            _require_types(f"what '{name}' yields", terminator(block).operands, self.result_types)


class LoopOp(ControlOp):
    """A loop. Its carries come first among the operands, the results, each region's arguments and the body's yield."""

    carries: Any

    @property
    def body(self) -> Block:
        return self.blocks[-1]

    def channels(self) -> Iterator[Channel]:
        for index in range(len(self.carries)):
            receivers: list[SSAValue] = [*(block.args[index] for block in self.blocks), self.results[index]]
            yield Channel([(self, index), (terminator(self.body), index)], receivers)

    def verify_(self) -> None:
        super().verify_()
        carried = _types(self.carries)
        _require_types("the first results", self.results[: len(carried)], carried)
        _require_types("the carries that the body yields", terminator(self.body).operands[: len(carried)], carried)
        for name, block in zip(self.region_names, self.blocks, strict=True):
            _require_types(f"the carries that '{name}' takes", block.args[: len(carried)], carried)


class WhileOp(LoopOp):
    """Runs the body on the carries for as long as the test yields true."""

    region_names = ("test", "body")

    carries = Parameter("Value[]")
    entered = Parameter("bool", False, keyword=True)  # Whether the body is known to run at least once.

    @property
    def test(self) -> Block:
        return self.blocks[0]

    def verify_(self) -> None:
        super().verify_()
        counts = map(len, (self.results, self.test.args, self.body.args, terminator(self.body).operands))
        require(set(counts) == {len(self.carries)}, "has no results, arguments or yields but its carries")
        _require_predicate(terminator(self.test).operands)


class RowLoopOp(LoopOp):
    """Runs the body on `sequence[i]` of each sequence, called a row, and stacks the rows that it yields."""

    region_names = ("body",)

    sequences: Any

    @property
    def length(self) -> int:
        return shape_of(self.sequences[0])[0]

    def row_type(self, sequence: SSAValue) -> Attribute:
        raise NotImplementedError

    def verify_(self) -> None:
        super().verify_()
        require(self.sequences, "needs a sequence")
        count = len(self.carries)
        lengths = {shape_of(value)[:1] for value in (*self.sequences, *self.results[count:])}
        require(len(lengths) == 1 and lengths != {()}, "its sequences and stacked results must have one length")
        _require_types("the rows that the body takes", self.body.args[count:], [*map(self.row_type, self.sequences)])
        stacked = [*map(self.row_type, self.results[count:])]
        _require_types("the rows that the body yields", terminator(self.body).operands[count:], stacked)


class ScanOp(RowLoopOp):
    """A loop over rows, with carries."""

    carries = Parameter("Value[]")
    sequences = Parameter("Tensor[]")


class MapOp(RowLoopOp):
    """A loop over rows, without carries."""

    carries = ()
    sequences = Parameter("Tensor[]")
