"""`evolve`, and a user's own operator."""

import signal
import time
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from toys import Point, shrink, small

import acn_lib
from acn_lib import UsageError
from acn_lib.algorithm.network import Agent
from acn_lib.algorithm.td3 import critic_errors
from acn_lib.backends.compiled import CompiledBackend
from acn_lib.config import ACNSettings
from acn_lib.experiments.spec import load_operator
from acn_lib.results.folder import RunFolder
from acn_lib.results.tables import CURVE_COLUMNS, GENERATION_COLUMNS


def evolve(env="toys:Point-v0", steps=400, variant="acn", **options):
    return acn_lib.evolve(
        env, steps, variant=variant, **{"progress": False, "device": "cpu"} | small(variant, **options)
    )


def test_the_public_names():
    assert dir(acn_lib) == [
        "Policy",
        "Result",
        "UsageError",
        "compare",
        "evolve",
        "import_run",
        "load_policy",
        "load_runs",
    ]
    assert all(callable(getattr(acn_lib, name)) for name in dir(acn_lib))


@pytest.mark.parametrize("variant", ["acn", "td3"])
def test_a_result_has_the_files_columns_and_loads_again_as_it_was(variant, tmp_path, capsys):
    result = evolve(variant=variant, results_dir=tmp_path, progress=True)
    assert "400 of 400 steps, return" in capsys.readouterr().out
    assert (list(result.curve), list(result.generations)) == (list(CURVE_COLUMNS), list(GENERATION_COLUMNS))
    assert (result.status, len(result.generations)) == ("complete", 16 if variant == "acn" else 0)
    assert result.plot().axes[0].lines[0].get_ydata().tolist() == result.curve.test_return.tolist()

    again = evolve(variant=variant, results_dir=tmp_path)
    pd.testing.assert_frame_equal(again.curve, result.curve)
    pd.testing.assert_frame_equal(again.generations, result.generations)
    assert again.policy.to_bytes() == result.policy.to_bytes()


def test_a_seed_decides_a_run_and_no_global_state_is_touched():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, same, other = (evolve(seed=seed, threads=threads).policy for seed, threads in [(0, 1), (0, 2), (1, 1)])
    first.to_torch()
    assert first.to_bytes() == same.to_bytes() != other.to_bytes()
    assert torch.equal(before[0], torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()  # noqa: NPY002


@pytest.mark.parametrize("variant", ["acn", "td3"])
@pytest.mark.parametrize("where", ["env", "train"])
def test_an_interrupt_saves_the_last_boundary_and_the_same_call_goes_on_from_it(variant, where, tmp_path, monkeypatch):
    monkeypatch.setenv("TOYS_DELAY", "1e-9")  # Each step then sleeps, and the task's own code stays as it is.
    owner, name = (time, "sleep") if where == "env" else (CompiledBackend, "train")
    real, calls, options = getattr(owner, name), count(), {"steps": 800, "variant": variant, "replay_capacity": 130}
    fatal = 600 if where == "env" else 3 if variant == "acn" else 17

    def interrupted(*arguments):
        outcome = real(*arguments)
        if next(calls) == fatal:
            raise KeyboardInterrupt
        return outcome

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="Interrupted after .* saved"):
        patch.setattr(owner, name, interrupted)
        part = evolve(results_dir=tmp_path, **options)
    saved = RunFolder(part.path).checkpoint_steps()
    assert part.status == "interrupted" and saved == part.record["env_steps"] > 200
    assert part.policy(np.zeros(2)).shape == (2,)

    seen = []
    rest, whole = evolve(results_dir=tmp_path, callback=seen.append, **options), evolve(**options)
    assert seen[0].record["env_steps"] >= saved and rest.policy.to_bytes() == whole.policy.to_bytes()
    assert rest.curve.test_return.tolist() == whole.curve.test_return.tolist()


