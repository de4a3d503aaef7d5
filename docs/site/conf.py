"""`make site`: Sphinx renders the stored notebooks and the docs. It runs no cell and fetches nothing."""

from pathlib import Path
from typing import Any

from docutils.nodes import SkipNode
from docutils.utils.math.latex2mathml import tex2mathml

project = html_title = "ACN companion"
extensions = ["myst_nb", "sphinx_external_toc"]
external_toc_path = str(Path(__file__).with_name("toc.yml"))
include_patterns = ["README.md", "REPRODUCE.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]
include_patterns += ["results/README.md", "results/desk/tables/*.md"]
exclude_patterns = [".*", "out", "results/*/runs"]  # These are not even searched.

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"  # For tables and links in a cell's output.
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 6
smartquotes = False

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_math_renderer = "mathml"


def write_mathml(writer: Any, node: Any) -> None:
    """Browsers draw MathML themselves, where Sphinx's MathJax would come from the network."""
    writer.body.append(tex2mathml(node.astext(), as_block=node.tagname == "math_block"))
    raise SkipNode


def title_a_table(app: Any, page: str, text: list[str]) -> None:
    if page.startswith("results/desk/tables/"):
        text[0] = f"# {Path(page).name}.md\n\n{text[0]}"


def setup(app: Any) -> None:
    app.connect("source-read", title_a_table)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
