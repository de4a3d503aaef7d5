"""The rows that a run gathers for its tables. A checkpoint keeps them beside the state."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acn_lib.algorithm.baseline import Baseline
from acn_lib.algorithm.evolution import Evolution
from acn_lib.algorithm.network import Network
from acn_lib.config.topology import format_topology
from acn_lib.results.record import Row
from acn_lib.results.tables import CRITIC_COLUMNS, DISTILL_COLUMNS

State = Evolution | Baseline


@dataclass
class History:
    curve: list[Row] = field(default_factory=list)
    generations: list[Row] = field(default_factory=list)
    stretches: list[Row] = field(default_factory=list)  # Who computed which steps: one for each change of machine.
    cpu_seconds: float = 0
    wall_seconds: float = 0
    budget: int = 0  # The most steps that anyone has asked of this run.
    owner: str | None = None  # The names of the run's folder and of the one above it.
    task_statistics: list[Any] = field(default_factory=list)  # Of the task's normalising wrappers.
    tested_actor: Network | None = None  # The one behind the curve's last point, for raw observations.
    input_limits: list[list[float]] | None = None  # Where the task clips that actor's observations.

    @property
    def tested_steps(self) -> int | None:
        return self.curve[-1]["env_steps"] if self.curve else None

    @property
    def latest(self) -> Row:
        """What the record repeats of the latest test."""
        return {name: self.curve[-1][name] for name in ("test_return", "actor_topology") if self.curve}

    def seconds_for(self, steps: int) -> int | None:
        """At the pace of the last few tests."""
        if len(self.curve) < 2:
            return None
        first, last = self.curve[-5:][0], self.curve[-1]
        return round(steps * (last["wall_seconds"] - first["wall_seconds"]) / (last["env_steps"] - first["env_steps"]))

    def add_stretch(self, env_steps: int, machine: Row) -> None:
        if not (self.stretches and machine.items() <= self.stretches[-1].items()):
            self.stretches.append({"from_env_steps": env_steps, **machine})

    def add_test(self, state: State, returns: list[float], critics: tuple[float, ...]) -> None:
        row = {
            "env_steps": state.env_steps,
            "updates": state.updates,
            "cpu_seconds": round(self.cpu_seconds, 2),
            "wall_seconds": round(self.wall_seconds, 2),
            "test_return": short(np.mean(returns)),
            "test_return_sd": short(np.std(returns)),
            "actor_topology": format_topology(state.actor.hidden),
            **dict(zip(CRITIC_COLUMNS, map(short, critics), strict=False)),
        }
        self.curve.append(row)

    def add_generation(self, state: Evolution) -> None:
        if self.generations and self.generations[-1]["generation"] == state.generation:
            return
        self.generations += [
            {
                "generation": state.generation,
                "env_steps": state.env_steps,
                "id": one.id,
                "actor_parent": one.actor_parent,
                "critic_parent": one.critic_parent,
                "mutation": one.mutation,
                "actor_topology": format_topology(one.agent.actor.hidden),
                "critic_topology": format_topology(one.agent.critics[0].hidden),
                "fitness": short(one.fitness),
                "elite": one.elite,
                **dict(zip(DISTILL_COLUMNS, map(short, one.distill_errors or ()), strict=False)),
            }
            for one in state.population
        ]


def short(value: float | np.floating) -> float:
    """Seven digits, as many as float32 has."""
    return float(f"{value:.7g}")
