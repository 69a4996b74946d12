"""What a card needs of the machine around it. Nothing here imports ttnn or opens a device."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")  # The tests fake a machine in a folder.

_PYTHON, _GLIBC = (3, 12), (2, 34)  # What ttnn's wheel needs.
_INSTALLER = "https://github.com/tenstorrent/tt-installer"


class Finding(NamedTuple):
    """What was found, and what to do about it if it is a problem."""

    found: str
    remedy: str | None = None

    def __str__(self) -> str:
        return f"{self.found}. {self.remedy}" if self.remedy else self.found


def _read(path: Path) -> str:
    """A file of the kernel's or of a package's, which is empty where the machine has none."""
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def cards() -> list[Path]:
    return sorted((ROOT / "dev/tenstorrent").glob("[0-9]*"))


def is_simulated() -> bool:
    return "TT_METAL_SIMULATOR" in os.environ


def ttnn_package() -> Path | None:
    spec = importlib.util.find_spec("ttnn")
    return Path(spec.origin).parent if spec and spec.origin else None


def python() -> Finding:
    library, version = platform.libc_ver()
    found = f"Python {platform.python_version()} on {sys.platform} {platform.machine()}"
    if ttnn_package():
        return Finding(found)
    if (sys.platform, platform.machine(), library) != ("linux", "x86_64", "glibc"):
        return Finding(found, "ttnn needs Linux on x86_64, with glibc")
    if tuple(map(int, version.split(".")[:2])) < _GLIBC:
        return Finding(f"{found} with glibc {version}", "ttnn needs glibc {}.{}, as in Ubuntu 22.04".format(*_GLIBC))
    if sys.version_info[:2] != _PYTHON:
        return Finding(found, "Install ttc under Python {}.{}: elsewhere, pip leaves ttnn out".format(*_PYTHON))
    return Finding(found)


def ttnn() -> Finding:
    wanted = next(x.partition(";")[0] for x in metadata.requires("ttc") or () if x.startswith("ttnn=="))
    if ttnn_package() is None:
        return Finding("ttnn is not installed", python().remedy or f"Run: pip install {wanted}")
    version = next((x.version for x in metadata.distributions(name="ttnn")), "of unknown version")
    remedy = f"ttc's rules were learnt from another version. Run: pip install {wanted}"
    return Finding(f"ttnn {version}", None if f"ttnn=={version}" == wanted else remedy)


def driver() -> Finding:
    if not (version := _read(ROOT / "sys/module/tenstorrent/version")):
        return Finding("the kernel module tenstorrent is not loaded", f"Install tt-kmd, as {_INSTALLER} does")
    if not cards():
        return Finding(f"tt-kmd {version} has found no card", "See what `dmesg` says of tenstorrent, and reboot")
    if closed := [card for card in cards() if not os.access(card, os.R_OK | os.W_OK)]:
        return Finding(f"this user cannot open {closed[0]}", "Give it the rights to read and write that file")
    return Finding(f"tt-kmd {version}, with {len(cards())} under {cards()[0].parent}")


def has_card_on_bus() -> bool:
    """Whether a card is plugged in, even if no driver serves it."""
    return any(_read(vendor) == "0x1e52" for vendor in ROOT.glob("sys/bus/pci/devices/*/vendor"))


def sfpi() -> Finding:
    """ttnn builds each kernel on first use, with a compiler that its wheel lacks (tt-metal#31962)."""
    root = Path(os.environ.get("TT_METAL_RUNTIME_ROOT") or ttnn_package() or ROOT)
    named = re.search(r"sfpi_version='(.*)'", _read(root / "tt_metal/sfpi-version"))
    wanted, places = named[1] if named else "", (root / "runtime/sfpi", ROOT / "opt/tenstorrent/sfpi")
    remedy = f"Install SFPI {wanted} from https://github.com/tenstorrent/sfpi/releases into {places[-1]}"
    if (place := next(filter(Path.exists, places), None)) is None:
        return Finding("SFPI, ttnn's kernel compiler, is not installed", remedy)
    try:
        command = [str(place / "compiler/bin/riscv-tt-elf-g++"), "--version"]
        printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return Finding(f"the compiler of SFPI in {place} does not run", remedy)
    version = found[1] if (found := re.search(r"sfpi:([\d.]+)", printed)) else "of unknown version"
    return Finding(f"SFPI {version} in {place}", None if version == wanted else remedy)


def huge_pages() -> Finding:
    """The host's end of the transfers needs either an IOMMU that translates, or a page of 1 GB for each card."""
    groups = ROOT.glob("sys/bus/pci/drivers/tenstorrent/*/iommu_group/type")
    if (kinds := list(map(_read, groups))) and all(kind.startswith("DMA") for kind in kinds):
        return Finding("none are needed, since the IOMMU is on")
    count = int(_read(ROOT / "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages") or 0)
    remedy = f"Turn the IOMMU on, or set the pages up with {_INSTALLER} and reboot"
    if count < max(len(cards()), 1):
        return Finding(f"{count} pages of 1 GB, where each card needs one", remedy)
    if " /dev/hugepages-1G hugetlbfs " not in _read(ROOT / "proc/mounts"):
        return Finding(f"{count} pages of 1 GB, but /dev/hugepages-1G is not mounted", remedy)
    return Finding(f"{count} pages of 1 GB")


def holders() -> Finding:
    """The other processes that have a visible card open. ttnn waits for one that is using it, and says so quietly."""
    visible = os.environ.get("TT_VISIBLE_DEVICES", "").replace(",", " ").split()
    held = []
    for card in (card for card in cards() if not visible or card.name in visible):
        pids = set(_read(ROOT / "proc/driver/tenstorrent" / card.name / "pids").split()) - {str(os.getpid())}
        for pid in sorted(pids):
            held.append(f"process {pid} ({_read(ROOT / 'proc' / pid / 'comm')}) has card {card.name} open")
    if not held:
        return Finding("no other process has a card open")
    return Finding(", ".join(held), "ttnn waits while it is in use. End it, or choose another with TT_VISIBLE_DEVICES")


def advice(reason: str) -> str:
    """What to do about an error of ttnn's that comes from the machine."""
    is_about_kernels = re.search(r"sfpi|jit_build|generate binaries", reason, re.IGNORECASE)
    if is_about_kernels and (compiler := sfpi()).remedy:
        return f"Found: {compiler}"
    return "`ttc doctor` checks the machine. Then start a new process, since ttnn can hang on a second try"
