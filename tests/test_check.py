"""The command `ttc check`, and its page."""

import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.harness import OPTIONS, run_python
from ttc.cli import main

ODD = "</td><script>document['title']='owned'</script>\"'\n\x1b[2J{{ 7*7 }} é"
MODEL = f"""
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.add_module({ODD!r}, Odd(8, 8))

    def forward(self, x):
        return next(self.children())(x).tanh()

class Odd(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).exp().lgamma()  # <img src=x>

def build():
    print("building")
    return Model(), (torch.randn(4, 8),)

def broken():
    return 1 / 0

def no_pair():
    return Model()

def untraceable():
    return lambda x: x if x.sum() > 0 else -x, (torch.ones(2),)
"""


@pytest.fixture
def ttc_check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL, encoding="utf-8")

    def run(*arguments):
        status = main(["check", "--device", OPTIONS["device"], "--target", OPTIONS["target"], *arguments])
        return status, *capsys.readouterr()

    return run


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.cells = set(), set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links.update(value for name, value in attributes if name in ("href", "src"))
        self.ids.update(f"#{value}" for name, value in attributes if name == "id")
        self.cells += [""] * (tag == "td")

    def handle_data(self, data):
        if self.cells:
            self.cells[-1] += data


def assert_is_the_models_page(text):
    page = Page(text)
    assert not page.tags & {"script", "img", "link"}
    assert page.links and page.links <= page.ids
    source, aten, tt, ttnn = page.cells[:4]
    assert all(part in source for part in ("# <img src=x>", "<script>", "{{ 7*7 }} é", "aten.lgamma runs in PyTorch"))
    assert ("aten.linear(" in aten, "tt.linear(" in tt, "ttnn.linear(" in ttnn) == (True, True, True)
    assert "ttnn.tanh(" in page.cells[7]


def test_the_screen(ttc_check):
    status, out, _ = ttc_check("model.py:build")
    assert (status, os.listdir()) == (0, ["model.py"])
    assert re.search(r"aten\.lgamma at model\.py:14 \(in </td>.*\\n\\x1b.*\): ttc has no lowering", out)
    titles = [line[:14].strip() for line in out.splitlines() if line[0] != " "]
    assert titles == [
        "model",
        "device",
        "ttnn calls",
        "device ops",
        "estimate",
        "fallbacks",
        "error",
        "peak DRAM",
        "peak L1",
        "result",
    ]
    assert all(line.isprintable() for line in out.split("\n"))


def test_json(ttc_check):
    status, out, _ = ttc_check("model.py", "--json", "--accuracy")
    found = json.loads(out)
    assert (status, found["passed"], found["ops"]["linear"], found["accuracy"]["culprit"]) == (0, True, 1, None)
    assert [(x["op"], x["module"], x["line"]) for x in found["fallbacks"]] == [("aten.lgamma", ODD, 14)]
    assert 0 < found["error"] < 0.01
    assert 0 < found["memory"]["weight_bytes"] <= found["memory"]["dram_bytes"] < found["memory"]["dram_capacity"]
    assert found["device_operations"] >= 3 if found["device"] == "emulated" else found["device_operations"] is None


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--fallback", "error"], 1, "FAILED: an op falls back"),
        (["--fallback", "error", "--keep-on-host", "model.py:14"], 0, "keep_on_host names it"),
        (["--tolerance", "1e-9"], 1, "above the tolerance of 1e-09"),
    ],
)
def test_the_exit_status(ttc_check, arguments, status, message):
    found, out, _ = ttc_check("model.py:build", *arguments)
    assert (found, message in out) == (status, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py:build"], "absent.py is no Python file"),
        (["model.py:make"], "has no function make"),
        (["model.py:broken"], r"ZeroDivisionError at \S*model.py:21"),
        (["model.py:no_pair"], r"must return \(model, inputs\)"),
        (["model.py:untraceable"], r"cannot trace \S*model.py:27"),
        (["model.py", "--html", "absent/page.html"], "a folder that exists"),
        (["model.py", "--keep-on-host", "aten.gelu"], "no op, module or line 'aten.gelu'"),
    ],
)
def test_what_cannot_be_checked(ttc_check, arguments, message):
    status, out, err = ttc_check(*arguments, "--json")
    assert (status, json.loads(out)["passed"]) == (2, False)
    assert re.match(f"ttc: error: .*{message}", err.splitlines()[-1])