def test_sigterm_saves_the_run_and_still_ends_the_program(tmp_path):
    def terminate(result):
        if result.record["env_steps"] >= 400:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        evolve(steps=800, results_dir=tmp_path, callback=terminate)
    assert RunFolder(next(tmp_path.glob("runs/*/*/*"))).checkpoint_steps() == 400
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_callback_sees_each_test_and_stops_the_run_with_its_policy_saved(tmp_path):
    seen = []
    result = evolve(steps=800, results_dir=tmp_path, callback=lambda now: seen.append(now) or len(now.curve) == 3)
    assert [one.curve.env_steps.iloc[-1] for one in seen] == [160, 240, 400] and seen[0].status == "running"
    assert (result.status, result.record["env_steps"]) == ("stopped", 400)
    assert acn_lib.load_policy(result.path).to_bytes() == result.policy.to_bytes() == evolve().policy.to_bytes()
    assert acn_lib.load_runs(tmp_path).empty
    assert set(acn_lib.load_runs(tmp_path, unfinished=True).status) == {"stopped"}
    rest = evolve(steps=800, results_dir=tmp_path, callback=lambda _: "a logger's receipt")
    assert rest.status == "complete" and rest.policy.to_bytes() == evolve(steps=800).policy.to_bytes()


def test_the_population_is_the_last_generation(tmp_path):
    result = evolve(results_dir=tmp_path, keep_checkpoint=True)
    for population in (result.population, evolve(results_dir=tmp_path).population):
        assert [one.fitness for one in population] == pytest.approx(result.generations.fitness[-4:].tolist())
        best = max(population, key=lambda one: one.fitness).agent
        assert np.array_equal(best.actor.params, result.policy.network.params) and len(best.critics) == 2
    evolve(seed=1, results_dir=tmp_path)
    with pytest.raises(UsageError, match="keep_checkpoint=True"):
        evolve(seed=1, results_dir=tmp_path).population  # noqa: B018
    with pytest.warns(UserWarning, match="400 steps kept no checkpoint.*starts again"):
        evolve(steps=480, seed=1, results_dir=tmp_path)


def test_a_fitness_of_ones_own_decides_selection_and_names_the_run(tmp_path):
    options = {"results_dir": tmp_path, "growth_probability": 0.5}
    largest = evolve(fitness=lambda agent, _: agent.actor.params.size, **options)
    smallest = evolve(fitness=lambda agent, _: -agent.actor.params.size, **options)
    assert smallest.policy.topology == (16,) and sum(largest.policy.topology) > 16 and smallest.path != largest.path
    assert largest.curve.test_return.max() < 0 < largest.generations.fitness.min()
    with pytest.raises(UsageError, match="fitness must return a finite number"):
        evolve(fitness=lambda agent, mean_return: None)


def test_the_critics_may_have_a_topology_of_their_own():
    agent = evolve(critic_hidden="5x7", growth_probability=0).population[0].agent
    assert [network.hidden for network in agent.networks] == [(16,), (5, 7), (5, 7)]
    assert evolve(variant="td3", critic_hidden=[9]).record["overrides"]["critic_hidden"] == (9,)


def test_each_test_records_the_critics_value_and_error():
    """With all weights 0 and output biases 1 and 3, the values are those, and the target is reward + 0.5 × 1."""
    agent = (result := evolve(discount=0.5)).population[0].agent
    assert result.curve[["critic_value", "td_error"]].notna().all(axis=None)
    for critic, value in zip(agent.critics, (1, 3), strict=True):
        critic.params[:] = 0
        critic.layers()[-1].bias[:] = value
    rows = np.array([[0, 0, 0, 0, -1, 1, 0, 0], [0, 0, 0, 0, -1, 0, 0, 0]], np.float32)
    assert critic_errors(agent, rows, ACNSettings(discount=0.5)) == (2, (1.5 + 3.5 + 2 + 4) / 4)


def test_divergence_is_a_result():
    with pytest.warns(UserWarning, match="diverged.*not finite"):
        result = evolve("toys:Nan-v0", 2000)
    assert result.status == "diverged" and 0 < result.curve.env_steps.max() < 500


def test_warnings_about_few_generations_and_no_time_limit():
    with pytest.warns(UserWarning, match="only 2 generations"):
        evolve(steps=180)
    with pytest.warns(UserWarning, match="10,000 random steps come first.*before any training"):
        evolve(steps=100, random_steps=10_000)
    with pytest.warns(UserWarning, match="no time limit, so its episodes end after 1,000 steps"):
        assert evolve("toys:Endless-v0", 1, "td3", updates_per_step=0).record["env_steps"] == 1000


