"""The command `ttc-opt`: its streams, chunks, expected errors, and the passes and dialects of other packages."""

import io
import re
import sys

import pytest

from ttc.opt import main
from ttc.passes.pipeline import PASSES

GOOD = """func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = aten.relu(%x) : tensor<2xf32>
  func.return %0 : tensor<2xf32>
}
"""
BAD = GOOD.replace("relu(%x)", "view(%x, [3])")
SPLIT = "// -----\n"

OUTSIDE = '''
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.universe import Universe

@irdl_op_definition
class PingOp(IRDLOperation):
    name = "outside.ping"

@dataclass(frozen=True)
class Stamp(ModulePass):
    """Stamp the module.

    More detail.
    """

    name = "stamp"
    word: str = "seen"

    def apply(self, ctx, op):
        op.attributes["stamp"] = StringAttr(self.word)

DIALECTS = {"outside": lambda: Dialect("outside", [PingOp])}
UNIVERSE = Universe(all_dialects=DIALECTS, all_passes={"stamp": lambda: Stamp})
SHADOWS = Universe(all_passes={"dce": lambda: Stamp})
FAILS_LATE = Universe(all_passes={"late": lambda: 1 / 0})
'''


@pytest.fixture
def run(monkeypatch, capsys):
    def run(source, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.encode())))
        return main(["-", *arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(entry_point):
        (tmp_path / "outside.py").write_text(OUTSIDE)
        (info := tmp_path / "outside-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[xdsl.universe]\noutside = {entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("outside", None)


def with_line(source, number, change):
    lines = source.splitlines()
    lines[number - 1] = change.replace("LINE", lines[number - 1])
    return "\n".join(lines) + "\n"


def test_a_dash_is_a_standard_stream(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(GOOD, "-o", "-")
    assert (status, "aten.relu" in out, err, list(tmp_path.iterdir())) == (0, True, "", [])


def test_timings_stay_out_of_the_ir(run):
    status, out, err = run(GOOD, "-p", "dce,aten-to-ttnn", "--time-passes")
    assert (status, out) == run(GOOD, "-p", "dce,aten-to-ttnn")[:2]
    names = [re.fullmatch(r"Pass (\S+) took [\d.]+ seconds", line)[1] for line in err.splitlines()]
    assert (names[0], "tt-legalize-layout" in names) == ("dce", True)


def test_the_ir_between_passes_can_be_read_again(run):
    _, out, _ = run(GOOD, "-p", "cse,dce", "--print-between-passes")
    between = out.removeprefix("IR after cse:\n").partition("\n\n\n")[0]
    assert run(between) == run(GOOD)


def test_a_separator_can_have_a_title(run):
    assert run(f"{GOOD}// ----- The same again.\n{GOOD}", "--split-input-file") == run(
        GOOD + SPLIT + GOOD, "--split-input-file"
    )


def test_the_list_of_passes(run):
    status, out, _ = run("", "--list-passes")
    assert (status, re.findall(r"^(\S+) +[A-Z].*\.$", out, re.MULTILINE)) == (0, list(PASSES))
    assert re.search(r"^aten-to-ttnn .*\n(    .*\n)*    opt_level: int = 2\n", out, re.MULTILINE)


@pytest.mark.parametrize("source", ["", " \n\n", "// A comment.\r\n// Another.", SPLIT])
def test_an_empty_file(source, run):
    status, out, err = run(source, "--split-input-file")
    assert (status, out, err.startswith("stdin:1:1: error: the input is empty")) == (1, "", True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bad_chunk_does_not_lose_the_good_ones(line_end, run):
    source = SPLIT.join(["// A heading.\n", GOOD, BAD, GOOD.replace("relu", "exp")]).replace("\n", line_end)
    status, out, err = run(source, "--split-input-file")
    assert (status, [re.findall(r"aten\.\w+", x) for x in out.split(SPLIT)]) == (
        1,
        [[], ["aten.relu"], [], ["aten.exp"]],
    )
    assert err == "stdin:9:3: error: aten.view: cannot reshape [2] to [3]\n"


def test_an_error_leaves_the_output_file(run, tmp_path):
    (tmp_path / "out").write_text("before")
    assert (run(BAD, "-o", str(tmp_path / "out"))[0], (tmp_path / "out").read_text()) == (1, "before")


@pytest.mark.parametrize(
    "change",
    [
        "LINE // expected-error {{cannot reshape [2] to [3]}}",
        "// expected-error@+2{{cannot reshape}}\n\nLINE",
        "LINE\n// expected-error @-1 {{cannot reshape}}",
        "// expected-error @below {{cannot reshape}}\nLINE",
        "LINE\n// Here: expected-error @above {{cannot reshape}}",
        "LINE // expected-error-re {{reshape [{{[0-9]+}}] to}}",
    ],
)
def test_an_expected_error(change, run):
    status, out, err = run(GOOD + SPLIT + with_line(BAD, 2, change), "--verify-diagnostics", "--split-input-file")
    assert (status, "aten.relu" in out, "error" in out, err) == (0, True, False, "")


@pytest.mark.parametrize(
    ("source", "errors"),
    [
        (with_line(GOOD, 2, "LINE // expected-error {{no}}"), ['2:41: error: expected error "no" was not produced']),
        (with_line(BAD, 2, "LINE // expected-error {{other}}"), ["2:3: error: unexpected error: aten.view", '"other"']),
        (with_line(BAD, 3, "LINE // expected-error {{reshape}}"), ["unexpected error", "was not produced"]),
        (with_line(BAD, 2, "LINE // expected-error {{reshape}}") + SPLIT + BAD, ["7:3: error: unexpected error"]),
        (with_line(BAD, 2, "// expected-error @below {{reshape}}\n" * 2 + "LINE"), ["3:4: error: expected error"]),
        (with_line(BAD, 2, "LINE // expected-error {reshape}"), ["malformed expectation"]),
        (with_line(BAD, 2, "LINE // expected-error-re {{{{(}}}}"), ["malformed regular expression"]),
    ],
    ids=range(7),
)
def test_an_expectation_that_is_not_met(source, errors, run):
    status, _, err = run(source, "--verify-diagnostics", "--split-input-file")
    assert (status, [x in line for x, line in zip(errors, err.splitlines(), strict=True)]) == (1, [True] * len(errors))


@pytest.mark.parametrize("location", ["", 'loc("model.py":7:1)', 'loc("aten.relu"("act"("model.py":7:0)))'])
def test_an_error_of_a_pass_is_on_its_ops_line(location, run):
    """The two ops have equal locations, and only the second is refused."""
    source = f"""func.func @forward(%x: !tt.tensor<2xf32, tile, dram>, %y: !tt.tensor<2x32xf32, row_major, dram>) {{
      %0 = tt.neg(%x) : !tt.tensor<2xf32, tile, dram> {location}
      // expected-error @below {{{{run tt-legalize-layout}}}}
      %1 = tt.exp(%y) : !tt.tensor<2x32xf32, tile, dram> {location}
      func.return
    }}"""
    assert run(source, "--verify-diagnostics", "-p", "tt-verify-legal") == (0, "", "")
    assert run(source, "-p", "tt-verify-legal")[2].startswith("stdin:4:7: error: ")


def test_an_error_without_a_place(run):
    source = "// expected-error @unknown {{opt_level must be}}\n" + GOOD
    assert run(source, "--verify-diagnostics", "-p", "aten-to-ttnn{opt_level=9}") == (0, "", "")


@pytest.mark.parametrize("flag", ["--verify-diagnostics", "--parsing-diagnostics"])
def test_a_file_that_expects_nothing_gets_its_error_as_output(flag, run):
    source = BAD + "// This has no expected-error comment.\n"
    assert run(source, flag) == (0, "stdin:2:3: error: aten.view: cannot reshape [2] to [3]\n", "")


def test_another_packages_pass_and_dialect(install, run):
    install("outside:UNIVERSE")
    status, out, err = run('"outside.ping"() : () -> ()', "-p", "stamp{word=here}")
    assert (status, 'stamp = "here"' in out, "outside.ping" in out, err) == (0, True, True, "")
    assert re.search(r"^stamp +Stamp the module.\n    word: str = seen$", run("", "--list-passes")[1], re.MULTILINE)


@pytest.mark.parametrize(
    ("entry_point", "passes", "expected_status", "message"),
    [
        ("outside:SHADOWS", "dce", 0, "warning: dce of the package outside is left out"),
        ("absent_module:UNIVERSE", "dce", 0, "warning: cannot load absent_module:UNIVERSE of the package outside"),
        ("outside:Stamp", "dce", 0, "no xdsl.universe.Universe"),
        ("outside:FAILS_LATE", "late", 1, "error: cannot load late of the package outside (ZeroDivisionError"),
    ],
)
def test_a_broken_package_gets_one_line(entry_point, passes, expected_status, message, install, run):
    install(entry_point)
    status, out, err = run(GOOD, "-p", passes)
    assert (status, "stamp" in out, len(err.splitlines()), message in err) == (expected_status, False, 1, True)
