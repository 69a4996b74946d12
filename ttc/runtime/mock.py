"""Sets the real ttnn up for mock chips. Validators, shape inference and the allocator run; kernels do not.

ttnn builds kernels even for a mock, so it gets an overlay of its own package whose compiler is a script
that writes one fixed program.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
from pathlib import Path

from ttc.runtime.clusters import describe_cluster
from ttc.runtime.home import home

_COMPILER = """#!/bin/sh
[ "$1" = --version ] && { echo "placeholder toolchain 1"; exit 0; }
out= deps=
while [ $# -gt 0 ]; do
  case $1 in -o) out=$2; shift;; -MF) deps=$2; shift;; esac
  shift
done
[ -z "$deps" ] || echo "$out:" > "$deps"
case $out in
  "") ;;
  *.elf*) cat "${0%/*}/placeholder.elf" > "$out";;
  *) : > "$out";;
esac
"""


def _placeholder_elf() -> bytes:
    """A RISC-V executable of four returns, with the relocation section that ttnn insists on."""
    address, text_at = 0x1000, 96
    text = struct.pack("<I", 0x00008067) * 4
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0".ljust(36, b"\0")
    symbols_at = text_at + len(text)
    names_at = symbols_at + 16
    sections = [  # Name, type, flags, address, offset, size, link, info, alignment, entry size.
        (0,) * 10,
        (names.index(b".text"), 1, 6, address, text_at, len(text), 0, 0, 4, 0),
        (names.index(b".rela"), 4, 0, 0, symbols_at, 0, 3, 1, 4, 12),
        (names.index(b".symtab"), 2, 0, 0, symbols_at, 16, 4, 1, 4, 16),
        (names.index(b".strtab"), 3, 0, 0, names_at, len(names), 0, 0, 1, 0),
    ]
    fields = (2, 243, 1, address, 52, names_at + len(names), 0, 52, 32, 1, 40, len(sections), 4)
    header = struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\x01\x01\x01", *fields)
    segment = struct.pack("<8I", 1, text_at, address, address, len(text), len(text), 5, 16)
    table = b"".join(struct.pack("<10I", *section) for section in sections)
    return (header + segment).ljust(text_at, b"\0") + text + bytes(16) + names + table


def _write(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Write a file atomically, since processes share the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(data)
    partial.chmod(mode)
    partial.replace(path)


def environment(target: str, package: Path, chips: int = 1) -> dict[str, str]:
    """Build the overlay of the ttnn at `package`, and give the variables that select the mock."""
    work = home() / f"mock-{hashlib.sha256(bytes(package)).hexdigest()[:12]}"
    root, cluster = work / "root", work / f"{target}-{chips}.yaml"
    tools = root / "runtime/sfpi/compiler/bin"
    _write(tools / "placeholder.elf", _placeholder_elf())
    _write(tools / "riscv-tt-elf-g++", _COMPILER.encode(), 0o755)
    _write(cluster, json.dumps(describe_cluster(target, chips)).encode())
    for name in ("tt_metal", "ttnn", "runtime/hw"):
        with contextlib.suppress(FileExistsError):
            (root / name).symlink_to(package / name)
    return {
        "TT_METAL_RUNTIME_ROOT": str(root),
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(cluster),
        "TT_METAL_CACHE": str(work / "kernels"),  # Placeholder kernels must never reach a card's cache.
        "TT_METAL_LOGS_PATH": str(work),
        "TT_METAL_INSPECTOR": "0",  # It would open a socket.
        "TT_LOGGER_LEVEL": os.environ.get("TT_LOGGER_LEVEL", "OFF"),
        "LOGURU_LEVEL": os.environ.get("LOGURU_LEVEL", "ERROR"),
    }
