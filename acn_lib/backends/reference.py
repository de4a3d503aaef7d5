"""The specification itself as a backend: plain torch, on any device."""

from collections.abc import Callable, Sequence

from acn_lib.algorithm import distillation, td3
from acn_lib.algorithm.network import Floats, Network
from acn_lib.algorithm.replay import Indices, Replay
from acn_lib.config import ACNSettings, Settings


class ReferenceBackend:
    """One learner after another: at these sizes torch holds the GIL, so threads would gain nothing."""

    name = "reference"
    graph_problem: str | None = None

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def train(self, phases: Sequence[td3.Phase], replay: Replay, settings: Settings) -> None:
        for phase in phases:
            td3.train(phase, replay, settings, self.device)

    def distill(
        self, student: Network, teacher: Network, replay: Replay, indices: Indices, settings: ACNSettings
    ) -> Floats:
        return distillation.distill(student, teacher, replay, indices, settings, self.device)

    def actor(self, network: Network) -> Callable[[Floats], Floats]:
        return network
