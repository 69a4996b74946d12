"""Ops that make a tensor on the device, from no other tensor."""

from __future__ import annotations

from ttc.dialects.call import Parameter
from ttc.dialects.effects import Effects, fresh_results
from ttc.dialects.tt.base import TtOp
from ttc.dialects.tt.parameters import FLOATS, Choice
from ttc.dialects.tt.transfers import HostOperandOp, checked_spec
from ttc.dialects.tt.types import TTNN_DTYPES, DType, Layout, Memory, Spec


class EmptyOp(TtOp):
    """An uninitialised tensor: scratch space for an op that writes into one of its operands.

    %y = tt.empty([1], dtype="bf16") : !tt.tensor<1xbf16, tile, dram>
    """

    name = "tt.empty"
    work = None
    takes_memory_config = False
    fixed_arguments = {"layout": "ttnn.TILE_LAYOUT", "device": "device"}

    shape = Parameter("int[]")
    dtype = Choice("str", keyword=True, spellings=TTNN_DTYPES)

    def effects(self) -> Effects:
        return fresh_results(self)

    def result_spec(self) -> Spec:
        return checked_spec(self.shape, self.dtype, Layout.TILE, Memory.DRAM)


class RandOp(HostOperandOp):
    """Uniform numbers in [low, high), which the seed alone decides.

    %y = tt.rand([4, 8], seed=%seed) : !tt.tensor<4x8xf32, tile, dram>
    """

    name = "tt.rand"
    fixed_arguments = {"device": "device"}

    shape = Parameter("int[]")
    seed = Parameter("Value", keyword=True)
    low = Parameter("float?", None, keyword=True)  # By default zero,
    high = Parameter("float?", None, keyword=True)  # and one.
    dtype = Choice("str", DType.F32.value, keyword=True, spellings={name: TTNN_DTYPES[name] for name in FLOATS})

    def result_spec(self) -> Spec:
        return Spec(self.shape, DType(self.dtype))
