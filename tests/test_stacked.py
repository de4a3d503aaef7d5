"""All that can be shown of the GPU path without a GPU."""

import gc
import weakref

import numpy as np
import pytest
import torch
from equivalence import assert_trains_as_reference, learners_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from acn_lib.algorithm.replay import Replay
from acn_lib.algorithm.td3 import draw_batches
from acn_lib.backends import make_backend, trial
from acn_lib.backends.stacked import graphs, stack, transfer
from acn_lib.config import TD3Settings
from acn_lib.errors import UsageError

aten = torch.ops.aten
MIXED = [((16,), (16,)), ((9, 17, 5, 11), (33, 7)), ((16,), (16,)), ((16,), (20,)), ((16,), (16,)), ((13, 70, 9), (5,))]


@pytest.mark.parametrize("sizes", [(17, 6), (3, 1)], ids=str)
@pytest.mark.parametrize("changes", [{}, {"layer_norm": False, "batch_size": 37, "policy_delay": 3}], ids=str)
def test_a_mixed_population_matches_the_reference_child_by_child(sizes, changes):
    assert_trains_as_reference(make_backend("stacked"), MIXED, sizes, TD3Settings(**changes))


def test_a_phase_of_several_chunks_matches():
    settings = TD3Settings(batch_size=8, learning_rate=1e-4)
    assert_trains_as_reference(make_backend("stacked"), MIXED[:1], (3, 1), settings, phases=[130])


def test_learners_of_one_shape_may_differ_in_how_far_they_have_trained():
    settings, replay, weights = TD3Settings(), trial.random_replay((3, 1), 50), []
    for backend in map(make_backend, ("stacked", "reference")):
        learners = learners_of(MIXED[:1] * 3, (3, 1), settings)
        for updates, some in [(2, learners[:1]), (1, learners[1:2]), (3, learners)]:
            trial.train_for(updates, backend, some, replay, settings)
        weights.append([np.concatenate([net.params for net in one.agent.networks]) for one in learners])
    np.testing.assert_allclose(*weights, rtol=0, atol=1e-4)


def test_the_mirror_is_sent_only_new_rows_also_once_the_replay_wraps(monkeypatch):
    sent, upload = [], transfer.upload
    monkeypatch.setattr(transfer, "upload", lambda to, rows: sent.append(len(rows)) or upload(to, rows))
    replay, mirror, rng = Replay(50, 1, 1), transfer.Mirror("cpu"), np.random.default_rng(0)
    for count in (7, 3, 25, 30, 0, 49, 120):
        replay.add(rng.random((count, 5), np.float32))
        sent.clear()
        assert np.array_equal(mirror.update(replay)[: len(replay)], replay.rows[: len(replay)])
        assert sum(sent) == min(count, 50)


class OnDeviceOnly(TorchDispatchMode):
    """Fails on any operation that would make the host wait, or that has an operand off the device."""

    operations = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        self.operations += 1
        assert function not in (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default), "waits"
        assert keywords.get("device") != torch.device("cpu"), "waits"
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
        is_upload = function is aten.copy_.default and arguments[0].is_meta and arguments[2:] == (True,)
        if not is_upload and function is not aten.lift_fresh.default:
            assert all(tensor.is_meta for tensor in tensors), f"a stray CPU tensor in {function}"
        return function(*arguments, **keywords)


def run_phase_on_meta():
    settings, replay = TD3Settings(), trial.random_replay((3, 2))
    learners = learners_of([((8, 5), (7,))] * 2, (3, 2), settings)
    chunks = zip(*(draw_batches(4, replay, settings, np.random.default_rng(0)) for _ in learners), strict=True)
    mirror = transfer.Mirror("meta")
    with OnDeviceOnly() as mode:
        children = stack.Stack(learners[0].agent, 2, mirror.update(replay), settings)
        children.load(learners)
        children.train(chunks)
    return mode.operations


