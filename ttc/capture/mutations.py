"""Turns the in-place updates inside loops and branches into carries and results, before AOTAutograd runs.

PyTorch's own way goes by version counters, and so silently loses the updates of batch norm's statistics.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from ttc.capture import loop_gradients
from ttc.capture.origins import Place, origin_of
from ttc.capture.private import FakeTensor, enable_python_dispatcher, storage_id, tracing, tree_leaves, tree_map_only
from ttc.capture.storage import WriteRecorder, dry_run
from ttc.errors import TtcError

ops = torch.ops.higher_order
Values = Sequence[Any]


def _example(node: Node) -> Any:
    """A node's fake value, which Dynamo and torch.export keep under different keys."""
    return node.meta.get("example_value", node.meta.get("val"))


def _written(region: GraphModule) -> set[int]:
    """The positions of the arguments that a region changes in place."""
    examples = list(map(_example, region.graph.find_nodes(op="placeholder")))
    if (mode := next((x.fake_mode for x in examples if isinstance(x, FakeTensor)), None)) is None:
        return set()
    with tracing(None), dry_run(mode), enable_python_dispatcher():
        args = tree_map_only(torch.Tensor, torch.clone, examples)
        with WriteRecorder() as writes:
            region(*args)
    return {index for index, x in enumerate(args) if isinstance(x, torch.Tensor) and storage_id(x) in writes.storages}


def _run(region: GraphModule, args: Values, written: Sequence[int], current: Values) -> tuple[list[Any], list[Any]]:
    """Run a region with copies of `current` as its `written` arguments. Give its results and the updated copies."""
    args, copies = list(args), [x.clone() for x in current]
    for index, copy in zip(written, copies, strict=True):
        args[index] = copy
    results = tree_leaves(Interpreter(region).run(*args))  # The interpreter keeps each node's source line.
    return tree_map_only(torch.Tensor, torch.clone, results), copies


def _write_back(targets: Values, values: Values) -> None:
    for target, value in zip(targets, values, strict=True):
        target.copy_(value)


def _apart(operands: Values) -> tuple[Any, ...]:
    """torch 2.13 makes `x.T` in a branch an operand beside `x`, and then refuses operands that share a storage."""
    storages = [storage_id(x) if isinstance(x, torch.Tensor) else None for x in operands]
    return tuple(x.clone() if storages[i] and storages[i] in storages[:i] else x for i, x in enumerate(operands))


def _cond(written: list[int], predicate: Any, then: GraphModule, otherwise: GraphModule, operands: Values) -> Any:
    def branch(region: GraphModule, *args: Any) -> tuple[Any, ...]:
        results, updated = _run(region, args, written, [args[index] for index in written])
        return *updated, *results

    results = ops.cond(predicate, partial(branch, then), partial(branch, otherwise), _apart(operands))
    _write_back([operands[index] for index in written], results[: len(written)])
    return results[len(written) :]


def _while_loop(
    written: list[int], test_writes: bool, test: GraphModule, body: GraphModule, carries: Values, captured: Values
) -> Any:
    """The loop carries the updated tensors. A test that updates runs at the end of the body, and leaves a flag."""
    count = len(carries)
    targets = [(*carries, *captured)[index] for index in written]
    # The new loop's arguments: the old carries, the updated tensors, the flag if there is one, and what it captures.
    updated_end = count + len(written)
    carried_end = updated_end + 1 if test_writes else updated_end

    def with_flag(carried: Values, current: Values, rest: Values) -> tuple[Any, ...]:
        if not test_writes:
            return *carried, *current
        (flag,), current = _run(test, (*carried, *rest), written, current)
        return *carried, *current, flag if isinstance(flag, torch.Tensor) else torch.sym_ite(flag, 1, 0)

    def new_test(*args: Any) -> Any:
        if test_writes:
            flag = args[updated_end]
            return flag.clone() if isinstance(flag, torch.Tensor) else flag != 0
        results, _ = _run(test, args[:count] + args[carried_end:], written, args[count:updated_end])
        return results[0]

    def new_body(*args: Any) -> tuple[Any, ...]:
        results, updated = _run(body, args[:count] + args[carried_end:], written, args[count:updated_end])
        return with_flag(results, updated, args[carried_end:])

    first = with_flag(carries, [x.clone() for x in targets], captured)
    results = loop_gradients.while_loop(new_test, new_body, first, captured)
    _write_back(targets, results[count:updated_end])
    return results[:count]


