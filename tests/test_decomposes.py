"""`ttc.decomposes`, and what a plug-in's lowering keeps from being taken apart.

Several formulas differ from their op on purpose, so that the values show which of the two was compiled.
"""

import inspect
import itertools
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

import ttc
from tests.harness import FLOAT32, MATRIX_UNIT, assert_close, compiled, program, run_python
from ttc.capture import formulas
from ttc.capture.registry import compile_again, overloads_of
from ttc.driver import specializations
from ttc.passes.aten_to_tt.lowering import PLUGIN_LOWERINGS
from ttc.passes.aten_to_tt.transfers import Unsupported

aten = torch.ops.aten
_NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def no_formulas(monkeypatch):
    monkeypatch.setattr(formulas, "_FORMULAS", {})


@pytest.fixture(params=["torch.compile", "inference mode", "ttc.compile"])
def run(request):
    def call(function, *inputs, **options):
        if request.param == "ttc.compile":
            return program(function, *inputs, **options)(*inputs)
        with torch.inference_mode() if request.param == "inference mode" else torch.no_grad():
            return compiled(function, **options)(*inputs)

    return call


def custom_op(function, *, fake=True, mutates=()):
    op = torch.library.custom_op(f"formulas::op{next(_NUMBERS)}", function, mutates_args=mutates)
    if fake and not mutates:
        op.register_fake(lambda x, *_, **__: torch.empty_like(x))
    return op


def cube_op(**options):
    def cube(x: Tensor) -> Tensor:
        return torch.from_numpy(x.detach().numpy() ** 3)

    return custom_op(cube, **options)


@pytest.fixture
def library():
    made = torch.library.Library(f"formulas{next(_NUMBERS)}", "DEF")
    yield made
    made._destroy()


def library_op(library, function, key, schema="(Tensor x) -> Tensor"):
    library.define(f"op{schema}")
    library.impl("op", function, key)
    return getattr(torch.ops, library.ns).op


def gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y.detach(), torch.autograd.grad(y.sum(), x)[0]


@pytest.mark.parametrize("fake", [True, False])
def test_a_custom_op_runs_on_the_device(run, fake):
    cube, x = cube_op(fake=fake), torch.randn(4, 8)
    ttc.decomposes(cube)(lambda x: x * x * x)
    assert_close(run(lambda x: cube(x) + 1, x), x**3 + 1, FLOAT32)


