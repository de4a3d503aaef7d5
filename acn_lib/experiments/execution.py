"""`execute`, the one way to make a run: in memory, or in a folder from which it can go on after any stop."""

import logging
import signal
import sys
import time
import warnings
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import torch

from acn_lib.algorithm.baseline import Baseline
from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments.run import Options, Run
from acn_lib.experiments.spec import RunSpec
from acn_lib.policy import normalisers
from acn_lib.policy.checked import CheckedTask
from acn_lib.results.checkpoint import Checkpoints
from acn_lib.results.files import display_path
from acn_lib.results.folder import RunFolder
from acn_lib.results.history import State
from acn_lib.signals import handling

REPORT_SECONDS = 2  # The files that show a run's progress are rewritten no more often.
STATE_NOTE = "{} keeps state between episodes, which no checkpoint holds. On resuming, that state starts afresh."


def execute(spec: RunSpec, folder: RunFolder | None, options: Options, task: CheckedTask | None = None) -> Run | None:
    """Make the run, or go on with it in ``folder``. None means that the folder has its result already."""
    with ExitStack() as stack:
        if folder:
            stack.enter_context(folder.lock(options.lock_seconds))
            folder.move_up()
            if folder.is_done(spec.steps):
                return None
        logging.getLogger(__name__).info("%s: %s on %s", spec, options.backend, options.device)
        # torch's own threads would make the last bits depend on the number of cores.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            stack.enter_context(handling(signal.SIGTERM, lambda number, _: sys.exit(128 + number)))
        run = Run(spec, task or stack.enter_context(closing(spec.task())), options)
        if folder and options.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            writer = SummaryWriter(folder.work / "tensorboard", purge_step=(folder.checkpoint_steps() or -1) + 1)
            run.events = stack.enter_context(writer)
        try:
            if folder:
                _Keeper(run, folder).finish()
            else:
                run.advance()
        except KeyboardInterrupt:
            run.status = "interrupted"
        return run


class _Keeper:
    """Keeps a run's folder up to date with it. The caller holds the folder's lock."""

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self.run, self.folder, self.checkpoints = run, folder, Checkpoints(folder.checkpoint)
        self.saved_at, self.reported_at = time.monotonic(), 0.0
        self.reported_tests = 0

    def finish(self) -> None:
        """Resume the run, take it to its end, and publish the result."""
        run, folder = self.run, self.folder
        try:
            self._resume()
            folder.write_record(run.record())
            self._advance()
            policy = run.policy()
            actor = policy.to_bytes() if policy else None
            folder.publish(run.record(), run.history.curve, run.history.generations, actor)
        except Exception as error:
            run.status, run.reason = "failed", describe_error(error)
            with suppress(OSError):  # A full disk takes no record either.
                folder.write_record(run.record())
            raise
        if run.status == "diverged" or (run.status == "complete" and not self._keeps_checkpoint()):
            self.checkpoints.remove()

    def _keeps_checkpoint(self) -> bool:
        """Also if an earlier call asked for more steps than this one."""
        return self.run.options.keep_checkpoint or self.run.history.budget > self.run.spec.steps

    def _resume(self) -> None:
        run, owner = self.run, "/".join(self.folder.path.parts[-2:])
        if loaded := self.checkpoints.load(run.context.new_replay()):
            state, history = loaded
            if history.owner not in (None, owner):
                where = display_path(self.folder.checkpoint)
                raise UsageError(f"The checkpoint {where} belongs to {history.owner}. Move it back, or delete it.")
            run.state, run.history = state, history
            normalisers.restore(run.task.env, history.task_statistics)
            if run.task.keeps_state:
                warnings.warn(STATE_NOTE.format(run.spec.env), stacklevel=1)
            if min(history.budget, state.env_steps) > run.spec.steps:  # It is past this budget, and says so.
                run.spec = replace(run.spec, steps=min(history.budget, state.env_steps))
        run.history.owner = owner
        run.history.budget = max(run.history.budget, run.spec.steps)

    def _advance(self) -> None:
        try:
            self.run.advance(self._at_boundary)
        except (KeyboardInterrupt, SystemExit):
            with handling(signal.SIGINT, signal.SIG_IGN):  # A second press of stop must not break off the saving.
                self._save_last_boundary()
            raise

    def _at_boundary(self, state: State) -> None:
        run = self.run
        if state.env_steps >= run.spec.steps:  # Saved now, since a longer run lacks the last test that follows.
            is_due = self._keeps_checkpoint()
        else:
            is_due = run.status == "stopped" or time.monotonic() - self.saved_at >= run.options.checkpoint_seconds
        if is_due:
            self.checkpoints.save(state, run.history)
            self.saved_at = time.monotonic()
        if time.monotonic() - self.reported_at >= REPORT_SECONDS:
            self._report()

    def _save_last_boundary(self) -> None:
        """A step changes nothing of the state before it, except that it adds to the replay."""
        state = self.run.state
        if isinstance(state, Baseline):  # It will add the same rows again before it reads any.
            state.replay.added = state.env_steps
        if state and state.replay.added == state.env_steps:
            self.checkpoints.save(state, self.run.history)
            self._report()

    def _report(self) -> None:
        history = self.run.history
        self.folder.write_record(replace(self.run.record(), status="running"))
        if len(history.curve) > self.reported_tests:
            self.folder.write_tables(history.curve, history.generations)
        self.reported_at, self.reported_tests = time.monotonic(), len(history.curve)
