"""torch.compile and ttc.compile."""

import ast

import pytest
import torch
from torch import nn

import ttc
from tests.harness import BFLOAT16, FLOAT32, MATRIX_UNIT, OPTIONS, assert_close, check, compiled, program, run_python
from ttc.dialects.origin import Origin
from ttc.dialects.text import parse, to_text
from ttc.driver.wording import grouped
from ttc.opt import main as ttc_opt


def mlp():
    return nn.Sequential(nn.Linear(12, 40), nn.GELU(), nn.Linear(40, 3)).eval()


def test_the_backend_needs_no_import():
    done = run_python("""
        import torch
        f = torch.compile(lambda x: x * 2, backend="ttc")
        g = torch.compile(lambda x: x + 1, backend="ttc")
        assert g(f(torch.ones(3))).tolist() == [3, 3, 3]
    """)
    assert done.stdout == ""
    [notice] = done.stderr.splitlines()
    assert "no card" in notice


def test_a_program_takes_and_gives_nested_values():
    def f(pair, scale):
        return {"sum": (pair[0] + pair[1]) * scale, "first": [pair[0].neg()]}

    x, y = torch.randn(3), torch.randn(3)
    assert_close(program(f, (x, x), 2)((x, y), 2), f((x, y), 2), FLOAT32)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((torch.ones(4), 2), r"input 0 was compiled as a torch.float32 tensor of shape \[3\], but is .* \[4\]"),
        ((torch.ones(3).half(), 2), "but is a torch.float16"),
        ((torch.ones(3), 5), "input 1 was compiled as 2, but is 5"),
        ((torch.ones(3),), "not nested like"),
    ],
)
def test_a_program_refuses_other_inputs(inputs, message):
    with pytest.raises(ttc.TtcError, match=message):
        program(torch.mul, torch.ones(3), 2)(*inputs)


@pytest.mark.parametrize("dialect", ["aten", "tt"])
def test_the_ir_reads_back_with_its_locations(dialect):
    text = program(lambda x: x.masked_fill(x > 1e-30, float("-inf")) * -0.0, torch.ones(3)).ir(dialect)
    assert all(part in text for part in ("-inf", "-0.0", "test_frontends.py"))
    ops = [line for line in text.splitlines() if "aten." in line]
    assert [line for line in to_text(parse(text)).splitlines() if "aten." in line] == ops


def test_ttc_opt_emits_the_programs_own_source(tmp_path):
    compiled_mlp = program(mlp(), torch.randn(2, 12))
    for dialect, passes in (("aten", ["-p", "aten-to-ttnn"]), ("tt", [])):
        (tmp_path / "in.mlir").write_text(compiled_mlp.ir(dialect))
        assert ttc_opt([str(tmp_path / "in.mlir"), *passes, "-t", "python", "-o", str(tmp_path / "out.py")]) == 0
        assert (tmp_path / "out.py").read_text() == compiled_mlp.source


def test_odd_module_names_stay_text():
    model = nn.Sequential()
    model.add_module("a\"b'\nraise SystemExit #é", nn.Linear(5, 3))
    x = torch.randn(2, 5)
    compiled_model = program(model, x)
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(compiled_model.source)))
    assert_close(compiled_model(x), model(x), MATRIX_UNIT)
    assert "tt.linear" in to_text(parse(compiled_model.ir("tt")))


def test_the_report_lists_calls_rounding_and_memory():
    model = nn.Sequential(nn.Embedding(64, 32), nn.Linear(32, 32, bias=False))
    report = program(model, torch.zeros(1, 32, dtype=torch.long)).report
    assert report.ops == {"from_torch": 1, "embedding": 1, "typecast": 1, "linear": 1, "to_torch": 1}
    assert [entry.split()[0] for entry in report.rounded] == ["aten.embedding"]
    assert report.weight_bytes == 64 * 32 * 2 + 32 * 32 * 4
    assert report.activation_bytes == 2 * 32 * 32 * 4
    assert "aten.embedding" in str(report)


@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
def test_the_report_groups_equal_entries(tmp_path, monkeypatch):
    class Block(nn.Module):
        def forward(self, x):
            return nn.functional.avg_pool2d(x, 3, 1, 1).lgamma()

    layers = nn.Sequential(*(nn.Sequential(Block()) for _ in range(3)))
    report = program(layers, torch.rand(1, 32, 4, 4), fallback="warn").report
    assert (len(report.rounded), len(report.fallbacks), report.fallbacks[0].file) == (3, 3, __file__)
    monkeypatch.chdir(tmp_path)
    place = f"at test_frontends.py:{report.fallbacks[0].line} (in *.0), 3 times"
    assert str(report).splitlines()[-4:] == [
        "fallbacks    3",
        f"  aten.lgamma {place}: ttc has no lowering for aten.lgamma",
        "to bfloat16  3",
        f"  aten.avg_pool2d {place}",
    ]
    assert "/" not in str(report)
    unlike = [(Origin("aten.neg", module), "") for module in ("a.0", "b.1", "b")]
    assert list(grouped(unlike)) == ["aten.neg (in a.0 and 2 more), 3 times"]


