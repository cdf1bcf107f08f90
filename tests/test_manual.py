"""The examples, the docstrings and the manual's code all run."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastmix

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def output_of(*arguments):
    command = [sys.executable, "-W", "error", *arguments]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_the_example_runs_offline():
    output = output_of("examples/study.py")
    assert re.findall(r"== (\w+)", output) == ["Genes", "Sample", "Classifier"]


def test_the_example_reproduces_the_srbct_paper(public):
    assert "43 genes, 0/63 training errors, 0/20 test errors" in output_of(
        "examples/study.py", "srbct"
    )


@pytest.mark.parametrize("name", fastmix._SUBMODULES)
def test_docstrings(name):
    package = importlib.import_module(f"fastmix.{name}")
    inner = pkgutil.iter_modules(getattr(package, "__path__", []), f"fastmix.{name}.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in inner]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_code_on_each_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})
    assert capsys.readouterr().out


def test_submodules_load_on_first_use():
    code = (
        "import sys, fastmix; print('numpy' in sys.modules); fastmix.classify; print(*sys.modules)"
    )
    loaded = output_of("-c", code).split()
    assert loaded[0] == "False"
    assert not {"sklearn", "pandas", "scipy", "fastmix.mixture"} & set(loaded)


def test_the_selection_bias_example(public):
    assert len(re.findall("cross-validated error", output_of("examples/selection_bias.py"))) == 3


def test_the_lung_example(public):
    assert output_of("examples/lung_prognosis.py").count(": concordance 0.") == 3


def test_the_manual_builds_with_every_public_name_in_its_reference(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "-q", "-b", "text", "docs", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for module in fastmix._SUBMODULES:
        page = (tmp_path / f"reference/{module}.txt").read_text()
        assert [name for name in getattr(fastmix, module).__all__ if f".{name}" not in page] == []


def test_the_calls_in_the_migration_table_exist():
    ours = [
        line.split("|")[3] for line in (ROOT / "docs/migration.md").read_text().splitlines()[6:]
    ]
    calls = re.findall(r"`(\w+)\.(\w+)", "".join(ours))
    assert len(calls) > 30
    for module, name in calls:
        assert hasattr(fastmix if module == "fastmix" else getattr(fastmix, module), name)
