"""Sweeps with real worker processes, and through the real papermill command, kills included."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest
from jobs import PATIENCE, Job, assert_as_if_uninterrupted, is_gone, toy_job, wait_until, workers_under

from acn_lib.errors import SweepError
from acn_lib.experiments import launch, worker
from acn_lib.experiments.execution import execute
from acn_lib.experiments.run import Options
from acn_lib.experiments.sweep import run_plan
from acn_lib.results.folder import CHECKPOINT_STATE


def test_a_dry_run_reads_flags_yaml_and_files_alike_and_writes_nothing(tmp_path):
    (tmp_path / "job.yaml").write_text("steps: 1e6\nenvs: [hopper]\noverrides:\n  Batch_Size: 32\n")
    options = ["-f", "job.yaml", "-y", "seeds: 0-1\nvariants: TD3_64"]
    job = Job(tmp_path, "11", options, dry_run="true", Profile=" Paper")
    code, log = job.run()
    rows = [line.split()[:5] for line in log.splitlines() if line.startswith("Hopper")]
    assert code == 0 and rows == [["Hopper-v5", "td3-64", "new", seed, "1,000,000"] for seed in "01"]
    assert "Unable to parse" not in log and not job.root.exists()


def test_the_paper_profile_prints_its_whole_plan_and_writes_nothing(tmp_path):
    job = Job(tmp_path, profile="paper", dry_run=True)
    text = str(run_plan(job.plan()).plan)
    assert text.count("2,000,000") == 75 and "75 runs: 0 done, 0 resumable, 75 new." in text
    assert "AntNoContact-v5" in text and "HumanoidNoContact-v5" in text
    assert "Estimated work" in text and "of memory" in text and not job.root.exists()


def test_a_misspelt_parameter_stops_the_job(tmp_path):
    job = Job(tmp_path, "12", step=1000)
    code, log = job.run()
    assert code != 0 and "Unknown parameter 'step'. Did you mean 'steps'?" in log and not job.root.exists()


def test_no_signal_changes_a_bit_or_leaves_a_worker(tmp_path):
    job = toy_job(tmp_path, steps=4000)
    reached = dict.fromkeys(job.folders, 400)  # By then the replay has wrapped.
    execute(replace(job.specs[1], steps=1000), None, Options())  # Or td3 could finish while acn is still compiling.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        with job.start(TOYS_DELAY="0.003") as process:
            wait_until(lambda: all((folder.checkpoint_steps() or 0) > steps for folder, steps in reached.items()))
            workers = workers_under(process)
            process.send_signal(number)
            process.wait(PATIENCE)
            wait_until(lambda: all(map(is_gone, workers)))  # noqa: B023
        assert len(workers) == 2 and not any(folder.result() or folder.is_locked() for folder in job.folders)
        reached.update({folder: folder.checkpoint_steps() for folder in job.folders})
    code, log = job.run()
    assert code == 0 and "0 done, 2 resumable, 0 new" in log and "2 of 2 runs done" in log
    assert "unknown parameter" not in log
    for spec, folder in zip(job.specs, job.folders, strict=True):
        assert_as_if_uninterrupted(spec, folder)
        assert not folder.checkpoint.exists()


SWALLOWS_A_STOP = """
import pathlib, time
try:
    pathlib.Path(__file__).with_name("importing").touch()
    time.sleep(600)
except KeyboardInterrupt:
    pass
"""


def test_a_stop_in_the_middle_of_an_import_is_no_failure(tmp_path):
    (tmp_path / "stubborn.py").write_text(SWALLOWS_A_STOP)
    job, imports_it = toy_job(tmp_path), b"cstubborn\nmissing\n."  # A pickle of the name stubborn.missing.
    work, stop = launch.Job(job.folders[0], job.specs[0].record(), {}, [str(tmp_path)], imports_it), Event()
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(launch.run_job, work, stop)
        try:
            wait_until((tmp_path / "importing").exists)
        finally:
            stop.set()
    assert ending.result() == (worker.ABANDONED, "") and job.folders[0].latest() is None


STOPS_AFTER_A_CALL = """
import logging, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits that it is ignored.
call = {0}
def stopping(*args, **kwargs):
    call(*args, **kwargs)
    signal.raise_signal(signal.SIGINT)
{0} = stopping
"""


@pytest.mark.parametrize("call", ["logging.basicConfig", "threading.Thread.start"])  # Before and after it listens.
def test_a_stop_while_a_process_starts_is_no_failure(tmp_path, monkeypatch, call):
    (tmp_path / "sitecustomize.py").write_text(STOPS_AFTER_A_CALL.format(call))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = toy_job(tmp_path)
    work = launch.Job(job.folders[0], job.specs[0].record(), {}, [], b"never read")
    assert launch.run_job(work) == (worker.ABANDONED, "") and job.folders[0].latest() is None


def test_one_failure_stays_one_failure(tmp_path, monkeypatch):
    job = toy_job(tmp_path, envs="toys:Raises-v0,toys:Dies-v0,toys:Nan-v0", variants="td3", steps=800)
    job.parameters["checkpoint_seconds"] = 0
    monkeypatch.setenv("TOYS_BROKEN", "1")
    with pytest.raises(SweepError, match=r"(?s)2 of 3 runs failed(?=.*the simulator broke)(?=.*killed by SIGKILL)"):
        run_plan(job.plan()).check()
    raises, dies, nan = job.folders
    assert [folder.attempt().status for folder in (raises, dies)] == ["failed"] * 2
    assert raises.attempt().reason == "RuntimeError: the simulator broke"
    assert nan.result().status == "diverged" and len((nan.path / "curve.csv").read_text().splitlines()) > 1

    monkeypatch.delenv("TOYS_BROKEN")
    plan = job.plan()
    assert "1 done, 2 resumable, 0 new" in str(plan) and "done (diverged)" in str(plan)
    run_plan(plan).check()
    assert_as_if_uninterrupted(job.specs[1], dies)


def test_two_jobs_on_one_folder_make_each_run_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TOYS_DELAY", "0.001")
    job = toy_job(tmp_path, variants="acn", seeds="0-1", steps=800, workers=1)
    with ThreadPoolExecutor() as pool:
        for outcome in pool.map(run_plan, [job.plan(), job.plan()]):
            outcome.check()
    for spec, folder in zip(job.specs, job.folders, strict=True):
        assert folder.log.read_text().count("compiled on cpu") == 1
        assert_as_if_uninterrupted(spec, folder)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_the_sweep_and_costs_no_result(tmp_path):
    job = toy_job(tmp_path, variants="td3", seeds="0-2", steps=200, workers=1, checkpoint_seconds=0)
    done, unlucky, waiting = job.folders
    unlucky.checkpoint.mkdir(parents=True)
    (unlucky.checkpoint / f"{CHECKPOINT_STATE}.partial").symlink_to("/dev/full")
    with pytest.raises(SweepError, match="is full, so the sweep has stopped"):
        run_plan(job.plan())
    assert done.is_done(200) and unlucky.result() is None and waiting.latest().status == "queued"
