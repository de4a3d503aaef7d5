"""``make check-gpu``: the CUDA tests, the benchmark and a real sweep, with one report at the end."""

import argparse
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from acn_lib.experiments import provenance

ROOT = Path(__file__).parents[1]
SWEEP_NEEDS = "papermill ipykernel pandas scipy matplotlib seaborn safetensors psutil imageio joblib cloudpickle"
PATIENCE = 600


def python(*arguments: str) -> tuple[bool, str]:
    """Whether a command passed, and the end of its output."""
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.returncode == 0, "\n".join(done.stdout.splitlines()[-40:])


def sweep(device: str) -> tuple[bool, str]:
    """One sweep is killed and resumed, and must end with the same actors as one that was not."""
    if missing := [name for name in SWEEP_NEEDS.split() if not find_spec(name)]:
        return True, f"Skipped, for lack of {', '.join(missing)}."
    import psutil

    with TemporaryDirectory() as scratch:
        whole, killed = Path(scratch, "whole"), Path(scratch, "killed")

        def command(folder: Path) -> list[str]:
            given = {"variants": "td3,acn", "steps": 3000, "device": device, "backend": "stacked"}
            given |= {"overrides": "hidden=32", "checkpoint_seconds": 0, "results_dir": folder}
            pairs = [str(word) for pair in given.items() for word in ("-p", *pair)]
            return ["-m", "papermill", "notebooks/10_run_main_comparison.ipynb", f"{folder}.ipynb", *pairs]

        job = psutil.Popen([sys.executable, *command(killed)], cwd=ROOT, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + PATIENCE
        while job.poll() is None and time.monotonic() < deadline and not any(killed.rglob("replay-[1-9]*.f32")):
            time.sleep(0.05)
        was_running = job.poll() is None
        for process in (job, *job.children(recursive=True)) if was_running else ():
            process.kill()
        for folder in (killed, whole):
            passed, output = python(*command(folder))
            if not passed:
                return False, output
        actors = [[path.read_bytes() for path in sorted(one.rglob("actor.safetensors"))] for one in (killed, whole)]
        records = [json.loads(path.read_text()) for path in sorted(killed.glob("runs/*/*/*/run.json"))]
    lines = [
        f"{one['variant']}: {one['status']}, {one['backend']} on {one['hardware']}, TF32 {one['tf32']}"
        for one in records
    ]
    is_exact = actors[0] == actors[1] and len(actors[0]) == 2
    return was_running and is_exact, "\n".join([*lines, f"Killed midway: {was_running}. Resumed exactly: {is_exact}."])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cpu rehearses the check without a GPU")
    device = parser.parse_args().device
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU that it can use here. docs/gpu.md says which build fits which driver.")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    print("This takes a few minutes.", flush=True)
    parts = {
        "CUDA tests": python("-m", "pytest", "tests/test_cuda.py", "-q", "-rs", "-o", "addopts=", "--tb=short"),
        "Benchmark": python("-m", "benchmarks.gpu", "--device", device),
        "Sweep": sweep(device),
    }
    print(f"\n# GPU report\n\n{provenance.hardware(device)}, CUDA {torch.version.cuda}\n{provenance.versions()}")
    print(f"Commit {provenance.commit()[0]}")
    for name, (passed, output) in parts.items():
        print(f"\n## {name}: {'ok' if passed else 'FAILED'}\n\n{output}")
    sys.exit(not all(passed for passed, _ in parts.values()))


if __name__ == "__main__":
    main()
