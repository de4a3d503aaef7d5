"""Which runs go to a GPU and when, with stand-in cards."""

import errno
import fcntl
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import pytest
import torch

from acn_lib.errors import UsageError
from acn_lib.experiments import costs, launch, placement, resources, sweep
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.experiments.run import Options, Run
from acn_lib.results.folder import RunFolder

GB = 10**9


@pytest.fixture
def box(monkeypatch, tmp_path):
    """Four cores and one card."""
    machine = SimpleNamespace(card=None, trials=0)

    def try_card(function, device):
        machine.trials += 1
        if isinstance(machine.card, Exception):
            raise machine.card
        return machine.card

    def plan(**given):
        usual = {"profile": "paper", "envs": "hopper", "results_dir": tmp_path}
        return make_plan(read_request("main_comparison", **usual | given))

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(placement, "elsewhere", try_card)
    monkeypatch.setattr(costs, "update_seconds", lambda *_: 1e-3)
    monkeypatch.setattr(resources, "cores", lambda: 4)
    monkeypatch.setattr(resources, "memory", lambda: 128 * GB)
    monkeypatch.setattr(resources, "free_disk", lambda _: 1000 * GB)
    machine.plan = plan
    placement.try_card.cache_clear()
    yield machine
    placement.try_card.cache_clear()


def on_card(plan):
    return [run.spec.variant for run in plan.runs if run.place.device != "cpu"]


def test_auto_gives_the_cards_acn_fixed_in_turn_and_cuda_gives_them_everything(box, monkeypatch):
    assert on_card(box.plan()) == ["acn-fixed"] * 5 and "Backend: stacked on cuda:0" in str(box.plan())
    assert len(on_card(box.plan(device="cuda"))) == 15 and not on_card(box.plan(device="cpu"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [run.place.device[-1] for run in box.plan(variants="acn-fixed").runs] == list("01010")


def test_a_card_is_tried_only_for_a_run_that_may_use_it_and_only_until_it_passes(box):
    assert "since auto gives a GPU acn-fixed alone" in str(box.plan(variants="td3, acn")) and box.trials == 0
    box.card = RuntimeError("busy")
    assert not on_card(box.plan()) and box.trials == 1
    box.card = None
    assert on_card(box.plan()) and on_card(box.plan(device="cuda")) and box.trials == 2


def test_a_card_takes_one_run_at_a_time_while_every_core_works(box, monkeypatch):
    plan, started, together = box.plan(), [], Barrier(5, timeout=60)

    def run_job(job, stop):
        if not stop.is_set():
            started.append(job.planned.variant)
            together.wait()
            stop.set()
        return launch.Ending(12)

    monkeypatch.setattr(launch, "run_job", run_job)
    sweep.run_plan(plan)
    assert len(started) == 5 and started.count("acn-fixed") == 1


def test_a_lost_cuda_graph_is_in_the_plan_and_the_record(box):
    box.card = "its capture failed"
    plan = box.plan()
    assert "without CUDA graphs, more slowly, since its capture failed" in str(plan)
    run = Run(spec := plan.runs[0].spec, spec.task(), Options("reference"))
    run.context.backend.graph_problem = "its first replay differed"
    assert b'"graph_problem": "its first replay differed"' in run.record().to_bytes()


def test_any_failure_of_a_trial_means_the_cpu_or_a_refusal(box):
    box.card = FileNotFoundError("no C compiler")
    plan = box.plan()
    assert not on_card(plan) and "a trial on cuda:0 failed (FileNotFoundError: no C compiler)" in str(plan)
    with pytest.raises(UsageError, match=r"device=cuda, but a trial on cuda:0 failed.*docs/gpu.md"):
        box.plan(device="cuda")
    with pytest.raises(UsageError, match="the last GPU here is cuda:0"):
        box.plan(device="cuda:1")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_real_trial_runs_in_another_process_and_reports_a_card_that_torch_cannot_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", pytest.fail)
    cards, why = placement.survey("auto", "auto")
    assert not cards and "cannot use the card" in why


@pytest.mark.parametrize(
    ("variant", "before", "device"),
    [
        ("acn-fixed", {"backend": "compiled"}, "cpu"),
        ("acn", {"backend": "stacked"}, "cuda:0"),
        ("acn-fixed", {"backend": "stacked", "status": "failed", "reason": "cuda:0 ran out of memory."}, "cpu"),
    ],
)
def test_a_resume_keeps_its_backend_unless_the_card_was_too_small(variant, before, device, box, monkeypatch):
    run = box.plan(variants=variant).runs[0]
    assert run.place.device != device
    run.folder.write_record(run.spec.record(**before))
    monkeypatch.setattr(RunFolder, "checkpoint_steps", lambda _: 100)
    assert box.plan(variants=variant).runs[0].place.device == device


def test_a_stale_handle_is_read_again(box, monkeypatch):
    run, real, errors = box.plan().runs[0], Path.read_bytes, [OSError(errno.ESTALE, "Stale file handle")]
    run.folder.publish(run.spec.record(status="complete"), [], [], None)

    def stale_once(path):
        if errors:
            raise errors.pop()
        return real(path)

    monkeypatch.setattr(Path, "read_bytes", stale_once)
    assert run.folder.is_done(1) and not errors


def test_a_file_system_without_locks_is_named(box, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(UsageError, match=r"No locks available.*flock"):
        box.plan()
