"""Child-updates a second on a GPU: `stacked` against `reference` on the same card, and `compiled` on one core."""

import argparse
from functools import partial

import torch

from acn_lib.backends import make_backend, trial
from acn_lib.config import TD3Settings
from benchmarks import common

HALF_CHEETAH, HUMANOID = (17, 6), (270, 17)
CASES = [
    ("HalfCheetah", HALF_CHEETAH, (400, 300), 19),
    ("HalfCheetah", HALF_CHEETAH, (400, 300), 1),
    ("HalfCheetah", HALF_CHEETAH, (64,), 19),
    ("HumanoidNoContact", HUMANOID, (400, 300), 19),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    arguments = parser.parse_args()
    device, budget = arguments.device, arguments.seconds
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("torch finds no GPU that it can use here.")
    torch.set_num_threads(1)
    common.print_machine(device)
    common.print_row("Sizes of", "Hidden", "Children", "stacked", "reference", "compiled", "Gain", header=True)
    for name, sizes, hidden, children in CASES:
        time_of = partial(trial.seconds_per_update, sizes=sizes, settings=TD3Settings(hidden=hidden), budget=budget)
        stacked = make_backend("stacked", device)
        seconds = time_of(stacked, count=children), time_of(make_backend("reference", device)), time_of(make_backend())
        rates = [f"{1 / one:,.0f}" for one in seconds]
        common.print_row(name, list(hidden), children, *rates, f"{seconds[1] / seconds[0]:.1f}×")
        if stacked.graph_problem:
            print(f"That row's stacked ran without a CUDA graph, since {stacked.graph_problem}.")
    print("\nChild-updates a second. The gain is that of stacked over reference.")


if __name__ == "__main__":
    main()
