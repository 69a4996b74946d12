"""The ways in which one op can run, given where its operands lie, each with its time and its need of L1."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ttc.dialects import tt
from ttc.dialects.structure import structure
from ttc.dialects.tt.timing.rates import DISPATCH
from ttc.dialects.tt.timing.streams import move_time

_UNKNOWN_BUFFERS = 0.35  # The share of L1 that is left to a kernel that gives no estimate of its buffers.
_SLACK = 0.15  # And that which is left for the gaps between tensors.
_TENSOR_SHARE = 0.6  # The most that tensors take, since the last of them may outlive those before it.

Places = tuple[tt.Place, ...]  # Of an op's tensors, in the order of `tensors()`.


class Choice(NamedTuple):
    config: tt.Config
    place: tt.Place  # Of the results.
    time: float  # With the moves of its operands.
    room: float  # What the tensors that are alive, the results among them, may take of each core's L1.


def _result_places(op: tt.TtOp, config: tt.Config, places: Places, target: tt.Target) -> list[tt.Place]:
    if op.has_fixed_shards:
        return [tt.spec_of(op.results[0]).place]
    if op.memory_source is not None:
        return [places[0]]
    if shards := tt.stated_shards(config.settings.get("memory_config")):
        return [shards]
    is_moved = any(place.shards for place in places)  # Its default would then follow an operand that is not there yet.
    follows_shards = not is_moved and places[:1] != (tt.IN_L1,)  # ttnn looks past a first operand only in DRAM.
    writable = op.writable_l1({place.memory for place in places if follows_shards} & set(tt.SHARDED.values()))
    following = (tt.Place(memory) for memory in writable if not is_moved or memory == tt.Memory.L1)
    return [*op.own_places(target), *following, tt.IN_DRAM]


def _room(op: tt.TtOp, config: tt.Config, run: tt.Run, target: tt.Target) -> float:
    if not config.shares_l1:
        return 0
    own = config.l1_bytes or op.own_l1_bytes(run, target) or _UNKNOWN_BUFFERS * target.l1
    return min(_TENSOR_SHARE * target.l1, (1 - _SLACK) * target.l1 - own)


def _choices(op: tt.TtOp, config: tt.Config, places: Places, target: tt.Target) -> Iterator[Choice]:
    arguments = op.arguments | {"memory_config": None} | dict(config.settings)
    operands, moving, copies = [], 0.0, 0
    for (needs, value), place in zip(op.tensors(), places, strict=True):
        before = tt.spec_of(value).at(place)
        operands.append(after := before.at(op.reading_place(needs, value, place, arguments)))
        if after != before:
            moving += max(move_time(before, after, target), DISPATCH)  # It is one more call, which the host must make.
            copies += 0 if after.place == tt.IN_DRAM else tt.bytes_per_core(after, target)
    for place in _result_places(op, config, places, target):
        run = tt.Run(arguments, tuple(operands), tuple(tt.spec_of(x).at(place) for x in op.results if tt.is_ttnn(x)))
        room = _room(op, config, run, target) - copies
        if room >= 0 or not config.needs_plan:
            yield Choice(config, place, moving + op.time(run, target), max(room, 0))


class Choices:
    """Remembers them, since a model repeats its layers."""

    def __init__(self, target: tt.Target, rejections: tt.Rejections) -> None:
        self._target, self._rejections = target, rejections
        self._known: dict[Hashable, tuple[list[tt.Config], dict[Places, list[Choice]]]] = {}
        self._of_op: dict[tt.TtOp, tuple[list[tt.Config], dict[Places, list[Choice]]]] = {}

    def _configs(self, op: tt.TtOp) -> list[tt.Config]:
        """Those that take L1 for themselves are last resorts."""
        sharing = [config for config in self._rejections.remaining(op) if config.shares_l1]
        return sharing if any(not config.needs_plan for config in sharing) else [self._rejections.config_for(op)]

    def of(self, op: tt.TtOp, places: Places) -> list[Choice]:
        if op not in self._of_op:
            key = op if self._rejections else (structure([op]), op.operand_types)
            if key not in self._known:
                self._known[key] = self._configs(op), {}
            self._of_op[op] = self._known[key]
        configs, known = self._of_op[op]
        if places not in known:
            known[places] = [choice for config in configs for choice in _choices(op, config, places, self._target)]
        return known[places]
