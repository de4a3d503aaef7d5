"""A user's own operator: its label, its identity, and the examples in the docs."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from test_api import evolve

import acn_lib
from acn_lib.algorithm.mutation import Mutant
from acn_lib.results.reading import SavedRun

LOG = []


def logging(parent, replay, context, rng):
    LOG.append(parent.actor.hidden)
    return Mutant(parent.actor, parent.critics, "=1+1")


def test_an_operators_label_stays_text_and_its_log_does_not_rename_its_run(tmp_path):
    first, calls = evolve(mutate=logging, results_dir=tmp_path), len(LOG)
    assert evolve(mutate=logging, results_dir=tmp_path).path == first.path and len(LOG) == calls > 0
    assert ",'=1+1," in (first.path / "generations.csv").read_text()
    assert set(SavedRun.at(first.path).generations.mutation) == {"initial", "=1+1"}


def test_the_weights_of_a_torch_module_enter_the_identity(tmp_path):
    def closure(weight):
        module = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False))
        torch.nn.init.constant_(module[0].weight, weight)
        return lambda parent, *_: module and parent

    first, same, other = (evolve(steps=400, mutate=closure(weight), results_dir=tmp_path).path for weight in (1, 1, 2))
    assert first == same != other


@pytest.mark.filterwarnings("ignore:A generation takes")
def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    monkeypatch.chdir(tmp_path)
    results, real = [], acn_lib.evolve

    def shortened(env, steps, **options):
        results.append(real(env, 1200, **{"test_episodes": 1, "progress": False} | options | quick(options)))
        return results[-1]

    def quick(options):
        return {} if options.get("variant") == "td3" else {"population_size": 3, "fitness_steps": 1, "random_steps": 0}

    monkeypatch.setattr(acn_lib, "evolve", shortened)
    monkeypatch.setattr(acn_lib.Result, "plot", lambda _: None)
    shutil.copy(Path(__file__).parent / "stored/evaluations.npz", tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec("\n".join(one for one in examples if "onnx" not in one), {"__name__": "examples"})  # test_policy has that one.
    pruned = results[-1].generations.query("mutation == 'prune'")
    assert len(results) >= 5 and set(pruned.actor_topology) == {"63"}
