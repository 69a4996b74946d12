"""The machines that the mock can be, in the form in which ttnn's driver reads them."""

from __future__ import annotations

from typing import Any

BOARDS = {"wormhole": {1: "n150", 2: "n300", 8: "n300"}, "blackhole": {1: "p150", 2: "p300"}}  # By the count of chips.

_BOARD_IDS = {"n150": 0x18, "n300": 0x14, "p150": 0x40, "p300": 0x45}
_LOUDBOX_PLACES = [(1, 0), (1, 1), (2, 0), (2, 1), (0, 0), (0, 1), (3, 0), (3, 1)]
_LOUDBOX_CABLES = [(0, 2, 6), (1, 3, 0), (0, 1, 14), (2, 3, 14), (4, 5, 6), (6, 7, 6)]  # Two chips, and their channel.


def describe_cluster(target: str, chips: int) -> dict[str, Any]:
    """The cluster descriptor of a machine. A card with two chips holds chip `i` and chip `i + chips / 2`."""
    board, chip_ids = BOARDS[target][chips], range(chips)
    cards = [(first, first + chips // 2) for first in range(chips // 2)]
    if target == "wormhole":
        links = [(a, 8, b, 0) for a, b in cards]  # Each is a chip and its channel, at both ends.
        if chips == 8:
            links += [(a, channel, b, channel) for a, b, channel in _LOUDBOX_CABLES]
        on_pcie = max(len(cards), 1)
        places = _LOUDBOX_PLACES if chips == 8 else [(x, 0) for x in chip_ids]
        harvested = [{"harvest_mask": 0b11 if cards else 0b1} for _ in chip_ids]
        placement: dict[str, Any] = {"chips": {chip: [*place, 0, 0] for chip, place in enumerate(places)}}
    else:
        links = [(a, 2, b, 2) for a, b in cards]
        on_pcie = chips
        harvested = [
            {"harvest_mask": 0xC0, "eth_harvesting_mask": 0x120, "pcie_harvesting_mask": 2 >> i} for i in chip_ids
        ]
        placement = {"chips": {}, "asic_locations": {chip: chip for chip in chip_ids}}
    return placement | {
        "arch": dict.fromkeys(chip_ids, "wormhole_b0" if target == "wormhole" else target),
        "chips_with_mmio": [{i: i} for i in range(on_pcie)],
        "chip_unique_ids": {chip: chip + 1 for chip in chip_ids},
        "harvesting": {chip: {"noc_translation": True, **masks} for chip, masks in enumerate(harvested)},
        "ethernet_connections": [
            [{"chip": a, "chan": m + lane}, {"chip": b, "chan": n + lane}] for a, m, b, n in links for lane in (0, 1)
        ],
        "boards": [
            [{"board_id": _BOARD_IDS[board] << 36 | number}, {"board_type": board}, {"chips": card}]
            for number, card in enumerate(cards or [(0,)])
        ],
    }
