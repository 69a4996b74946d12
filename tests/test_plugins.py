"""Calls, lowerings and passes from outside the package, and the example that has one of each."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import ttc
from tests.harness import FLOAT32, OPTIONS, assert_close, check, compiled, program, run_python
from tests.test_docs import blocks
from ttc import installed, plugins
from ttc.dialects import tt
from ttc.dialects.text import parse
from ttc.driver import compiler
from ttc.opt import main as ttc_opt
from ttc.passes.aten_to_tt.lowering import PLUGIN_LOWERINGS
from ttc.passes.pipeline import PLUGIN_PASSES
from ttc.runtime import devices
from ttc.semantics import FUNCTIONS, formulas

EXAMPLE = Path(__file__).parent.parent / "examples" / "plugin"
FLOATS = (plugins.DType.BF16, plugins.DType.F32)


@pytest.fixture(autouse=True)
def forget_additions(monkeypatch):
    tables = [(table, dict(table)) for table in (tt.ALL_OPS, PLUGIN_LOWERINGS, FUNCTIONS)]
    monkeypatch.setattr(installed, "_additions", [])
    monkeypatch.setattr(formulas, "_CANDIDATES", {})
    for stage in PLUGIN_PASSES:
        monkeypatch.setitem(PLUGIN_PASSES, stage, [])
    yield
    for table, before in tables:
        table.clear()
        table.update(before)


@torch.library.custom_op("plugin_test::shrink", mutates_args=())
def shrink(x: torch.Tensor, *, amount: float = 0.25) -> torch.Tensor:
    return torch.nn.functional.softshrink(x, amount)


shrink.register_fake(lambda x, *, amount=0.25: torch.empty_like(x))


def declare_softshrink():
    class SoftshrinkOp(plugins.TtnnOp):
        name = "mine.softshrink"

        input = plugins.operand(dtypes=FLOATS)
        lambd = plugins.Parameter("float", keyword=True)

        @staticmethod
        def semantics(x, *, lambd):
            return x - x.clamp(-lambd, lambd)

        def dimension_labels(self):
            return self.splits_except()

    return SoftshrinkOp


def lower_shrink():
    kind = declare_softshrink()
    plugins.lowers(shrink)(lambda b, x, amount: b(kind, x, lambd=amount))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_declared_call_runs_a_custom_op(dtype):
    lower_shrink()

    def f(x):
        return shrink(x.neg()) + shrink(x, amount=1.0)

    x = torch.randn(3, 37, dtype=dtype)
    check(f, x)
    run = program(f, x)
    assert "lambd=0.25, memory_config=ttnn.L1_MEMORY_CONFIG" in run.source
    assert "mine.softshrink" in [op.name for op in parse(run.ir("tt")).walk()]


def test_a_declared_call_is_split_over_a_mesh():
    lower_shrink()
    x = torch.randn(4, 37)
    run = program(shrink, x, device="reference", chips=2)
    assert (len(run.report.split), "all_gather" in run.report.ops) == (1, False)
    assert_close(run(x), shrink(x), FLOAT32)


def test_a_lowering_that_comes_after_a_first_compile_is_used(traffic):
    run, x = compiled(lambda x: shrink(x.neg()).neg(), fallback="warn"), torch.randn(5)
    with pytest.warns(ttc.FallbackWarning, match="no lowering for plugin_test.shrink"):
        before = run(x)
    lower_shrink()
    traffic["down"].clear()
    assert_close(run(x), before, FLOAT32)
    assert len(traffic["down"]) == 1


def test_a_lowering_keeps_an_aten_op_from_being_decomposed():
    kind, f, x = declare_softshrink(), torch.nn.Softshrink(0.5), torch.randn(2, 40)
    assert "softshrink" not in program(f, x).report.ops
    plugins.lowers(torch.ops.aten.softshrink)(lambda b, x, lambd: b(kind, x, lambd=lambd))
    assert program(f, x).report.ops["softshrink"] == 1
    check(f, x)


def test_what_a_lowering_declines_goes_to_ttcs_own_or_falls_back():
    def only_matrices(b, x, *_):
        negated = b(plugins.op_named("tt.multiply"), x, -1.0)
        if len(plugins.shape_of(x)) != 2:
            raise plugins.Unsupported("it takes only matrices")
        return negated

    for op in (torch.ops.aten.neg, shrink):
        plugins.lowers(op)(only_matrices)
    assert "multiply" in program(torch.neg, torch.ones(2, 2)).report.ops
    assert program(torch.neg, torch.ones(2)).report.ops.keys() == {"from_torch", "neg", "to_torch"}
    with pytest.raises(ttc.TtcError, match=r"plugin_test.shrink at .*test_plugins.py.*it takes only matrices"):
        program(lambda x: shrink(x), torch.ones(2))


def test_ttcs_own_semantics_of_a_call_stay():
    class NegOp(plugins.TtnnOp):
        name = "mine.neg"
        input = plugins.operand()
        semantics = staticmethod(torch.zeros_like)

    check(torch.neg, torch.randn(5))


@dataclass(frozen=True)
class Swap(ModulePass):
    name = "swap"
    new: str = "tt.cos"

    def apply(self, ctx, module):
        for op in [op for op in module.walk() if op.name == "tt.sin"]:
            new = plugins.op_named(self.new).infer({"input": op.operands[0]})
            new.location = op.location
            Rewriter.replace_op(op, new)


def test_a_pass_runs_and_no_cached_program_hides_it():
    x = torch.randn(5)
    first = program(torch.sin, x)  # It stays alive, and is on the disk too.
    plugins.add_pass("fuse", Swap())
    assert_close((first(x), program(torch.sin, x)(x)), (x.sin(), x.cos()), FLOAT32)
    assert len(os.listdir(os.environ["TTC_CACHE_DIR"])) == 1


def test_a_pass_that_breaks_its_stages_contract_is_named():
    @dataclass(frozen=True)
    class SkipFills(ModulePass):
        name = "skip-fills"

        def apply(self, ctx, module):
            for op in [op for op in module.walk() if op.name == "tt.fill_padding"]:
                Rewriter.replace_op(op, [], op.operands)

    plugins.add_pass("legalize", SkipFills())
    with pytest.raises(ttc.TtcError, match=r"softmax at .*stage 'legalize', after the plug-in's pass skip-fills"):
        program(lambda x: x.softmax(-1), torch.randn(2, 3), check_stages=False)


def test_the_manuals_examples(monkeypatch, device):
    monkeypatch.setitem(devices._OPENERS, "auto", lambda *_: device)
    exec("".join(text for _, text in blocks("plugins.md")), names := {})
    assert_close(names["program"](x := torch.randn(4, 8)), torch.nn.functional.softshrink(x), FLOAT32)


def declare(name, **members):
    return type("Op", (plugins.TtnnOp,), {"name": name, "input": plugins.operand(), **members})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: declare("tt.add", semantics=abs), "needs a name such as"),
        (lambda: declare("mine.softsign"), "needs a static method `semantics`"),
        (lambda: plugins.lowers(torch.ops.aten.add_), "write to no argument"),
        (lambda: plugins.lowers(torch.add), "needs an op such as"),
        (lambda: plugins.op_named("tt.nothing"), "there is no op"),
        (lambda: plugins.add_pass("late", Swap()), "its stages are aten, convert, simplify, fuse, legalize"),
        (lambda: plugins.add_pass("fuse", Swap), "needs an instance"),
    ],
)
def test_a_mistake_is_refused_at_once(mistake, message):
    with pytest.raises(ttc.TtcError, match=message):
        mistake()
    assert (tt.ALL_OPS["tt.add"], installed.additions()[1]) == (tt.AddOp, [])


def test_a_lowering_that_returns_nothing_is_reported_with_the_users_line():
    plugins.lowers(shrink)(lambda b, x, amount: None)
    with pytest.raises(ttc.TtcError, match=r"shrink at .*test_plugins.py.*its lowering must return 1"):
        program(lambda x: shrink(x), torch.ones(2))


@pytest.mark.ttnn
def test_a_call_that_ttnn_does_not_have_is_reported_with_the_users_line():
    kind = declare("mine.no_such_call", semantics=staticmethod(torch.neg))
    plugins.lowers(shrink)(lambda b, x, amount: b(kind, x))
    with pytest.raises(ttc.TtcError, match=r"shrink at .*test_plugins.py.*declaration of mine.no_such_call"):
        program(lambda x: shrink(x), torch.ones(2))


def test_an_error_in_a_lowering_or_a_pass_names_it():
    def divides(b, x, amount):
        return 1 / 0

    plugins.lowers(shrink)(divides)
    with pytest.raises(ttc.TtcError, match=r"shrink at .*test_plugins.py.*its lowering .*divides raised ZeroDivision"):
        program(lambda x: shrink(x), torch.ones(2))
    plugins.add_pass("fuse", type("Broken", (Swap,), {"apply": lambda *_: {}["key"]})())
    with pytest.raises(ttc.TtcError, match="the plug-in's pass swap raised KeyError"):
        program(torch.neg, torch.ones(2))


def test_a_lowering_gets_dtypes_as_pytorchs():
    @torch.library.custom_op("plugin_test::negate", mutates_args=())
    def negate(x: torch.Tensor, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return -x.to(dtype)

    negate.register_fake(lambda x, dtype=torch.bfloat16: -x.to(dtype))
    seen = []
    plugins.lowers(negate)(lambda b, x, dtype: seen.append(dtype) or b(plugins.op_named("tt.neg"), x))
    check(lambda x: (negate(x), negate(x, torch.float32)), torch.randn(5))
    assert seen == [torch.bfloat16, torch.float32]


def test_a_call_takes_indices_beside_floats():
    class PickOp(plugins.TtnnOp):
        name = "mine.pick"

        input = plugins.operand(dtypes=FLOATS)
        index = plugins.operand(dtypes=(plugins.DType.I32,), role=plugins.Role.INDEX)
        semantics = staticmethod(lambda x, index: x.take(index.long()))

    plugins.lowers(torch.ops.aten.take)(lambda b, x, index: b(PickOp, x, index))
    x, index = torch.randn(4), torch.tensor([3, 0, 0, 1])
    run = program(torch.take, x, index, device="reference", chips=1)
    assert run.report.ops["pick"] == 1
    assert_close(run(x, index), x.take(index), 0)


@pytest.mark.parametrize("can_fail", [True, False])
def test_a_call_that_can_fail_runs_only_if_its_loop_does(can_fail):
    kind = declare_softshrink()
    kind.can_fail = can_fail
    plugins.lowers(shrink)(lambda b, x, amount: b(kind, x, lambd=amount))

    def f(x, y):
        return ttc.while_loop(lambda x: x.sum() < 0, lambda x: (x + shrink(y),), (x,))

    source = program(f, torch.ones(4), torch.ones(4)).source
    always_runs = re.search(r"^    \w+ = ttnn.softshrink", source, re.MULTILINE)  # In neither a loop nor a branch.
    assert bool(always_runs) != can_fail


def test_the_result_type_of_an_op_that_a_plugin_lowers_is_verified(tmp_path, capsys):
    kind = declare_softshrink()
    plugins.lowers(torch.ops.aten.softshrink)(lambda b, x, lambd: b(kind, x, lambd=lambd))
    (file := tmp_path / "edited.mlir").write_text("""
        func.func @forward(%x: tensor<8x64xf32>) -> tensor<64x8xi32> {
          %0 = aten.softshrink(%x) : tensor<64x8xi32>
          func.return %0 : tensor<64x8xi32>
        }""")
    assert ttc_opt([str(file), "-p", "aten-to-ttnn"]) == 1
    assert "the result must be torch.float32 of shape [8, 64]" in capsys.readouterr().err


def test_what_a_script_makes_with_an_installed_function_is_not_cached(monkeypatch):
    monkeypatch.setitem(installed._digests, "tests", "as if this file were a plug-in's")
    x = torch.randn(5)

    def scale_by(factor):
        return lambda b, x: b(plugins.op_named("tt.multiply"), x, factor)

    for factor in (2.0, 3.0):
        installed._additions.clear()  # As in a new process.
        plugins.lowers(torch.ops.aten.neg)(scale_by(factor))
        assert_close(program(torch.neg, x)(x), x * factor, FLOAT32)
        compiler._builds.clear()


def test_a_broken_plugin_is_an_error(tmp_path, monkeypatch, capsys):
    (info := tmp_path / "broken-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ttc.plugins]\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.load_plugins.cache_clear()
    with pytest.raises(ttc.TtcError, match=r"cannot load the plug-in no_such_module .*repair or uninstall"):
        program(torch.neg, torch.ones(1))
    assert (ttc_opt(["--list-passes"]), "cannot load the plug-in" in capsys.readouterr().err) == (1, True)


FUSES = """
    import logging, torch, ttc
    logging.basicConfig()
    logging.getLogger("ttc").setLevel("INFO")
    x, y = torch.randn(2, 5, 37)
    program = ttc.compile(lambda x, y: (x - y) * (x - y), (x, y), fallback="error", device="reference")
    torch.testing.assert_close(program(x, y), (x - y) ** 2)
    print("squared_difference" in program.report.ops)
