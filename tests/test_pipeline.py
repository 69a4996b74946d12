"""The stages' contracts, the fixpoints, and what the passes may know about ops."""

import ast
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from xdsl.dialects.builtin import UnitAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import ttc
from tests.harness import check
from ttc.dialects import tt
from ttc.dialects.text import TtcContext, parse
from ttc.passes import pipeline
from ttc.passes.stages import Fixpoint

PASSES = Path(pipeline.__file__).parent
PLANNERS = ("plan/kernels", "plan/layouts", "plan/memory", "simplify/carries")
SOFTMAX = """
func.func @forward(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = aten._softmax(%x, 1, false) : tensor<2x3xf32>
  func.return %0 : tensor<2x3xf32>
}
"""


def lower(**options):
    pipeline.AtenToTtnn(**options).apply(TtcContext(), parse(SOFTMAX, "in.mlir"))


def softmax_in(module):
    return next(op for op in module.walk() if op.name.endswith("softmax"))


@pytest.mark.parametrize(
    ("skipped", "stage"),
    [("aten-identify-ops", "aten"), ("convert-aten-to-tt", "convert"), ("tt-legalize-tile", "legalize")],
)
def test_a_missing_pass_breaks_the_contract_of_its_stage(skipped, stage, monkeypatch):
    lower(check_stages=True)
    monkeypatch.setattr(pipeline.PASSES[skipped], "apply", lambda *_: None)
    with pytest.raises(ttc.TtcError, match=f"in.mlir:3:3: error: .*softmax.* contract of the stage '{stage}'"):
        lower(check_stages=True)


def test_a_hint_in_an_undeclared_attribute_breaks_a_contract(monkeypatch):
    def leave_hint(self, ctx, module):
        softmax_in(module).attributes["hint"] = UnitAttr()

    monkeypatch.setattr(pipeline.FuseNeighbors, "apply", leave_hint)
    lower()
    with pytest.raises(ttc.TtcError, match=r"attribute 'hint', which it does not declare.*stage 'fuse'"):
        lower(check_stages=True)


@dataclass(frozen=True)
class Replace(ModulePass):
    """Makes as many changes as `budget` has items, one in each run."""

    name = "replace"
    budget: list

    def apply(self, ctx, module):
        if self.budget:
            self.budget.pop()
            Rewriter.replace_op(softmax_in(module), softmax_in(module).clone())


def count_turns(*passes):
    module, turns = parse(SOFTMAX), 0
    for step in Fixpoint(*passes).turns(module):
        step.apply(TtcContext(), module)
        turns += 1
    return turns


def test_a_fixpoint_ends_once_each_pass_has_seen_the_last_change():
    assert count_turns(Replace([]), Replace([])) == 2
    assert count_turns(Replace([1, 1]), Replace([1])) == 4


def test_passes_that_undo_each_other_are_reported():
    with pytest.raises(ttc.TtcError, match="the passes replace, replace reach no fixpoint"):
        count_turns(Replace([1] * 1000), Replace([1] * 1000))


def test_a_constant_op_that_may_fail_stays_in_its_branch():
    def guarded(p, x):
        def factor(x):
            return x + torch.linalg.cholesky(-torch.eye(2))

        return torch.cond(p, factor, torch.sin, (x,))

    with pytest.warns(ttc.FallbackWarning, match="cholesky"):
        check(guarded, torch.tensor(False), torch.randn(2, 2), fallback="warn")


@pytest.mark.parametrize(
    "path",
    [*PASSES.glob("mesh/*.py"), *(PASSES / f"{name}.py" for name in PLANNERS)],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_planning_passes_ask_ops_and_test_no_class(path):
    classes = {name: kind for name, kind in vars(tt).items() if isinstance(kind, type) and kind is not tt.TtOp}
    calls = {name for name, kind in classes.items() if issubclass(kind, tt.TtOp)}
    tested = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        is_test = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("isinstance", "producer", ".on"))
        if is_test or isinstance(node, ast.MatchClass):
            tested |= {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    assert not tested & calls
