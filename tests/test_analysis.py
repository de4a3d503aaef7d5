"""Curves, tables and figures must never mislead."""

import io

import numpy as np
import pandas as pd
import pytest
from synthetic import individual, write_run, write_study

from acn_lib import UsageError, compare
from acn_lib.analysis import architectures, cost, evolution, evolution_figures, figures, load_study, markup, style
from acn_lib.analysis.curves import mean_curve, scores
from acn_lib.analysis.published import PAPER_GRID


def test_a_mean_uses_no_later_point_and_keeps_its_seeds(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (10, 10), (20, 20), (30, 999)])
    write_run(tmp_path, seed=1, points=[(5, 100), (22, 200)])
    mean = mean_curve(load_study(tmp_path).runs)
    assert mean[["env_steps", "test_return"]].to_numpy().tolist() == [[5, 50], [10, 55], [20, 60], [22, 110]]
    assert mean.seed_sd[0] == pytest.approx(100 / 2**0.5)


def test_a_score_is_the_last_test_within_the_budget_and_not_the_best(tmp_path):
    write_run(tmp_path, points=[(10, 900), (95, 3), (104, 7)], steps=100)
    runs = load_study(tmp_path).runs
    assert scores(runs, 100) == [3] and np.isnan(scores(runs, 9))


def test_variants_are_compared_at_equal_steps(tmp_path):
    write_run(tmp_path, points=[(0, 0), (100, 10), (300, 999)])
    write_run(tmp_path, variant="acn", points=[(0, 0), (100, 25)])
    (row,) = compare(tmp_path).intervals.itertuples()
    assert (row.steps, row.difference, row.verdict) == (100, 15, "not enough data")
    ax = figures.paper_figure(load_study(tmp_path), 1).axes[0]
    assert ax.dataLim.x1 == 100 and not ax.collections  # One seed gets no band.


def test_the_figure_draws_the_mean_a_band_the_seeds_and_published_scores(tmp_path):
    for seed, value in enumerate([100, 300]):
        write_run(tmp_path, seed=seed, points=[(0, 0), (60_000, value)])
    figure = figures.paper_figure(load_study(tmp_path), 1)
    ax = figure.axes[0]
    assert [line.get_ydata()[-1] for line in ax.lines[:4]] == [100, 300, 200, 285]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(200 + 100 * 2**0.5)
    assert ax.texts[0].get_text() == "2 seeds × 60k steps" and "-v1" in figure.axes[1].get_legend().texts[-1].get_text()


def test_seeds_tested_a_few_steps_apart_give_a_line_and_no_staircase(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (101, 10), (205, 20), (300, 30), (400, 40)])
    write_run(tmp_path, seed=1, points=[(0, 0), (104, 30), (202, 40), (303, 50), (409, 60)])
    mean = figures.paper_figure(load_study(tmp_path), 1).axes[0].lines[2]
    assert mean.get_xydata().tolist() == [[0, 0], [104, 20], [205, 30], [303, 40], [400, 45]]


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


def test_table_1_chooses_at_common_steps_and_seeds(tmp_path):
    write_study(
        tmp_path, [*PAPER_GRID, "td3-64"], lambda _, v: {"td3-400": 500, "td3-64": 900}.get(v, 100), 2, ["Ant-v5"]
    )
    write_run(tmp_path, "Ant-v5", "td3", 2, [(0, 0), (100, 9999)])
    for seed, actor, early, late in [(0, "68", 10, 999), (1, "72x8", 20, 30), (2, "99", 777, 777)]:
        write_run(tmp_path, "Ant-v5", "acn", seed, [(100, early), (200, late)], actor=actor)
    study = load_study(tmp_path)
    acn, grid = ["[276]", "[72, 8]", 12 * 72 + 73 * 8 + 9 * 3 + 160, 20], ["[600, 450]", "[400]", 6803, 495, "4 of 4"]
    assert architectures.table1(study).iloc[0].tolist() == ["Ant-v5", 100, 2, *acn, *grid]
    assert architectures.every_seed(study).iloc[1].tolist()[:6] == ["Ant-v5", 0, 200, 1, "[68]", "[72]"]


def test_names_stay_text_in_every_format(tmp_path):
    name = r"=a_b|c&d$\e%"
    write_run(tmp_path, name, "acn")
    architectures.save_table1(study := load_study(tmp_path))
    read = {kind: (tmp_path / f"tables/table1.{kind}").read_text() for kind in ("csv", "md", "tex")}
    assert pd.read_csv(io.StringIO(read["csv"])).task[0] == f"'{name}"
    assert r"| =a\_b\|c\&d\$\\e% |" in read["md"]
    assert r"=a\_b\textbar{}c\&d\$\textbackslash{}e\% &" in read["tex"]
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
    write_run(tmp_path, variant="acn", generations=rows)
    study = load_study(tmp_path)
    line = evolution.ancestry(study.runs[0].generations)
    assert (line.id.tolist(), line.fitness.tolist()) == ([1, 3, 7], [1, 9, 7.5])
    record = evolution.operator_record(study.runs).to_numpy().tolist()
    assert record == [["add_layer", 1, 1, 100, 100], ["safe_mutation", 2, 1, 50, 50]]
    assert evolution_figures.growth_figure(study, "nodes").axes[0].lines[0].get_ydata().tolist() == [64, 128, 128, 128]


def test_drift_grows_as_table_2_implies(tmp_path):
    write_run(tmp_path, variant="acn")
    sizes = evolution.drift(load_study(tmp_path).runs[0].record["settings"], 20)
    assert sizes.iloc[0].tolist() == [64, 1] and sizes.layers.iloc[-1] == pytest.approx(1 + 20 * 0.04, abs=0.1)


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
