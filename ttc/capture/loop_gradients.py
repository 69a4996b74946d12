"""The gradient of a `while_loop`. PyTorch's own is wrong for no iterations, and has sizes that depend on the data.

The loop pushes its carries, and whatever it draws at random. A second loop pops them, runs the body again and
differentiates that.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter

from ttc.capture import stacks
from ttc.capture.private import (
    COMPOSITE,
    OpOverload,
    TorchDispatchMode,
    excluded_dispatch_keys,
    included_dispatch_keys,
    materialize_as_graph,
    schema_of,
    tree_leaves,
    tree_map_only,
)
from ttc.capture.storage import is_random, named_arguments
from ttc.capture.whole_ops import pytorchs_parts
from ttc.errors import TtcError

_WHILE = torch.ops.higher_order.while_loop

Values = Sequence[Any]
Region = Callable[..., Any]


class _ReplaceRandom(TorchDispatchMode):
    """Puts `replace(result)` in the place of each result of a random op."""

    supports_higher_order_operators = True

    def __init__(self, replace: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._replace = replace

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = named_arguments(op, args, {}) if isinstance(op, OpOverload) else {}
        if (is_random(op) or given.get("dropout_p")) and op.has_kernel_for_dispatch_key(COMPOSITE):
            with self:  # Autograd takes it apart, so the forward loop has to as well.
                return op.decompose(*args, **kwargs)
        if not is_random(op):
            return op(*args, **kwargs)
        if schema_of(op).is_mutable:
            target, *others = args
            return target.copy_(self._replace(op(target.clone(), *others, **kwargs)))
        return tree_map_only(torch.Tensor, self._replace, op(*args, **kwargs))


def _run(region: Region, args: Values) -> list[Any]:
    """Call a region, and give its flat results."""
    if isinstance(region, GraphModule):
        return tree_leaves(Interpreter(region).run(*args))  # The interpreter keeps each node's source line.
    return tree_leaves(region(*args))


def _contiguous_copy(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _as_leaves(args: Values, positions: Collection[int]) -> list[Any]:
    """Detach the tensors, and have those at `positions` require a gradient."""
    return [x.detach().requires_grad_(i in positions) if torch.is_tensor(x) else x for i, x in enumerate(args)]


def _needing_gradients(values: Values) -> set[int]:
    return {index for index, x in enumerate(values) if torch.is_tensor(x) and x.requires_grad}


class _Body:
    """A loop's body, and which of its operands have gradients in some iteration. The `count` carries come first."""

    def __init__(self, region: Region, count: int, operands: Values) -> None:
        self.region, self.count = region, count
        self._keys = included_dispatch_keys(), excluded_dispatch_keys()
        self._pushed: list[tuple[int, torch.dtype]] = []  # The rank and dtype of what one iteration pushes.
        floats = {index for index, x in enumerate(operands[:count]) if torch.is_tensor(x) and x.is_floating_point()}
        reached = _needing_gradients(operands)
        known: set[int] = set()

        def probe(*args: Any) -> None:
            reached.update(_needing_gradients(_run(region, _as_leaves(args, known))))

        # A gradient can spread to another carry in each iteration, so trace the body until none is added.
        while reached != known and not floats <= reached:
            known |= reached
            self.trace(probe, operands)
        self.differentiable = reached

    def leading_to(self, results: set[int], operands: Values) -> list[int]:
        """The positions of the differentiable operands that `results` depend on.

        The other carries must be left out: their zero gradient times an infinite slope would be NaN.
        """
        carried = [index for index in self.differentiable if index < self.count]
        known: set[int] = set()

        def probe(*args: Any) -> None:
            leaves = _as_leaves(args, self.differentiable)
            ends = [y.sum() for index, y in enumerate(_run(self.region, leaves)) if index in known and y.requires_grad]
            if ends:
                found = torch.autograd.grad(ends, [leaves[i] for i in carried], allow_unused=True)
                results.update(index for index, x in zip(carried, found, strict=True) if x is not None)

        while results != known and not results.issuperset(carried):
            known |= results
            self.trace(probe, operands)
        return sorted(results | self.differentiable.difference(carried))

    def trace(self, function: Region, args: Values) -> GraphModule:
        """Trace a function with gradients on, which they never are inside PyTorch's loop."""
        return materialize_as_graph(function, tuple(args), *self._keys, force_enable_grad=True)

    def step(self, stack: torch.Tensor, *args: Any) -> tuple[Any, ...]:
        """One iteration of the forward loop, which pushes its carries and its random numbers."""
        items = [x if torch.is_tensor(x) else torch.scalar_tensor(x, dtype=torch.int64) for x in args[: self.count]]

        def kept(drawn: torch.Tensor) -> torch.Tensor:
            items.append(drawn)
            return drawn.clone()

        with torch.no_grad(), _ReplaceRandom(kept):
            results = _run(self.region, args)
        self._pushed = [(item.dim(), item.dtype) for item in items]
        for item in reversed(items):
            stack = stacks.push(stack, item)
        return stack, *results

    def step_back(self, tracked: Sequence[int], stack: torch.Tensor, *args: Any) -> tuple[Any, ...]:
        """One iteration of the backward loop.

        `args` are the gradients so far of the `tracked` operands, and then all the operands. The gradient of a
        captured tensor adds up over the iterations.
        """
        gradients, operands = args[: len(tracked)], args[len(tracked) :]
        found = []  # The rank and dtype of what this iteration pops.

        def popped(like: Any) -> Any:
            nonlocal stack
            shape, dtype = (like.shape, like.dtype) if torch.is_tensor(like) else ((), torch.int64)
            stack, item = stacks.pop(stack, shape, dtype)
            found.append((item.dim(), item.dtype))
            return item if torch.is_tensor(like) else item.item()

        leaves = _as_leaves([*map(popped, operands[: self.count]), *operands[self.count :]], tracked)
        with pytorchs_parts(), _ReplaceRandom(popped):
            results = _run(self.region, leaves)
        if found != self._pushed:
            raise TtcError("the body of a while_loop draws other random numbers with gradients on; draw them outside")
        ends = [results[index] if index < self.count else leaves[index] for index in tracked]
        live = [(y, gradient) for y, gradient in zip(ends, gradients, strict=True) if y.requires_grad]
        inputs = [leaves[index] for index in tracked]
        earlier = torch.autograd.grad([y for y, _ in live], inputs, [x for _, x in live], materialize_grads=True)
        return stack, *map(_contiguous_copy, earlier)


