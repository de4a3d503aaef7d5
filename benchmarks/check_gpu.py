"""``make check-gpu``: the CUDA tests, the benchmark and a real sweep. Each part reports as soon as it ends."""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree

import torch

from acn_lib.errors import describe_error
from acn_lib.experiments import provenance

ROOT = Path(__file__).parents[1]
SWEEP_NEEDS = "papermill ipykernel pandas scipy matplotlib seaborn safetensors psutil imageio joblib cloudpickle"
PATIENCE = 600  # Seconds to wait for a sweep's second checkpoint.
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
EXIT_CODES = {PASSED: 0, FAILED: 1, SKIPPED: 3}  # argparse takes 2.


class Report(NamedTuple):
    outcome: str
    details: str


def python(*arguments: str) -> Report:
    """Run Python, and report the end of its output."""
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return Report(FAILED if done.returncode else PASSED, "\n".join(done.stdout.splitlines()[-40:]))


def lacking(packages: str) -> Report | None:
    missing = [name for name in packages.split() if not find_spec(name)]
    return Report(SKIPPED, f"It needs {', '.join(missing)}.") if missing else None


def tests(device: str) -> Report:
    """The CUDA tests, which use the first card. They pass only if none of them is skipped."""
    if device == "cpu":
        return Report(SKIPPED, "They need a GPU.")
    if skipped := lacking("pytest"):
        return skipped
    with TemporaryDirectory() as scratch:
        summary = Path(scratch, "tests.xml")
        report = python(
            "-m", "pytest", "tests/test_cuda.py", "-qrs", "-oaddopts=", "--tb=short", f"--junitxml={summary}"
        )
        if report.outcome == PASSED and ElementTree.parse(summary).findall(".//skipped"):
            return Report(SKIPPED, report.details)
    return report


def benchmark(device: str) -> Report:
    return python("-m", "benchmarks.gpu", "--device", device)


def sweep(device: str) -> Report:
    """One sweep is killed and resumed, and must end with the same actors as one that was not."""
    if skipped := lacking(SWEEP_NEEDS):
        return skipped
    with TemporaryDirectory() as scratch:
        whole, killed = Path(scratch, "whole"), Path(scratch, "killed")
        was_killed = _kill_midway(_sweep_command(killed, device), killed)
        for folder in (killed, whole):
            report = python(*_sweep_command(folder, device))
            if report.outcome == FAILED:
                return report
        actors = [[path.read_bytes() for path in sorted(one.rglob("actor.safetensors"))] for one in (killed, whole)]
        records = [json.loads(path.read_text()) for path in sorted(killed.glob("runs/*/*/*/run.json"))]
    is_exact = actors[0] == actors[1] and len(actors[0]) == 2
    line = "{variant}: {status}, {backend} on {hardware}, TF32 {tf32}, graph problem: {graph_problem}"
    lines = [*map(line.format_map, records), f"Killed midway: {was_killed}. Resumed exactly: {is_exact}."]
    has_graphs = not any(record["graph_problem"] for record in records)
    return Report(PASSED if was_killed and is_exact and has_graphs else FAILED, "\n".join(lines))


def _sweep_command(folder: Path, device: str) -> list[str]:
    parameters = {
        "variants": "td3,acn",
        "steps": 3000,
        "overrides": "hidden=32, random_steps=500",
        "device": device,
        "backend": "stacked",
        "checkpoint_seconds": 0,
        "results_dir": folder,
    }
    command = ["-m", "papermill", "notebooks/10_run_main_comparison.ipynb", f"{folder}.ipynb"]
    for name, value in parameters.items():
        command += ["-p", name, str(value)]
    return command


def _kill_midway(command: list[str], folder: Path) -> bool:
    """Start a sweep, and kill it at a run's second checkpoint. False means that it never got there."""
    import psutil

    job = psutil.Popen([sys.executable, *command], cwd=ROOT, stderr=subprocess.DEVNULL)
    deadline, is_midway = time.monotonic() + PATIENCE, False
    while job.poll() is None and time.monotonic() < deadline and not is_midway:
        time.sleep(0.05)
        is_midway = any(folder.rglob("replay-[1-9]*.f32"))
    if job.poll() is not None:
        return False
    for process in (job, *job.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    job.wait()
    return is_midway


def main(arguments: list[str] | None = None) -> int:
    parts = {"tests": tests, "benchmark": benchmark, "sweep": sweep}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cpu rehearses the check without a GPU")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="Run just these parts")
    given = parser.parse_args(arguments)
    if given.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU that it can use here. docs/gpu.md says which build fits which driver.")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    print(f"# GPU report\n\n{provenance.hardware(given.device)}, CUDA {torch.version.cuda}\n{provenance.versions()}")
    print(f"Commit {provenance.commit()[0]}. Each part may take a few minutes.", flush=True)

    outcomes = {}
    for name in given.only:
        try:
            report = parts[name](given.device)
        except Exception as error:  # The other parts may still have something to say.
            report = Report(FAILED, describe_error(error))
        outcomes[name] = report.outcome
        print(f"\n## {name}: {report.outcome}\n\n{report.details}", flush=True)
    print("\n" + ", ".join(f"{name} {outcome}" for name, outcome in outcomes.items()))
    worst = max(outcomes.values(), key=[PASSED, SKIPPED, FAILED].index)
    return EXIT_CODES[worst]


if __name__ == "__main__":
    sys.exit(main())