def test_a_phase_touches_no_cpu_tensor_and_never_waits():
    assert run_phase_on_meta() > 400


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (lambda x: torch.bmm(x, torch.from_numpy(np.zeros((len(x), 5, 5), np.float32))), "stray CPU tensor"),
        (lambda x: x * x.sum().item(), "waits"),
        (lambda x: x.cpu(), "waits"),
    ],
)
def test_that_check_finds_what_is_planted(monkeypatch, plant, complaint):
    honest = stack._for_twins
    monkeypatch.setattr(stack, "_for_twins", lambda *parts: plant(honest(*parts)))
    with pytest.raises(AssertionError, match=complaint):
        run_phase_on_meta()


def refuse(step):
    step()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(("record", "cause"), [(refuse, "capture failed"), (lambda _: lambda: None, "replay differed")])
def test_a_bad_graph_gives_a_warning_and_the_eager_step(record, cause, monkeypatch):
    state = torch.ones(3)
    monkeypatch.setattr(graphs, "capture", record)
    with pytest.warns(RuntimeWarning, match=cause):
        step, problem = graphs.checked_graph(lambda: state.mul_(2), [state])
    step()
    assert state.tolist() == [2, 2, 2]
    assert cause in problem


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Tensors on the CPU take the paths of those on a card."""
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)


def test_a_backend_remembers_why_it_lost_a_graph(monkeypatch, pretend_cuda):
    backend, settings, replay = make_backend("stacked"), TD3Settings(), trial.random_replay((3, 1), 50)

    def problem_after(record, width):
        monkeypatch.setattr(graphs, "capture", record)
        trial.train_for(2, backend, learners_of([((width,), (width,))], (3, 1), settings), replay, settings)
        return backend.graph_problem

    assert problem_after(lambda step: step, 4) is None
    with pytest.warns(RuntimeWarning):
        assert "not permitted" in problem_after(refuse, 5)
    assert "not permitted" in problem_after(lambda step: step, 6)


def test_checking_a_graph_leaves_training_as_it_would_be(monkeypatch, pretend_cuda):
    replays = []

    def record(step):
        step()  # As the warm-up of a real capture does.
        return lambda: replays.append(1) or step()

    monkeypatch.setattr(graphs, "capture", record)
    assert_trains_as_reference(make_backend("stacked"), MIXED[:1] * 2, (3, 1), TD3Settings())
    assert len(replays) == 2 + 7  # The two checks are made once, and the second phase reuses the graphs.


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")])
def test_running_out_of_gpu_memory_is_explained(monkeypatch, error):
    def full(*_):
        raise error

    monkeypatch.setattr(transfer.Mirror, "update", full)
    with pytest.raises(UsageError, match=r"ran out of memory.*replay_capacity"):
        trial.seconds_per_update(make_backend("stacked"), (3, 1), TD3Settings())


def test_no_product_has_an_inner_size_of_one():
    """On CUDA, torch hands such a product to a kernel that needs a C compiler."""
    inner = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            if "bmm" in str(function):
                inner.add(arguments[-1].shape[1])
            return function(*arguments, **options or {})

    with Watch():
        trial.seconds_per_update(make_backend("stacked"), (3, 1), TD3Settings(hidden=(8, 6)), budget=0)
    assert inner and 1 not in inner


def test_no_graph_is_destroyed_while_another_is_in_use(monkeypatch, pretend_cuda):
    """On CUDA, destroying a graph frees the workspace of all that were captured on its stream before."""
    alive, spoilt = weakref.WeakSet(), weakref.WeakSet()

    class Graph:
        def __init__(self, step):
            self.step = step
            alive.add(self)

        def __call__(self):
            assert self not in spoilt
            self.step()

        def __del__(self):
            spoilt.update(alive)

    monkeypatch.setattr(graphs, "capture", Graph)
    backend, settings, replay = make_backend("stacked"), TD3Settings(), trial.random_replay((3, 1), 50)
    for widths in [(4, 5), (4, 6), (4, 6), (4,)]:
        trial.train_for(2, backend, learners_of([((w,), (w,)) for w in widths], (3, 1), settings), replay, settings)
        gc.collect()
    assert len(alive) == 2
