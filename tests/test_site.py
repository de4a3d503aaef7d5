"""`make site` on a copy of the real pages, to which a formula and some broken links are added."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]


def test_the_site_is_whole_and_offline_and_only_broken_links_fail_it(tmp_path):
    root = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "out", "runs", "__pycache__"))
    (root / "docs/trial.md").write_text("# Trial\n\n$a^2$ [page](lost-page.md) ![figure](lost-figure.png)\n")
    notebook = root / "notebooks/01_algorithm.ipynb"
    book = nbformat.read(notebook, 4)
    book.cells.append(nbformat.v4.new_markdown_cell("[section](../docs/api.md#lost-anchor) [code](../lost-file.py)"))
    book.cells.append(nbformat.v4.new_code_cell("raise SystemExit('no cell may run')"))
    nbformat.write(book, notebook)

    command = ["make", "--old-file=.venv/installed", f"BIN={Path(sys.executable).parent}", "site"]
    made = subprocess.run(command, cwd=root, capture_output=True, text=True)
    complaints = [line for line in made.stderr.splitlines() if not line.startswith("make")]
    assert made.returncode != 0 and len(complaints) == 4, made.stderr
    assert set(re.findall(r"lost-(\w+)", made.stderr)) == {"page", "figure", "anchor", "file"}

    site = root / "out/site"
    index = json.loads((site / "searchindex.js").read_text().removeprefix("Search.setIndex(").removesuffix(")"))
    sources = [*root.glob("notebooks/*.ipynb"), *root.glob("docs/*.md"), root / "README.md"]
    assert {str(source.relative_to(root)) for source in sources} <= set(index["filenames"])
    assert "<msup>" in (site / "docs/trial.html").read_text() and (site / "index.html").exists()
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img|video)\b[^>]*(src|href)="(https?:)?//', page.read_text()), page
