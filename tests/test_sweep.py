"""Sweeps through the real papermill command, kills included."""

import signal
from dataclasses import replace
from pathlib import Path

import pytest
from jobs import PATIENCE, Job, assert_as_if_uninterrupted, is_gone, toy_job, wait_until, workers_under

from acn_lib.experiments import launch, worker
from acn_lib.experiments.run import Options, execute
from acn_lib.results.folder import CHECKPOINT_STATE


def test_the_paper_profile_prints_its_whole_plan_and_writes_nothing(tmp_path):
    job = Job(tmp_path, profile="paper", dry_run=True)
    code, log = job.run()
    assert code == 0 and log.count("2,000,000") == 75 and "75 runs: 0 done, 0 resumable, 75 new." in log
    assert "unknown parameter" not in log and "Unable to parse" not in log
    assert "Estimated work" in log and "of memory" in log and not job.root.exists()


def test_yaml_and_files_are_read_like_flags(tmp_path):
    (tmp_path / "job.yaml").write_text("steps: 1e6\nenvs: [hopper]\noverrides:\n  Batch_Size: 32\n")
    options = ["-f", "job.yaml", "-y", "seeds: 0-1\nvariants: TD3_64"]
    code, log = Job(tmp_path, "11", options, dry_run="true", Profile=" Paper").run()
    rows = [line.split()[:5] for line in log.splitlines() if line.startswith("Hopper")]
    assert code == 0 and rows == [["Hopper-v5", "td3-64", "new", seed, "1,000,000"] for seed in "01"]


def test_a_misspelt_parameter_stops_the_job(tmp_path):
    job = Job(tmp_path, "12", step=1000)
    code, log = job.run()
    assert code != 0 and "Unknown parameter 'step'. Did you mean 'steps'?" in log and not job.root.exists()


def test_no_signal_changes_a_bit_or_leaves_a_worker(tmp_path):
    job = toy_job(tmp_path, steps=5000)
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
    process = launch.RunProcess(launch.Job(job.folders[0], job.specs[0].record(), [str(tmp_path)], imports_it))
    try:
        wait_until((tmp_path / "importing").exists)
    finally:
        process.cancel()
    assert process.result() == (worker.ABANDONED, "") and job.folders[0].latest() is None


def test_one_failure_stays_one_failure(tmp_path):
    job = toy_job(tmp_path, envs="toys:Raises-v0,toys:Dies-v0,toys:Nan-v0,toys:Point-v0", variants="td3", steps=800)
    job.parameters["checkpoint_seconds"] = 0
    code, log = job.run(TOYS_BROKEN="1")
    raises, dies, nan, sound = job.folders
    assert code != 0 and "2 of 4 runs failed" in log and "the simulator broke" in log and "killed by SIGKILL" in log
    assert [folder.attempt().status for folder in (raises, dies)] == ["failed"] * 2
    assert raises.attempt().reason == "RuntimeError: the simulator broke"
    assert (nan.result().status, sound.result().status) == ("diverged", "complete")
    assert len((nan.path / "curve.csv").read_text().splitlines()) > 1

    code, log = job.run()
    assert code == 0 and "2 done, 2 resumable, 0 new" in log and "done (diverged)" in log
    assert_as_if_uninterrupted(job.specs[1], dies)


def test_two_jobs_on_one_folder_make_each_run_once(tmp_path):
    first, second = (toy_job(tmp_path, name=name, variants="acn", seeds="0-1", workers=1) for name in "ab")
    with first.start(TOYS_DELAY="0.002") as one, second.start(TOYS_DELAY="0.002") as other:
        assert (one.wait(PATIENCE), other.wait(PATIENCE)) == (0, 0)
    for spec, folder in zip(first.specs, first.folders, strict=True):
        assert folder.log.read_text().count("compiled on cpu") == 1
        assert_as_if_uninterrupted(spec, folder)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_the_sweep_and_costs_no_result(tmp_path):
    job = toy_job(tmp_path, variants="td3", seeds="0-2", steps=200, workers=1, checkpoint_seconds=0)
    done, unlucky, waiting = job.folders
    unlucky.checkpoint.mkdir(parents=True)
    (unlucky.checkpoint / f"{CHECKPOINT_STATE}.partial").symlink_to("/dev/full")
    code, log = job.run()
    assert code != 0 and "is full, so the sweep has stopped" in log
    assert done.is_done(200) and unlucky.result() is None and not waiting.path.exists()
