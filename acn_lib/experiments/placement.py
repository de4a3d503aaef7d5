"""Which runs go to a GPU. With ``auto``, a card that works gets acn-fixed, and the cores get the rest."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from joblib.externals.loky import ProcessPoolExecutor

from acn_lib.backends import trial
from acn_lib.errors import UsageError, describe_error
from acn_lib.experiments.spec import RunSpec
from acn_lib.results.folder import RunFolder


class Place(NamedTuple):
    backend: str
    device: str
    why: str

    def __str__(self) -> str:
        return f"{self.backend} on {self.device}, {self.why}"


class Cards(NamedTuple):
    working: dict[str, str | None]  # Each device, with why it has no CUDA graphs if it has none.
    why_none: str = "as asked"


def elsewhere(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a passing process. A CUDA context left in this one could lock the workers out."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


@cache
def try_card(device: str) -> str | None:
    """A card that has passed is not tried again, since a new process takes seconds to reach it."""
    return elsewhere(trial.try_card, device)


def survey(backend: str, device: str) -> Cards:
    """The cards that may be used and pass a trial. One that was asked for must pass."""
    if device == "cpu" or (device == "auto" and backend in ("compiled", "reference")):
        return Cards({})
    working, why = {}, "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if present and device.startswith("cuda:") and device not in present:
        why = f"the last GPU here is {present[-1]}"
    for name in [name for name in present if device in ("auto", "cuda", name)]:
        try:
            working[name] = try_card(name)
        except Exception as error:
            why = f"a trial on {name} failed ({describe_error(error)})"
    if device != "auto" and not working:
        raise UsageError(f"device={device}, but {why}. Use device=cpu, or see docs/gpu.md for a build that fits.")
    return Cards(working, f"since {why}")


def place(
    spec: RunSpec, folder: RunFolder | None, choice: tuple[str, str], find_cards: Callable[..., Cards], turn: int = 0
) -> Place:
    """Where a run goes. Only one that may go to a card waits for ``find_cards``. ``turn`` counts those before it."""
    backend = choice[0]
    on_card, why = _wants_card(spec, folder) if choice == ("auto", "auto") else (True, "as asked")
    if not on_card and torch.cuda.device_count():
        return Place("compiled", "cpu", why)
    cards = find_cards(*choice)
    if not cards.working:
        return Place(backend.replace("auto", "compiled"), "cpu", cards.why_none)
    device, problem = list(cards.working.items())[turn % len(cards.working)]
    slowly = f". It runs without CUDA graphs, more slowly, since {problem}" if problem else ""
    return Place(backend.replace("auto", "stacked"), device, why + slowly)


def _wants_card(spec: RunSpec, folder: RunFolder | None) -> tuple[bool, str]:
    record = folder.latest() if folder else None
    if record and record.status == "failed" and "ran out of memory" in record.reason:
        return False, "since it ran out of GPU memory last time"
    if folder and record and record.backend and folder.checkpoint_steps():  # Another backend would round otherwise.
        return record.backend == "stacked", "as before its resume"
    return spec.variant == "acn-fixed", "since auto gives a GPU acn-fixed alone"


def on_cluster(backend: str, device: str) -> Place:
    """A cluster's cards are unknown here, so they are used only on request."""
    usual = "stacked" if device.startswith("cuda") else "compiled"
    return Place(backend.replace("auto", usual), device.replace("auto", "cpu"), "on the cluster")