@pytest.mark.parametrize("key", ["CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_an_op_of_a_library(run, library, key):
    op, x = library_op(library, torch.sin, key), torch.randn(4, 8)
    ttc.decomposes(op)(lambda x: x * x)
    assert_close(run(lambda x: op(x), x), x * x, FLOAT32)
    assert torch.equal(op(x), x.sin())


ATEN_CASES = {
    "lowered": (aten.relu.default, F.relu),
    "decomposed by ttc": (aten.erfc, torch.erfc),
    "decomposed by PyTorch": (aten.sinc, torch.sinc),
    "composite": (aten.square, torch.square),
    "linear": (aten.linear, lambda x: F.linear(x, x[0])),
    "layer_norm": (aten.layer_norm, lambda x: F.layer_norm(x, (4,))),
    "resize": (aten.upsample_nearest1d, lambda x: F.interpolate(x, size=4)),
    "made by functionalisation": (aten.relu, lambda x: x.clone().relu_()),
}


@pytest.mark.parametrize("case", ATEN_CASES)
def test_a_formula_comes_before_all_that_ttc_does_with_an_aten_op(run, case):
    (op, function), x = ATEN_CASES[case], torch.randn(2, 4, 4)
    eager = function(x)
    ttc.decomposes(op)(lambda x, *_: x * 3)
    assert_close(run(lambda x: function(x), x), x * 3, FLOAT32)
    assert torch.equal(function(x), eager)


@pytest.mark.parametrize("case", ATEN_CASES)
def test_not_implemented_changes_nothing(case):
    (op, function), x = ATEN_CASES[case], torch.randn(2, 4, 4)
    before = program(lambda x: function(x), x)
    ttc.decomposes(op)(lambda *_: NotImplemented)
    after = program(lambda x: function(x), x)

    def ops(run):
        _, *lines = run.ir("aten").splitlines()  # The first has the module's attributes, which list the formulas.
        return [line.partition(" loc(")[0] for line in lines]

    assert ops(after) == ops(before)


def test_a_custom_op_that_is_declined_falls_back():
    cube, x = cube_op(), torch.randn(4, 8)
    ttc.decomposes(cube)(lambda x: x * x * x if x.dim() == 1 else NotImplemented)
    with pytest.warns(ttc.FallbackWarning, match="no lowering for formulas"):
        assert_close(program(lambda x: cube(x), x, fallback="warn")(x), x**3, FLOAT32)


def test_a_formula_applies_inside_other_decompositions(run):
    x = torch.randn(4, 8)
    ttc.decomposes(aten.sin)(lambda x: x * 2)
    assert_close(run(lambda x: x.sinc(), x), torch.full((4, 8), 2.0), FLOAT32)


@pytest.mark.parametrize(("op", "function"), [(aten.relu, torch.relu), (aten.square, torch.square)])
def test_a_formula_may_call_its_op_and_work_in_place(run, op, function):
    @ttc.decomposes(op)
    def formula(x):
        y = function(x)
        y[0] += torch.tensor([1.0, 2.0])
        return y

    x = torch.randn(4, 2)
    assert_close(run(lambda x: function(x), x), formula(x), FLOAT32)


def test_a_formula_gets_the_defaults_that_it_takes(run):
    def affine(x: Tensor, scale: float = 2.0, *, shift: float = 1.0) -> Tensor:
        return x * scale + shift

    op, x = custom_op(affine), torch.randn(4, 8)
    ttc.decomposes(op)(lambda x, scale, shift: x * scale + shift)
    ttc.decomposes(aten.gelu)(lambda x: x * 3)
    got = run(lambda x: (op(x), op(x, 3.0, shift=0.5), F.gelu(x)), x)
    assert_close(got, (x * 2 + 1, x * 3 + 0.5, x * 3), FLOAT32)


def test_results_are_laid_out_like_those_of_the_op(run):
    def copies(x: Tensor) -> tuple[Tensor, Tensor]:
        return x.clone(), x.t().contiguous()

    op, x = custom_op(copies, fake=False), torch.randn(4, 8)
    op.register_fake(copies)
    ttc.decomposes(op)(lambda x: (x, (x * 1).t()))

    def model(x):
        same, turned = op(x)
        return same.add_(1), turned.view(-1)

    given = x.clone()
    assert_close(run(model, given), model(x), FLOAT32)
    assert torch.equal(given, x)


def test_an_op_that_updates_its_argument(run):
    def accumulate(total: Tensor, x: Tensor) -> None:
        total.numpy()[...] += x.numpy()

    op = custom_op(accumulate, mutates=["total"])

    @ttc.decomposes(op)
    def formula(total, x):
        total += x

    def model(total, x):
        op(total[1], x)
        return total * 2

    total, x = torch.randn(4, 8), torch.randn(8)
    expected = total.clone()
    assert_close((run(model, total, x), total), (model(expected, x), expected), FLOAT32)


def test_an_aten_op_in_place(run):
    ttc.decomposes(aten.relu_)(lambda x: x.mul_(3))
    x = torch.randn(4, 8)
    assert_close(run(lambda x: (x + 1).relu_(), x), (x + 1) * 3, FLOAT32)


def test_a_view(run):
    ttc.decomposes(aten.t)(lambda x: x.permute(1, 0) * 2)
    x = torch.randn(4, 8)
    assert_close(run(lambda x: x.t() + 1, x), x.t() * 2 + 1, FLOAT32)


def looping(op):
    def model(x):
        _, y = ttc.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, op(y) * 0.5), (torch.tensor(0), x))
        return torch.cond(y.sum() > 0, lambda y: op(y), lambda y: -op(y), (y,))

    return model