"""
USES_OPS = """
    import torch, ttc_example
    def f(x, y):
        return ttc_example.smoothstep(ttc_example.squared_difference(x, y))
    x, y = torch.randn(2, 5, 37)
    torch.testing.assert_close(torch.compile(f, backend="ttc", options={})(x, y), f(x, y))
"""
IR = """
func.func @forward(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = aten.sub.Tensor(%x, %y) : tensor<4xf32>
  %1 = aten.mul.Tensor(%0, %0) : tensor<4xf32>
  func.return %1 : tensor<4xf32>
}
"""


@pytest.mark.slow
def test_the_example_package(tmp_path):
    pytest.importorskip("build.env")  # Plain `build` would find the folder of that name.
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "build", "-nxw", "-o", tmp_path, source], check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(site)}

    def fuses_and_hits():
        done = run_python(FUSES, env=environment)
        return done.stdout == "True\n", "cache hit" in done.stderr

    assert fuses_and_hits() == (False, False)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [fuses_and_hits(), fuses_and_hits()] == [(True, False), (True, True)]
    module = site / "ttc_example.py"
    module.write_text(module.read_text().replace('!= "tt.multiply"', '!= "nothing"'))
    assert fuses_and_hits() == (False, False)

    shutil.copy(EXAMPLE / "ttc_example.py", module)
    run_python(USES_OPS.format(OPTIONS), env=environment)
    command = [sys.executable, "-m", "ttc.opt", "-p", "convert-aten-to-tt,dce,cse,example-fuse-squared-difference"]
    done = subprocess.run(command, input=IR, env=environment, check=True, capture_output=True, text=True)
    assert "example.squared_difference(" in done.stdout