class _Loop(torch.autograd.Function):
    """A `while_loop` that saves a stack, and whose backward pass is a second loop that empties the stack."""

    @staticmethod
    def forward(ctx: Any, test: Region, body: _Body, *operands: Any) -> Any:
        carries, captured = (stacks.new_stack(), *operands[: body.count]), operands[body.count :]
        ctx.stack, *results = _WHILE(lambda _, *args: _run(test, args)[0], body.step, carries, captured)
        ctx.body = body
        ctx.operands = tree_map_only(torch.Tensor, torch.clone, operands)  # The model may update them later.
        ctx.mark_non_differentiable(
            *(x for i, x in enumerate(results) if torch.is_tensor(x) and i not in body.differentiable)
        )
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *given: Any) -> Any:
        body, operands = ctx.body, ctx.operands
        known = {index: x for index, x in enumerate(given) if x is not None and index in body.differentiable}
        tracked = body.leading_to(set(known), operands)
        first = (known[index] if index in known else torch.zeros_like(operands[index]) for index in tracked)
        carries = ctx.stack, *map(_contiguous_copy, first)
        step_back = body.trace(lambda *args: body.step_back(tracked, *args), (*carries, *operands))
        _, *gradients = _WHILE(lambda stack, *_: stacks.has_items(stack), step_back, carries, operands)
        by_operand = dict(zip(tracked, gradients, strict=True))
        return None, None, *(by_operand.get(index) for index in range(len(operands)))


def while_loop(test: Region, body: Region, carries: Values, captured: Values, **_: Any) -> Any:
    """`torch.ops.higher_order.while_loop`, with ttc's gradient."""
    operands = *carries, *captured
    if torch.is_grad_enabled() and _needing_gradients(operands):
        return _Loop.apply(test, _Body(body, len(carries), operands), *operands)
    return _WHILE(test, body, tuple(carries), tuple(captured))
