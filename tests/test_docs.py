"""The examples of the manual run as they are written."""

import importlib.util
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.harness import OPTIONS, run_python
from ttc import plugins
from ttc.cli import main
from ttc.passes.pipeline import PASSES, STAGES
from ttc.runtime import devices, mock

DOCS = Path(__file__).parent.parent / "docs"
WORKED_EXAMPLE = ("dialects/tt/movement.py", "passes/aten_to_tt/resizing.py", "ttc/semantics/movement.py")


def blocks(page):
    return re.findall(
        r"^```(python|sh)\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(devices._OPENERS, "auto", lambda *_: device)
    yield
    sys.modules.pop("model", None)


def follow(page):
    """A block that starts with a file's name is that file. Gives those that need a process of their own."""
    names, left = {}, []
    for language, text in blocks(page):
        if language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                assert (program, main(arguments)) == ("ttc", 0)
        elif file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text, encoding="utf-8")
        elif "import ttnn" in text:
            left.append(text)
        else:
            exec(text, names)
    return left


def test_checking(capsys):
    assert follow("checking.md") == []
    assert (capsys.readouterr().out.count("passed"), Path("report.html").exists()) == (6, True)


def test_usage():
    (example,) = (text for language, text in blocks("usage.md") if language == "python")
    exec(example, {})


def test_shipping():
    follow("shipping.md")
    table = re.findall(r"^\| `(\w+\.\w+)` \|", (DOCS / "shipping.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(os.listdir("saved")) == sorted(table)


@pytest.mark.slow
@pytest.mark.ttnn
def test_running_without_ttc():
    (code,) = follow("shipping.md")
    environment = os.environ | mock.environment(OPTIONS["target"], Path(importlib.util.find_spec("ttnn").origin).parent)
    assert run_python(f"{code}print(list(output.shape))", env=environment).stdout == "[8, 32]\n"


def test_control_flow():
    loop, state = (text for language, text in blocks("control-flow.md") if language == "python")
    exec(f"import torch, ttc\n{loop}{state}", names := {})
    assert names["roots"].square().tolist() == pytest.approx([4, 90], abs=1e-3)
    assert names["total"].min() > 30


def test_training():
    exec("".join(text for language, text in blocks("training.md") if language == "python"), names := {})
    assert all(parameter.grad.any() for parameter in names["model"].parameters())


def test_images_and_more():
    assert follow("images-and-more.md") == []


def test_meshes():
    exec("".join(text for language, text in blocks("meshes.md") if language == "python"), names := {})
    assert names["program"].report.split


def test_the_worked_example_is_the_code():
    sources = "".join(path.read_text(encoding="utf-8") for path in map(DOCS.parent.joinpath, WORKED_EXAMPLE))
    lines = [line for _, text in blocks("adding-an-op.md") for line in text.splitlines()]
    assert len(lines) > 20
    assert [line for line in lines if line not in sources.splitlines()] == []


def test_every_pass_and_stage_is_listed():
    listed = set(re.findall(r"`([\w-]+)`", (DOCS / "usage.md").read_text(encoding="utf-8")))
    assert {*PASSES, *(stage.name for stage in STAGES), *plugins.__all__} <= listed
