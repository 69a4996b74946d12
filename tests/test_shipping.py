"""`program.save` and `ttc.load`."""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils._pytree import tree_leaves

import ttc
from examples import mnist_loop
from tests import saved_model
from tests.harness import BFLOAT16, EXACT, MATRIX_UNIT, OPTIONS, assert_close, program, run_python
from tests.test_accuracy import bert
from ttc.runtime import mock
from ttc.shipping import atomic, folder, tensors

FORMAT_1, FORMAT_2 = (Path(__file__).parent / "fixtures" / name for name in ("format1", "format2"))
WHERE = {"device", "target"}

pytestmark = pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")


def load(path, **options):
    return ttc.load(path, **{key: OPTIONS[key] for key in WHERE} | options)


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def run_alone(path, device, monkeypatch):
    """The saved Python, on the device that computes values."""
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ttnn", device.ttnn)
        exec(
            (path / "program.py").read_text(encoding="utf-8"),
            names := {"__name__": "saved", "__file__": str(path / "program.py")},
        )
    return names["Model"](device.handle), names["example_inputs"]()


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "saved")


def reseal(path, **changes):
    """As someone would who meant to alter it."""
    manifest = json.loads((path / "program.json").read_text()) | changes
    manifest["files"] = {name: folder._digest(path / name) for name in manifest["files"]}
    (path / "program.json").write_text(json.dumps(manifest | {"sha256": folder._seal(manifest)}))


@torch.no_grad()
def test_format_1_still_loads():
    loaded, model = load(FORMAT_1), saved_model.Everything()
    for steps in (2, 0):
        ours, theirs = saved_model.inputs(steps), saved_model.inputs(steps)
        got, want = loaded(*ours), model(*theirs)
        assert_close((got, ours), (want, theirs), BFLOAT16)
        assert (got["logits"].stride(), got["pair"]._fields) == (want["logits"].stride(), want["pair"]._fields)
    with pytest.raises(ttc.TtcError, match=r"input 2 was compiled as a torch.float32 tensor of shape \[2, 3\]"):
        loaded(ours[0], torch.ones(3), 0.5)
    with pytest.raises(ttc.TtcError, match=r"not nested like.*Pass them in that form"):
        loaded(*ours[:2])


@torch.no_grad()
def test_format_2_still_loads():
    loaded, model = load(FORMAT_2), saved_model.Remembering()
    for args, kwargs in map(saved_model.rows, (1, 3, 1)):
        assert_close(loaded(*args, **kwargs), model(*args, **kwargs), MATRIX_UNIT)


