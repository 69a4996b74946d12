"""The tt dialect: ttnn's calls, on types that carry layout and memory config."""

from xdsl.ir import Dialect

from ttc.dialects.literal import LiteralAttr
from ttc.dialects.tt.activation import *
from ttc.dialects.tt.addmm import *
from ttc.dialects.tt.attention import *
from ttc.dialects.tt.attention_parts import *
from ttc.dialects.tt.banked import *
from ttc.dialects.tt.base import *
from ttc.dialects.tt.canonicalization import Fold as Fold
from ttc.dialects.tt.control import *
from ttc.dialects.tt.convolution import *
from ttc.dialects.tt.convolution3d import *
from ttc.dialects.tt.creation import *
from ttc.dialects.tt.declaration import *
from ttc.dialects.tt.decode import *
from ttc.dialects.tt.elementwise import *
from ttc.dialects.tt.experts import *
from ttc.dialects.tt.group_norm import *
from ttc.dialects.tt.in_place import *
from ttc.dialects.tt.indexing import *
from ttc.dialects.tt.interfaces.kernel import *
from ttc.dialects.tt.interfaces.mesh import *
from ttc.dialects.tt.interfaces.time import Run as Run
from ttc.dialects.tt.l1 import along_a_row as along_a_row
from ttc.dialects.tt.l1 import by_sequence as by_sequence
from ttc.dialects.tt.l1 import bytes_per_core as bytes_per_core
from ttc.dialects.tt.loss import *
from ttc.dialects.tt.matmul import *
from ttc.dialects.tt.mesh import *
from ttc.dialects.tt.movement import *
from ttc.dialects.tt.normalization import *
from ttc.dialects.tt.optimizers import *
from ttc.dialects.tt.parameters import *
from ttc.dialects.tt.reduction import *
from ttc.dialects.tt.rejections import *
from ttc.dialects.tt.sampling import *
from ttc.dialects.tt.set_aside import *
from ttc.dialects.tt.stack import *
from ttc.dialects.tt.storage import *
from ttc.dialects.tt.target import *
from ttc.dialects.tt.ternary import *
from ttc.dialects.tt.transfers import *
from ttc.dialects.tt.transposed_convolution import *
from ttc.dialects.tt.types import *
from ttc.dialects.tt.window import *

Tt = Dialect(
    "tt",
    [*ALL_OPS.values(), *CONTROL_OPS.values(), YieldOp, *STACK_OPS],
    [TensorType, PreparedType, StackType, TargetAttr, RejectionAttr, LiteralAttr],
)