def test_in_loops_and_branches(run):
    cube, x = cube_op(), torch.rand(4, 8) + 0.5
    ttc.decomposes(cube)(lambda x: x * x * x)
    ttc.decomposes(aten.square)(lambda x: x * 2)
    got = run(looping(lambda x: cube(x).square()), x)
    assert_close(got, x**27 * 2, FLOAT32)


def test_gradients_in_loops_and_branches():
    cube, x = cube_op(), torch.rand(4, 8) + 0.5
    ttc.decomposes(cube)(lambda x: x * x * x)
    assert_close(gradient(compiled(looping(cube)), x), gradient(lambda x: x**27 / 2**12, x), FLOAT32)


def test_an_op_keeps_its_own_derivative_whose_ops_have_formulas_too():
    cube, slope, x = cube_op(), cube_op(), torch.randn(4, 8)
    cube.register_autograd(
        lambda ctx, given: given * slope(ctx.saved_tensors[0]),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    for op in (cube, slope):
        ttc.decomposes(op)(lambda x: x * x * x)
    assert_close(gradient(compiled(lambda x: cube(x)), x), (x**3, x**3), FLOAT32)


def test_without_a_derivative_the_formula_is_differentiated():
    cube, x = cube_op(), torch.randn(4, 8)
    ttc.decomposes(cube)(lambda x: x * x * x)
    ttc.decomposes(aten.layer_norm)(lambda x, *_: x * 2)
    got = gradient(compiled(lambda x: F.layer_norm(cube(x), (8,))), x)
    assert_close(got, (2 * x**3, 6 * x**2), FLOAT32)


def test_an_aten_op_of_the_backward_graph():
    ttc.decomposes(aten.threshold_backward)(lambda given, x, threshold: given * 5)
    x = torch.randn(4, 8)
    assert_close(gradient(compiled(lambda x: x.relu()), x), (x.relu(), torch.full_like(x, 5)), FLOAT32)


def test_sizes_that_change():
    cube = cube_op()
    ttc.decomposes(cube)(lambda x: x * x * x)
    function = compiled(lambda x: cube(x))
    for rows in (2, 3, 5):
        x = torch.randn(rows, 8)
        assert_close(function(x), x**3, FLOAT32)


def test_a_compiled_function_takes_each_new_formula():
    function, x = compiled(lambda x: x.relu()), torch.randn(4, 8)
    ahead_of_time = program(torch.relu, x)
    assert_close(function(x), x.relu(), FLOAT32)
    for factor in range(2, 12):  # More than Dynamo's limit on recompiles.
        ttc.decomposes(aten.relu)(lambda x, factor=factor: x * factor)
        assert_close(function(x), x * factor, FLOAT32)
    assert_close(ahead_of_time(x), x.relu(), FLOAT32)


@pytest.mark.slow
def test_a_function_that_dynamo_had_left_to_pytorch_takes_a_formula():
    run_python("""
        import torch, ttc
        torch.library.define("mine::triple", "(Tensor x) -> Tensor")
        torch.library.impl("mine::triple", "cpu", lambda x: x * 3)
        function = torch.compile(lambda x: torch.ops.mine.triple(x), backend="ttc", options={"device": "reference"})
        assert function(torch.ones(1)) == 3
        ttc.decomposes(torch.ops.mine.triple)(lambda x: x * 5)
        assert function(torch.ones(1)) == 5
    """)


def test_a_model_may_import_its_formulas_while_it_is_traced(run, monkeypatch, tmp_path):
    (tmp_path / "late_formulas.py").write_text(
        "import torch, ttc; ttc.decomposes(torch.ops.aten.relu)(lambda x: x * 3)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "late_formulas", raising=False)

    def model(x):
        import late_formulas  # noqa: F401

        return x.relu() + 1

    earlier, x = compiled(lambda x: x.relu()), torch.randn(4, 8)
    assert_close(earlier(x), x.relu(), FLOAT32)
    assert_close(run(model, x), x * 3 + 1, FLOAT32)
    assert_close(earlier(x), x * 3, FLOAT32)


def test_other_backends_are_unaffected():
    x = torch.randn(4, 8)
    ttc.decomposes(aten.square)(lambda x: x * 3)
    assert_close(compiled(lambda x: x.square())(x), x * 3, FLOAT32)
    assert torch.equal(torch.compile(lambda x: x.square(), backend="aot_eager")(x), x * x)


def test_the_formula_of_a_destroyed_op_is_ignored():
    library = torch.library.Library("formulas_destroyed", "DEF")
    ttc.decomposes(library_op(library, torch.sin, "CompositeImplicitAutograd"))(torch.cos)
    library._destroy()
    x = torch.randn(4, 8)
    assert_close(program(torch.relu, x)(x), x.relu(), FLOAT32)


TABLE = torch.ones(8)


def raising(x):
    raise ValueError("no luck")


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        (lambda x: x[0], r"gives a torch.float32 tensor of shape \[8\], but the op gives .* shape \[4, 8\]"),
        (lambda x: x.int(), "gives a torch.int32 tensor .* but the op gives a torch.float32"),
        (lambda x: None, "gives None, but"),
        (lambda x: x.mul_(2), "changes an argument in place"),
        (lambda x, y: x, "raised TypeError"),
        (raising, "raised ValueError: no luck"),
        (lambda x: x if x.sum() > 0 else -x, "branches on a tensor's values"),
        (lambda x: x * TABLE, "reads a tensor that it neither gets as an argument nor makes itself"),
    ],
)
@pytest.mark.parametrize("name", ["relu", "square"])
def test_a_wrong_formula_names_the_op_and_the_lines(run, name, formula, problem):
    def model(x):
        return getattr(torch, name)(x)

    ttc.decomposes(getattr(aten, name))(formula)
    line = inspect.currentframe().f_lineno - 1
    if problem.startswith(("branches", "reads")):  # An error inside the formula names its own line.
        line = formula.__code__.co_firstlineno
    elif formula is raising:
        line = raising.__code__.co_firstlineno + 1
    where = f"{__file__}:{model.__code__.co_firstlineno + 1}: its formula at {__file__}:{line}"
    with pytest.raises(ttc.TtcError, match=f"^aten.{name} at {where} {problem}.* these arguments$"):
        run(model, torch.randn(4, 8))