def test_a_saved_program_gives_the_same_values(tmp_path, device, monkeypatch):
    original = program(saved_model.Everything(), *saved_model.inputs(), fallback="warn", precision="bfloat16")
    original(*saved_model.inputs())
    original.save(tmp_path / "a")
    load(tmp_path / "a").save(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert len([name for name in load_file(tmp_path / "a/weights.safetensors") if "weight" in name]) == 2
    assert not any(str(Path(__file__).parent).encode() in data for data in contents(tmp_path / "a").values())

    loaded, (alone, _) = load(tmp_path / "b"), run_alone(tmp_path / "b", device, monkeypatch)
    assert loaded.source == original.source
    for steps in (3, 1):
        want = original(*(theirs := saved_model.inputs(steps))), theirs[1]
        assert_close((loaded(*(ours := saved_model.inputs(steps))), ours[1]), want, EXACT)
        assert_close((alone(*(flat := tree_leaves(saved_model.inputs(steps))[:3])), flat[2]), want, EXACT)
    assert (
        "bf16" not in load(tmp_path / "a", precision="keep").ir("tt").partition("@forward")[2].partition("tt.linear")[2]
    )


def test_state_on_the_device_stays_there(tmp_path, device, monkeypatch, traffic):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", ttc.to_device(torch.zeros(7)))

        def forward(self, x, other):
            other.add_(1)
            return self.total.add_(x).sum()

    x, other = torch.ones(1), torch.zeros(5)
    original = program(Total(), x, ttc.to_device(other))
    original(x, ttc.to_device(other))
    original.save(tmp_path / "a")
    loaded = load(tmp_path / "a")
    assert (loaded(x, other), other.tolist()) == (14, [1] * 5)
    traffic["up"].clear()
    assert (loaded(x, other), sorted(shape[-1] for shape in traffic["up"])) == (21, [1, 5])
    alone, examples = run_alone(tmp_path / "a", device, monkeypatch)
    assert [alone(*examples), alone(*examples)] == [14, 21]


@torch.no_grad()
def test_a_module_on_the_device_is_saved_as_if_it_had_stayed(tmp_path, device, monkeypatch):
    (x,), kwargs = saved_model.rows(3)
    ttc.compile(ttc.to_device(saved_model.Remembering()), (x,), kwargs, **OPTIONS).save(tmp_path / "a")
    loaded, (alone, _) = load(tmp_path / "a"), run_alone(tmp_path / "a", device, monkeypatch)
    eager = saved_model.Remembering()
    for _ in range(2):
        assert_close([loaded(x, **kwargs), alone(x, kwargs["gate"])], [eager(x, **kwargs)] * 2, MATRIX_UNIT)


def test_odd_names_stay_text(tmp_path, device, monkeypatch):
    model, x = nn.Sequential(), torch.randn(2, 3)
    model.add_module("a\"\"\"b'''\nraise SystemExit #é {x} \\", nn.Linear(3, 3))
    (original := program(model, x)).save(tmp_path / "é 'folder'")
    assert torch.equal(load(tmp_path / "é 'folder'")(x), original(x))
    assert torch.equal(run_alone(tmp_path / "é 'folder'", device, monkeypatch)[0](x), original(x))


@pytest.mark.parametrize("name", [folder.MANIFEST, *folder.FILES])
@pytest.mark.parametrize("damage", ["truncated", "altered", "missing"])
def test_a_damaged_folder(copy, name, damage):
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(data[: len(data) // 2] if damage == "truncated" else data.replace(b"2", b"3", 1))
    if damage == "missing":
        (copy / name).unlink()
    with pytest.raises(ttc.TtcError, match=rf"^cannot load \S*saved: (it has no {name}|{name} is .*{damage})"):
        load(copy)


def test_a_newer_format_and_no_folder(copy):
    reseal(copy, format=3)
    with pytest.raises(ttc.TtcError, match=r"its format is 3.*Upgrade ttc"):
        load(copy)
    with pytest.raises(ttc.TtcError, match="no such folder"):
        load(copy / "absent")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.pt2", r"an exported program. Call ttc.compile\(torch.export.load"),
        ("model.pt", "a checkpoint of PyTorch's"),
        ("model.mlir", "a file of IR.*ttc check"),
        ("notes", "a file, and not a folder"),
        ("saved/program.json", r"one file of a saved program. Load the whole folder, \S*saved$"),
        ("hub/config.json", "a file, and not a folder"),
    ],
)
def test_a_file_is_no_saved_folder(copy, name, message):
    (path := copy.parent / name).parent.mkdir(exist_ok=True)
    path.touch()
    with pytest.raises(ttc.TtcError, match=f"^cannot load .*: it is {message}"):
        load(path)


def test_other_things_are_no_saved_folder(copy):
    with pytest.raises(ttc.TtcError, match=r"but \S*saved has. Load that"):
        load(copy.parent)
    (copy.parent / "config.json").touch()
    with pytest.raises(ttc.TtcError, match=r"Hugging Face model\. Load it with from_pretrained"):
        load(copy.parent)
    with pytest.raises(ttc.TtcError, match=r"not this ReLU. Call ttc.compile\(model, inputs\)"):
        load(nn.ReLU())


def test_a_later_shape_is_checked_like_the_first(tmp_path):
    copy = shutil.copytree(FORMAT_2, tmp_path / "saved")
    reseal(copy, keywords=["gate", "gate"])
    with pytest.raises(ttc.TtcError, match="do not fit together"):
        load(copy)
    text = (copy / "model.1.mlir").read_text()
    (copy / "model.1.mlir").write_text(
        text.replace("func.return", '%x = aten.from_file("x") : tensor<1xui8>\nfunc.return')
    )
    with pytest.raises(ttc.TtcError, match=r"model\.1\.mlir is truncated or altered"):
        load(copy)
    reseal(copy, keywords=["scale", "gate"])
    with pytest.raises(ttc.TtcError, match="neither read files"):
        load(copy)


@pytest.mark.parametrize(
    "change", [{"arguments": [0]}, {"tensors": ["x"]}, {"outputs": [{"result": 1}]}, {"input_tree": 3}, {"updated": []}]
)
def test_files_that_do_not_fit_together(copy, change):
    reseal(copy, **change)
    with pytest.raises(ttc.TtcError, match="do not fit together"):
        load(copy)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('aten.opaque("load_library.__call__.__call__", ["x.so"])', "has no op"),
        ('aten.opaque("aten.save.default", [1, "x"])', "has no op"),
        ('aten.opaque("absent.op.default", [])', "import the module that defines it"),
        ('aten.opaque("aten.from_file.default", ["x"])', "neither read files"),
        ('%x = aten.from_file("x") : tensor<1xui8>', "neither read files"),
        ('aten.opaque("debugprims.load_tensor.default", ["x"])', "takes a string"),
        ("%x = aten.full([1], 0, dtype=torch.load) : tensor<1xf32>", "the dtype must be one of"),
        ("%x = aten.eye(1, dtype=torch.load) : tensor<1x1xf32>", "is no dtype"),
    ],
)
def test_a_folder_chooses_no_code(copy, line, message):
    text = (copy / "model.mlir").read_text()
    (copy / "model.mlir").write_text(text.replace("    func.return", f"{line}\n    func.return"))
    reseal(copy)
    with pytest.raises(ttc.TtcError, match=message):
        load(copy)


