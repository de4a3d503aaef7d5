"""What only a GPU can show. ``make check-gpu`` runs these."""

import shutil

import numpy as np
import pytest
import torch
from equivalence import assert_trains_as_reference
from test_stacked import MIXED
from toys import LEARNS, small

import acn_lib
from acn_lib import UsageError
from acn_lib.algorithm.td3 import draw_batches
from acn_lib.backends import make_backend, trial
from acn_lib.backends.stacked import stack, transfer
from acn_lib.config import TD3Settings

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and a CUDA build of torch"),
    pytest.mark.filterwarnings("error:Training goes on without a CUDA graph"),
]


def evolve(*arguments, **options):
    try:
        function = acn_lib.evolve
    except ImportError as error:
        pytest.skip(f"needs {error.name}")
    return function(*arguments, **options)


def test_graphs_survive_the_end_of_another_shape():
    backend = make_backend("stacked", "cuda:0")
    for shapes in (MIXED, MIXED[:1], MIXED):
        assert_trains_as_reference(backend, shapes, (17, 6), TD3Settings())


@pytest.mark.parametrize("name", ["stacked", "reference"])
def test_a_mixed_population_matches_the_cpu(name):
    assert_trains_as_reference(make_backend(name, "cuda:0"), MIXED, (17, 6), TD3Settings())


def test_the_card_passes_the_trial_at_400_300():
    assert trial.try_card("cuda:0") is None
    assert torch.get_float32_matmul_precision() == "highest"


def test_a_phase_never_synchronises():
    settings, replay = TD3Settings(hidden=(32,)), trial.random_replay((3, 2))
    learners = trial.fresh_learners((3, 2), settings, 1)
    children = stack.Stack(learners[0].agent, 1, transfer.Mirror("cuda:0").update(replay), settings)
    children.load(learners)
    chunks = zip(draw_batches(400, replay, settings, np.random.default_rng(0)))
    children.train([next(chunks)])  # This captures the graphs and checks them, which does wait.
    torch.cuda.set_sync_debug_mode("error")
    try:
        children.train(chunks)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    children.store(learners)
    assert learners[0].updates == 400


def test_a_run_learns_and_its_checkpoint_moves_between_devices(tmp_path):
    settings = small("acn", **LEARNS)
    for steps, device in [(960, "cuda"), (1200, "cpu"), (2400, "cuda")]:
        result = evolve("toys:Point-v0", steps, device=device, results_dir=tmp_path, keep_checkpoint=True, **settings)
    assert [stretch["backend"] for stretch in result.record["stretches"]] == ["stacked", "compiled", "stacked"]
    assert result.curve.test_return.iloc[-1] > -8


def test_a_resume_on_one_card_gives_the_same_bits(tmp_path):
    options = {"device": "cuda", "results_dir": tmp_path / "runs", "keep_checkpoint": True, **small("acn")}
    whole = evolve("toys:Point-v0", 640, **options).policy.to_bytes()
    shutil.rmtree(tmp_path / "runs")
    evolve("toys:Point-v0", 320, **options)
    assert evolve("toys:Point-v0", 640, **options).policy.to_bytes() == whole


def test_running_out_of_memory_is_explained():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-4)
    try:
        with pytest.raises(UsageError, match="ran out of memory"):
            trial.seconds_per_update(make_backend("stacked", "cuda:0"), (348, 17), TD3Settings(), 60)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
