"""Child-updates a second on a GPU: `stacked` against `reference` on the same card, and `compiled` on one core."""

import argparse

import torch

from acn_lib.backends import make_backend, trial
from acn_lib.config import TD3Settings
from benchmarks import common

HALF_CHEETAH, HUMANOID = (17, 6), (348, 17)
CASES = [
    ("HalfCheetah", HALF_CHEETAH, (400, 300), 19),
    ("HalfCheetah", HALF_CHEETAH, (400, 300), 1),
    ("HalfCheetah", HALF_CHEETAH, (64,), 19),
    ("Humanoid", HUMANOID, (400, 300), 19),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    arguments = parser.parse_args()
    if (device := arguments.device) != "cpu" and not torch.cuda.is_available():
        parser.error("torch finds no GPU that it can use here.")
    torch.set_num_threads(1)
    common.print_machine(device)
    common.print_row("Sizes of", "Hidden", "Children", "stacked", "reference", "compiled", "Gain", header=True)
    for name, sizes, hidden, children in CASES:
        contenders = {
            make_backend("stacked", device): children,
            make_backend("reference", device): 1,
            make_backend(): 1,
        }
        settings, budget = TD3Settings(hidden=hidden), arguments.seconds
        rates = [1 / trial.seconds_per_update(who, sizes, settings, n, budget) for who, n in contenders.items()]
        common.print_row(name, list(hidden), children, *(f"{r:,.0f}" for r in rates), f"{rates[0] / rates[1]:.1f}×")
    print("\nChild-updates a second. The gain is that of stacked over reference.")


if __name__ == "__main__":
    main()
