"""Curves, tables and figures must never mislead."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from synthetic import write_run, write_study

from acn_lib import UsageError, compare, import_run, load_runs
from acn_lib.analysis import load_study, markup, style
from acn_lib.analysis.effects import score_table, scores
from acn_lib.config import FIRST_DEFAULTS

OLDER = "acn (distill_schedule=constant, random_steps=0)"


def bring(root, variant, seed, points, task="Hopper-v5"):
    import_run(pd.DataFrame(points, columns=["step", "return"]), root, env=task, variant=variant, seed=seed)


def by_task(comparison, *columns):
    return comparison.effects.query("task != 'all'")[list(columns)].to_numpy().tolist()


def legend(figure):
    return [text.get_text().replace("\n", " ") for text in figure.legends[0].texts]


def caption(figure):
    return figure.get_supxlabel().replace("\n", " ")


def test_a_mean_uses_no_later_point_and_keeps_its_seeds(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (10, 10), (20, 20), (30, 999)], steps=20)
    write_run(tmp_path, seed=1, points=[(5, 100), (22, 200)], steps=20)
    mean = compare(tmp_path).curves
    assert mean[["env_steps", "test_return"]].to_numpy().tolist() == [[5, 50], [10, 55], [20, 60], [22, 110]]
    assert mean.seed_sd[0] == pytest.approx(100 / 2**0.5)


@pytest.mark.parametrize(
    ("points", "wanted"),
    [
        ([(10, 900), (70, 0), (90, 40), (110, 0)], 30),  # From 20 up to 40, and down to 20.
        ([(90, 40), (100, 60)], 50),  # Nothing is made up for the steps before 90.
        ([(100, 7)], 7),
        ([(101, 7), (200, 9)], np.nan),
    ],
)
def test_a_score_is_the_mean_of_the_last_fifth_from_the_first_test_on(tmp_path, points, wanted):
    write_run(tmp_path, points=points, steps=100)
    assert scores(load_runs(tmp_path), 100).score.item() == pytest.approx(wanted, nan_ok=True)


def test_a_run_that_was_first_tested_past_its_budget_is_drawn_and_has_no_share(tmp_path):
    for seed in range(3):
        write_run(tmp_path, seed=seed, points=[(0, 0), (3000, 50 + seed)])
        write_run(tmp_path, variant="acn", seed=seed, points=[(15_000 + seed, 900)], steps=3000)
    comparison = compare(tmp_path)
    assert comparison.effects.share.isna().all() and by_task(comparison, "verdict") == [["not enough data"]]
    assert "first test came only after 15,000 steps: Hopper-v5 acn seed 0" in repr(comparison)
    assert comparison.plot().axes[0].lines[1].get_xydata().tolist() == [[15_001, 900]]


def test_variants_are_compared_at_equal_steps_and_drawn_to_their_own_ends(tmp_path):
    write_run(tmp_path, points=[(0, 10), (100, 10), (300, 999)])
    write_run(tmp_path, variant="acn", points=[(0, 25), (100, 25)])
    comparison = compare(tmp_path)
    assert by_task(comparison, "steps", "share", "verdict") == [[100, 2.5, "not enough data"]]
    assert by_task(comparison, "actor_parameters", "baseline_parameters") == [[1091, 127_403]]
    ax = comparison.plot().axes[0]
    assert [line.get_xdata()[-1] for line in ax.lines] == [300, 100] and not ax.collections  # One seed gets no band.


def test_a_pair_is_compared_once_a_task_and_steps_chooses_another_budget(tmp_path):
    for variant, seed in product(["td3", "acn"], range(7)):
        steps = [300, 1000, 5000][seed // 3]
        write_run(tmp_path, variant=variant, seed=seed, points=[(0, 0), (steps, steps + seed)])
    assert by_task(compare(tmp_path), "steps", "seeds") == [[1000, 4]]
    assert by_task(compare(tmp_path, steps="300"), "steps", "seeds") == [[300, 7]]
    assert by_task(cut := compare(tmp_path, steps="2k"), "steps", "seeds") == [[2000, 1]]
    assert "Too short to count at 2k steps: acn, seed 0, 1, 2, 3, 4, 5, on Hopper-v5." in cut.notes
    with pytest.raises(UsageError, match="No run reaches steps=9,000"):
        compare(tmp_path, steps="9k")


def test_one_short_run_shortens_no_other_and_is_listed(tmp_path):
    for variant, seed in product(["td3", "acn"], range(3)):
        write_run(tmp_path, variant=variant, seed=seed, points=[(0, 0), (900 if seed == 2 else 20_000, 50 + seed)])
    comparison = compare(tmp_path)
    assert by_task(comparison, "steps", "seeds") == [[20_000, 2]]
    assert comparison.plot().axes[0].texts[0].get_text() == "2 seeds × 20k steps"
    assert "Too short to count at 20k steps: acn, seed 2, on Hopper-v5." in comparison.notes


def test_a_pool_has_one_budget_and_gives_both_sides_seeds(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5", "Ant-v5"])
    write_study(tmp_path, ["td3"], tasks=["Ant-v5"], seeds=4)
    write_study(tmp_path, ["td3", "acn"], tasks=["Walker2d-v5"], steps=50)
    shown = score_table(compare(tmp_path).effects).set_index("task").seeds
    assert shown.to_dict() == {"Hopper-v5": 3, "Ant-v5": "3 against 4", "Walker2d-v5": 3, "pool of 2": 3}


@pytest.mark.parametrize(("first_end", "seeds"), [(9_901, 3), (9_890, 2)])
def test_imported_seeds_reach_a_budget_from_within_one_per_cent(tmp_path, first_end, seeds):
    for seed, end in enumerate([first_end, 9_950, 9_999]):
        write_run(tmp_path, seed=seed, points=[(0, 0), (10_000, 900 + seed)])
        bring(tmp_path, "sac", seed, [(0, 0), (end, 800 + seed)])
    assert by_task(compare(tmp_path, steps="10k"), "steps", "seeds") == [[10_000, seeds]]
    assert by_task(compare(tmp_path), "seeds", "baseline_seeds") == [[3, 3]]


def test_irregular_runs_are_listed_by_label_and_a_diverged_one_still_counts(tmp_path):
    write_study(tmp_path, ["td3", "acn"], tasks=["Hopper-v5"], seeds=2)
    write_run(tmp_path, variant="acn", seed=2, points=[(0, 0), (20, 10)], steps=50, status="diverged")
    write_run(tmp_path, seed=3, status="failed", reason="It broke.")
    write_run(tmp_path, seed=4, status="running", overrides={"tau": 0.5})
    write_run(tmp_path, "Ant-v5", "acn", points=[], status="diverged")
    comparison = compare(tmp_path)
    notes = "\n".join(comparison.notes)
    assert "Interrupted, and in no mean or score: Hopper-v5 td3 (tau=0.5) seed 4." in notes
    assert "It broke." in notes and "Diverged, and scored by its last test: Ant-v5 acn seed 0." in notes
    wanted = [100, 3, 2, pytest.approx((0.9 * 990 + 0.9 * 1000 + 10) / 3)]
    assert by_task(comparison, "steps", "seeds", "baseline_seeds", "score") == [wanted]
    assert "x" in [line.get_marker() for line in comparison.plot().axes[0].lines]
    assert "td3 (tau=0.5) [400, 300], unfinished" in legend(compare(tmp_path, unfinished=True).plot())


@pytest.mark.parametrize(
    "other",
    [
        {"overrides": {"population_size": 5}},
        {"overrides": FIRST_DEFAULTS["acn"]},
        {"algorithm_version": 0},
        {"env_kwargs": {"gravity": "1"}},
        {"contents": {"code": "b"}},
        {"contents": {"code": "a", "algorithm": "c"}},
        {"mutate": {"name": "prune", "digest": "123456"}},
    ],
    ids=str,
)
def test_runs_whose_changes_differ_never_pool(tmp_path, other):
    usual = {"env_kwargs": {"gravity": 1}, "contents": {"code": "a"}}
    write_run(tmp_path / "a", variant="acn", seed=0, **usual)
    write_run(tmp_path / "b", variant="acn", seed=1, **usual | other)
    assert load_runs(tmp_path).variant.nunique() == 2
    assert load_study(tmp_path).compare(["acn"], "acn").runs.groupby("variant").seed.nunique().max() == 1


def test_two_tasks_with_fingerprints_of_their_own_still_make_a_pool(tmp_path):
    for task in ("left", "right"):
        write_study(tmp_path, ["td3", "acn"], tasks=[task], contents={"code": task})
    assert compare(tmp_path).effects.iloc[-1][["task", "variant", "tasks"]].tolist() == ["all", "acn", 2]


def test_every_value_of_a_grid_is_labelled_and_the_caption_has_only_what_all_share(tmp_path):
    for variant, size in product(["td3", "acn"], [100, 256]):
        write_run(tmp_path, variant=variant, overrides={"batch_size": size, "population_size": 5, "tau": 0.1})
    comparison = compare(tmp_path)
    assert comparison.baseline == compare(tmp_path, baseline="TD3").baseline == "td3 (batch_size=100)"
    assert set(comparison.effects.variant) == {"td3 (batch_size=256)", "acn (batch_size=100)", "acn (batch_size=256)"}
    assert caption(comparison.plot()).endswith("differ from the defaults: population_size=5, tau=0.1.")


def test_a_baseline_may_be_named_by_enough_of_its_settings(tmp_path):
    for fraction in (1, 2):
        write_run(tmp_path, variant="acn", overrides={"training_fraction": fraction})
    assert compare(tmp_path, baseline="ACN (training_fraction = 1)").baseline == "acn (training_fraction=1.0)"
    with pytest.raises(UsageError, match="must be one of the labels"):
        compare(tmp_path, baseline="acn")


def test_older_runs_carry_their_two_values_and_answer_to_their_variant(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, variant="acn", overrides=FIRST_DEFAULTS["acn"])
    comparison = compare(tmp_path, variants=["td3", "acn"])
    assert by_task(comparison, "variant") == [[OLDER]] and compare(tmp_path, baseline="acn").baseline == OLDER
    assert comparison.plot().axes[0].lines[1].get_color() == style.COLOURS["acn"]
    assert comparison.plot(colors={"acn": "green"}).axes[0].lines[1].get_color() == "green"
    write_run(tmp_path, variant="acn")
    assert set(load_runs(tmp_path).variant) == {"td3", "acn", OLDER}


@pytest.mark.parametrize("name", ["_mine", "sac (tuned)", "a, b", "$x$ <|>", "TD3"])
def test_any_name_can_be_drawn_chosen_and_be_a_baseline(tmp_path, name):
    write_run(tmp_path)
    bring(tmp_path, name, 0, [(0, 0), (100, 500)])
    label = f"{name} (imported)"
    for baseline in (name, label):
        comparison = compare(tmp_path, ["td3", name], baseline)
        assert comparison.baseline == label and by_task(comparison, "share") == [[2]]
    figure = compare(tmp_path, name).plot(colors={label: "green"})
    assert legend(figure) == [label.replace("$", r"\$")] and style.to_bytes(figure, "png")


def test_the_figure_draws_a_mean_a_band_and_the_references(tmp_path):
    for seed, value in enumerate([100, 300]):
        write_run(tmp_path, "AntNoContact-v5", seed=seed, points=[(0, 0), (100_000, value)])
    figure = compare(tmp_path).plot(references=True, tasks="ant")
    ax = figure.axes[0]
    assert [line.get_ydata()[-1] for line in ax.lines] == [200, 586, 1000]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(200 + 100 * 2**0.5)
    assert ax.texts[0].get_text() == "2 seeds × 100k steps" and "standing still" in legend(figure)


def test_the_default_smoothing_flattens_noise_and_credits_no_early_step(tmp_path):
    write_run(tmp_path, points=[(step, step + (0, 30, -30)[step % 3]) for step in range(200)])
    smooth, raw = (compare(tmp_path).plot(smooth=window) for window in (None, 1))
    assert "smoothed" in caption(smooth) and "smoothed" not in caption(raw)
    steps, values = smooth.axes[0].lines[0].get_data()
    assert values[0] == 0 and values[10:190] == pytest.approx(steps[10:190])
    assert raw.axes[0].lines[0].get_ydata()[:3].tolist() == [0, 31, -28]


def test_seeds_tested_a_few_steps_apart_give_a_line_and_no_staircase(tmp_path):
    write_run(tmp_path, seed=0, points=[(0, 0), (101, 10), (205, 20), (300, 30), (400, 40)])
    write_run(tmp_path, seed=1, points=[(0, 0), (104, 30), (202, 40), (303, 50), (409, 60)], steps=400)
    (mean,) = compare(tmp_path).plot().axes[0].lines
    assert mean.get_xydata().round().tolist() == [[0, 0], [101, 20], [205, 30], [300, 40], [400, 50]]


def test_the_first_picture_of_a_run_counts_whole_steps(tmp_path):
    write_run(tmp_path, points=[(0, 5)], steps=100, status="running")
    ax = compare(tmp_path, unfinished=True).plot().axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]


def test_the_figure_takes_its_owners_options_and_style(tmp_path):
    comparison = compare(write_study(tmp_path, ["td3", "acn"]))
    row, one = comparison.plot(columns=5), comparison.plot(tasks="hopper", colors={"ACN": "green"}, caption="Mine")
    assert (row.get_figwidth(), one.get_figwidth(), one.get_supxlabel()) == (7, 3.3, "Mine")
    assert legend(one) == ["td3 [400, 300]", "acn [64]"]
    assert (one.axes[0].get_title("left"), one.axes[0].lines[-1].get_color()) == ("Hopper-v5", "green")
    assert comparison.plot(smooth=3).axes[0].lines[0].get_ydata().tolist() == [250, 500, 750]
    assert comparison.plot("updates").axes[0].lines[0].get_xdata().tolist() == [0, 100, 200]
    for size in (10, 13):
        with plt.rc_context({"font.size": size, "font.family": "serif"}):
            label = comparison.plot(tasks="ant").axes[0].xaxis.label
        assert (label.get_fontsize(), label.get_fontfamily()) == (size, ["serif"])
    figure, axes = plt.subplots(1, 2)
    assert comparison.plot(tasks=["Hopper", "ant"], axes=axes) is figure and axes[1].lines
    with pytest.raises(UsageError, match="5 tasks"):
        comparison.plot(axes=axes)


def test_times_from_different_machines_are_said_to_be(tmp_path):
    write_run(tmp_path)
    assert "machines" not in caption(compare(tmp_path).plot("cpu_seconds"))
    write_run(tmp_path, variant="acn", hardware="slide rule")
    assert "different machines" in caption(compare(tmp_path).plot("cpu_seconds"))


@pytest.mark.parametrize(("level", "arrows"), [(150, []), (900, [">"]), (-900, ["<"])])
def test_a_share_past_the_edge_of_the_forest_plot_leaves_an_arrowhead(tmp_path, level, arrows):
    for variant, value in {"td3": 100, "acn": level}.items():
        write_run(tmp_path, variant=variant, points=[(0, value), (100, value)])
    figure = compare(tmp_path).plot_effects()
    (ax,) = figure.axes
    at_edge = {line.get_marker() for line in ax.lines if set(line.get_xdata()) & set(ax.get_xlim())}
    assert sorted(at_edge) == arrows and ("arrowhead" in figure.get_supxlabel()) == bool(arrows)


def test_a_cut_restyled_or_empty_figure_overwrites_nothing(tmp_path):
    def save(steps=None, variant="td3"):
        study = load_study(tmp_path / "runs", steps, tmp_path / "out")
        study.save(variant, study.compare([variant]).plot())
        return sorted(path.name for path in tmp_path.rglob("*.png"))

    write_run(tmp_path / "runs", points=[(0, 0), (5000, 9)])
    assert save() == save(variant="acn") == ["td3.png"] and (tmp_path / "out/figures/td3.pdf").exists()
    assert save("3k") == ["td3.png", "td3_3k.png"]
    with plt.rc_context({"font.size": 7}):
        assert save() == ["td3.png", "td3_3k.png", "td3_restyled.png"]


def test_names_stay_text_in_markdown_and_latex():
    table = pd.DataFrame({"task": [r"[a_b|c&d$\e%<f>"]})
    assert r"| [a\_b\|c\&d\$\\e%\<f\> " in markup.to_markdown(table, "")
    latex = markup.to_latex(table, "50% < x", "tab:a")
    assert r"{[a\_b\textbar{}c\&d\$\textbackslash{}e\%\textless{}f\textgreater{}} \\" in latex
    assert r"\caption{50\% \textless{} x}" in latex and markup.escape_markdown("[x](y) [1, 2]") == r"[x\](y) [1, 2]"


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_the_same_data_give_the_same_file(kind, tmp_path):
    comparison = compare(write_study(tmp_path, ["td3"], tasks=["Hopper-v5"]))
    first, second = (style.to_bytes(comparison.plot(), kind) for _ in range(2))
    assert first == second and b"CreationDate" not in first
