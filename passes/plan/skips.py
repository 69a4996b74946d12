"""Skip connections: an image stays in its shards for the next window op, and a copy waits for the ops further on.

The plan gives each tensor one place that all its users can read. A U-Net's concatenation cannot read shards, so the
pooling on the way down would have to fetch its image from DRAM, and leave its result there too.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ttc.dialects import tt
from ttc.passes.rewrite.builder import Builder
from ttc.passes.rewrite.rules import Rules, rewrite


def _reads_shards(op: Operation, image: SSAValue) -> bool:
    return isinstance(op, tt.TtOp) and not op.readable_memories(image).isdisjoint(tt.SHARDED.values())


def _set_aside(conv: tt.ConvolutionOp) -> None:
    image, reader = conv.result, conv.next_op
    users = {use.operation for use in image.uses}
    if not conv.shard_layout or not isinstance(reader, tt.WindowOp) or reader not in users:
        return
    later = users - {reader}
    if not later or not _reads_shards(reader, image) or any(_reads_shards(user, image) for user in later):
        return
    copy = tt.SetAsideOp.infer({"input": image})
    copy.location = conv.location
    Rewriter.insert_op(copy, InsertPoint.after(reader))
    image.replace_uses_with_if(copy.result, lambda use: use.operation in later)


@dataclass(frozen=True)
class SetSkipsAside(ModulePass):
    """Let the plan place a convolution's result once for the next window op, and once for its later users."""

    name = "tt-set-skips-aside"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for conv in [each for each in op.walk() if isinstance(each, tt.ConvolutionOp)]:
            _set_aside(conv)


@dataclass(frozen=True)
class MoveSkips(ModulePass):
    """Move what was set aside, if the plan has given it another place."""

    name = "tt-move-skips"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = Rules()

        @rules.on(tt.SetAsideOp)
        def move(b: Builder, aside: tt.SetAsideOp) -> SSAValue:
            return b.to_memory(aside.input, tt.spec_of(aside.result).memory)

        rewrite(ctx, op, rules, repeat=False)