class Odd(Point):
    observation_space = Dict(position=Point.observation_space, gear=Discrete(2, start=5))
    action_space = Box(np.array([[0.0], [-3]]), np.array([[1.0], [5]]), dtype=np.float64)

    def reset(self, **arguments):
        return {"position": super().reset(**arguments)[0], "gear": 5}, {}

    def step(self, action):
        assert action in self.action_space and action.dtype == np.float64
        position, *rest = super().step(action.ravel())
        return {"position": position, "gear": 6}, *rest


def test_a_function_with_dict_observations_and_an_odd_box(tmp_path):
    result = evolve(Odd, env_kwargs={"speed": 0.1}, episode_cap=20, results_dir=tmp_path, name="my/task: 1")
    observation = Odd().reset(seed=0)[0]
    assert acn_lib.load_policy(result.path)(observation).tolist() == result.policy(observation).tolist()
    assert acn_lib.load_policy(result.path).env is None
    assert result.policy(observation) in Odd.action_space
    assert result.path.parents[2] == tmp_path / "runs" and result.record["env"] == "my/task: 1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": Point()}, "function that makes an environment"),
        ({"env": lambda: 3}, "must return a gymnasium.Env"),
        ({"env": Point, "results_dir": "anywhere"}, "give its task a name"),
        ({"population": 3}, "Did you mean 'population_size'"),
        ({"sed": 3}, "Did you mean 'seed'"),
        ({"variant": "td3", "mutate": shrink}, "no effect on td3"),
        ({"mutate": lambda parent: parent}, r"must take the arguments \(parent, replay"),
        ({"mutate": lambda parent, *_: parent.actor}, "must return an Agent"),
        ({"mutate": lambda parent, *_: Agent(parent.critics[0], parent.critics)}, "cannot be trained"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        evolve(**options)


def test_an_operator_is_used_and_never_pools_with_stock_runs(tmp_path):
    stock, own = evolve(results_dir=tmp_path), evolve(results_dir=tmp_path, mutate=shrink)
    assert set(own.generations.mutation) == {"initial", "shrink"} and own.path != stock.path
    assert evolve(results_dir=tmp_path, mutate="toys:shrink").path == own.path
    assert acn_lib.compare(tmp_path, baseline="acn").effects.variant[0].startswith("acn (mutate=shrink@")


def test_an_operator_may_change_its_argument_in_place():
    def in_place(parent, replay, context, rng):
        parent.actor.params[:] *= np.float32(0.9)
        return parent

    assert evolve(mutate=in_place).policy.to_bytes() == evolve(mutate=shrink).policy.to_bytes()


FACTOR = 1.0


def helper(actor):
    return replace(actor, params=FACTOR * actor.params)


def scaled(parent, replay, context, rng, by=1.0):
    return Agent(helper(parent.actor), parent.critics)


def test_whatever_an_operator_computes_with_enters_its_identity(monkeypatch):
    def closure(value):
        return lambda *arguments: scaled(*arguments, by=value)

    functions = [scaled, partial(scaled, by=2), partial(scaled, by=3), closure(2), closure(3)]
    digests = [load_operator(function).digest for function in functions]
    assert load_operator(closure(2)).digest == digests[3]
    monkeypatch.setitem(globals(), "actor", "the name of an attribute that it uses, and no more")
    assert load_operator(scaled).digest == digests[0]
    values = [SimpleNamespace(sd=1), SimpleNamespace(sd=2), torch.tensor(0.1), torch.tensor(0.5), range(4), range(5)]
    assert len({load_operator(partial(scaled, by=value)).digest for value in values}) == 6
    monkeypatch.setitem(globals(), "FACTOR", 0.5)
    assert len({*digests, load_operator(scaled).digest}) == 6


def test_a_stock_task_runs_in_its_own_units():
    policy = evolve("pendulum", 200, "td3", env_kwargs={"g": 5}).policy
    assert (policy.env, policy.env_kwargs) == ("Pendulum-v1", {"g": 5})
    assert policy(np.zeros(3)) in gym.make("Pendulum-v1").action_space