def _scan(written: list[int], body: GraphModule, carries: Values, sequences: Values, captured: Values) -> Any:
    """The updated rows of sequences become stacked results, and the updated captured tensors become carries."""
    count, given = len(carries), (*carries, *sequences, *captured)
    in_rows = [index for index in written if index < count + len(sequences)]
    carried = written[len(in_rows) :]
    # The new body's results: the old carries, the updated captured tensors, the updated rows, and the old rows.
    carried_end = count + len(carried)
    updated_end = carried_end + len(in_rows)

    def new_body(*args: Any) -> list[Any]:
        old = args[:count] + args[carried_end:]
        results, updated = _run(body, old, written, [*(old[index] for index in in_rows), *args[count:carried_end]])
        rows, tensors = updated[: len(in_rows)], updated[len(in_rows) :]
        return [*results[:count], *tensors, *rows, *results[count:]]

    if first := [*carries, *(given[index].clone() for index in carried)]:
        results = ops.scan(new_body, first, list(sequences), tuple(captured))
    else:
        results = ops.map_impl(new_body, list(sequences), tuple(captured))
    _write_back([given[index] for index in (*carried, *in_rows)], results[count:updated_end])
    return [*results[:count], *results[updated_end:]]


def _broken_rule(node: Node, regions: int, written: list[int]) -> str | None:
    """Why these updates cannot become results, if they cannot. `regions` is how many the node has."""
    given = tree_leaves(node.args[-1:] if node.target is ops.cond else node.args[regions:])
    if node.target in (ops.while_loop, ops.scan) and written[0] < len(tree_leaves(node.args[regions])):
        return f"carry {written[0]} is changed in place, which PyTorch does not allow"
    examples = [_example(x) if isinstance(x, Node) else x for x in given]
    storages = [storage_id(x) if isinstance(x, torch.Tensor) else None for x in examples]
    if any(storages.count(storages[index]) > 1 for index in written):
        return "a tensor is changed in place, and is also used under another name or through a view"
    return None


def _make_functional(node: Node, writes: list[set[int]], caller: Place) -> None:
    """`writes` has, for each of the node's regions, the positions of the arguments that it changes."""
    kind = node.target
    written = sorted({index for region in writes for index in region})
    if rule := _broken_rule(node, len(writes), written):
        raise TtcError(f"{origin_of(node, caller)}: {rule}. Clone it first")

    def functional(*args: Any) -> Any:
        if kind is ops.while_loop:
            test_writes, _ = writes
            return _while_loop(written, bool(test_writes), *args)
        if kind is ops.cond:
            return _cond(written, *args)
        if kind is ops.map_impl:  # A scan with no carries.
            body, sequences, captured = args
            return _scan(written, body, (), sequences, captured)
        return _scan(written, *args)

    node.target, node.kwargs = functional, {}


def make_regions_functional(graph: GraphModule, caller: Place) -> None:
    for node in graph.graph.nodes:
        named = (getattr(graph, x.target, None) for x in node.all_input_nodes if x.op == "get_attr")
        regions = [region for region in named if isinstance(region, GraphModule)]
        for region in regions:
            make_regions_functional(region, caller)
        if node.target is loop_gradients.while_loop:  # From `ttc.while_loop`.
            node.target = ops.while_loop
        if node.target in (ops.cond, ops.while_loop, ops.scan, ops.map_impl):
            writes = list(map(_written, regions))
            if any(writes) or node.target is ops.cond:
                _make_functional(node, writes, caller)
            elif node.target is ops.while_loop:
                node.target, node.kwargs = loop_gradients.while_loop, {}
            graph.recompile()
