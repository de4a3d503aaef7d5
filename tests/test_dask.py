"""A real scheduler and real workers on loopback."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from jobs import PATIENCE, assert_as_if_uninterrupted, is_gone, started, toy_job, wait_until, workers_under

from acn_lib.errors import SweepError, UsageError
from acn_lib.experiments import launch
from acn_lib.experiments.sweep import run_plan

pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def scheduler_in(folder):
    file = folder / "scheduler.json"
    with started([*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file], folder / "s.log") as process:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield process, json.loads(file.read_text())["address"]


def test_a_run_that_a_time_limit_stops_or_whose_worker_is_lost_resumes_with_the_same_results(tmp_path):
    with scheduler_in(tmp_path) as (_, address), ThreadPoolExecutor() as pool:
        command = [*DASK, "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny"]
        job = toy_job(tmp_path, variants="acn", scheduler=address, steps=6000)
        (folder,) = job.folders
        with started(command, tmp_path / "slow.log", TOYS_DELAY="0.005") as doomed:
            outcome = pool.submit(run_plan, job.plan())
            saved = wait_until(folder.checkpoint_steps)
            workers_under(doomed)[0].terminate()  # As Slurm does at a time limit.
            wait_until(lambda: folder.log.read_text().count("compiled on cpu") == 2 or outcome.done())
            wait_until(lambda: folder.checkpoint_steps() > saved + 80)
            (victim,) = workers_under(doomed)
            doomed.kill()
            with started(command, tmp_path / "quick.log"):
                outcome.result(PATIENCE).check()
    assert is_gone(victim) and folder.log.read_text().count("compiled on cpu") == 3
    assert_as_if_uninterrupted(job.specs[0], folder)


def test_a_lost_scheduler_is_named_and_fails_no_run(tmp_path):
    with scheduler_in(tmp_path) as (scheduler, address), ThreadPoolExecutor() as pool:
        job = toy_job(tmp_path, scheduler=address)
        outcome = pool.submit(run_plan, job.plan())
        with launch.connect(address) as client:
            wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) == 2)
        scheduler.kill()
        with pytest.raises(SweepError, match=r"scheduler at .* was lost"):
            outcome.result(PATIENCE)
    assert {folder.latest().status for folder in job.folders} == {"queued"}


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(launch, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            launch.connect(f"tcp://127.0.0.1:{ours.getsockname()[1]}")
