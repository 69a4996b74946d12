"""`ttc check model.mlir`, and the values that it makes up."""

import json
from pathlib import Path

import pytest
import torch

from tests.harness import OPTIONS
from ttc.check import ir_files
from ttc.check.ir_files import IrFile
from ttc.cli import main
from ttc.dialects.text import parse

RELEASE = Path(__file__).parent / "fixtures" / "release1"


def forward(arguments, result, *ops):
    """A function that returns `%y`."""
    body = "".join(f"  {op}\n" for op in ops)
    return f"func.func @forward({arguments}) -> {result} {{\n{body}  func.return %y : {result}\n}}\n"


def unary(op, result="tensor<4xf32>"):
    return forward("%x: tensor<4xf32>", result, f"%y = {op} : {result}")


COUNTED_LOOP = forward(
    "%x: tensor<2x4xf32>, %n: i64, %flag: i1, %scale: f64",
    "tensor<2x4xf32>",
    '%zero = aten.number("int", [0]) : i64',
    """%steps, %h = aten.while_loop([%zero, %x]) : i64, tensor<2x4xf32> test {
    ^bb0(%i: i64, %a: tensor<2x4xf32>):
      %again = aten.number("lt", [%i, %n]) : i1
      aten.yield([%again])
    } body {
    ^bb0(%i: i64, %a: tensor<2x4xf32>):
      %next = aten.number("add", [%i, 1]) : i64
      %b = aten.add.Tensor(%a, %x) : tensor<2x4xf32>
      aten.yield([%next, %b])
    }""",
    """%y = aten.cond(%flag) : tensor<2x4xf32> then {
      %scaled = aten.mul.Tensor(%h, %scale) : tensor<2x4xf32>
      aten.yield([%scaled])
    } else {
      aten.yield([%x])
    }""",
)


@pytest.fixture
def ttc_check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source, *arguments):
        Path("model.mlir").write_text(source, encoding="utf-8")
        where = "--device", OPTIONS["device"], "--target", OPTIONS["target"]
        return main(["check", "model.mlir", *where, *arguments]), *capsys.readouterr()

    return run


def test_a_model_with_a_convolution_attention_and_a_loop(ttc_check):
    status, out, _ = ttc_check((RELEASE / "aten.mlir").read_text(), "--json", "--accuracy")
    found = json.loads(out)
    assert (status, found["fallbacks"], found["ops"]["conv2d"], found["accuracy"]["culprit"]) == (0, [], 1, None)
    assert 0 < found["error"] < 0.03


def test_numbers_loops_and_branches(ttc_check):
    model = IrFile(parse(COUNTED_LOOP))
    x, count, flag, scale = model.snapshot.inputs
    assert (count, flag) == (3, True)
    torch.testing.assert_close(model(x, count, flag, scale), [4 * x * scale])
    status, out, _ = ttc_check(COUNTED_LOOP, "--json", "--accuracy")
    assert (status, json.loads(out)["error"] < 1e-6) == (0, True)


def test_a_fault_is_named_by_its_line(ttc_check, device, monkeypatch):
    monkeypatch.setattr(device.ttnn, "sin", device.ttnn.cos)
    source = forward(
        "%x: tensor<4xf32>", "tensor<4xf32>", "%e = aten.exp(%x) : tensor<4xf32>", "%y = aten.sin(%e) : tensor<4xf32>"
    )
    status, out, _ = ttc_check(source, "--accuracy", "--script", "fault", "--html", "page.html")
    assert (status, "the error jumps at aten.sin at model.mlir:3" in out) == (1, True)
    assert all(x in Path("page.html").read_text() for x in ("<b>%y = aten.sin(%e)", "tt.sin(", "ttnn.sin("))
    assert ttc_check(source, "--keep-on-host", "model.mlir:3", "--tolerance", "1e-5")[0] == 0


def test_an_edited_op_is_named_as_the_file_has_it(ttc_check):
    Path("old.py").write_text("words of another file\n")
    source = unary("aten.lgamma(%x)").replace("xf32>\n  func", 'xf32> loc("aten.neg"("act"("old.py":1:0)))\n  func')
    status, out, _ = ttc_check(source, "--html", "page.html", "--keep-on-host", "act")
    assert (status, "aten.lgamma at model.mlir:2 (in act)" in out) == (0, True)
    assert "another file" not in Path("page.html").read_text()


@pytest.mark.parametrize(
    "call",
    [
        "max_pool2d_with_indices_backward(%g, %x, [2, 2], [2, 2], [0, 0], [1, 1], false, %i)",
        "adaptive_max_pool2d_backward(%g, %x, %i)",
    ],
)
def test_the_indices_of_a_max_pool_lie_in_their_windows(call, ttc_check):
    image = "tensor<1x2x4x6xf32>"
    arguments = f"%g: tensor<1x2x2x3xf32>, %x: {image}, %i: tensor<1x2x2x3xi64>"
    assert ttc_check(forward(arguments, image, f"%y = aten.{call} : {image}"), "--fallback", "error")[0] == 0


