"""The tt dialect: ttnn's calls, on types that carry layout and memory config."""

from xdsl.ir import Dialect

from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tt.activation import *
from ttc.dialects.tt.base import *
from ttc.dialects.tt.control import *
from ttc.dialects.tt.elementwise import *
from ttc.dialects.tt.matmul import *
from ttc.dialects.tt.mesh import *
from ttc.dialects.tt.movement import *
from ttc.dialects.tt.reduction import *
from ttc.dialects.tt.stack import *
from ttc.dialects.tt.storage import *
from ttc.dialects.tt.target import *
from ttc.dialects.tt.types import *
from ttc.dialects.tt.window import *

Tt = Dialect(
    "tt",
    [*ALL_OPS, *CONTROL_OPS.values(), YieldOp, *STACK_OPS],
    [TensorType, PreparedType, StackType, TargetAttr, LiteralAttr],
)
