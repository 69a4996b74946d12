"""PyTorch's private names stay in ttc/capture/, its patches in one module, and a missing name is a clear error."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest
import torch

import ttc
from tests.harness import run_python
from ttc.capture import private

PACKAGE = Path(ttc.__file__).parent
PRIVATE, PATCHES = "capture/private.py", "capture/patches.py"

# Of namedtuple, argparse and transformers.
NOT_PYTORCHS = {"_replace", "_asdict", "_fields", "_actions", "_get_static_cache_init_shape"}
NOT_PYTORCHS |= {"_can_compile_fullgraph", "_prepare_cache_for_generation", "_supports_default_dynamic_cache"}
NOT_PYTORCHS |= {"_prefill", "_mask_length"}
PATCHING = {"py_kernels", "py_impl", "python_key_table", "_dispatch_cache", "override_composite_kernels"}


@cache
def sources():
    roots = (PACKAGE, PACKAGE / "dialects", PACKAGE / "passes")  # rglob does not follow the two links.
    files = {file.relative_to(PACKAGE).as_posix(): file for root in roots for file in root.rglob("*.py")}
    return {name: ast.parse(file.read_text()) for name, file in files.items()}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@cache
def own_names():
    """The private names that ttc itself defines, except those that PyTorch's usual objects have too."""
    names = set()
    for node in (node for name, tree in sources().items() if name != PRIVATE for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and root_of(node) == "self":
            names.add(node.attr)
    return (names - pytorchs_names()) | NOT_PYTORCHS


@cache
def pytorchs_names():
    owners = (torch.empty(0), torch.UntypedStorage, torch.nn.Module(), torch.ops.aten.relu.default)
    return {name for owner in owners for name in dir(owner)}


def root_of(node):
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", None)


def imports(tree):
    """Each import's node, its dotted path, and the name that it binds."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node, x.name, x.asname or x.name.partition(".")[0]) for x in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node, f"{node.module}.{x.name}", x.asname or x.name) for x in node.names)


def from_pytorch(tree):
    return {name for _, path, name in imports(tree) if re.match(r"(torch|ttc\.capture\.private)\b", path)}


def private_uses(tree):
    for node, path, _ in imports(tree):
        if path.startswith("torch") and any(map(is_private, path.split("."))):
            yield node
    modules = from_pytorch(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr) and getattr(node.value, "id", None) != "self":
            if root_of(node) in modules or node.attr not in own_names():
                yield node
        elif isinstance(node, ast.Call) and root_of(node) in ("getattr", "hasattr", "setattr", "attrgetter"):
            names = [x.value for x in node.args if isinstance(x, ast.Constant) and isinstance(x.value, str)]
            if any(is_private(name) and name not in own_names() for name in names):
                yield node


def patches(tree):
    yield from (node for node, path, _ in imports(tree) if path.startswith("unittest"))
    modules = from_pytorch(tree)
    for node in ast.walk(tree):
        assigns = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        sets = isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("setattr", "delattr")
        if (assigns and root_of(node) in modules) or (sets and root_of(node.args[0]) in modules):
            yield node
        if getattr(node, "attr", None) in PATCHING or getattr(node, "id", None) in PATCHING:
            yield node


def offences(find, *allowed):
    return [
        f"{name}:{node.lineno}: {ast.unparse(node)}"
        for name, tree in sources().items()
        if not name.startswith(allowed)
        for node in find(tree)
    ]


def test_private_names_stay_in_capture():
    assert offences(private_uses, "capture/") == []


def test_capture_takes_them_from_one_module():
    """Only the names of aten ops are left, and what the patches replace."""
    assert [line for line in offences(private_uses, PRIVATE, PATCHES) if ": torch.ops.aten._" not in line] == []


def test_patches_stay_in_one_module():
    assert offences(patches, PATCHES) == []


def test_each_name_that_is_used_of_pytree_is_checked():
    nodes = (node for tree in sources().values() for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    assert {node.attr for node in nodes if getattr(node.value, "id", None) == "pytree"} <= set(private.PYTREE_NAMES)


@pytest.mark.parametrize(
    ("find", "code"),
    [
        (private_uses, "from torch.utils import _pytree"),
        (private_uses, "import torch._dynamo"),
        (private_uses, "import torch; torch._lazy_clone(x)"),
        (private_uses, "op._schema"),
        (private_uses, "weight._version"),
        (private_uses, "getattr(node, '_dynamo_source', None)"),
        (patches, "from unittest.mock import patch"),
        (patches, "import torch; torch.nn.functional.relu = None"),
        (patches, "from ttc.capture.private import FakeTensor; setattr(FakeTensor, 'shape', None)"),
        (patches, "op.py_kernels.clear()"),
    ],
)
def test_the_scan_finds(find, code):
    assert list(find(ast.parse(code)))


@pytest.mark.parametrize(
    "path",
    [
        "torch.export.exported_program._override_composite_implicit_decomp",
        pytest.param("torch._dynamo.variables.higher_order_ops._call_while_loop", marks=pytest.mark.slow),
        pytest.param("torch._C._is_cow_tensor", marks=pytest.mark.slow),
    ],
)
def test_a_missing_name_is_a_clear_error_at_each_way_in(path, tmp_path):
    code = f"""
        import torch, torch._dynamo, torch.export.exported_program, ttc
        del {path}
        x = torch.ones(2)
        for way_in in (
            lambda: torch.compile(torch.relu, backend="ttc")(x),
            lambda: ttc.compile(torch.relu, (x,)),
            lambda: ttc.load("saved"),
            lambda: ttc.to_device(x),
            lambda: ttc.while_loop(lambda x: False, lambda x: (x,), (x,)),
            lambda: ttc.decomposes(torch.ops.aten.relu),
        ):
            try:
                way_in()
            except ttc.TtcError as error:
                print(error)
    """
    errors = run_python(code, cwd=tmp_path).stdout.splitlines()
    assert len(errors) == 6
    for error in errors:
        assert path.rpartition(".")[2] in error
        assert f"torch {torch.__version__} lacks" in error
        assert "tested with torch 2.13 and 2.16" in error
