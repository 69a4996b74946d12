"""IR as editors save it, IR past the limits, and IR that is noise."""

import ast
import random
import re
from pathlib import Path

import pytest

from ttc.dialects import text
from ttc.errors import TtcError
from ttc.opt import main as ttc_opt

ROOT = Path(__file__).parent.parent
CLEAN = """// A comment.
func.func @forward(%x: tensor<2x3xf32>, %w: tensor<3xf32> {tt.weight = "größe.重み"}) -> tensor<2x3xf32> {
  %y = aten.add.Tensor(%x, %w) : tensor<2x3xf32> loc("aten.add"("blöck"("modèle.py":3:0)))
  func.return %y : tensor<2x3xf32>
}
"""
TOKEN = re.compile(r'"[^"\n]*"|[%!#^@]?[\w.]+|\s+|.')
NOISE = [
    *'()[]{}<>,:=%"\\-?*\0\x1b',
    "9" * 30,
    "9" * 5000,
    "-1",
    "0",
    "1.0e999",
    "nan",
    "none",
    "[]",
    "0x",
    "é",
    "i99999999999",
]
NOISE += [
    "dense<0> : tensor<99999999999xf32>",
    "operand(7)",
    "%x:99999999999",
    "loc(",
    "torch.load",
    '"\\FF"',
    "#tt.literal<1>",
]


@pytest.fixture
def run(tmp_path, capsys):
    def run(data, *arguments):
        (tmp_path / "in.mlir").write_bytes(data.encode() if isinstance(data, str) else data)
        return ttc_opt([str(tmp_path / "in.mlir"), *arguments]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.rstrip(),
        CLEAN + "// No final newline.",
        CLEAN.replace("%x", "%größe").replace("%y", "%出力"),
    ],
)
def test_a_file_as_editors_save_it(variant, run):
    def python(source):
        status, out, _ = run(source, "-p", "aten-to-ttnn", "-t", "python")
        assert status == 0
        return ast.dump(ast.parse(out))

    assert python(variant) == python(CLEAN)
    assert "größe.重み" in python(variant)
    assert text.parse(text.to_text(text.parse(variant)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("utf-16"), "1:1: error: this is not UTF-8"),
        (CLEAN.encode("cp1252", errors="replace"), "2:1: error: this is not UTF-8"),
        (lambda: " " * (text.MAX_BYTES + 1), "at most 32 MiB"),
        (lambda: "%x = aten.full(" + "[" * 10**6, "1:79: error: the nesting is too deep; the limit is 64"),
        ("#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(99)), "an alias can stand for at most"),
        ("#a = dense<0> : tensor<99999999999xf32>", "no dense attributes"),
        ("#a = 1 : i99999999999", "at most 64 bits"),
        (lambda: '#a = "' + "x" * 10**6, "closing string"),
    ],
    ids=range(8),
)
def test_past_the_limits(data, message, run):
    status, out, err = run(data() if callable(data) else data)
    assert (status, out, len(err.splitlines()), message in err) == (1, "", 1, True)


def samples():
    files = [*sorted((ROOT / "lit_tests").rglob("*.mlir")), ROOT / "tests/fixtures/format1/model.mlir"]
    chunks = (chunk for file in files for chunk in file.read_text(encoding="utf-8").split("// -----"))
    return [TOKEN.findall(re.sub(r"//.*\n", "", chunk)) for chunk in chunks if "func.func" in chunk]


@pytest.mark.parametrize("count", [300, pytest.param(6000, marks=pytest.mark.slow)])
def test_noise_gets_a_diagnostic(count):
    choose, known, refused = random.Random(count), samples(), 0
    for _ in range(count):
        tokens = list(choose.choice(known))
        for _ in range(choose.randint(1, 2)):
            at = choose.randrange(len(tokens))
            tokens[at : at + choose.choice((0, 1, 1, 1, 9))] = choose.choices(
                choose.choice((NOISE, tokens)), k=choose.randint(0, 1)
            )
        try:
            text.parse(text.to_text(text.parse("".join(tokens), "in.mlir")), verified=False)
        except TtcError as error:
            refused += 1
            assert re.match(r"in\.mlir:\d+:\d+: error: \S", str(error)) and str(error).isprintable(), "".join(tokens)
    assert count / 2 < refused < count


@pytest.mark.slow
def test_no_string_of_the_ir_becomes_python(run):
    """Each string in turn, of each sample that compiles, before the passes and after them."""
    hostile, emitted = '"x\\22\\27)\\0Aowned()\\0D#"', 0
    for tokens in samples():
        status, legal, _ = run("".join(tokens), "-p", "aten-to-ttnn")
        for given, passes in ((tokens, ["-p", "aten-to-ttnn"]), (TOKEN.findall(legal), [])) if status == 0 else ():
            for at in {token: at for at, token in enumerate(given) if token.startswith('"')}.values():
                status, out, err = run("".join([*given[:at], hostile, *given[at + 1 :]]), *passes, "-t", "python")
                assert "owned" not in {getattr(node, "id", None) for node in ast.walk(ast.parse(out))}
                assert err.rstrip("\n").isprintable()
                emitted += status == 0
    assert emitted > 20
