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
from ttc.errors import TtcError

_WHILE = torch.ops.higher_order.while_loop

Values = Sequence[Any]
Region = Callable[..., Any]


class _Draws(TorchDispatchMode):
    """Puts `replace(result)` in the place of each result of a random op."""

    supports_higher_order_operators = True

    def __init__(self, replace: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._replace = replace

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = named_arguments(op, args, {}) if isinstance(op, OpOverload) else {}
        if (is_random(op) or given.get("dropout_p")) and op.has_kernel_for_dispatch_key(COMPOSITE):
            with self:  # Autograd takes it apart, so the forward loop has to as well.
                return op.decompose(*args, **kwargs or {})
        if not is_random(op):
            return op(*args, **kwargs or {})
        if schema_of(op).is_mutable:
            return args[0].copy_(self._replace(op(args[0].clone(), *args[1:], **kwargs or {})))
        return tree_map_only(torch.Tensor, self._replace, op(*args, **kwargs or {}))


def _run(region: Region, args: Values) -> list[Any]:
    """The interpreter keeps each node's source line."""
    return tree_leaves(Interpreter(region).run(*args) if isinstance(region, GraphModule) else region(*args))


def _fresh(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _as_leaves(args: Values, positions: Collection[int]) -> list[Any]:
    return [x.detach().requires_grad_(i in positions) if torch.is_tensor(x) else x for i, x in enumerate(args)]


def _needing_gradients(values: Values) -> set[int]:
    return {index for index, x in enumerate(values) if torch.is_tensor(x) and x.requires_grad}


class _Body:
    """A loop's body, and which of its operands have gradients in some iteration. The carries come first."""

    def __init__(self, region: Region, count: int, operands: Values) -> None:
        self.region, self.count = region, count
        self._keys = included_dispatch_keys(), excluded_dispatch_keys()
        self._pushed: list[tuple[int, torch.dtype]] = []
        floats = {index for index, x in enumerate(operands[:count]) if torch.is_tensor(x) and x.is_floating_point()}
        reached, known = _needing_gradients(operands), set[int]()

        def probe(*args: Any) -> None:
            reached.update(_needing_gradients(_run(region, _as_leaves(args, known))))

        while reached != known and not floats <= reached:
            known |= reached
            self.trace(probe, operands)
        self.differentiable = reached

    def leading_to(self, results: set[int], operands: Values) -> list[int]:
        """The operands that those results depend on. Through any other carry, a zero could meet an infinite slope."""
        carried, known = [index for index in self.differentiable if index < self.count], set[int]()

        def probe(*args: Any) -> None:
            leaves = _as_leaves(args, self.differentiable)
            ends = [y.sum() for index, y in enumerate(_run(self.region, leaves)) if index in known and y.requires_grad]
            found = torch.autograd.grad(ends, [leaves[i] for i in carried], allow_unused=True) if ends else ()
            results.update(index for index, x in zip(carried, found, strict=False) if x is not None)

        while results != known and not results.issuperset(carried):
            known |= results
            self.trace(probe, operands)
        return sorted(results | self.differentiable.difference(carried))

    def trace(self, function: Region, args: Values) -> GraphModule:
        """With gradients on, which they never are inside PyTorch's loop."""
        return materialize_as_graph(function, tuple(args), *self._keys, force_enable_grad=True)

    def step(self, stack: torch.Tensor, *args: Any) -> tuple[Any, ...]:
        items = [x if torch.is_tensor(x) else torch.scalar_tensor(x, dtype=torch.int64) for x in args[: self.count]]

        def kept(drawn: torch.Tensor) -> torch.Tensor:
            items.append(drawn)
            return drawn.clone()

        with torch.no_grad(), _Draws(kept):
            results = _run(self.region, args)
        self._pushed = [(item.dim(), item.dtype) for item in items]
        for item in reversed(items):
            stack = stacks.push(stack, item)
        return stack, *results

    def step_back(self, tracked: Sequence[int], stack: torch.Tensor, *args: Any) -> tuple[Any, ...]:
        """It takes the gradients of the `tracked` operands so far, and then the operands. A capture's add up."""
        gradients, operands, found = args[: len(tracked)], args[len(tracked) :], []

        def popped(like: Any) -> Any:
            nonlocal stack
            stack, item = stacks.pop(stack, *((like.shape, like.dtype) if torch.is_tensor(like) else ((), torch.int64)))
            found.append((item.dim(), item.dtype))
            return item if torch.is_tensor(like) else item.item()

        leaves = _as_leaves([*map(popped, operands[: self.count]), *operands[self.count :]], tracked)
        with _Draws(popped):
            results = _run(self.region, leaves)
        if found != self._pushed:
            raise TtcError("the body of a while_loop draws other random numbers with gradients on; draw them outside")
        ends = [(results if index < self.count else leaves)[index] for index in tracked]
        live = [(y, gradient) for y, gradient in zip(ends, gradients, strict=True) if y.requires_grad]
        inputs = [leaves[index] for index in tracked]
        earlier = torch.autograd.grad([y for y, _ in live], inputs, [x for _, x in live], materialize_grads=True)
        return stack, *map(_fresh, earlier)


class _Loop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, test: Region, body: _Body, *operands: Any) -> Any:
        carries, captured = (stacks.new_stack(), *operands[: body.count]), operands[body.count :]
        ctx.stack, *results = _WHILE(lambda _, *args: _run(test, args)[0], body.step, carries, captured)
        ctx.body, ctx.operands = body, tree_map_only(torch.Tensor, torch.clone, operands)  # They may be updated later.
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
        carries = ctx.stack, *map(_fresh, first)
        step_back = body.trace(lambda *args: body.step_back(tracked, *args), (*carries, *operands))
        _, *gradients = _WHILE(lambda stack, *_: stacks.has_items(stack), step_back, carries, operands)
        return None, None, *map(dict(zip(tracked, gradients, strict=True)).get, range(len(operands)))


def while_loop(test: Region, body: Region, carries: Values, captured: Values, **_: Any) -> Any:
    """PyTorch's op, with this gradient."""
    operands = *carries, *captured
    if torch.is_grad_enabled() and _needing_gradients(operands):
        return _Loop.apply(test, _Body(body, len(carries), operands), *operands)
    return _WHILE(test, body, tuple(carries), tuple(captured))
