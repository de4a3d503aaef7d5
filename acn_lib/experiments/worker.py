"""The process that makes one run. Its standard input is the job, and it saves itself and stops when that closes."""

import gc
import logging
import os
import pickle
import signal
import sys
import time
import traceback
from contextlib import closing
from dataclasses import replace
from threading import Thread
from types import FrameType

from filelock import Timeout

from acn_lib.errors import UsageError, describe_error, is_disk_full

DONE, FAILED, DISK_FULL, ABANDONED, TAKEN = 0, 10, 11, 12, 13  # Exit codes.
SAVING_SECONDS = 60  # How long a run that is told to stop may take to save itself.


def main() -> None:
    python_path, work = pickle.load(sys.stdin.buffer)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("acn_lib").setLevel(logging.INFO)
    sys.path += [entry for entry in python_path if entry not in sys.path]
    code = FAILED
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop_once)
        Thread(target=_follow_parent, daemon=True).start()  # It may send a signal at once.
        code = _make(work)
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


def _make(work: bytes) -> int:
    # These are imported only now, so that even their seconds do not outlive the parent.
    gc.disable()  # It would find nothing among the imports, and take a fifth of their time.
    from acn_lib.experiments import earlier, source
    from acn_lib.experiments.execution import execute
    from acn_lib.experiments.spec import load_operator

    gc.freeze()
    gc.enable()
    spec, folder, options, sources = pickle.loads(work)
    source.SOURCES.update(sources)  # A notebook's functions have no file to be read from.
    task, contents = spec.fingerprinted()
    with closing(task):
        functions = {role: load_operator(one.function, role) for role, one in spec.functions.items()}
        found = replace(spec, contents=contents, functions=functions)
        # A task may draw something at random when it is made, so its trial may differ from the plan's.
        if edited := [name for name in earlier.differences(spec.record(), found.record()) if name != "contents.trial"]:
            raise UsageError(
                f"Its process and the plan differ in {earlier.in_words(edited)}. Put every edit in a file, "
                "restart the kernel and plan again."
            )
        run = execute(spec, folder, options, task)
    return ABANDONED if run and run.status == "interrupted" else DONE


def _follow_parent() -> None:
    sys.stdin.buffer.read()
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
