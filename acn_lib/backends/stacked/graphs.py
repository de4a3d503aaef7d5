"""A step as a CUDA graph, which launches its hundreds of small kernels at the cost of one."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache

import torch

from acn_lib.errors import describe_error

Step = Callable[[], None]

_SPOILT: list[object] = []  # Graphs that failed. Destroying one would free the workspace of those in use.


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """Only one, since cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)


def capture(step: Step) -> Step:
    """Record ``step`` as a graph. Recording needs a run on a side stream first, which changes the state."""
    main, side = torch.cuda.current_stream(), _side_stream(torch.cuda.current_device())
    side.wait_stream(main)
    with torch.cuda.stream(side):
        step()
    main.wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, stream=side):
            step()
    except RuntimeError:
        _SPOILT.append(graph)
        raise
    finally:
        torch.cuda.set_stream(main)  # A failed capture may leave its own stream current.
    return graph.replay


def checked_graph(step: Step, state: Sequence[torch.Tensor]) -> tuple[Step, str | None]:
    """A replay of ``step`` if one gives the same ``state`` as it does, or else ``step`` and the reason.

    The state is put back.
    """
    before = [tensor.clone() for tensor in state]

    def restore() -> None:
        for tensor, saved in zip(state, before, strict=True):
            tensor.copy_(saved)

    step()
    wanted = [tensor.clone() for tensor in state]
    try:
        restore()
        replay = capture(step)
        restore()
        replay()
        if all(torch.allclose(*pair, rtol=1e-4, atol=1e-6, equal_nan=True) for pair in zip(state, wanted, strict=True)):
            return replay, None
        _SPOILT.append(replay)
        problem = "its first replay differed from the eager step"
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        problem = f"its capture failed ({describe_error(error)})"
    finally:
        restore()
    warnings.warn(f"Training goes on without a CUDA graph, more slowly, since {problem}.", RuntimeWarning, stacklevel=2)
    return step, problem
