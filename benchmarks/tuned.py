"""Twelve encoder layers of ViT-base and BERT-base, with each shard and config set by hand, for a batch of 8.

They follow Tenstorrent's own ViT: each row of an 8 x 8 grid holds one sequence, and attention runs in parts on six
cores of it. They are written in the tt dialect and go through no pass, so that ttc's model can price them. They have
no embedding and no head, and are checked for legality only.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, SSAValue

from benchmarks import by_hand
from ttc.dialects import tt
from ttc.dialects.module import FORWARD, functions, make_function
from ttc.dialects.tt.blocking import best_subblock
from ttc.emit import emit
from ttc.passes.finalize.deallocate import InsertDeallocations
from ttc.runtime.executable import load_source

BATCH, GRID = 8, (8, 8)
_LAYERS, _WIDTH, _HEADS, _HEAD_CORES = 12, 768, 12, 6


class Encoder(NamedTuple):
    tokens: int
    is_norm_first: bool


ENCODERS = {"vit": Encoder(224, is_norm_first=True), "bert": Encoder(128, is_norm_first=False)}


class _Writer:
    """If it `is_fast`, all is bfloat8, at the lowest fidelity, with 16-bit sums and the approximate GELU."""

    def __init__(self, encoder: Encoder, *, is_fast: bool) -> None:
        self.block, self._encoder, self._is_fast = Block(), encoder, is_fast
        self._dtype = tt.DType.BF8 if is_fast else tt.DType.BF16
        self._fidelity = "LoFi" if is_fast else "HiFi3"
        self._rows = encoder.tokens // tt.TILE_SIZE

    def _argument(self, *shape: int, dtype: tt.DType = tt.DType.BF16) -> SSAValue:
        return self.block.insert_arg(tt.TensorType(tt.Spec(shape, dtype)), len(self.block.args))

    def _op(self, kind: type[tt.TtOp], *args: Any, **kwargs: Any) -> tt.TtOp:
        if kind.takes_compute_config:
            kwargs["fidelity"] = self._fidelity
        if kind.takes_fast_math:
            kwargs["fast_math"] = self._is_fast
        self.block.add_op(op := kind.infer(kind.bind(args, kwargs)))
        return op

    def _blocks(self, width: int, columns: int = GRID[0]) -> str:
        shards = tt.Shards(columns, BATCH, self._rows, width // tt.TILE_SIZE // columns)
        return str(tt.Place(tt.Memory.L1_BLOCK_SHARDED, shards))

    def _linear(self, x: SSAValue, width: int, activation: str | None = None) -> SSAValue:
        inner = tt.spec_of(x).shape[-1]
        depth, share = (size // tt.TILE_SIZE // GRID[0] for size in (inner, width))
        subblock = best_subblock(self._rows, share, tt.DType.BF16 if self._is_fast else tt.DType.F32, is_sharded=True)
        blocking = tt.Blocking("both", (self._rows, share), (self._rows, share, depth), subblock)._asdict()
        weight, bias = self._argument(inner, width, dtype=self._dtype), self._argument(width)
        places = {"input_shards": self._blocks(inner), "memory_config": self._blocks(width)}
        return self._op(tt.LinearOp, x, weight, bias=bias, activation=activation, **blocking, **places).result

    def _norm(self, x: SSAValue, residual: SSAValue | None = None) -> SSAValue:
        operands = {"weight": self._argument(_WIDTH), "bias": self._argument(_WIDTH), "residual_input_tensor": residual}
        return self._op(tt.LayerNormOp, x, epsilon=1e-12, memory_config=self._blocks(_WIDTH), **operands).result

    def _attention(self, x: SSAValue, mask: SSAValue) -> SSAValue:
        joint = self._op(tt.ToMemoryOp, self._linear(x, 3 * _WIDTH), self._blocks(3 * _WIDTH, _HEAD_CORES)).result
        query, key, value = self._op(tt.SplitGroupsOp, joint, num_heads=_HEADS, cores=_HEAD_CORES).results
        scores = self._op(tt.HeadsMatmulOp, query, key).result
        weights = self._op(tt.HeadsSoftmaxOp, scores, (_WIDTH // _HEADS) ** -0.5, mask).result
        joined = self._op(tt.JoinHeadsOp, self._op(tt.HeadsMatmulOp, weights, value).result).result
        return self._linear(self._op(tt.ToMemoryOp, joined, self._blocks(_WIDTH)).result, _WIDTH)

    def _feed_forward(self, x: SSAValue) -> SSAValue:
        return self._linear(self._linear(x, 4 * _WIDTH, "gelu_fast" if self._is_fast else "gelu"), _WIDTH)

    def layers(self) -> SSAValue:
        place = self._blocks(_WIDTH)
        given = self._argument(BATCH, self._encoder.tokens, _WIDTH, dtype=self._dtype)
        mask = self._argument(BATCH, 1, 1, self._encoder.tokens)
        x: SSAValue = self._op(tt.ToMemoryOp, given, place).result
        for part in (partial(self._attention, mask=mask), self._feed_forward) * _LAYERS:
            if self._encoder.is_norm_first:
                x = self._op(tt.AddOp, part(self._norm(x)), x, memory_config=place).result
            else:
                x = self._norm(part(x), x)
        return self._op(tt.ToMemoryOp, x, tt.Memory.DRAM).result


def module_of(name: str, target: tt.Target, *, is_fast: bool) -> ModuleOp:
    writer = _Writer(ENCODERS[name], is_fast=is_fast)
    writer.block.add_op(ReturnOp(writer.layers()))
    module = ModuleOp([make_function(FORWARD, writer.block, ())])
    tt.set_target(module, target)
    InsertDeallocations().apply(Context(), module)
    return module


def _loaded(module: ModuleOp, ttnn: Any, device: Any) -> tuple[Callable[..., object], list[Any]]:
    """A function that runs the layers and downloads their result, and zeros for its arguments."""
    dtypes = {tt.DType.BF8: ttnn.bfloat8_b, tt.DType.BF16: ttnn.bfloat16}
    specs = map(tt.spec_of, functions(module)[FORWARD].args)
    zeros = [ttnn.zeros(x.shape, dtypes[x.dtype], ttnn.TILE_LAYOUT, device) for x in specs]
    forward = load_source(emit(module), ttnn)["forward"]
    return lambda *inputs: ttnn.to_torch(forward(device, (), *inputs)[0]), zeros


def runner(module: ModuleOp, ttnn: Any, device: Any) -> Callable[[], object]:
    """Runs the layers on zeros, and downloads their result."""
    layers, zeros = _loaded(module, ttnn, device)
    return partial(layers, *zeros)


def whole_bert(target: tt.Target, ttnn: Any, device: Any) -> Callable[[], object]:
    """Runs the layers after the plain hand-written program's uploads and embedding. BERT has no head."""
    layers, (_, _, *weights) = _loaded(module_of("bert", target, is_fast=False), ttnn, device)
    embedding = by_hand.bert_embedding(ttnn, device, BATCH, mask_rows=1)
    return lambda: layers(*embedding(), *weights)


def fits(target: tt.Target, batch: int) -> bool:
    return batch == BATCH and all(size >= needed for size, needed in zip(target.grid, GRID, strict=True))
