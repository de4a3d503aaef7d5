"""RLtools' TD3 in a process of its own, since its MKL cannot be loaded beside torch.

For each number on its input it makes so many updates, and prints their CPU time.
"""

import argparse
import itertools
import sys
import time
from typing import Any

import numpy as np
import rltools
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

IDLE_STEPS = 100  # RLtools' first steps, which have no update.


class Playback:
    """A task that shows recorded transitions, whatever the action. RLtools can only update as part of a step."""

    spec = EnvSpec("Playback-v0", max_episode_steps=1000)

    def __init__(self, rows: Any, states: int, actions: int) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (states,)), Box(-1, 1, (actions,))
        next_states, rewards = rows[:, -states:], rows[:, states + actions].tolist()
        self.steps = itertools.cycle(list(zip(next_states, rewards, strict=True)))

    def reset(self) -> tuple[Any, dict[str, Any]]:
        return next(self.steps)[0], {}

    def step(self, _: Any) -> tuple[Any, ...]:
        return *next(self.steps), False, False, {}


def seconds_for(steps: int, state: Any) -> float:
    start = time.process_time()
    for _ in range(steps):
        state.step()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", help="A .npy file of a replay's rows")
    for name in ("states", "actions", "width", "depth"):
        parser.add_argument(name, type=int)
    parser.add_argument("library", help="Keeps the builds for different BLAS libraries apart")
    given = parser.parse_args()
    rows = np.load(given.rows)
    module = rltools.TD3(
        lambda: Playback(rows, given.states, given.actions),
        interface_name=f"acn_{given.states}_{given.actions}_{given.width}_{given.depth}_{given.library}",
        enable_evaluation=False,
        ACTOR_HIDDEN_DIM=given.width,
        CRITIC_HIDDEN_DIM=given.width,
        ACTOR_NUM_LAYERS=given.depth + 1,
        CRITIC_NUM_LAYERS=given.depth + 1,
        REPLAY_BUFFER_CAP=len(rows),
        STEP_LIMIT=10**9,
        N_WARMUP_STEPS=10**9,  # Random actions throughout, so that no time goes to acting.
    )
    idle = min(seconds_for(IDLE_STEPS, module.State(seed)) for seed in range(5)) / IDLE_STEPS
    state = module.State(0)
    seconds_for(len(rows), state)  # This fills its replay.
    for updates in map(int, sys.stdin):
        print(f"seconds {seconds_for(updates, state) - updates * idle}", flush=True)


if __name__ == "__main__":
    main()
