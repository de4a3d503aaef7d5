"""What goes from the host to the device. Nothing here waits for the device."""

from typing import Any

import torch
from numpy.typing import NDArray

from acn_lib.algorithm.replay import Replay

ROWS_AT_ONCE = 50_000  # Each piece passes through pinned memory, of which there is little.


def upload(to: torch.Tensor, values: NDArray[Any]) -> None:
    source = torch.from_numpy(values)
    to.copy_(source.pin_memory() if to.is_cuda else source, non_blocking=True)


class Mirror:
    """A replay's rows on the device, in the same places. It grows with the replay and is sent only what is new."""

    def __init__(self, device: str) -> None:
        self._rows = torch.empty(0, device=device)
        self._replay: Replay | None = None
        self._sent = 0

    def update(self, replay: Replay) -> torch.Tensor:
        """The rows, up to date. They are a new tensor only after growing."""
        capacity, fields = replay.rows.shape
        if replay is not self._replay:
            self._replay, self._sent, self._rows = replay, 0, self._rows.new_empty(0, fields)
        if len(self._rows) < len(replay):
            larger = self._rows.new_empty(min(2 * len(replay), capacity), fields)
            larger[: len(self._rows)] = self._rows
            self._rows = larger
        self._sent = max(self._sent, replay.added - capacity)
        while self._sent < replay.added:
            place = self._sent % capacity
            new = replay.rows[place : place + min(replay.added - self._sent, ROWS_AT_ONCE)]
            upload(self._rows[place : place + len(new)], new)
            self._sent += len(new)
        return self._rows
