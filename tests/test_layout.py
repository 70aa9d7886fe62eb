import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "render": ("spacewar", "algos", "runners", "torch"),
    "spacewar": ("algos", "runners", "torch"),
    "algos": ("spacewar", "runners", "gymnasium"),
}
RUNNERS = {
    file.relative_to(ROOT / "runners").as_posix(): ast.parse(file.read_text(encoding="utf-8"))
    for file in (ROOT / "runners").rglob("*.py")
}
FRONT = ("cli/", "__init__.py")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_go_one_way(package):
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in (ROOT / package).rglob("*.py")]
    imported = {name.partition(".")[0] for tree in trees for name in imports(tree)}
    assert package in imported
    assert not imported.intersection(FORBIDDEN[package])


def test_only_the_command_line_and_the_front_import_the_studies():
    importers = [
        file
        for file, tree in RUNNERS.items()
        if any(name.startswith("runners.studies") for name in imports(tree))
    ]
    assert "cli/studies.py" in importers
    assert [file for file in importers if not file.startswith((*FRONT, "studies/"))] == []


def names_a_task(tree):
    """In code, that is; the product's own name is in prose and in the names of its files."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield re.search(r"Spacewar|[Dd]oom|[Gg]ym|^spacewar$", node.value)
        for field in ("id", "attr", "name", "module"):
            yield re.search("spacewar|doom|gym", str(getattr(node, field, "")), re.IGNORECASE)


def test_nothing_else_names_a_task():
    naming = [file for file, tree in RUNNERS.items() if any(names_a_task(tree))]
    assert "tasks/registry.py" in naming
    assert [file for file in naming if not file.startswith((*FRONT, "tasks/", "studies/"))] == []