def test_a_folders_python_and_paths_are_not_used(copy, tmp_path):
    (copy / "program.py").write_text("raise SystemExit")
    reseal(copy, options={"dump_ir": str(tmp_path / "dumped"), "device": "hardware"})
    assert load(copy)(*saved_model.inputs())["calls"] == [1, None, 3]
    assert not (tmp_path / "dumped").exists()


def test_a_custom_op(tmp_path):
    @torch.library.custom_op("shipping::twice", mutates_args=())
    def twice(x: torch.Tensor, how: str | None = None) -> torch.Tensor:
        return x * 2

    twice.register_fake(lambda x, how=None: torch.empty_like(x))
    program(lambda x: twice(x) + 1, x := torch.ones(2), fallback="warn").save(tmp_path / "a")
    assert load(tmp_path / "a")(x).tolist() == [3, 3]
    with pytest.raises(ttc.TtcError, match=r"test_shipping\.py:\d+: .*takes a string"):
        program(lambda x: twice(x, "fast"), x, fallback="warn").save(tmp_path / "b")


@pytest.mark.parametrize("can_exchange", [True, False])
def test_saving_is_all_or_nothing(copy, monkeypatch, can_exchange):
    def full(*_):
        raise OSError(28, "No space left on device")

    negate, before = program(torch.neg, torch.ones(2)), contents(copy)
    monkeypatch.setattr(atomic, "_RENAME_EXCHANGE", 2 if can_exchange else -1)
    with monkeypatch.context() as patch, pytest.raises(ttc.TtcError, match=r"cannot save to .*No space left"):
        patch.setattr(tensors, "save_file", full)
        negate.save(copy)
    assert contents(copy) == before
    negate.save(copy)
    assert (load(copy)(torch.ones(2)).tolist(), os.listdir(copy.parent)) == ([-1, -1], ["saved"])

    (copy / "notes.txt").write_text("mine")
    for taken in (copy, copy / "notes.txt"):
        with pytest.raises(ttc.TtcError, match="cannot save to"):
            negate.save(taken)
    assert (copy / "notes.txt").read_text() == "mine"


def whole_model(name):
    if name == "mnist_loop":
        return mnist_loop.build()
    model, *inputs = bert(layers=2)
    return model, inputs


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "mnist_loop"])
def test_a_new_process_gives_the_same_values(name, tmp_path):
    model, inputs = whole_model(name)
    (original := program(model, *inputs)).save(tmp_path / "saved")
    values = [x.contiguous() for _ in range(2) for x in tree_leaves(original(*inputs))]
    save_file({str(index): x for index, x in enumerate(values)}, tmp_path / "want.safetensors")
    code = f"""
        import pickle, sys, torch, ttc
        from safetensors.torch import load_file
        sys.modules["transformers"] = sys.modules["examples"] = pickle.load = pickle.loads = torch.load = None
        program = ttc.load("saved", device={OPTIONS["device"]!r})
        inputs, want = load_file("saved/inputs.safetensors"), load_file("want.safetensors")
        outputs = [program(inputs["0"], inputs["1"]) for _ in range(2)]
        got = torch.utils._pytree.tree_leaves(outputs)
        assert len(got) == len(want) and all(torch.equal(x, want[str(index)]) for index, x in enumerate(got))
        assert {name!r} != "bert" or outputs[0].pooler_output is outputs[0]["pooler_output"] is outputs[0][1]
    """
    run_python(code, cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.ttnn
@pytest.mark.parametrize("name", ["bert", "mnist_loop"])
def test_the_saved_python_runs_on_the_mock_without_ttc(name, tmp_path):
    model, inputs = whole_model(name)
    program(model, *inputs).save(tmp_path / "saved")
    # A mock gives zeros, so a loop would end before it began: the first three predicates are made true.
    code = """
        import runpy, sys, ttnn
        sys.modules["ttc"] = sys.modules["xdsl"] = sys.modules["transformers"] = None
        download, passes = ttnn.to_torch, iter(range(3))
        ttnn.to_torch = lambda x: download(x) + (x.logical_volume() == 1 and next(passes, None) is not None)
        runpy.run_path("saved/program.py", run_name="__main__")
        assert "while True" not in open("saved/program.py").read() or next(passes, None) is None
    """
    package = Path(importlib.util.find_spec("ttnn").origin).parent
    assert (
        "tensor("
        in run_python(code, cwd=tmp_path, env=os.environ | mock.environment(OPTIONS["target"], package)).stdout
    )


def test_a_save_clears_what_a_killed_one_left_and_not_a_running_ones(tmp_path):
    code = f"""
        import os, pathlib
        from ttc.shipping import atomic
        with atomic.replacing(pathlib.Path({str(tmp_path / "killed")!r})):
            os._exit(0)
    """
    with atomic.replacing(tmp_path / "running") as running:
        run_python(code)
        assert len(os.listdir(tmp_path)) == 2
        program(torch.neg, torch.ones(3)).save(tmp_path / "saved")
        assert running.exists()
    assert sorted(os.listdir(tmp_path)) == ["running", "saved"]
