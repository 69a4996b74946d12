"""The README's examples run, and print what it shows."""

import re
import shlex
from pathlib import Path

from tests.harness import run_python
from ttc.opt.tool import main

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def assert_is_excerpt(excerpt, text):
    """Its lines are in the text, in order. Three dots stand for anything."""
    lines = map(str.strip, text.splitlines())
    for shown in filter(None, map(str.strip, excerpt.splitlines())):
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert any(re.fullmatch(pattern, line) for line in lines), f"{shown}\nis not in\n{text}"


def test_the_examples_run_and_ttc_opt_prints_what_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first, second = blocks("python")
    check = "assert (program(torch.ones(32, 32))[0] == 1 / 1024).all()\n"
    assert "fused_activation=" in run_python(first + check + second).stdout
    (session,) = blocks("console")
    steps = re.findall(r"^\$ ttc-opt (.*)\n([^$]+)", session, re.MULTILINE)
    assert len(steps) == 3
    for arguments, excerpt in steps:
        assert main(shlex.split(arguments)) == 0
        assert_is_excerpt(excerpt, capsys.readouterr().out)


def test_the_times_are_those_of_the_figures():
    figures = (ROOT / "docs" / "figures.md").read_text(encoding="utf-8")
    rows = [re.search(rf"^\| {model} \| 8 \|(.*)", figures, re.MULTILINE)[1].split("|") for model in ("ViT", "BERT")]
    vit, bert = ([float(cell) for cell in row[:4]] for row in rows)
    headline = re.findall(r"([\d.]+) ms", README.partition("```")[0])
    table = re.findall(r"^\| (?:ttc,|Hand-tuned).*? \| ([\d.]+) \| ([\d.]+) \|", README, re.MULTILINE)
    shown = [*headline, *(row[0] for row in table), *(row[1] for row in table)]
    for rounded, figure in zip(shown, (*bert[:2], *vit[:2], *vit, *bert), strict=True):
        assert abs(float(rounded) - figure) < 0.051
