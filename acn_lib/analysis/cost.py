"""What training costs in multiply-adds. Unlike time, that depends on no machine and no backend."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np

from acn_lib.config.topology import parse_topology
from acn_lib.results.reading import SavedRun


def update_cost(run: SavedRun, actor: Sequence[int], critic: Sequence[int]) -> float:
    """Of the matrix products in one TD3 update. A backward pass costs twice the forward one."""
    states, actions = run.state_size or 0, run.action_size or 0
    actor_pass = sum(inputs * outputs for inputs, outputs in pairwise([states, *actor, actions]))
    critic_pass = sum(inputs * outputs for inputs, outputs in pairwise([states + actions, *critic, 1]))
    targets, critics = actor_pass + 2 * critic_pass, 2 * 3 * critic_pass
    delayed = 3 * actor_pass + 2 * critic_pass  # The critic only hands the gradient on.
    return run.settings["batch_size"] * (targets + critics + delayed / run.settings["policy_delay"])


def multiply_adds(run: SavedRun, budget: int) -> float:
    """Of all of a run's TD3 updates up to a budget, from the topologies that it stored."""
    if run.curve.empty:
        return np.nan
    if run.algorithm != "acn":
        hidden = run.settings["hidden"]
        updates = np.interp(budget, run.curve.env_steps, run.curve.updates)
        return float(updates * update_cost(run, hidden, run.settings.get("critic_hidden") or hidden))
    table = run.generations
    ends = table.groupby("generation").env_steps.first().to_numpy()
    # A child makes its updates for the steps of the generation before. The first population and the elite make none.
    updates = np.round(run.settings["training_fraction"] * np.diff(ends[:-1], prepend=0))
    children = table[(table.generation > 0) & ~table.elite]
    actors, critics = children.actor_topology.map(parse_topology), children.critic_topology.map(parse_topology)
    costs = list(map(cache(partial(update_cost, run)), actors, critics))
    by_generation = np.bincount(children.generation - 1, costs, len(updates)) * updates
    return float(np.interp(budget, ends, [0, *by_generation.cumsum()]))
