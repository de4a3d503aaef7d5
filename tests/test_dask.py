"""A real scheduler and two real workers on loopback."""

import json
import socket
import sys
from contextlib import ExitStack

import pytest
from jobs import PATIENCE, assert_as_if_uninterrupted, is_gone, started, toy_job, wait_until, workers_under

from acn_lib.errors import UsageError
from acn_lib.experiments import launch

pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_a_lost_workers_run_resumes_on_another_with_the_same_results(tmp_path):
    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        stack.enter_context(
            started([*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file], tmp_path / "s.log")
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        command = [*DASK, "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny"]
        doomed, _ = (
            stack.enter_context(started(command, tmp_path / f"{delay}.log", TOYS_DELAY=delay))
            for delay in ("0.01", "0")
        )
        with launch.connect(address) as client:
            client.wait_for_workers(2, PATIENCE)

        job = toy_job(tmp_path, scheduler=address, steps=6000)
        with job.start() as process:
            (victim,) = wait_until(lambda: workers_under(doomed))
            wait_until(lambda: any(folder.result() for folder in job.folders))
            (slow,) = [folder for folder in job.folders if not folder.result()]
            wait_until(lambda: (slow.checkpoint_steps() or 0) > 300)
            doomed.kill()
            assert process.wait(PATIENCE) == 0, job.log.read_text()
        assert is_gone(victim) and slow.log.read_text().count("compiled on cpu") == 2
    for spec, folder in zip(job.specs, job.folders, strict=True):
        assert_as_if_uninterrupted(spec, folder)


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr(launch, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            launch.connect(f"tcp://127.0.0.1:{ours.getsockname()[1]}")