@pytest.mark.parametrize(
    ("formula", "problem"),
    [
        (lambda op, x: raising(x), "raised ValueError: no luck"),
        (lambda op, x: NotImplemented, "declines, so the op needs a torch.library.register_fake"),
        (lambda op, x: op(x) * 2, "calls the op itself, so the op needs a torch.library.register_fake"),
    ],
)
def test_a_formula_that_cannot_give_the_shapes_of_its_op(run, formula, problem):
    cube = cube_op(fake=False)
    ttc.decomposes(cube)(lambda x: formula(cube, x))
    # Dynamo asks for the shapes before it calls a backend, and wraps the error in its own.
    with pytest.raises((ttc.TtcError, RuntimeError), match=rf"formula of formulas\.op\d+ at {__file__}:\d+ {problem}"):
        run(lambda x: cube(x), torch.randn(4, 8))


def test_an_op_in_place_has_to_give_its_argument():
    ttc.decomposes(aten.relu_)(lambda x: x.clamp(min=0))
    with pytest.raises(ttc.TtcError, match="gives a new tensor, but the op gives its argument"):
        program(lambda x: (x + 1).relu_(), torch.randn(4, 8))


@pytest.mark.parametrize("op", [torch.relu, "aten.relu", None, torch.nn.ReLU(), torch.ops.higher_order.cond])
def test_what_is_no_op_is_refused(op):
    with pytest.raises(ttc.TtcError, match=r"needs an op such as torch\.ops\.aten\.mish"):
        ttc.decomposes(op)


def test_the_overloads_of_each_kind_of_op():
    assert overloads_of(aten.add.out) == [aten.add.out]
    assert set(overloads_of(aten.add)) == {aten.add.Tensor, aten.add.Scalar}
    assert [op.namespace for op in overloads_of(cube_op())] == ["formulas"]


