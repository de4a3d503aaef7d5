"""Curves, tables and figures must never mislead."""

import io
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from synthetic import individual, write_run, write_study

from acn_lib import UsageError, compare, load_runs
from acn_lib.analysis import architectures, cost, evolution, evolution_figures, figures, load_study, markup, style
from acn_lib.analysis.curves import scores
from acn_lib.analysis.effects import score_table
from acn_lib.analysis.published import PAPER_GRID


def test_a_mean_uses_no_later_point_and_keeps_its_seeds(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (10, 10), (20, 20), (30, 999)], steps=20)
    write_run(tmp_path, seed=1, points=[(5, 100), (22, 200)], steps=20)
    mean = compare(tmp_path).curves
    assert mean[["env_steps", "test_return"]].to_numpy().tolist() == [[5, 50], [10, 55], [20, 60], [22, 110]]
    assert mean.seed_sd[0] == pytest.approx(100 / 2**0.5)


def test_a_score_is_the_mean_of_the_last_fifth_beside_the_last_test(tmp_path):
    write_run(tmp_path, points=[(10, 900), (70, 0), (90, 40), (110, 0)], steps=100)
    (row,) = scores(load_runs(tmp_path), 100).itertuples()
    assert (row.score, row.test_return) == (pytest.approx(30), 40)  # From 20 up to 40, and down to 20.


def test_a_summary_across_tasks_takes_a_budget_that_both_sides_reach_on_most(tmp_path):
    for task, longest in {"Ant-v5": 300, "Hopper-v5": 100, "Walker2d-v5": 100}.items():
        write_run(tmp_path, task, points=[(0, 0), (100, 1000), (300, 2000)])
        write_run(tmp_path, task, "acn", points=[(0, 0), (longest, 500)])
    (row,) = compare(tmp_path).across_tasks.itertuples()
    assert (row.steps, row.tasks) == (100, 3)


def test_variants_are_compared_at_equal_steps(tmp_path):
    write_run(tmp_path, points=[(0, 0), (100, 10), (300, 999)])
    write_run(tmp_path, variant="acn", points=[(0, 0), (100, 25)])
    (row,) = compare(tmp_path).intervals.itertuples()
    assert (row.steps, row.difference, row.verdict) == (100, 15, "not enough data")
    ax = figures.paper_figure(load_study(tmp_path), 1).axes[0]
    assert [line.get_xdata()[-1] for line in ax.lines[1::2]] == [
        300,
        100,
    ] and not ax.collections  # One seed gets no band.


def test_the_figure_draws_the_mean_a_band_the_seeds_and_published_scores(tmp_path):
    for seed, value in enumerate([100, 300]):
        write_run(tmp_path, seed=seed, points=[(0, 0), (100_000, value)])
    figure = figures.paper_figure(load_study(tmp_path), 1)
    ax = figure.axes[0]
    assert [line.get_ydata()[-1] for line in ax.lines[:4]] == [100, 300, 200, 660]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(200 + 100 * 2**0.5)
    assert ax.texts[0].get_text() == "2 seeds × 100k steps" and "-v1" in figure.legends[0].texts[-1].get_text()


def test_a_panel_says_others_only_of_several_variants(tmp_path):
    for variant, seed in ("td3", 0), ("td3", 1), ("acn", 0):
        write_run(tmp_path, variant=variant, seed=seed, points=[(0, 0), (100, 10)])
    assert figures.paper_figure(load_study(tmp_path), 1).axes[0].texts[0].get_text() == "td3: 2 × 100\nacn: 1 × 100"
    write_run(tmp_path, variant="acn-fixed", points=[(0, 0), (100, 10)])
    assert figures.paper_figure(load_study(tmp_path), 1).axes[0].texts[0].get_text() == "td3: 2 × 100\nothers: 1 × 100"


def test_seeds_tested_a_few_steps_apart_give_a_line_and_no_staircase(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (101, 10), (205, 20), (300, 30), (400, 40)])
    write_run(tmp_path, seed=1, points=[(0, 0), (104, 30), (202, 40), (303, 50), (409, 60)], steps=400)
    mean = figures.paper_figure(load_study(tmp_path), 1).axes[0].lines[2]
    assert mean.get_xydata().round().tolist() == [[0, 0], [101, 20], [205, 30], [300, 40], [400, 50]]


