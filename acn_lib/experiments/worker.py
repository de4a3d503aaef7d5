"""The process that makes one run. Its standard input is the job, then thread counts; it exits when that closes."""

import json
import os
import sys
import traceback
from pathlib import Path
from threading import Thread
from typing import Any

from acn_lib.errors import Taken, describe_error, is_disk_full
from acn_lib.threads import Threads

DONE, FAILED, DISK_FULL, ABANDONED, TAKEN = 0, 10, 11, 12, 13  # Exit codes.


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threads, code = Threads(job["threads"]), FAILED
    Thread(target=_follow_parent, args=(threads,), daemon=True).start()
    sys.path += [entry for entry in job["python_path"] if entry not in sys.path]
    try:
        _work(job, threads)
        code = DONE
    except Taken:
        code = TAKEN
    except BaseException as error:
        code = DISK_FULL if is_disk_full(error) else FAILED
        traceback.print_exc()
        print(describe_error(error), file=sys.stderr)  # The log's last line is the reason.
    finally:
        os._exit(code)  # The other thread never returns.


def _follow_parent(threads: Threads) -> None:
    for line in sys.stdin:
        threads.count = int(line)
    os._exit(ABANDONED)


def _work(job: dict[str, Any], threads: Threads) -> None:
    # Imported only now, so that even these seconds do not outlive the parent.
    from acn_lib.algorithm.context import Context
    from acn_lib.algorithm.task import Task
    from acn_lib.backends.selection import select_backend
    from acn_lib.environments import make_env
    from acn_lib.experiments.runner import Run, as_before
    from acn_lib.experiments.spec import RunSpec

    spec = RunSpec.from_description(job["spec"])
    folder = spec.folder(Path(job["results_dir"]))
    with folder.lock(wait=False):
        if folder.covers(spec.steps):  # Another job finished it meanwhile.
            return
        task = Task(lambda: make_env(spec.env, spec.env_kwargs), spec.settings.episode_cap)
        name, device = as_before(job["backend"], job["device"], folder)
        backend, note = select_backend(name, device, task, spec.settings, threads, job["slot"])
        print(note, file=sys.stderr)
        context = Context(task, spec.settings, backend, spec.seed, threads, spec.mutate)
        Run(spec, context).finish_in(folder, job["checkpoint_seconds"], job["keep_checkpoint"])


if __name__ == "__main__":
    main()
