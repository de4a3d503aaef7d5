"""The GPU backend: children of one shape update as one batch, in torch, on any device.

networks (their tensors), stack (the batched update), graphs (its capture on CUDA), transfer (what goes to the device).
"""

import gc
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext

import torch

from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import Phase
from acn_lib.algorithm.threads import Threads
from acn_lib.backends.compiled import CompiledBackend
from acn_lib.backends.stacked.stack import Stack
from acn_lib.backends.stacked.transfer import Mirror
from acn_lib.config import Settings
from acn_lib.errors import UsageError, describe_error


class StackedBackend(CompiledBackend):
    """Acting and distillation stay on the CPU, compiled: they are too small to pay for a GPU's launches."""

    name = "stacked"

    def __init__(self, device: str, threads: Threads) -> None:
        super().__init__(threads)
        self.device, self._mirror = device, Mirror(device)
        self._stacks: list[Stack] = []  # Those of the last call. The next reuses their graphs ...
        self._kinds: Sequence[object] = []  # ... if it has the same kinds of learners.

    def train(self, phases: Sequence[Phase], replay: Replay, settings: Settings) -> None:
        try:
            with torch.cuda.device(self.device) if self.device.startswith("cuda") else nullcontext():
                self._train(phases, replay, settings)
        except RuntimeError as error:
            if not re.search("out ?of ?memory|ALLOC_FAILED", describe_error(error), re.IGNORECASE):
                raise
            self._stacks, self._kinds, self._mirror = [], [], Mirror(self.device)
            raise UsageError(
                f"{self.device} ran out of memory. Each run keeps its replay and its networks there: use a "
                "smaller replay_capacity, or device=auto, with which it resumes from its last checkpoint on the CPU."
            ) from None

    def _train(self, phases: Sequence[Phase], replay: Replay, settings: Settings) -> None:
        rows = self._mirror.update(replay)
        groups = _alike(phases)
        kinds = [(_sizes(group[0]), len(group), settings) for group in groups]
        if kinds != self._kinds or any(stack.rows is not rows for stack in self._stacks):
            # Destroying one graph frees the workspace of all on its stream, so all go before any new one is captured.
            self._stacks, self._kinds = [], []
            if rows.is_cuda:
                gc.collect()
            self._stacks = [Stack(group[0].learner.agent, len(group), rows, settings) for group in groups]
            self._kinds = kinds
        for stack, group in zip(self._stacks, groups, strict=True):
            stack.load([phase.learner for phase in group])
            stack.train(zip(*(phase.batches for phase in group), strict=True))
            self.graph_problem = self.graph_problem or stack.graph_problem
        for stack, group in zip(self._stacks, groups, strict=True):  # Only now does the host wait.
            stack.store([phase.learner for phase in group])


def _sizes(phase: Phase) -> tuple[tuple[int, ...], ...]:
    return tuple(network.sizes for network in phase.learner.agent.networks)


def _alike(phases: Sequence[Phase]) -> list[list[Phase]]:
    """Groups that can share a stack: of one shape, and equally far in their training."""
    groups = defaultdict(list)
    for phase in phases:
        learner = phase.learner
        groups[_sizes(phase), learner.updates, learner.actor_steps, learner.critic_steps].append(phase)
    return list(groups.values())
