"""PyTorch's loops and branches as plain Python, to compare with. Its own eager versions compile their bodies."""

import copy
from types import SimpleNamespace

import torch
from torch import nn
from torch._higher_order_ops import map as torch_map
from torch._higher_order_ops import scan as torch_scan
from torch.utils._pytree import tree_leaves, tree_map

from tests.harness import FLOAT32, assert_close, compiled


def _while_loop(test, body, carries):
    while test(*carries):
        carries = body(*carries)
    return carries


def _cond(predicate, then, otherwise, operands=()):
    return (then if predicate else otherwise)(*operands)


def _scan(body, carry, sequences):
    rows = []
    for step in range(len(tree_leaves(sequences)[0])):
        carry, row = body(carry, tree_map(lambda x, step=step: x[step], sequences))
        rows.append(row)
    return carry, tree_map(lambda *parts: torch.stack(parts), *rows)


def _map(body, sequences):
    return _scan(lambda _, row: (None, body(row)), None, sequences)[1]


PYTHON = SimpleNamespace(while_loop=_while_loop, cond=_cond, scan=_scan, map=_map)
TORCH = SimpleNamespace(while_loop=torch.while_loop, cond=torch.cond, scan=torch_scan, map=torch_map)


class WithLoops(nn.Module):
    """Calls `function(loops, *modules, *inputs)`."""

    def __init__(self, function, loops, *modules):
        super().__init__()
        self.function, self.loops, self.parts = function, loops, nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(self.loops, *self.parts, *inputs)


def backend(model, *_, **options):
    return compiled(model, **options)


@torch.no_grad()
def check_loops(function, *args, front_door=backend, tolerance=FLOAT32, **options):
    """Twice, and the inputs and buffers too. Gives what ran."""
    torch._dynamo.reset()
    seen = []
    for loops in (PYTHON, TORCH):
        copies = copy.deepcopy(args)
        inputs = [x for x in copies if not isinstance(x, nn.Module)]
        model = WithLoops(function, loops, *(x for x in copies if isinstance(x, nn.Module)))
        run = model if loops is PYTHON else front_door(model, *inputs, **options)
        seen.append((run(*inputs), run(*inputs), inputs, list(model.buffers())))
    assert_close(seen[1], seen[0], tolerance)
    return run
