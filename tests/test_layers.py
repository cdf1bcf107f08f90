"""Imports point one way, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/fastmix"
LAYERS = {"_kernels": 0, "_core": 1, "plot": 3, "_saving": 3}
SUBJECT = 2


def imported_by(folder):
    for file in folder.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    folders = {file.parent.name: file.parent for file in SOURCE.glob("*/__init__.py")}
    uses = {
        name: {
            module.split(".")[1] for module in imported_by(folder) if module.startswith("fastmix.")
        }.intersection(folders)
        - {name}
        for name, folder in folders.items()
    }
    assert uses["_core"] == {"_kernels"}
    for name, others in uses.items():
        assert all(LAYERS.get(other, SUBJECT) <= LAYERS.get(name, SUBJECT) for other in others)
    TopologicalSorter(uses).prepare()  # raises on a cycle
