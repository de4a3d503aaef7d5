"""The analysis stays light, and the docs name what exists."""

import ast
import re
import subprocess
import sys
from dataclasses import fields
from functools import reduce
from importlib import import_module
from pathlib import Path

import nbformat
import pytest

from acn_lib.config import ACNSettings, TD3Settings
from acn_lib.config.variants import VARIANTS
from acn_lib.experiments.request import DEFAULTS
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def test_analysis_loads_neither_torch_nor_numba_nor_mujoco():
    modules = [f"acn_lib.analysis.{path.stem}" for path in (ROOT / "acn_lib/analysis").glob("[a-z]*.py")]
    program = f"import sys, acn_lib.notebook, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "matplotlib" in loaded and not {"torch", "numba", "mujoco", "gymnasium"} & set(loaded)


@pytest.mark.parametrize("path", [path for path in NOTEBOOKS if path.name[0] == "1"], ids=lambda path: path.stem)
def test_the_run_notebooks_have_the_librarys_parameters(path):
    (cell,) = [cell for cell in nbformat.read(path, 4).cells if "parameters" in cell.metadata.get("tags", ())]
    assert {node.targets[0].id: node.value.value for node in ast.parse(cell.source).body} == DEFAULTS


def test_the_docs_list_every_setting_parameter_variant_and_column():
    settings = (ROOT / "docs/settings.md").read_text()
    for spec in (*fields(ACNSettings), *fields(TD3Settings)):
        default = list(spec.default) if isinstance(spec.default, tuple) else spec.default
        assert f"| `{spec.name}` | `{default}` |" in settings
    for page, names in [
        ("docs/experiments.md", [*DEFAULTS, *VARIANTS]),
        ("results/README.md", CURVE_COLUMNS | GENERATION_COLUMNS),
    ]:
        assert [name for name in names if f"`{name}`" not in (ROOT / page).read_text()] == []


def test_paper_to_code_names_real_functions():
    names = re.findall(r"`(\w+)\.([\w.]+)`", (ROOT / "docs/paper-to-code.md").read_text())
    functions = [(module, name) for module, name in names if module != "env"]
    assert len(functions) > 15
    for module, name in functions:
        assert callable(reduce(getattr, name.split("."), import_module(f"acn_lib.algorithm.{module}")))


def test_links_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results/README.md", *NOTEBOOKS]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())]
    assert len(links) > 50 and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
