"""Driving the notebooks through the real papermill command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import psutil
from toys import small

from acn_lib.experiments.execution import execute
from acn_lib.experiments.plan import make_plan
from acn_lib.experiments.request import read_request
from acn_lib.experiments.run import Options
from acn_lib.results.reading import SavedRun

ROOT = Path(__file__).parents[1]
PATIENCE = 180  # Seconds after which something that should happen has failed to. No test measures speed.


def environment(**variables):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])} | variables


def hear_ctrl_c():
    """A test suite that runs in a shell's background would pass on its deafness to SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def started(command, log, **variables):
    """A process with its output in a file. It and its children end with the block."""
    with log.open("w") as file:
        process = psutil.Popen(
            command,
            stdout=file,
            stderr=subprocess.STDOUT,
            env=environment(**variables),
            cwd=log.parent,
            preexec_fn=hear_ctrl_c,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for one in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    one.kill()
        process.wait()


class Job:
    """One papermill command, which may be given several times."""

    def __init__(self, folder, notebook="10", options=(), name="job", **parameters):
        self.log, self.output, self.parameters = folder / f"{name}.log", folder / f"{name}.ipynb", parameters
        self.root, self.options = folder / "results", options
        self.notebook = next((ROOT / "notebooks").glob(f"{notebook}_*.ipynb"))

    def start(self, **variables):
        given = {"results_dir": self.root} | self.parameters
        pairs = [str(word) for pair in given.items() for word in ("-p", *pair)]
        command = [sys.executable, "-m", "papermill", self.notebook, self.output, "--log-output", *pairs, *self.options]
        return started(command, self.log, **variables)

    def run(self, **variables):
        with self.start(**variables) as process:
            return process.wait(PATIENCE), self.log.read_text()

    def plan(self, experiment="main_comparison"):
        return make_plan(read_request(experiment, **{"results_dir": self.root} | self.parameters))

    @cached_property
    def specs(self):
        specs = read_request("main_comparison", **self.parameters).specs
        return [replace(spec, contents=spec.fingerprinted()[1]) for spec in specs]

    @property
    def folders(self):
        return [spec.folder(self.root) for spec in self.specs]


def toy_job(folder, variants="td3,acn", **parameters):
    settings = {name: value for variant in variants.split(",") for name, value in small(variant).items()}
    changes = {"hidden": 16, "replay_capacity": 300}
    overrides = ",".join(f"{name}={value}" for name, value in (settings | changes).items())
    given = {"envs": "toys:Point-v0", "variants": variants, "steps": 2000, "overrides": overrides, "workers": 2}
    return Job(folder, **given | {"checkpoint_seconds": 0.1, "device": "cpu"} | parameters)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def workers_under(process):
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("acn_lib.experiments.worker" in child.cmdline())
    return found


def assert_as_if_uninterrupted(spec, folder):
    run, saved = execute(spec, None, Options(device="cpu")), SavedRun.at(folder.path)
    assert (folder.path / "actor.safetensors").read_bytes() == run.policy().to_bytes()
    for column in ("env_steps", "updates", "test_return", "test_return_sd", "actor_topology"):
        assert saved.curve[column].tolist() == [row[column] for row in run.history.curve]
    assert saved.generations.fitness.tolist() == [row["fitness"] for row in run.history.generations]
