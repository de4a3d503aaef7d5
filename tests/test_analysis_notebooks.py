"""What notebooks 20 to 26 compute, on the shipped runs and on folders with known answers."""

import ast
import re
import shutil
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from synthetic import individual, write_run, write_study

from acn_lib.analysis.published import PAPER_GRID
from acn_lib.analysis.study import Study
from acn_lib.config import FIRST_DEFAULTS
from acn_lib.config.variants import EXPERIMENTS

ROOT = Path(__file__).parents[1]
ANALYSES = range(20, 27)


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The figures that would be saved, by name. Rendering them is slow, and nbval does it."""
    figures = {}

    def save(study, name, figure):
        plt.close(figure)
        if any(ax.has_data() for ax in figure.axes):
            figures[name] = figure

    monkeypatch.setattr(Study, "save", save)
    return figures


def cells_of(number):
    return nbformat.read(next((ROOT / "notebooks").glob(f"{number}_*.ipynb")), 4).cells


def execute(number, results_dir, **parameters):
    """The notebook's variables. Each cell's value is printed, as a notebook would show it."""
    namespace = {}
    for cell in (cell for cell in cells_of(number) if cell.cell_type == "code"):
        for statement in ast.parse(cell.source).body:
            if isinstance(statement, ast.Expr):
                value = eval(ast.unparse(statement), namespace)
                print(getattr(value, "data", value))
            else:
                exec(ast.unparse(statement), namespace)
        if "parameters" in cell.metadata.get("tags", ()):
            namespace |= {"results_dir": results_dir} | parameters
    return namespace


def caption(figure):
    return figure.get_supxlabel().replace("\n", " ")


def titles(figure):
    return [title for ax in figure.axes if (title := ax.get_title("left"))]


def test_the_shares_made_by_hand_are_the_librarys_and_the_hint_works(tmp_path, monkeypatch):
    write_study(tmp_path, ["td3", "acn"], lambda _, name: 500 if name == "acn" else 1000, tasks=["Hopper-v5"])
    write_study(tmp_path, ["td3", "acn"], lambda _, name: 900, tasks=["Ant-v5"], random_return=-90)
    found = execute(20, tmp_path)
    assert list(found["by_hand"].share) == pytest.approx([0.5, 1], rel=1e-3)
    assert list(found["main"].effects.share) == pytest.approx([0.5, 1, 0.75])
    assert found["history"].query("task == 'pooled'").share.tolist() == pytest.approx([0.75] * 10)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*)```", cells_of(20)[-1].source, re.DOTALL)[1], found)
    assert (tmp_path / "mine.pdf").exists()


def test_the_shipped_tables_are_those_of_the_shipped_runs(tmp_path):
    for number in (23, 25):
        execute(number, None, output_dir=tmp_path)
    tables = {path.name: path.read_text() for path in (tmp_path / "tables").iterdir()}
    assert tables == {path.name: path.read_text() for path in (ROOT / "results/desk/tables").iterdir()}


def test_table_1_has_one_budget_and_marks_a_winner_that_is_not_clear(tmp_path):
    write_study(tmp_path, PAPER_GRID, lambda _, name: 900 if name == "td3-400" else 500, tasks=["Ant-v5"])
    write_study(tmp_path, PAPER_GRID, lambda _, name: 505 if name == "td3" else 500, tasks=["Hopper-v5"])
    for seed, actor, early, late in [(0, "68", 100, 900), (1, "72x8", 200, 800)]:
        write_run(tmp_path, "Ant-v5", "acn", seed, [(0, 0), (100, early), (300, late)], actor=actor)
    found = execute(23, tmp_path)
    table = found["table"].set_index("Task").fillna("")
    assert table.loc["Ant"].tolist() == ["[276]", "[600, 450]", "[72, 8]", "[400]"]
    assert table.loc["Hopper"].tolist() == ["[136, 72]", "[200, 150]", "", "[400, 300] †"]
    assert found["seeds"][["steps", "generation", "last_test"]].to_numpy().tolist() == [[300, 2, 900], [300, 2, 800]]
    latex = (tmp_path / "tables/table1.tex").read_text()
    assert latex.count(r"\begin{table}") == latex.count(r"\label{") == 1 and "at 100 steps" in latex


def test_the_headline_by_other_scores(tmp_path):
    write_run(tmp_path, "Ant-v5", points=[(0, 0), (80, 3000), (100, 3000)])
    write_run(tmp_path, "Ant-v5", "acn", points=[(0, 0), (50, 6000), (80, 3000), (100, 1500)])
    shares = {name: table.share[0] for name, table in execute(25, tmp_path)["shares"].items()}
    assert shares == pytest.approx({"last fifth": 0.75, "last test": 0.5, "best test": 2, "from standing still": 0.625})


@pytest.fixture
def family(tmp_path):
    """A run of two individuals, with 50 steps in each generation."""
    rows = [
        *(individual(0, 0, None, 5), individual(0, 1, None, 1)),
        *(individual(1, 0, None, 4, elite=True), individual(1, 3, 1, 9, "add_layer", actor="64x64")),
        *(individual(2, 3, 1, 8, "add_layer", True, actor="64x64"), individual(2, 5, 0, 6)),
        *(individual(3, 3, 1, 7, "add_layer", True, actor="64x64"), individual(3, 7, 3, 7.5, actor="64x64")),
    ]
    points = [(50 * generation, generation) for generation in (1, 2, 3, 4)]
    write_run(tmp_path, "Ant-v5", "acn", 0, points, generations=rows, overrides={"population_size": 2})
    return tmp_path


def test_growth_and_the_operators_ranks(family):
    found = execute(24, family)
    assert found["fittest"].nodes.tolist() == [64, 128, 128, 128]
    assert found["ranks"].loc["Ant-v5"].to_dict() == {"add_layer": 100, "safe_mutation": 75}
    lines = [[*found["unselected"](found["settings"], 20, found["rng"])][-1] for _ in range(2000)]
    assert sum(layers for *_, layers in lines) / 2000 == pytest.approx(1 + 20 * 0.2 * 0.2, abs=0.06)
    assert found["pace"] == pytest.approx(2.4)


def test_descent_leads_and_inheritance(family):
    found = execute(26, family)
    assert found["descent"](found["born"]).index.tolist() == [1, 3, 7]
    assert found["reigns"][["in_the_lead", "fitness"]].to_numpy().tolist() == [[2, 8.5]]
    assert found["used"].loc["Ant-v5"].tolist() == pytest.approx([3, 2, 200 / 3])
    assert found["children"][["id", "rank", "actor"]].to_numpy().tolist() == [[3, 1, 0.5], [5, 0.5, 0.5], [7, 1, 1]]


def test_the_critics_values_are_shown_where_they_were_recorded(tmp_path, drawn):
    write_run(tmp_path, "Hopper-v5", "acn", critic_values=[9000, 70])
    write_run(tmp_path, "Walker2d-v5", "td3", critic_values=[10, 300])
    write_run(tmp_path, "HalfCheetah-v5", "td3")
    peaks = execute(26, tmp_path)["peaks"]
    assert peaks[["highest_value", "last_test"]].to_numpy().tolist() == [[9000, 1000], [300, 1000]]
    assert titles(drawn["critic_values"]) == ["Hopper-v5", "Walker2d-v5"]


def test_steps_cuts_every_result_and_overwrites_no_table(family):
    assert execute(23, family, steps=100)["seeds"].generation.tolist() == [1]
    assert execute(24, family, steps=100)["fittest"].generation.max() == 1
    assert execute(26, family, steps=100)["children"].id.tolist() == [3]
    assert {path.stem for path in (family / "tables").iterdir()} == {"table1_100", "table1_seeds_100"}


def test_the_controls_and_readings_are_shown_once_they_have_runs(tmp_path, drawn, capsys):
    levels = {"acn-no-growth": 500, "acn-full-training": 1500}
    write_study(tmp_path, EXPERIMENTS["controls"], lambda _, name: levels.get(name, 1000), tasks=["Hopper-v5"])
    execute(26, tmp_path)
    said = capsys.readouterr().out
    assert "acn-no-growth is clearly worse on Hopper-v5" in said and "acn-full-training is clearly better" in said
    assert said.count("is clearly") == 4 and (len(titles(drawn["controls"])), len(titles(drawn["readings"]))) == (4, 3)


FOLDERS = {
    "td3 alone": [{"variant": "td3"}],
    "a first test past the budget": [
        {"variant": "td3-64", "points": [(0, 0), (3000, 5)]},
        {"variant": "acn", "points": [(15_000, 5)], "steps": 3000},
    ],
    "a grid": [{"variant": name, "overrides": {"batch_size": n}} for name, n in product(["td3", "acn"], [100, 256])],
    "nothing finished": [{"variant": "acn", "status": "running"}],
    "diverged at once": [{"variant": "td3"}, {"variant": "acn", "points": [], "status": "diverged"}],
}


@pytest.mark.parametrize("name", FOLDERS)
def test_any_folder_is_shown_or_its_lack_is_named(name, tmp_path, capsys):
    for run in FOLDERS[name]:
        write_run(tmp_path, "Pendulum-v1", **run)
    execute(20, tmp_path)
    said = capsys.readouterr().out
    assert all(run["variant"] in said for run in FOLDERS[name])
    assert name != "a grid" or ("acn (batch_size=100)" in said and "acn (batch_size=256)" in said)
    for number in ANALYSES[1:]:
        execute(number, tmp_path)
    assert not re.search(r"\bnan\b", said + capsys.readouterr().out, re.IGNORECASE)
    assert (tmp_path / "tables/claims.md").read_text().count("not enough data") == 11


def test_older_runs_are_shown_and_named_until_newer_ones_replace_them(tmp_path, drawn):
    def write(folder, variants, task, level, **options):
        write_study(tmp_path / folder, variants, lambda *_: level, tasks=["Hopper-v5", task], seeds=1, **options)

    def run_all():
        found = {number: execute(number, tmp_path, output_dir=tmp_path) for number in (20, 21, 22, 23, 26)}
        return found, (tmp_path / "tables/table1.md").read_text()

    others = ["td3-400", "td3-reinit-both"]
    write("old", ["td3", *others], "Ant-v5", 1000)
    write("old", ["acn", "acn-no-growth"], "Ant-v5", 500, overrides=FIRST_DEFAULTS["acn"])
    write("new", ["td3"], "AntNoContact-v5", 1000)
    write("new", ["acn"], "AntNoContact-v5", 2000)
    found, table = run_all()
    assert titles(drawn["figure1"]) == ["Hopper-v5", "AntNoContact-v5"] and "older" not in caption(drawn["figure1"])
    for name in ("figure2", "figure3"):
        assert titles(drawn[name]) == ["Hopper-v5", "Ant-v5"] and "Ant-v5 has contact forces" in caption(drawn[name])
    assert "distill_schedule=constant, random_steps=0" in caption(drawn["controls"])
    assert list(found[20]["main"].effects.share) == pytest.approx([2] * 3, rel=0.01)
    assert list(found[26]["controls"].effects.share) == [1] * 3  # Against the older acn.
    assert "In the grid: Ant-v5 has contact forces" in table and "random" not in table

    shutil.rmtree(tmp_path / "old")
    write("new", [*others, "td3-small-actor", "acn-no-growth", "acn-fixed"], "AntNoContact-v5", 1000)
    found, table = run_all()
    assert not any("older" in caption(figure) or "contact" in caption(figure) for figure in drawn.values())
    assert list(found[26]["controls"].effects.share) == pytest.approx([0.5] * 3, rel=0.01) and "contact" not in table