@pytest.mark.parametrize("options", [{"precision": "bfloat16"}, {"device": "reference", "target": "grayskull"}])
def test_the_lowest_float32_stays_finite_in_bfloat16(options):
    lowest = torch.finfo(torch.float32).min

    def f(x, mask):
        return x.masked_fill(mask < 0, lowest).softmax(-1), (x + mask).softmax(-1), (x + lowest).softmax(-1)

    check(f, torch.randn(2, 3), torch.tensor([[0, lowest, 0], [lowest] * 3]), tolerance=BFLOAT16, **options)


def test_integers_are_compared_exactly_at_any_precision():
    check(lambda a: a > 256.5, torch.tensor([256, 257]), precision="bfloat16")


def test_a_program_takes_other_strides_but_no_shared_storage():
    def f(a, b):
        return a.add_(1).reshape(-1) * 2, b.reshape(-1)

    run, x, y = program(f, torch.ones(3, 4), torch.ones(3, 4)), torch.randn(4, 3).T, torch.randn(4, 3).T
    twin = x.clone()
    assert_close((run(x, y), x), (f(twin, y), twin), FLOAT32)
    with pytest.raises(ttc.TtcError, match="changes input 0, which shares its storage with input 1"):
        run(x, x)


def test_torch_func():
    x = torch.randn(5, 4)
    gradient = torch.func.grad(lambda weight: nn.functional.linear(x, weight).square().sum())
    check(gradient, torch.randn(3, 4), tolerance=MATRIX_UNIT)


@pytest.mark.parametrize("front_door", [lambda f, *_: compiled(f), program])
def test_mutations_reach_the_caller(front_door):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total.add_(x.mul_(2))
            return self.total + 1

    counter, x = Counter(), torch.ones(3)
    run = front_door(counter, x)
    assert (x.tolist(), counter.total.tolist()) == ([1] * 3, [0] * 3)
    run(x)
    assert (run(x).tolist(), x.tolist(), counter.total.tolist()) == ([7] * 3, [4] * 3, [6] * 3)


def test_outputs_have_eagers_strides_and_share_what_eagers_share():
    def f(x):
        y = x.T * 2
        return y, y[1:], x[1:, 2], x.T * 2, x.sum().expand(3)

    x = torch.randn(3, 4)
    got, want = compiled(f)(x), f(x)
    assert_close(got, want, MATRIX_UNIT)
    assert [y.stride() for y in got] == [y.stride() for y in want]
    got[0].zero_()
    x.zero_()
    assert [bool(y.any()) for y in got] == [False, False, False, True, True]


def test_a_view_that_a_tensor_places_is_returned():
    def f(x, i):
        y = x + 1
        return y, y[i], y[1:].narrow(1, i, 2).T, x[i, 1:], x.narrow(1, i, 2)[2:], (-x)[:, i].split(2)[1]

    run, x = compiled(f), torch.randn(4, 6)
    for i in map(torch.tensor, (1, -2, 0)):
        got, want = run(x, i), f(x, i)
        assert_close(got, want, FLOAT32)
        assert [y.storage_offset() for y in got] == [y.storage_offset() for y in want]


def test_a_saved_program_returns_a_view_that_a_tensor_places(tmp_path):
    def f(x, i):
        return (y := x + 1), y[i]

    x = torch.randn(4, 6)
    program(f, x, torch.tensor(1)).save(tmp_path / "saved")
    assert_close(ttc.load(tmp_path / "saved", **OPTIONS)(x, torch.tensor(3)), f(x, 3), FLOAT32)


def test_a_constant_output_is_fresh_on_each_call():
    run = compiled(lambda x: (torch.arange(3), x + 1))
    run(torch.ones(1))[0].zero_()
    assert run(torch.ones(1))[0].tolist() == [0, 1, 2]


def test_empty_results():
    check(lambda x, y: torch.cat([x.relu(), y]), torch.randn(0, 3), torch.randn(2, 3))


def test_the_public_names():
    assert all(hasattr(ttc, name) for name in ttc.__all__)
    errors = {"FallbackWarning", "OptionError", "RecompileWarning", "TtcError"}
    functions = {"compile", "decomposes", "load", "refresh_weights", "static_cache", "to_device", "while_loop"}
    functions |= {"for_generation"}
    assert set(ttc.__all__) == {"Program", "plugins", *errors, *functions}