LOOP = """
import torch

def step(i, x):
    return i + 1, torch.cond(i > 0, torch.sin, torch.cos, (x,))

def model(count, x):
    return torch.while_loop(lambda i, _: i < count, step, (torch.zeros_like(count), x))[1]

def build():
    return model, (torch.tensor(2), torch.randn(4, 8))
"""


def test_the_page_folds_a_loops_plumbing_and_plots_time(ttc_check):
    Path("loop.py").write_text(LOOP, encoding="utf-8")
    found = json.loads(ttc_check("loop.py", "--json", "--html", "page.html")[1])
    text = Path("page.html").read_text(encoding="utf-8")
    shown = Page(re.sub(r"<details.*?</details>", "", text, flags=re.DOTALL)).cells
    aten, tt, ttnn = next(shown[i + 1 : i + 4] for i in range(0, len(shown), 4) if "loop.py:8" in shown[i])
    assert ("aten.while_loop(" in aten, "tt.while_loop(" in tt, "while True:" in ttnn) == (True, True, True)
    assert ("aten.lt.Tensor(" in aten, "ttnn.lt(" in ttnn) == (True, True)
    for plumbing in ("aten.clone(", "aten.yield(", "tt.yield(", "carry_0, carry_1 ="):
        assert (plumbing in text, plumbing in "".join(shown)) == (True, False)
    bars = [float(time) for time in re.findall(r"<title>([\d.]+) µs: ", text)]
    assert sum(bars) == pytest.approx(1e3 * found["estimate_ms"], abs=0.05 * len(bars))


def test_the_page(ttc_check):
    assert ttc_check("model.py", "--html", "page.html")[0] == 0
    assert_is_the_models_page(Path("page.html").read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(ttc_check, tmp_path):
    image = pytest.importorskip("PIL.Image")
    ttc_check("model.py", "--html", "page.html")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    command = [
        "chromium",
        "--headless",
        "--no-first-run",
        *(f"--disable-{x}" for x in quiet),
        "--user-data-dir=profile",
    ]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def browse(*flags):
        page = (tmp_path / "page.html").as_uri()
        return subprocess.run([*command, *flags, page], capture_output=True, text=True, check=True, timeout=120).stdout

    assert_is_the_models_page(dom := browse("--dump-dom"))
    assert "<title>ttc check model.py</title>" in dom
    browse("--window-size=1200,900", f"--screenshot={tmp_path / 'page.png'}")
    pixels = {colour: count for count, colour in image.open("page.png").convert("RGB").getcolors(2**24)}
    assert pixels[0x35, 0x66, 0xB8] > 5000  # The plots' bars.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "google-t5/t5-small", "microsoft/resnet-50"])
def test_a_model_from_hugging_face(ttc_check, name):
    pytest.importorskip("transformers")
    status, out, _ = ttc_check(f"hf:{name}", "--json", "--accuracy", "--length", "8")
    assert (status, json.loads(out)["failures"]) == (0, [])


def test_a_hugging_face_folder(ttc_check):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=1, vocab_size=50, n_positions=16)
    transformers.GPT2LMHeadModel(config).save_pretrained("tiny")
    status, out, _ = ttc_check("hf:tiny", "--json", "--batch", "2")
    assert (status, list(json.loads(out)["errors"])) == (0, ["output['logits']"])
    os.mkdir("empty")
    status, _, err = ttc_check("hf:empty")
    assert (status, "cannot load empty from Hugging Face" in err) == (2, True)


def test_help_and_version_need_no_torch():
    done = run_python("""
        import contextlib, sys, ttc.cli, ttc.opt
        for main in (ttc.cli.main, ttc.opt.main):
            for flag in ("--help", "--version"):
                with contextlib.suppress(SystemExit):
                    main([flag])
        assert "torch" not in sys.modules
    """)
    assert re.search(r"usage: ttc .*check.*\nttc \d+\.\d+.*\nttc-opt \d+\.\d+", done.stdout, re.DOTALL)


@pytest.mark.slow
def test_the_command_is_quiet_and_leaves_no_file(tmp_path):
    (tmp_path / "model.py").write_text(MODEL, encoding="utf-8")
    command = [sys.executable, "-m", "ttc.cli", "check", "model.py:build"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "building\n", ["model.py"])
