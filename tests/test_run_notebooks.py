"""Notebooks 10 to 13 in a real kernel, with changed parameters and the stop button."""

import json

from synthetic import write_run
from test_notebooks import cells_of, reader

from acn_lib.analysis.labels import labels
from acn_lib.config.variants import EXPERIMENTS
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.notebook.summary import summarise


def test_a_sweep_follows_its_parameters_and_says_what_a_stop_kept(tmp_path):
    parameters, plan, sweep, summary, check = cells_of("10")
    parameters += '\nenvs, variants, results_dir, device = "toys:Point-v0", "td3", "mine", "cpu"'
    with reader(tmp_path, TOYS_DELAY="0.001") as run:
        run(parameters)
        assert "batch_size=16" in run(plan)
        run("dry_run = True")
        assert "nothing was trained" in run(sweep) and not (tmp_path / "mine").exists()
        run("dry_run, steps = False, 100")
        assert "image/png" in run(sweep)
        run("steps = 1_000_000")

        def is_under_way():
            return any(json.loads(path.read_text())["env_steps"] > 100 for path in tmp_path.rglob("work/run.json"))

        # Each wait for a run is met by another press of stop.
        run("import signal, concurrent.futures as pools; shutdown = pools.ThreadPoolExecutor.shutdown")
        run("pools.ThreadPoolExecutor.shutdown = lambda *a, **k: signal.raise_signal(2) or shutdown(*a, **k)")
        assert "Stopped" in (said := run(sweep, stop_if=is_under_way)) and ": 0 steps saved" not in said
        assert "unfinished, with" in (said := run(summary)) and f'results_dir = "{tmp_path / "mine"}"' in said
        assert "1 of 1 run unfinished" in run(check, fails=True)
        assert "resumable from" in run(plan)


def test_the_summary_sets_every_value_of_a_grid_against_the_named_baseline(tmp_path, capsys):
    for variant, size in [("td3", 100), ("td3", 256), ("acn", 100), ("acn", 256)]:
        write_run(tmp_path, variant=variant, overrides={"batch_size": size})
    given = {"profile": "paper", "envs": "hopper", "variants": "td3,acn", "seeds": 0, "steps": 100}
    summarise(make_plan(read_request("main_comparison", grid="batch_size=[100,256]", results_dir=tmp_path, **given)))
    said = capsys.readouterr().out
    assert "Against td3 (batch_size=100)" in said
    assert all(label in said for label in ("td3 (batch_size=256)", "acn (batch_size=100)", "acn (batch_size=256)"))


def test_the_smoke_profiles_settings_clutter_no_label():
    records = [spec.record() for spec in read_request("controls").specs]
    assert tuple(labels(records).values()) == EXPERIMENTS["controls"]
