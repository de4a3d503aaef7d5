"""The process that makes one run. Its standard input is the job, then thread counts; it stops when that closes."""

import logging
import os
import pickle
import signal
import sys
import time
import traceback
from dataclasses import replace
from threading import Thread
from types import FrameType

from filelock import Timeout

from acn_lib.algorithm.threads import Threads
from acn_lib.errors import UsageError, describe_error, is_disk_full

DONE, FAILED, DISK_FULL, ABANDONED, TAKEN = 0, 10, 11, 12, 13  # Exit codes.
SAVING_SECONDS = 60  # How long a run that is told to stop may take to save itself.


def main() -> None:
    python_path, work = pickle.load(sys.stdin.buffer)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("acn_lib").setLevel(logging.INFO)
    threads, code = Threads(), FAILED
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop_once)
    Thread(target=_follow_parent, args=(threads,), daemon=True).start()
    sys.path += [entry for entry in python_path if entry not in sys.path]
    try:
        from acn_lib.experiments.run import execute  # Only now, so that even these seconds do not outlive the parent.

        spec, results_dir, folder, options = pickle.loads(work)
        if spec.folder(results_dir) != folder or spec.is_edited():
            raise UsageError("The acn_lib, operator or model file that it would use differs from the planned one.")
        run = execute(spec, folder, replace(options, threads=threads))
        code = ABANDONED if run and run.status == "interrupted" else DONE
    except KeyboardInterrupt:
        code = ABANDONED
    except Timeout:
        code = TAKEN
    except BaseException as error:
        code = DISK_FULL if is_disk_full(error) else FAILED
        traceback.print_exc()
        print(describe_error(error), file=sys.stderr)  # The log's last line is the reason.
    finally:
        os._exit(code)  # The other thread never returns.


def _follow_parent(threads: Threads) -> None:
    for line in sys.stdin.buffer:
        threads.count = int(line)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(SAVING_SECONDS)
    os._exit(ABANDONED)


def _stop_once(_: int, frame: FrameType | None) -> None:
    """Slurm signals the sweep and its workers together, and the second signal must not break off the saving."""
    if any(caller.f_code.co_name == "_find_and_load" for caller, _line in traceback.walk_stack(frame)):
        os._exit(ABANDONED)  # An import may swallow an interrupt and go on broken. The last checkpoint stands.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