def test_indices_are_in_range_and_spread():
    source = forward(
        '%table: tensor<50x4xf32> {tt.weight = "table"}, %ids: tensor<2x10xi64>, %rows: tensor<3xi32>',
        "tensor<3x4xf32>",
        "%flat = aten.view(%ids, [20]) : tensor<20xi64>",
        "%e = aten.embedding(%table, %flat) : tensor<20x4xf32>",
        "%y = aten.index.Tensor(%e, [%rows]) : tensor<3x4xf32>",
    )
    ids, rows = IrFile(parse(source)).snapshot.inputs
    assert (len(ids.unique()), 20 <= ids.max() < 50, ids.min() >= 0) == (20, True, True)
    assert (len(rows.unique()), rows.max() < 20, rows.dtype) == (3, True, torch.int32)
    assert torch.equal(ids, IrFile(parse(source)).snapshot.inputs[0])


def test_values_narrow_until_pytorch_can_use_them():
    source = forward(
        "%x: tensor<8xf32>, %i: tensor<8xi64>",
        "tensor<8xf32>",
        "%j = aten.mul.Tensor(%i, 7) : tensor<8xi64>",
        "%g = aten.gather(%x, 0, %j) : tensor<8xf32>",
        "%roots = aten.pow.Tensor_Scalar(%x, 0.3) : tensor<8xf32>",
        "%y = aten.add.Tensor(%g, %roots) : tensor<8xf32>",
    )
    model = IrFile(parse(source))
    x, indices = model.snapshot.inputs
    assert (set(indices.tolist()), x.min() > 0, model(x, indices)[0].isfinite().all()) == ({0, 1}, True, True)


def test_a_deep_model_keeps_its_magnitude():
    weights = [f'%w{n}: tensor<64x64xf32> {{tt.weight = "w{n}"}}' for n in range(40)]
    weights += [f'%{name}: tensor<64xf32> {{tt.weight = "{name}"}}' for name in ("scale", "shift", "mean", "var")]
    layers = [f"%h{n + 1} = aten.linear(%h{n}, %w{n}) : tensor<8x64xf32>" for n in range(40)]
    norm = "aten._native_batch_norm_legit_no_training(%h40, %scale, %shift, %mean, %var, 0.1, 1.0e-05)"
    layers.append(f"%y, %a, %b = {norm} : tensor<8x64xf32>, tensor<0xf32>, tensor<0xf32>")
    model = IrFile(parse(forward(", ".join(["%h0: tensor<8x64xf32>", *weights]), "tensor<8x64xf32>", *layers)))
    tensors = model.snapshot.tensors
    assert tensors["var"].min() >= 0.5 and tensors["scale"].min() > 0.5 > tensors["shift"].abs().max()
    assert 0.2 < model(*model.snapshot.inputs)[0].std() < 5


ENDLESS = forward(
    "%y: tensor<4xf32>, %p: i1",
    "tensor<4xf32>",
    "aten.while_loop([]) test { aten.yield([%p]) } body { aten.yield([]) }",
)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("// Nothing.", "model.mlir:1:1: the input is empty"),
        ((RELEASE / "tt.mlir").read_text(), "this op is of the tt dialect"),
        (forward("", "!tt.stack", "%y = tt.new_stack() : !tt.stack"), "2:3: tt.new_stack: ttc check cannot run the"),
        (unary("aten.neg(%x)").replace("forward", "main"), "has no func.func @forward"),
        ("func.func @forward() {\n  func.return\n}", "returns nothing to compare"),
        (unary("aten.relu(%x)", "tensor<2x2xf32>"), "model.mlir:2:3: aten.relu: the result must be tensor<4xf32>"),
        (
            unary("aten.lgamma(%x)", "tensor<2x2xf32>"),
            "2:3: aten.lgamma: PyTorch gives a torch.float32 tensor of shape [4]",
        ),
        (unary('aten.gelu(%x, approximate="no")'), "aten.gelu at model.mlir:2: PyTorch cannot run it"),
        (unary('aten.from_file("model.mlir", size=4)'), "may neither read files nor print"),
        (unary('aten.opaque("absent.op.default", [%x])'), "this process has no op absent.op.default"),
        (unary("aten.zeros([4], dtype=torch.load)"), "torch.load is no dtype"),
        (forward("%y: tensor<?xf32>", "tensor<?xf32>"), "cannot make up argument 0"),
        (forward("%y: tensor<99999999999xf32>", "tensor<99999999999xf32>"), "no chip can hold"),
        (forward('%x: tensor<f32> {tt.weight = "w"}, %y: tensor<f32> {tt.weight = "w"}', "tensor<f32>"), "2 weights"),
        (ENDLESS, "model.mlir:2:3: aten.while_loop: has not ended after 20 iterations"),
    ],
    ids=range(15),
)
def test_what_cannot_be_checked(source, message, ttc_check, monkeypatch):
    monkeypatch.setattr(ir_files, "MAX_ITERATIONS", 20)
    status, out, err = ttc_check(source)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
