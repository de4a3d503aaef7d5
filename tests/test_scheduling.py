"""What a plan says, and which run starts when, with jobs that only pretend to work."""

import runpy
import sys
from dataclasses import replace

import pytest

from acn_lib import load_runs
from acn_lib.config.topology import parameter_count
from acn_lib.experiments import costs, launch, progress, sweep
from acn_lib.experiments.plan import Plan, PlannedRun, make_plan
from acn_lib.experiments.request import read_request
from acn_lib.results.history import History


def plan_of(tmp_path, needs, variants="td3", cores=4, memory=10, **given):
    """``needs`` has each seed's seconds and memory."""
    request = read_request("main_comparison", results_dir=tmp_path, variants=variants, seeds=range(len(needs)), **given)
    runs = [
        PlannedRun(spec, spec.folder(tmp_path), "new", seconds=(0, needs[spec.seed][0]), memory=needs[spec.seed][1])
        for spec in request.specs
    ]
    return Plan(request, runs, cores, memory, [])


def test_within_a_comparison_the_longest_go_first_and_the_status_shows_the_queue(tmp_path, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(
        launch, "run_job", lambda job, stop: started.append(job.planned.seed) or launch.Ending(10, "no")
    )
    assert len(sweep.run_plan(plan_of(tmp_path, [(1, 1), (5, 1), (3, 1)], cores=1)).failures) == 3
    assert started == [1, 2, 0]
    monkeypatch.setattr(sys, "argv", ["status", str(tmp_path)])
    runpy.run_path(progress.__file__, run_name="__main__")
    assert capsys.readouterr().out.count(": queued, 0 of 900 steps") == 3


@pytest.mark.parametrize(("memory", "asked", "workers"), [(100, None, 4), (10, None, 2), (10, 1, 1), (100, 5, 5)])
def test_workers_are_the_fewer_of_the_cores_and_of_memory_over_the_largest_run(memory, asked, workers, tmp_path):
    assert plan_of(tmp_path, [(1, 4), *[(1, 1)] * 7], memory=memory, workers=asked).workers == workers


def test_runs_share_the_cores_and_the_last_ones_get_them_all(tmp_path):
    plan = plan_of(tmp_path, [(1, 5)] * 5, "acn", cores=8)
    assert [sweep.threads_of(run, plan) for run in plan.pending] == [4, 4, 4, 8, 8]


def test_finished_runs_are_skipped_whichever_experiment_made_them(tmp_path):
    request = read_request("architecture_grid", results_dir=tmp_path, variants="td3")
    request.specs[0].folder(tmp_path).publish(request.specs[0].record(status="complete"), [], [], None)
    assert "Nothing is left to do" in str(make_plan(read_request("controls", results_dir=tmp_path, variants="td3")))
    longer = replace(request, specs=[replace(request.specs[0], steps=901)])
    assert "new (will replace 900 steps)" in str(make_plan(longer))


def test_complete_comparisons_come_first(tmp_path):
    request = read_request("main_comparison", results_dir=tmp_path, profile="paper", envs="hopper,ant")
    plan = Plan(request, [PlannedRun(spec, None, "new", seconds=(1, 1)) for spec in request.specs], 1, 1, [])
    order = [(run.spec.env[0], run.spec.variant, run.spec.seed) for run in plan.pending]
    assert set(order[:6]) == {("H", variant, seed) for variant in ("td3", "acn") for seed in range(3)}
    assert [seed for *_, seed in order[12:20]] == [3] * 4 + [4] * 4
    assert {variant for _, variant, _ in order[20:]} == {"acn-fixed"}


def test_growth_is_priced_as_a_range(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "update_seconds", lambda *given: 1e-6 * parameter_count((17, *given[-1].hidden, 6)))
    given = {"profile": "paper", "envs": "halfcheetah", "seeds": 0, "steps": "1M", "results_dir": tmp_path}
    plan = make_plan(read_request("controls", variants="acn,acn-no-growth", **given))
    (first, grown), (low, high) = (run.seconds for run in plan.runs)
    assert first == low == high > 9.5 * 1670 and grown - first == pytest.approx(9.5 * (72_966 - 1670))
    assert "networks that never grow" in str(plan)


def test_a_timing_that_fails_is_unknown_and_not_zero(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "update_seconds", lambda *_: 1 / 0)
    text = str(make_plan(read_request("main_comparison", results_dir=tmp_path)))
    assert "unknown" in text and "could not be timed (ZeroDivisionError" in text and "Estimated" not in text


def test_the_time_left_follows_the_recent_pace():
    tests = [{"env_steps": 100 * i, "wall_seconds": seconds} for i, seconds in enumerate([0, 1, 11, 21, 31, 41])]
    assert History(tests).seconds_for(500) == 50 and History(tests[:1]).seconds_for(500) is None


def test_a_day_of_progress_stays_small(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    board = progress.StatusBoard()
    for now in range(86_400):  # noqa: B007
        if board.is_due():
            board.show("\n".join(["x" * 110] * 10))  # As large as a status gets.
    assert 50_000 < len(capsys.readouterr().out) < 250_000


def test_tensorboard_gets_every_test(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    request = read_request("main_comparison", results_dir=tmp_path, variants="td3", tensorboard=True, device="cpu")
    (run,) = sweep.run_plan(make_plan(request)).plan.runs
    written = events.EventAccumulator(str(run.folder.work / "tensorboard")).Reload().Scalars("test_return")
    assert [one.value for one in written] == pytest.approx(load_runs(tmp_path).test_return.tolist())
