import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.harness import run_python

ROOT = Path(__file__).parent.parent
PACKAGES = {"ttc": "ttc", "dialects": "ttc/dialects", "passes": "ttc/passes"}


def test_the_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path):
    pytest.importorskip("build.env")  # Plain `build` would find the folder of that name.
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{package}/{path.relative_to(source / folder)}"
        for folder, package in PACKAGES.items()
        for path in (source / folder).rglob("*.*")
    }
    subprocess.run([sys.executable, "-m", "build", "-nx", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(installed)
    code = f"""
        import torch, ttc.passes
        assert ttc.passes.__file__.startswith({str(installed)!r})
        assert torch.compile(torch.neg, backend="ttc", options={{"device": "reference"}})(torch.ones(1)) == -1
    """
    run_python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(installed)})


def test_ttc_opt_imports_neither_torch_nor_ttnn():
    run_python("import sys, ttc.opt; assert not {'torch', 'ttnn'} & sys.modules.keys()")
