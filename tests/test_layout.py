import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "render": {"spacewar", "algos", "runners", "torch"},
    "spacewar": {"algos", "runners", "torch"},
    "algos": {"spacewar", "render", "runners"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_go_one_way(package):
    imported = set()
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert package in imported
    assert not imported & FORBIDDEN[package]
