"""The layout is as docs/architecture.md says."""

import ast
import os
import subprocess
import sys

from methcensus.core import jit
from support import DEMO, ROOT

PACKAGE = ROOT / "src" / "methcensus"
# A package imports only those before it.
PACKAGES = [
    *(
        "core",
        "preprocessing",
        "reads",
        "deconvolution",
        "markers",
        "subpopulations",
        "pairs",
        "association",
        "simulation",
    ),
    *("evaluation", "formats", "loaders", "report", "jobs", "api", "cli"),
]


def list_imports(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    modules = (node.module for node in nodes if isinstance(node, ast.ImportFrom))
    return [module for module in modules if module.startswith("methcensus.")]


def test_imports_run_one_way():
    upward = []
    assert sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")) == sorted(PACKAGES)
    for index, package in enumerate(PACKAGES):
        allowed = set(PACKAGES[: index + 1]) - ({"api"} if package == "cli" else set())
        for path in (PACKAGE / package).rglob("*.py"):
            upward += [f"{path} imports {name}" for name in list_imports(path) if name.split(".")[1] not in allowed]
    assert not upward


def test_no_package_has_over_35_modules():
    assert max(len(list(path.parent.glob("*.py"))) for path in PACKAGE.rglob("__init__.py")) <= 35


def test_fitting_a_matrix_imports_neither_numba_nor_pandas(tmp_path):
    command = [ROOT / "bin" / "regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv"]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0 and "numpy" in result.stderr
    assert "numba" not in result.stderr and "pandas" not in result.stderr


def test_the_kernel_cache_follows_modules_that_are_imported_from_their_package(tmp_path):
    (path := tmp_path / "module.py").write_text(
        "from methcensus.formats.io import bgzf\nfrom methcensus.core.binary import read_u8\n"
    )
    assert jit._list_imports(path) == [PACKAGE / "formats/io/bgzf.py", PACKAGE / "core/binary.py"]


def test_the_kernel_cache_survives_the_renaming_of_an_argument_class(tmp_path):
    source = """
from typing import NamedTuple
from methcensus.core.jit import kernel
class Point(NamedTuple):
    x: int
@kernel
def get_x(point: Point) -> int:
    return point.x
print(get_x(Point(7)))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for class_name in ("Point", "Position"):
        (tmp_path / "module.py").write_text(source.replace("Point", class_name))
        assert (
            subprocess.check_output([sys.executable, "-Bc", "import module"], cwd=tmp_path, env=environment) == b"7\n"
        )
