"""The cheapest set of edges that parts a source from a sink."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping

from xdsl.utils.disjoint_set import IntDisjointSet

_SOURCE, _SINK = 0, 1

_Room = dict[int, dict[int, int]]  # `room[a][b]` is how much more can flow from `a` to `b`.


def _paths_to_sink(room: _Room) -> dict[int, int]:
    """For each node from which more can flow to the sink, the next node on a shortest way there."""
    following, reached = {_SINK: _SINK}, [_SINK]
    for node in reached:
        for earlier in room[node]:
            if earlier not in following and room[earlier][node] > 0:
                following[earlier] = node
                reached.append(earlier)
    return following


def _saturate(room: _Room) -> None:
    """Send as much as possible from the source to the sink, by the method of Edmonds and Karp."""
    while _SOURCE in (following := _paths_to_sink(room)):
        path, node = [], _SOURCE
        while node != _SINK:
            path.append((node, following[node]))
            node = following[node]
        flow = min(room[start][end] for start, end in path)
        for start, end in path:
            room[start][end] -= flow
            room[end][start] += flow


def sink_side(costs: Mapping[tuple[Hashable, Hashable], int], source: Hashable, sink: Hashable) -> set[Hashable]:
    """The nodes beyond a minimum cut. Of equally cheap cuts, it takes the one nearest to the sink.

    The method is worse than linear, so each part of the graph that meets the others only at the two ends is cut alone.
    """
    numbers = {source: _SOURCE, sink: _SINK}
    edges = [(*(numbers.setdefault(node, len(numbers)) for node in edge), cost) for edge, cost in costs.items()]
    linked = IntDisjointSet(size=len(numbers))
    for start, end, _ in edges:
        if min(start, end) > _SINK:
            linked.union(start, end)
    parts: dict[int, _Room] = defaultdict(lambda: defaultdict(dict))
    for start, end, cost in edges:
        room = parts[linked[max(start, end)]]
        room[start][end] = cost
        room[end].setdefault(start, 0)
    beyond: set[int] = set()
    for room in parts.values():
        _saturate(room)
        beyond.update(_paths_to_sink(room))
    return {node for node, number in numbers.items() if number in beyond}
