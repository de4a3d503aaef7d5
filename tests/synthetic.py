"""Made-up result folders with known answers. They exist only inside tests."""

from dataclasses import replace

import numpy as np

from acn_lib.config.variants import PAPER_TASKS, configure
from acn_lib.experiments.spec import RunSpec

SPREAD = (-10, 0, 10, -5, 5)  # What each seed adds to a level.


def write_run(root, env="Hopper-v5", variant="td3", seed=0, points=((0, 0), (100, 1000)), **options):
    """A run whose tests are ``points``: pairs of steps and return."""
    name, settings = configure(variant, options.pop("overrides", {}))
    spec = RunSpec(env, name, settings, seed, options.pop("steps", points[-1][0] if points else 100))
    actor, pace = options.pop("actor", "x".join(map(str, settings.hidden))), options.pop("seconds_per_step", 1)
    curve = [
        {"env_steps": steps, "updates": 2 * steps, "cpu_seconds": pace * steps, "wall_seconds": 0.5}
        | {"test_return": value, "test_return_sd": 1.25, "actor_topology": actor}
        for steps, value in points
    ]
    for row, value in zip(curve, options.pop("critic_values", ()), strict=False):
        row["critic_value"] = value
    size = getattr(settings, "population_size", 0)
    generations = options.pop("generations", None) or [
        individual(
            number,
            number * size + slot,
            (number - 1) * size if number else None,
            value - slot,
            steps=steps,
            actor=actor,
        )
        for number, (steps, value) in enumerate(points)
        for slot in range(size)
    ]
    record = spec.record(status="complete", state_size=11, action_size=3, random_return=0.0)
    record = replace(record, **{"hardware": "abacus", "backend": "compiled"} | options)
    folder = spec.folder(root)
    folder.publish(record, curve, generations, None)
    if not record.finished:
        folder.write_record(record)
    return folder.path


def individual(generation, number, parent, fitness, mutation="safe_mutation", elite=False, steps=None, actor="64"):
    return {
        "generation": generation,
        "env_steps": 50 * (generation + 1) if steps is None else steps,
        "id": number,
        "actor_parent": parent,
        "critic_parent": parent,
        "mutation": "initial" if parent is None else mutation,
        "actor_topology": actor,
        "critic_topology": "72",
        "fitness": fitness,
        "elite": elite,
    }


def write_study(root, variants, level=lambda task, variant: 1000, seeds=3, tasks=PAPER_TASKS, **options):
    """Curves that rise in a straight line to their level."""
    for task in tasks:
        for variant in variants:
            for seed in range(seeds):
                returns = np.linspace(0, level(task, variant) + SPREAD[seed], 3).tolist()
                write_run(root, task, variant, seed, list(zip((0, 50, 100), returns, strict=True)), **options)
    return root
