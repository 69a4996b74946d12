"""`ttc doctor`, on machines that are faked in a folder."""

import platform
import shutil
import sys

import pytest

from ttc.check import doctor
from ttc.cli import main
from ttc.runtime import devices, handles, machine

COMPILER = "opt/tenstorrent/sfpi/compiler/bin/riscv-tt-elf-g++"
PAGES = "sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"
HEALTHY = {
    "dev/tenstorrent/0": "",
    "sys/bus/pci/devices/0000:01:00.0/vendor": "0x1e52",
    "sys/module/tenstorrent/version": "2.9.0",
    "ttnn/tt_metal/sfpi-version": "sfpi_version='7.89.0'",
    COMPILER: "#!/bin/sh\necho 'riscv-tt-elf-g++ (tenstorrent/sfpi:7.89.0[1050]) 15.1.0'",
    PAGES: "1",
    "proc/mounts": "hugetlbfs /dev/hugepages-1G hugetlbfs rw,pagesize=1024M 0 0",
    "proc/driver/tenstorrent/0/pids": "",
}
# What to write, where None deletes, and then what the report says.
FAULTS = {
    "no_driver": ({"sys/module": None, "dev": None}, "Install tt-kmd"),
    "no_card_file": ({"dev": None}, "has found no card"),
    "no_sfpi": ({"opt": None}, "Install SFPI 7.89.0"),
    "old_sfpi": ({COMPILER: HEALTHY[COMPILER].replace("7.89", "7.87")}, "SFPI 7.87.0"),
    "broken_sfpi": ({COMPILER: "#!/bin/sh\nexit 1"}, "does not run"),
    "no_pages": ({PAGES: "0"}, "0 pages of 1 GB"),
    "no_mount": ({"proc/mounts": ""}, "is not mounted"),
    "held": ({"proc/driver/tenstorrent/0/pids": "4242", "proc/4242/comm": "vllm"}, "process 4242 (vllm) has card 0"),
}


@pytest.fixture
def fake(tmp_path, monkeypatch, device):
    """Changes the machine's files. The test's own device stands in for the card."""

    def change(files):
        for name, text in files.items():
            if text is None:
                shutil.rmtree(tmp_path / name)
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
                (tmp_path / name).chmod(0o755)

    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "ttnn_package", lambda: tmp_path / "ttnn")
    monkeypatch.setitem(devices._OPENERS, "auto", lambda *_: device)
    return change


@pytest.fixture
def no_programs(monkeypatch):
    monkeypatch.setattr(doctor, "_programs", dict)


@pytest.mark.ttnn
def test_without_a_card_it_names_the_device_and_runs_programs(fake, capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert "no card, so the emulated" in printed
    assert (printed.count("from eager PyTorch"), "driver" in printed) == (4, False)


@pytest.mark.ttnn
@pytest.mark.parametrize("change", [{}, {PAGES: "0", "sys/bus/pci/drivers/tenstorrent/a/iommu_group/type": "DMA-FQ"}])
def test_a_healthy_machine(change, fake, no_programs, capsys):
    fake(HEALTHY | change)
    assert main(["doctor"]) == 0
    assert "tt-kmd 2.9.0" in capsys.readouterr().out


@pytest.mark.ttnn
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_remedy(fault, fake, no_programs, capsys):
    fake(HEALTHY)
    fake(FAULTS[fault][0])
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert (FAULTS[fault][1] in printed, printed.count("FAIL")) == (True, 1)
    assert ("ok    device" in printed) == (fault != "held")


@pytest.mark.ttnn
def test_the_simulator_needs_sfpi_but_no_driver(fake, no_programs, monkeypatch, capsys):
    monkeypatch.setenv("TT_METAL_SIMULATOR", "libttsim.so")
    fake({name: text for name, text in HEALTHY.items() if "sfpi" in name})
    assert main(["doctor"]) == 0
    fake({"opt": None})
    assert main(["doctor"]) == 1
    assert "Install SFPI" in capsys.readouterr().out


def test_opening_a_held_card_names_who_holds_it(fake, monkeypatch, caplog):
    def wait(*_, **__):
        raise KeyboardInterrupt

    fake(HEALTHY | FAULTS["held"][0])
    monkeypatch.setattr(devices, "_opened", [])
    monkeypatch.setattr(handles, "open_handle", wait)
    with pytest.raises(KeyboardInterrupt):
        devices.open_device("hardware", None)
    assert "process 4242 (vllm) has card 0" in caplog.text


def test_a_wrong_value_fails(fake, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "compile", lambda model, *_, **__: lambda *inputs: model(*inputs) * 1.1)
    assert main(["doctor"]) == 1
    assert "FAIL  linear" in capsys.readouterr().out


@pytest.mark.parametrize(("python", "glibc", "remedy"), [(13, "2.39", "under Python 3.12"), (12, "2.31", "glibc 2.34")])
def test_a_card_without_ttnn(python, glibc, remedy, fake, monkeypatch):
    fake(HEALTHY)
    monkeypatch.setattr(machine, "ttnn_package", lambda: None)
    monkeypatch.setattr(devices, "_opened", [])
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    with monkeypatch.context() as patch, pytest.raises(devices.TtcError, match=f"the card needs ttnn.*{remedy}"):
        patch.setattr(sys, "version_info", (3, python, 0))
        devices.open_device("hardware", None)
