"""Imports point one way, as docs/development.md draws it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import edgeface

PACKAGE = Path(edgeface.__file__).parent

# What each folder or top module may import, besides whatever those may.
BELOW = {
    "__main__": "cli",
    "__init__": "tracker",
    "cli": "app device training",
    "app": "watch recognition",
    "device": "watch",
    "watch": "tracker storage drawing orientation",
    "storage": "tracking",
    "tracker": "tracking",
    "tracking": "detector",
    "training": "detection recognition drawing",
    "detection": "kernels images",
    "recognition": "kernels orientation",
    "kernels": "graphs",
    "graphs": "runtime",
    "orientation": "detector",
    "detector": "gallery",
    "gallery": "comparison",
    "comparison": "runtime images",
    "drawing": "face",
    "runtime": "common",
    "images": "common face",
    "common": "errors",
    "face": "",
    "errors": "",
}
# An edge that the rule above does not allow: `evaluate` reports the windows that each stage leaves.
EXCEPTIONS = {
    ("training", "edgeface.device.profiling"),
}


def allowed(part):
    return {part}.union(*map(allowed, BELOW[part].split()))


def imports(file):
    """Every module of the package that the file names, also inside functions."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            from_top = [f"edgeface.{alias.name}" for alias in node.names]
            yield from from_top if node.module == "edgeface" else [node.module]


def test_imports_point_one_way():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imports(file):
            top, _, rest = module.partition(".")
            if top == "edgeface" and rest.partition(".")[0] not in allowed(part):
                wrong += [] if (part, module) in EXCEPTIONS else [f"{file.relative_to(PACKAGE)}: {module}"]
    assert wrong == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import edgeface.cli", "numpy onnxruntime PIL"),
        ("import edgeface.detector, edgeface.cli.detect", "av msgspec onnx scipy sklearn spox torch"),
        ("import edgeface.watch.service", "matplotlib onnx scipy sklearn spox torch"),
    ],
)
def test_the_device_loads_only_what_it_needs(code, unwanted):
    command = [sys.executable, "-c", f"{code}, sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) & set(unwanted.split()) == set()
