"""A package imports only from rows below its own, no modules import in a circle, and importing has no side effects."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxresp

ROWS = [
    ["arrays", "errors", "findings"],
    ["arguments", "internals"],
    ["series", "parallel", "storage"],
    ["dynamics", "outputs"],
    ["fitting", "results", "readers"],
    ["ensemble", "systems", "symbolic", "preparation"],
    ["interventions", "surrogates", "rmt"],
    ["structural", "sensitivities"],
    ["discovery", "estimators", "report"],
    ["analysis"],
    ["cli"],
    ["__init__", "__main__"],
]
ROW_OF = {package: row for row, packages in enumerate(ROWS) for package in packages}
ROOT = Path(jaxresp.__file__).parent


def imported_packages(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else (alias.name for alias in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            assert not any(module.startswith("jaxresp") for module in modules), f"{path}: use a relative import"


def test_imports_go_down():
    found = [
        (path.relative_to(ROOT).parts[0].removesuffix(".py"), imported, path)
        for path in ROOT.rglob("*.py")
        for imported in imported_packages(path)
    ]
    assert len(found) > 50
    assert [(str(path), imported) for own, imported, path in found if ROW_OF[imported] >= ROW_OF[own]] == []


def import_circle(package):
    """Modules of a package that import each other, if any. Imports in functions and under TYPE_CHECKING count."""
    imports = {path.stem: set() for path in package.glob("*.py")}
    for module, imported in imports.items():
        for node in ast.walk(ast.parse((package / f"{module}.py").read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 1:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                imported.update(name if name in imports else "__init__" for name in names)
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_in_a_circle():
    packages = [path.parent for path in ROOT.glob("*/__init__.py")]
    assert len(packages) > 15
    circles = {package.name: import_circle(package) for package in packages}
    assert {name: circle for name, circle in circles.items() if circle} == {}


@pytest.mark.parametrize(
    "back",
    ["from .a import x", "from . import a", "def f():\n from .a import x", "if TYPE_CHECKING:\n from .a import x"],
)
def test_a_circle_is_found_wherever_its_import_stands(tmp_path, back):
    for name, text in {"a": "from .b import y", "b": "from .c import z", "c": back, "d": "from .a import x"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert set(import_circle(tmp_path)) == {"a", "b", "c"}


def test_importing_changes_nothing():
    program = """
import sys, jax
before = dict(jax.config.values)
import jaxresp
for package in (jaxresp, jaxresp.surrogates):
    [getattr(package, name) for name in package.__all__]
assert {name: jax.config.values[name] for name in before} == before
assert not jax._src.xla_bridge.backends_are_initialized()
assert "matplotlib" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_no_class_name_is_defined_twice():
    names = [
        name for path in ROOT.rglob("*.py") for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE)
    ]
    assert len(names) > 100 and {name for name in names if names.count(name) > 1} == set()