def test_registering_gives_the_function_back_and_loads_no_compiler():
    run_python("""
        import sys, torch, ttc
        assert ttc.decomposes(torch.ops.aten.relu)(torch.abs) is torch.abs
        assert not {"ttnn", "ttc.passes", "ttc.runtime"} & sys.modules.keys()
    """)


@pytest.fixture
def imported(monkeypatch):
    """The names of the ops of each graph that reaches the importer."""
    seen, import_graph = [], specializations.import_graph

    def recording(graph, *args):
        seen.append({str(node.target) for node in graph.graph.nodes})
        return import_graph(graph, *args)

    monkeypatch.setattr(specializations, "import_graph", recording)
    return seen


def lower_by_plugin(monkeypatch, name):
    def lowering(*_):
        raise Unsupported("this test leaves it to PyTorch")

    monkeypatch.setitem(PLUGIN_LOWERINGS, name, lowering)
    compile_again()


PLUGIN_CASES = {
    "aten.sinc.default": torch.sinc,
    "aten.erfc.default": torch.erfc,
    "aten.square.default": torch.square,
    "aten.linear.default": lambda x: F.linear(x, x[0]),
    "aten.upsample_linear1d.default": lambda x: F.interpolate(x, size=8, mode="linear"),
    "aten.upsample_nearest1d.vec": lambda x: F.interpolate(x, size=8),
    "aten.grid_sampler_2d.default": lambda x: F.grid_sample(x[None], x[None, :, :, :2], align_corners=True),
    "aten.std_mean.correction": lambda x: torch.stack(torch.std_mean(x, 1, correction=0)),
    "aten.gradient.scalarint": lambda x: torch.stack(torch.gradient(x)),
}


@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
@pytest.mark.parametrize("name", PLUGIN_CASES)
def test_an_op_that_a_plugin_lowers_stays_whole(monkeypatch, imported, run, name):
    function, x = PLUGIN_CASES[name], torch.randn(2, 4, 4)
    lower_by_plugin(monkeypatch, name)
    assert_close(run(lambda x: function(x), x, fallback="warn"), function(x), MATRIX_UNIT)
    assert name in imported[0]


@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
@pytest.mark.parametrize("name", PLUGIN_CASES)
def test_an_op_that_a_plugin_lowers_has_a_gradient(monkeypatch, imported, name):
    function, x = PLUGIN_CASES[name], torch.randn(2, 4, 4)
    lower_by_plugin(monkeypatch, name)
    assert_close(gradient(compiled(lambda x: function(x), fallback="warn"), x), gradient(function, x), MATRIX_UNIT)
    assert name in imported[0]


@pytest.mark.filterwarnings("ignore::ttc.FallbackWarning")
def test_a_plugin_comes_after_a_first_compile_and_a_formula_before_it(monkeypatch, imported, library):
    op, x = library_op(library, lambda x: x * 2, "CompositeImplicitAutograd").default, torch.randn(4, 8)
    function = compiled(lambda x: op(x), fallback="warn")
    assert_close(function(x), x * 2, FLOAT32)
    lower_by_plugin(monkeypatch, str(op))
    assert_close(function(x), x * 2, FLOAT32)
    ttc.decomposes(op)(lambda x: x * 3)
    assert_close(function(x), x * 3, FLOAT32)
    assert [str(op) in graph for graph in imported] == [False, True, False]


def test_a_formula_is_not_recognised_as_its_op_again():
    x = torch.randn(3, 5)
    assert "silu" in program(F.silu, x).report.ops
    ttc.decomposes(aten.silu)(lambda x: x * x.sigmoid())
    run = program(F.silu, x)
    assert "silu" not in run.source.lower().partition("def forward")[2].replace("aten.silu", "")
    assert_close(run(x), F.silu(x), FLOAT32)


def test_a_dtype_that_is_the_default_reaches_the_formula(run):
    def cast(x: Tensor, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        return x.to(dtype, copy=True)

    op = custom_op(cast, fake=False)
    ttc.decomposes(op)(lambda x, dtype: x.to(dtype))
    x = torch.randn(5).bfloat16().float()
    assert_close(run(lambda x: op(x), x), x.bfloat16(), 0)
