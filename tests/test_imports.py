"""A package imports only from rows below its own, and importing has no side effects."""

import ast
import subprocess
import sys
from pathlib import Path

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
