"""Each legaliser is needed: without it, and without the verifier, the device objects or the values are wrong."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import OPTIONS, check
from ttc.dialects import tt
from ttc.driver import compiler
from ttc.passes.legalize import LEGALIZERS, VerifyLegal
from ttc.passes.pipeline import PASSES


def masked_attention():
    return F.scaled_dot_product_attention, *torch.randn(3, 1, 2, 9, 32).bfloat16(), torch.rand(9, 9) > 0.3


PROGRAMS = {
    "tt-legalize-dtype": lambda: (nn.Embedding(10, 32), torch.randint(10, (1, 4))),
    "tt-legalize-rank": masked_attention,
    "tt-legalize-layout": lambda: (lambda x: F.pad(x.neg(), (2, 0)), torch.randn(3, 5)),
    "tt-legalize-tile": masked_attention,
    "tt-legalize-memory": lambda: (nn.Conv2d(3, 4, 3), torch.randn(1, 3, 8, 8)),
}


def without(monkeypatch, name):
    compiler._builds.clear()
    monkeypatch.setitem(OPTIONS, "check_stages", False)
    monkeypatch.setattr(PASSES[name], "apply", lambda *_: None)


@pytest.mark.parametrize("name", [legalizer.name for legalizer in LEGALIZERS])
def test_each_legaliser_is_needed(name, monkeypatch):
    case = PROGRAMS[name]()
    check(*case, tolerance=2e-2)

    without(monkeypatch, name)
    with pytest.raises(ttc.TtcError, match=f"run {name}"):
        check(*case, tolerance=2e-2)

    without(monkeypatch, VerifyLegal.name)
    monkeypatch.setattr(tt.Conv2dOp, "has_general_form", False)  # Which would take the rejected call's place.
    # Poisoned padding breaks no rule of ttnn's, and shows in the values.
    with pytest.raises(AssertionError if name == "tt-legalize-tile" else ttc.TtcError):
        check(*case, tolerance=2e-2)
