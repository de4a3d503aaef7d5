"""Choosing a backend, timing it, and trying a card."""

import os
from types import SimpleNamespace

import pytest
import torch

from acn_lib.backends import BACKENDS, make_backend, trial
from acn_lib.config import TD3Settings
from acn_lib.errors import UsageError


@pytest.fixture
def tf32_forced_on(monkeypatch):
    """As in many containers."""
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("name", ["reference", "stacked"])
def test_a_backend_on_a_card_turns_tf32_off_before_it_touches_the_card(name, tf32_forced_on, monkeypatch):
    seen = []  # cuBLAS reads the variable once, when it starts.
    monkeypatch.setattr("acn_lib.backends.stacked.Mirror", lambda _: seen.append(os.environ["NVIDIA_TF32_OVERRIDE"]))
    make_backend(name, "cuda:0")
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert seen == (["0"] if name == "stacked" else [])


@pytest.mark.parametrize("name", BACKENDS)
def test_a_backend_on_the_cpu_leaves_tf32_alone_and_has_no_graph_problem(name, tf32_forced_on):
    assert make_backend(name).graph_problem is None
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "1"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.parametrize("loading", [0, 0.2])
def test_a_timing_leaves_out_what_every_call_costs(loading, monkeypatch):
    first_call = [30]

    def train_for(updates, backend, learners, *_):
        return (first_call.pop() if first_call else 0) + loading + updates * len(learners) * 5e-5

    monkeypatch.setattr(trial, "train_for", train_for)
    assert trial.seconds_per_update(None, (3, 1), TD3Settings(hidden=(4,)), count=19) == pytest.approx(5e-5)


@pytest.mark.parametrize("name", ["stacked", "compiled"])
def test_rounding_is_far_under_the_trials_tolerance(name):
    assert trial.disagreement(make_backend(name), (17, 6), TD3Settings()) < trial.TOLERANCE / 3


def try_stand_in(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(trial, "make_backend", lambda name, device=None: card if device else make_backend(name))
    return trial.try_card("cuda:0")


def test_a_cards_trial_gives_its_graph_problem(monkeypatch):
    card = SimpleNamespace(train=make_backend("compiled").train, graph_problem="its capture failed")
    assert try_stand_in(card, monkeypatch) == "its capture failed"


def test_a_card_that_computes_wrongly_fails_its_trial(monkeypatch):
    with pytest.raises(UsageError, match="differ from the reference's by 100"):
        try_stand_in(SimpleNamespace(train=lambda *_: None), monkeypatch)