def test_other_settings_and_versions_are_never_pooled(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5"])
    write_run(tmp_path, variant="acn", seed=7, overrides={"population_size": 5})
    write_run(tmp_path / "old", seed=8, algorithm_version=0)
    write_run(tmp_path, "Hopper-v4", seed=9)
    study = load_study(tmp_path)
    assert study.coverage(["td3", "acn"]).to_numpy().tolist() == [["1 × 100", "missing"], ["3 × 100", "3 × 100"]]
    assert "1 run of acn with population_size=5" in study.notes(["acn"])
    assert "1 run of td3 with algorithm_version=0" in study.notes(["td3"])

    assert set(compare(tmp_path, "acn").curves.variant) == {"acn", "acn (population_size=5)"}
    with pytest.raises(UsageError, match="must be one of the labels"):
        compare(tmp_path, baseline="td3")
    assert compare([tmp_path], baseline="td3 (algorithm_version=1)").intervals.baseline_seeds.max() == 3


def test_a_study_with_its_own_settings_takes_both_algorithms(tmp_path):
    write_study(tmp_path, ["td3", "acn"], overrides={"population_size": 5, "random_steps": 9, "tau": 0.1}, seeds=1)
    study = load_study(tmp_path)
    assert len(study.runs) == 10 and "population_size=5, random_steps=9, tau=0.1" in study.notes([])


def test_irregular_runs_are_listed_and_a_diverged_one_still_counts(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5"], seeds=2)
    write_run(tmp_path, variant="acn", seed=2, points=[(0, 0), (50, 10)], steps=100, status="diverged")
    write_run(tmp_path, seed=3, status="failed", reason="It broke.")
    write_run(tmp_path, seed=4, status="running")
    write_run(tmp_path, "Ant-v5", "acn", points=[], status="diverged")
    study = load_study(tmp_path)
    notes = study.notes(["td3", "acn"])
    assert all(word in notes for word in ("Diverged", "Failed", "It broke.", "Interrupted", "Missing tasks"))
    row = compare(tmp_path).intervals.iloc[0]
    assert (row.seeds, row.diverged, row.baseline_seeds, row.score) == (3, 1, 2, pytest.approx(2000 / 3))
    assert "x" in [line.get_marker() for line in figures.paper_figure(study, 1).axes[0].lines]
    assert architectures.table1(study).task.tolist() == ["Hopper-v5", "Ant-v5"]


def test_a_table_of_shares_gives_both_sides_seeds_where_they_differ(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5", "Ant-v5"], seeds=3)
    write_study(tmp_path, ["td3"], tasks=["Ant-v5"], seeds=4)
    shown = score_table(compare(tmp_path).effects).set_index("task").seeds
    assert shown.to_dict() == {"Hopper-v5": "3", "Ant-v5": "3 against 4", "pool of 2": "3"}


def test_a_run_that_diverged_on_a_small_budget_does_not_hold_the_others_back(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5"], seeds=2)
    write_run(tmp_path, variant="acn", seed=2, points=[(0, 0)], steps=50, status="diverged")
    assert compare(tmp_path).intervals.steps.tolist() == [100]


def test_another_topology_for_all_keeps_the_baseline(tmp_path):
    study = load_study(write_study(tmp_path, ["td3", "acn-fixed"], seeds=1, overrides={"hidden": "256x256"}))
    assert len(study.runs) == 10 and study.variants == ["acn-fixed", "td3"]


def test_scores_across_tasks_are_scaled_from_random_to_td3(tmp_path):
    write_study(tmp_path, ["td3", "acn"], lambda _, variant: 300 if variant == "td3" else 500, random_return=100)
    row = compare(tmp_path).across_tasks.iloc[0]
    assert (row.tasks, row.iqm, row.p_improve) == (5, pytest.approx(2), 1) and row.iqm_low < 2 < row.iqm_high


def test_table_1_takes_acns_longest_runs_and_the_grids_own_budget(tmp_path):
    levels = {"td3-400": 500, "td3-64": 900}
    write_study(tmp_path, [*PAPER_GRID, "td3-64"], lambda _, variant: levels.get(variant, 100), 2, ["Ant-v5"])
    write_run(tmp_path, "Ant-v5", "td3", 2, [(0, 0), (100, 100), (300, 9999)])
    for seed, actor, end in [(0, "68", 600), (1, "72x8", 10)]:
        write_run(tmp_path, "Ant-v5", "acn", seed, [(160, 1000 * seed), (190, 1000 * seed), (200, end)], actor=actor)
    write_run(tmp_path, "Ant-v5", "acn", 2, [(100, 7777)], actor="99")
    study = load_study(tmp_path)
    acn = ["[276]", "[72, 8]", pytest.approx(876.25), 10, "[68]", "[72, 8]", 200, 2]
    grid = ["[600, 450]", "[400]", pytest.approx(0.9 * 495), 100, "2 to 3", "4 of 4"]
    assert architectures.table1(study).iloc[0].tolist() == ["Ant-v5", *acn, *grid]
    assert architectures.every_seed(study).iloc[0].tolist()[:6] == ["Ant-v5", 0, 200, 2, "[68]", "[72]"]


def test_one_short_run_shortens_no_other_and_is_listed(tmp_path):
    for variant, seed in product(["td3", "acn"], range(3)):
        write_run(tmp_path, variant=variant, seed=seed, points=[(0, 0), (900 if seed == 2 else 20_000, 50 + seed)])
    study, comparison = load_study(tmp_path), compare(tmp_path)
    assert comparison.intervals[["steps", "seeds"]].to_numpy().tolist() == [[20_000, 2]]
    assert set(comparison.effects.steps) == {20_000} and architectures.table1(study).acn_steps[0] == 20_000
    assert figures.paper_figure(study, 1).axes[0].texts[0].get_text() == "2 seeds × 20k steps"
    assert "Too short for the mean to 20k steps: Hopper-v5 acn, seed 2" in study.notes(["acn"])


def test_seeds_serve_the_budgets_that_they_reach_and_steps_chooses_one(tmp_path):
    for variant, seed in product(["td3", "acn"], range(7)):
        steps = [300, 1000, 5000][seed // 3]
        write_run(tmp_path, variant=variant, seed=seed, points=[(0, 0), (steps, steps + seed)])
    whole, cut = compare(tmp_path), compare(tmp_path, steps="500")
    assert whole.effects.query("task == 'all'")[["steps", "seeds"]].to_numpy().tolist() == [
        [300, 7],
        [1000, 4],
        [5000, 1],
    ]
    assert "Cut at 1k steps: Hopper-v5 td3, seed 6, with 5,000 steps." in whole.notes
    assert cut.effects[["steps", "seeds"]].to_numpy().tolist() == [[500, 4]] * 2
    assert sum("Too short to compare" in note for note in cut.notes) == 6
    with pytest.raises(UsageError, match="No run reaches steps=9,000"):
        compare(tmp_path, steps="9k")


@pytest.mark.parametrize(
    ("own", "other", "end"),
    [
        ([300, 1000], 100, 300),
        ([300, 1000], 300, 300),
        ([300, 1000], 400, 1000),
        ([1000], 300, 1000),
        ([9, 1000], 9, 1000),
    ],
)
def test_a_variant_that_runs_on_alone_stops_with_its_shorter_seeds(tmp_path, own, other, end):
    for seed, steps in enumerate(own * 3):
        write_run(tmp_path, variant="td3", seed=seed, points=[(x, 1) for x in [*range(0, steps, 100), steps]])
    for seed in range(3):
        write_run(tmp_path, variant="td3-64", seed=seed, points=[(0, 0), (other, 1)])
    study = load_study(tmp_path)
    lines = figures.paper_figure(study, 2).axes[0].lines
    assert max(max(line.get_xdata()) for line in lines) == end
    assert ("Cut at 300 steps: Hopper-v5 td3, seed 1, 3, 5" in study.notes(["td3", "td3-64"])) == (end == 300)


def test_the_figure_takes_its_owners_options_and_style(tmp_path):
    comparison = compare(write_study(tmp_path, ["td3", "acn"]))
    row, one = comparison.plot(columns=5), comparison.plot(tasks="ant", colors={"ACN": "green"}, caption="Mine")
    assert (row.get_figwidth(), one.get_figwidth(), one.get_supxlabel()) == (7, 3.3, "Mine")
    assert [text.get_text() for text in one.legends[0].texts] == ["td3 [400, 300]", "acn [64]"]
    assert (one.axes[0].get_title("left"), one.axes[0].lines[-1].get_color()) == ("Ant-v5", "green")
    assert comparison.plot(smooth=3).axes[0].lines[3].get_ydata().tolist() == [250, 500, 750]
    with plt.rc_context({"font.size": 13, "font.family": "serif"}):
        label = comparison.plot().axes[0].xaxis.label
    assert (label.get_fontsize(), label.get_fontfamily()) == (13, ["serif"])
    figure, axes = plt.subplots(1, 2)
    assert comparison.plot(tasks=["Hopper", "ant"], axes=axes) is figure and axes[1].lines
    with pytest.raises(UsageError, match="5 tasks"):
        comparison.plot(axes=axes)


@pytest.mark.parametrize(("level", "arrows"), [(150, []), (900, [">"]), (-900, ["<"])])
def test_a_share_past_the_edge_of_the_forest_plot_leaves_an_arrowhead(tmp_path, level, arrows):
    for variant, value in {"td3": 100, "acn": level}.items():
        write_run(tmp_path, variant=variant, points=[(0, value), (100, value)])
    figure = compare(tmp_path).plot_effects()
    (ax,) = figure.axes
    at_edge = {line.get_marker() for line in ax.lines if set(line.get_xdata()) & set(ax.get_xlim())}
    assert sorted(at_edge) == arrows and ("arrowhead" in figure.get_supxlabel()) == bool(arrows)


def test_files_go_to_output_dir(tmp_path):
    study = load_study(write_study(tmp_path / "runs", ["acn"], seeds=1), output_dir=tmp_path / "out")
    architectures.save_table1(study)
    assert (tmp_path / "out/tables/table1.md").exists() and not (tmp_path / "runs/tables").exists()


def test_names_stay_text_in_every_format(tmp_path):
    name = r"=a_b|c&d$\e%"
    write_run(tmp_path, name, "acn")
    architectures.save_table1(study := load_study(tmp_path))
    read = {kind: (tmp_path / f"tables/table1.{kind}").read_text() for kind in ("csv", "md", "tex")}
    assert pd.read_csv(io.StringIO(read["csv"])).task[0] == f"'{name}"
    assert r"| =a\_b\|c\&d\$\\e% " in read["md"]
    assert r"=a\_b|c\&d\$\textbackslash e\% &" in read["tex"]
    assert markup.escape_markdown("[x](y) [1, 2]") == r"[x\](y) [1, 2]"
    assert style.to_bytes(figures.paper_figure(study, 1), "png").startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_the_same_data_give_the_same_file(kind, tmp_path):
    study = load_study(write_study(tmp_path, ["td3"], tasks=["Hopper-v5"]))
    first, second = (style.to_bytes(figures.paper_figure(study, 3), kind) for _ in range(2))
    assert first == second and b"CreationDate" not in first


def test_ancestry_and_the_operators_record(tmp_path):
    rows = [
        *(individual(0, 0, None, 5), individual(0, 1, None, 1)),
        *(individual(1, 0, None, 4, elite=True), individual(1, 3, 1, 9, "add_layer", actor="64x64")),
        *(individual(2, 3, 1, 8, "add_layer", True, actor="64x64"), individual(2, 5, 0, 6)),
        *(individual(3, 3, 1, 7, "add_layer", True, actor="64x64"), individual(3, 7, 3, 7.5, actor="64x64")),
    ]
    write_run(tmp_path, "Ant-v5", "acn", 0, [(200, 1)], generations=rows, overrides={"population_size": 2})
    study = load_study(tmp_path)
    line = evolution.ancestry(study.runs[0].generations)
    assert (line.id.tolist(), line.fitness.tolist()) == ([1, 3, 7], [1, 9, 7.5])
    born = evolution.children(study.runs[0])
    assert born[["id", "rank", "actor_parent_rank"]].to_numpy().tolist() == [[3, 1, 0.5], [5, 0.5, 0.5], [7, 1, 1]]
    record = evolution.operator_record(study.runs).to_numpy().tolist()
    assert record == [["add_layer", 1, 1, 100, 100], ["safe_mutation", 2, 1, 50, 50]]
    assert evolution_figures.growth_figure(study, "nodes").axes[0].lines[0].get_ydata().tolist() == [64, 128, 128, 128]


def test_drift_grows_as_table_2_implies(tmp_path):
    write_run(tmp_path, variant="acn")
    settings = load_study(tmp_path).runs[0].settings
    assert evolution.drift(settings, 20, "layers")["mean"].iloc[-1] == pytest.approx(1 + 20 * 0.04, abs=0.1)
    sizes = evolution.drift(settings, 14)
    assert sizes.iloc[0].tolist() == [64] * 3 and sizes.low[14] == pytest.approx(68, abs=4)
    assert sizes.high[14] == pytest.approx(272, rel=0.15)


def test_the_grids_cost_is_a_sum_and_machines_are_never_mixed(tmp_path):
    write_study(tmp_path, PAPER_GRID, tasks=["Ant-v5"], seeds=1, seconds_per_step=6)
    write_run(tmp_path, "Ant-v5", "acn", hardware="slide rule")
    write_run(
        tmp_path, "Ant-v5", "td3", 1, stretches=[{"hardware": "abacus", "backend": b} for b in ("compiled", "stacked")]
    )
    assert compare(tmp_path).curves.dropna(subset="cpu_seconds").variant.nunique() == 3
    table, note = cost.cost_table(load_study(tmp_path))
    assert table.fillna(-1).iloc[:, 3:].to_numpy().tolist() == [[100, 200, -1], [100, 200, 10], [400, 800, 40]]
    assert note == "Timed on abacus, compiled backend. Left out: 2 runs timed elsewhere."
