"""The replay memory that the whole population shares."""

import numpy as np
from numpy.typing import NDArray

from acn_lib.algorithm.network import Floats

Indices = NDArray[np.int64]


def row_size(state_size: int, action_size: int) -> int:
    """Numbers in one transition."""
    return 2 * state_size + action_size + 2


class Replay:
    """A ring of transitions. Each is one row: state, action, reward, alive, next state.

    ``alive`` is 0 where the task ended the episode and 1 elsewhere, also at a time limit. A row begins with
    the actor's input, and with the critic's.
    """

    def __init__(self, capacity: int, state_size: int, action_size: int) -> None:
        self.field_sizes = [state_size, action_size, 1, 1, state_size]
        # The system hands over the memory only as it is first written.
        self.rows: Floats = np.zeros((capacity, sum(self.field_sizes)), np.float32)
        self.added = 0  # All rows so far. Row number n lies at n % capacity.

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, rows: Floats) -> None:
        """Store transitions, in place of the oldest once the ring is full."""
        places = np.arange(self.added, self.added + len(rows)) % len(self.rows)
        self.rows[places[-len(self.rows) :]] = rows[-len(self.rows) :]
        self.added += len(rows)

    def draw(self, shape: int | tuple[int, ...], rng: np.random.Generator) -> Indices:
        """Places of stored rows, uniformly and with replacement."""
        return rng.integers(len(self), size=shape)

    def states(self, count: int, rng: np.random.Generator) -> Floats:
        """A sample of stored states: (count, state size)."""
        return self.rows[self.draw(count, rng), : self.field_sizes[0]]
