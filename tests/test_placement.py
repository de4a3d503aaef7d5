"""Which runs go to a GPU and when, with stand-in cards."""

import errno
import fcntl
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from acn_lib.backends import make_backend, trial
from acn_lib.errors import UsageError
from acn_lib.experiments import launch, placement, resources, sweep, timing
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.results.folder import RunFolder

GB = 10**9


@pytest.fixture
def box(monkeypatch, tmp_path):
    """16 cores and one card, on which an update is 20 times as quick."""
    machine = SimpleNamespace(card=80 * GB, pace=1)

    def try_card(function, device):
        if isinstance(machine.card, Exception):
            raise machine.card
        return trial.CardTrial(machine.card, None)

    def update_seconds(choice, *_):
        return 1e-3 if choice[1] == "cpu" else 5e-5 * machine.pace

    def plan(**given):
        usual = {"profile": "paper", "envs": "hopper,ant", "results_dir": tmp_path}
        return make_plan(read_request("main_comparison", **usual | given))

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(placement, "elsewhere", try_card)
    monkeypatch.setattr(timing, "_update_seconds", update_seconds)
    monkeypatch.setattr(resources, "cores", lambda: 16)
    monkeypatch.setattr(resources, "memory", lambda: 128 * GB)
    monkeypatch.setattr(resources, "free_disk", lambda _: 1000 * GB)
    machine.plan = plan
    return machine


def on_card(plan):
    return [(run.spec.variant, run.spec.env, run.spec.seed) for run in plan.runs if run.place.device != "cpu"]


def test_the_card_takes_what_gains_most_whatever_the_clock_says(box):
    chosen = on_card(box.plan())
    assert sum(variant == "acn-fixed" for variant, *_ in chosen) >= 8 and "acn" not in {one[0] for one in chosen}
    assert {variant for variant, *_ in on_card(box.plan(variants="td3-64,td3-600-450"))} == {"td3-600-450"}
    box.pace = 1000
    assert on_card(box.plan()) == chosen and "Backend: stacked on cuda:0" in str(box.plan())


def test_a_cards_time_is_counted_one_run_after_another(box):
    plan = box.plan(device="cuda")
    assert len(on_card(plan)) == 30 and plan.wall_seconds == pytest.approx(sum(run.seconds for run in plan.runs))


@pytest.mark.parametrize(("memory", "at_once"), [(80 * GB, 2), (5 * GB, 1), (GB, 0)])
def test_a_card_admits_by_slots_and_memory_while_every_core_works(memory, at_once, box, monkeypatch):
    box.card, started = memory, []
    process = SimpleNamespace(set_threads=lambda _: None, cancel=lambda: None, result=lambda: None)
    plan = box.plan()
    monkeypatch.setattr(launch, "RunProcess", lambda job: started.append(job.folder) or process)
    monkeypatch.setattr(sweep.time, "sleep", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
    sweep.run_plan(plan)
    assert (
        len(started) == 16 and sum(run.place.device != "cpu" for run in plan.runs if run.folder in started) == at_once
    )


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


def test_a_backend_on_a_card_turns_tf32_off(monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    torch.set_float32_matmul_precision("high")
    make_backend("reference", "cuda:0")
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"


def test_a_card_that_computes_wrongly_fails_its_trial(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        trial,
        "make_backend",
        lambda name, device=None: SimpleNamespace(train=lambda *_: None) if device else make_backend(name),
    )
    with pytest.raises(UsageError, match="differ from the reference's by 100"):
        trial.try_card("cuda:0")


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
