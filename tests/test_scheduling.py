"""Which run starts when, with jobs that only pretend to work."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from acn_lib.errors import SweepError
from acn_lib.experiments import costs, launch, progress, provenance, resources, sweep
from acn_lib.experiments.launch import Ending
from acn_lib.experiments.plan import Plan, PlannedRun, make_plan
from acn_lib.experiments.request import read_request
from acn_lib.results.folder import RunFolder


def plan_of(tmp_path, needs, variants="td3", cores=4, memory=10):
    request = read_request("main_comparison", results_dir=tmp_path, variants=variants, seeds=range(len(needs)))
    runs = [PlannedRun(spec, spec.folder(tmp_path), "new", "", 0, *needs[spec.seed]) for spec in request.specs]
    return Plan(request, runs, cores, memory, [])


def waves(plan, monkeypatch):
    """The seeds that start together, when all that run end together."""
    started = [[]]

    def start(job):
        started[-1].append(job.planned.seed)
        return SimpleNamespace(done=lambda: True, result=lambda: Ending(10, "pretended"), set_threads=lambda _: None)

    monkeypatch.setattr(launch, "RunProcess", start)
    monkeypatch.setattr(sweep.time, "sleep", lambda _: started.append([]))
    sweep.run_plan(plan)
    return started[:-1]


def test_the_longest_go_first_as_far_as_cores_allow(tmp_path, monkeypatch):
    plan = plan_of(tmp_path, [(1, 1, 1), (5, 1, 1), (3, 1, 1)], cores=2)
    assert waves(plan, monkeypatch) == [[1, 2], [0]]


def test_a_run_waits_for_the_memory_and_disk_that_it_will_need(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "free_disk", lambda _: 10)
    plan = plan_of(tmp_path, [(9, 6, 6), (8, 6, 1), (7, 1, 6), (6, 1, 1)])
    assert waves(plan, monkeypatch) == [[0, 3], [1, 2]]
    with pytest.raises(SweepError, match="is full"):
        waves(plan_of(tmp_path, [(1, 1, 11)]), monkeypatch)


def test_spare_cores_go_to_runs_with_children(tmp_path):
    runs = plan_of(tmp_path, [(1, 1, 1)], "td3,acn,acn-fixed").runs
    assert [list(sweep.share_cores(runs, cores).values()) for cores in (2, 6, 64)] == [[1, 1, 1], [1, 3, 2], [1, 3, 3]]


@pytest.mark.parametrize(("reached", "hidden"), [("72x40", (72, 40)), ("x".join(["9000"] * 40), (8192,) * 32)])
def test_a_resumable_run_is_timed_at_the_size_that_it_has_reached(tmp_path, monkeypatch, reached, hidden):
    request = read_request("main_comparison", results_dir=tmp_path, variants="acn")
    folder, timed = request.specs[0].folder(tmp_path), []
    folder.work.mkdir(parents=True)
    folder.write_record(request.specs[0].record(actor_topology=reached))
    monkeypatch.setattr(costs, "_update_seconds", lambda _, __, ___, settings: timed.append(settings.hidden) or 1)
    make_plan(request)  # With no checkpoint, it starts again.
    monkeypatch.setattr(RunFolder, "checkpoint_steps", lambda _: 300)
    make_plan(request)
    assert timed == [request.specs[0].settings.hidden, hidden]


def test_finished_runs_are_skipped_with_a_warning_about_edits(tmp_path, monkeypatch):
    request = read_request("architecture_grid", results_dir=tmp_path, variants="td3")
    request.specs[0].folder(tmp_path).work.mkdir(parents=True)
    request.specs[0].folder(tmp_path).publish(request.specs[0].record(status="complete"), [], [], None)
    for edited in (False, True):
        monkeypatch.setattr(provenance, "commit", lambda edited=edited: ("abc", edited))
        text = str(make_plan(read_request("optimizer_reinit", results_dir=tmp_path, variants="td3")))
        assert "Nothing is left to do" in text and ("uncommitted edits" in text) == edited
    longer = replace(request, specs=[replace(request.specs[0], steps=901)])
    assert "new (will replace 900 steps)" in str(make_plan(longer))


@pytest.mark.parametrize(
    ("elapsed", "share", "left"),
    [(10, 0.2, "39 min"), (1800, 0.5, "30 min"), (6480, 0.9, "11 min")],
    ids=["a first generation without training", "as planned", "at half the planned pace"],
)
def test_the_time_left_of_an_hours_run(elapsed, share, left):
    assert progress.seconds_left(elapsed, share, 3600) / 60 == pytest.approx(int(left.split()[0]), abs=0.5)


def test_a_day_of_progress_stays_small(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    board = progress.StatusBoard()
    for now in range(86_400):  # noqa: B007
        if board.is_due():
            board.show("\n".join(["x" * 110] * 10))  # As large as a status gets.
    assert 50_000 < len(capsys.readouterr().out) < 250_000
