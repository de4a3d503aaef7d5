"""That it learns a real task. These take minutes each: ``make check-learning``."""

import pytest

from acn_lib import evolve


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "steps", "bar"), [("td3", 60_000, 3000), ("acn", 300_000, 3500)])
def test_half_cheetah(variant, steps, bar):
    assert evolve("HalfCheetah-v5", steps, variant=variant).curve.test_return.iloc[-1] > bar
