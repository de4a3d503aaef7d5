"""Which run starts when, with jobs that only pretend to work."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from acn_lib import load_runs
from acn_lib.config.topology import parameter_count
from acn_lib.errors import SweepError
from acn_lib.experiments import launch, progress, provenance, resources, sweep, timing
from acn_lib.experiments.launch import Ending
from acn_lib.experiments.plan import Plan, PlannedRun, make_plan
from acn_lib.experiments.request import read_request
from acn_lib.results.folder import RunFolder
from acn_lib.results.history import History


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


def test_within_a_comparison_the_longest_go_first(tmp_path, monkeypatch):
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
    monkeypatch.setattr(timing, "_update_seconds", lambda _, __, settings: timed.append(settings.hidden) or 1)
    make_plan(request)  # With no checkpoint, it starts again.
    monkeypatch.setattr(RunFolder, "checkpoint_steps", lambda _: 300)
    make_plan(request)
    assert timed[::2] == [request.specs[0].settings.hidden, hidden]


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


def test_complete_comparisons_come_first(tmp_path):
    request = read_request("main_comparison", results_dir=tmp_path, profile="paper", envs="hopper,ant")
    plan = Plan(request, [PlannedRun(spec, None, "new", seconds=1) for spec in request.specs], 1, 1, [])
    order = [(run.spec.env[0], run.spec.variant, run.spec.seed) for run in plan.pending]
    assert set(order[:6]) == {("H", variant, seed) for variant in ("td3", "acn") for seed in range(3)}
    assert [seed for *_, seed in order[12:20]] == [3] * 4 + [4] * 4
    assert {variant for _, variant, _ in order[20:]} == {"acn-fixed"}


def test_growth_is_priced_with_a_range(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "_update_seconds", lambda _, sizes, own: 1e-8 * parameter_count((17, *own.hidden, 6)))
    monkeypatch.setattr(timing, "_episode", lambda _: (0, False))
    given = {"profile": "paper", "envs": "halfcheetah", "seeds": 0, "steps": "1M", "results_dir": tmp_path}
    plan = make_plan(read_request("controls", variants="acn,acn-no-growth", **given))
    grown, fixed = plan.runs
    assert fixed.seconds == pytest.approx(4 + 9.5e6 * 1e-8 * 1670) and len({*fixed.seconds_range}) == 1
    assert fixed.seconds < grown.seconds_range[0] < grown.seconds < grown.seconds_range[1]
    assert "depending on how the networks grow" in str(plan)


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
