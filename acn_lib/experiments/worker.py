"""The process that makes one run. Its standard input is the job, then thread counts; it exits when that closes."""

import os
import pickle
import sys
import traceback
from dataclasses import replace
from threading import Thread

from filelock import Timeout

from acn_lib.algorithm.threads import Threads
from acn_lib.errors import UsageError, describe_error, is_disk_full

DONE, FAILED, DISK_FULL, ABANDONED, TAKEN = 0, 10, 11, 12, 13  # Exit codes.


def main() -> None:
    python_path, work = pickle.load(sys.stdin.buffer)
    threads, code = Threads(), FAILED
    Thread(target=_follow_parent, args=(threads,), daemon=True).start()
    sys.path += [entry for entry in python_path if entry not in sys.path]
    try:
        from acn_lib.experiments.run import execute  # Only now, so that even these seconds do not outlive the parent.

        spec, results_dir, folder, options = pickle.loads(work)
        if spec.folder(results_dir) != folder or (spec.operator and spec.operator.is_edited()):
            raise UsageError("The acn_lib or the operator that would run it differs from the one in its plan.")
        execute(spec, folder, replace(options, threads=threads))
        code = DONE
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
    os._exit(ABANDONED)


if __name__ == "__main__":
    main()
