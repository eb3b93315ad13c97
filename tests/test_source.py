"""The source's docstrings and names."""

import ast
import doctest
import importlib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("analysis", "datasets", "metrics", "models", "sweep", "src/disweep")
SOURCES = {
    ".".join(("disweep", *path.relative_to(ROOT).with_suffix("").parts))
    .replace("src.disweep.", "")
    .removesuffix(".__init__"): path.read_text()
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
}


@pytest.fixture(scope="module")
def definitions():
    """Each module's public functions and classes."""
    return [
        (module, node)
        for module, text in SOURCES.items()
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
    ]


@pytest.mark.parametrize("module", [module for module, text in SOURCES.items() if ">>> " in text])
def test_the_examples_in_docstrings_print_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(importlib.import_module(module), optionflags=doctest.ELLIPSIS)
    assert (failed, tried > 0) == (0, True)


def test_every_public_function_and_class_has_a_docstring(definitions):
    assert [f"{module}.{node.name}" for module, node in definitions if not ast.get_docstring(node)] == []


def test_no_two_classes_share_a_name(definitions):
    names = Counter(node.name for _, node in definitions if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
