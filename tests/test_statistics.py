import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from synthetic import write_run

from acn_lib import compare
from acn_lib.analysis.effects import NO_SHARE
from acn_lib.analysis.statistics import Estimate, holm, pool, ratio


def difference(ours, theirs):
    """An estimate for which SciPy has an interval of its own."""
    variances = np.array([np.var(ours, ddof=1), np.var(theirs, ddof=1)])
    return Estimate(np.mean(ours) - np.mean(theirs), variances, np.array([len(ours), len(theirs)]))


@given(st.integers(0, 1000), st.integers(3, 8), st.integers(3, 8))
def test_the_interval_is_scipys_welch_interval(seed, ours, theirs):
    rng = np.random.default_rng(seed)
    samples = rng.normal(5, 3, ours), rng.normal(0, 1, theirs)
    wanted = stats.ttest_ind(*samples, equal_var=False)
    assert difference(*samples).interval() == pytest.approx(tuple(wanted.confidence_interval()))
    assert difference(*samples).p_value(0) == pytest.approx(wanted.pvalue)


def with_p_value(p):
    """Three seeds a side, each with variance 1."""
    noise = np.array([-1.0, 0, 1])
    return difference(noise + stats.t.isf(p / 2, 4) * (2 / 3) ** 0.5, noise)


@pytest.mark.parametrize(
    ("p_values", "rejected"),
    [([0.04, 0.016, 0.024], [1, 1, 1]), ([0.04, 0.016, 0.03], [0, 1, 0]), ([0.02, 0.021, 0.022], [0, 0, 0])],
)
def test_worked_examples_of_holms_procedure(p_values, rejected):
    assert [low > 0 for low, _ in holm([*map(with_p_value, p_values)], [0] * 3)] == rejected


def test_identical_methods_rarely_get_a_verdict():
    rng = np.random.default_rng(0)
    trials = [[difference(*rng.normal(size=(2, 3))) for _ in range(3)] for _ in range(200)]
    assert np.mean([any(low > 0 or high < 0 for low, high in holm(claim, [0] * 3)) for claim in trials]) <= 0.06


def test_two_seeds_get_no_interval_however_clear():
    assert np.isnan(holm([difference([1000.0, 1001], [0.0, 1, 2])], [0])).all()


def test_a_worked_example_of_the_pooled_share():
    """Each side's mean has variance 1/3. The shares 1/2 and 1 have (1 + 1/4) / 300 and (1 + 1) / 300."""
    pooled = pool([ratio([4, 5, 6], [9, 10, 11]), ratio([9, 10, 11], [9, 10, 11])])
    parts = np.array([1, 0.25, 1, 1]) / 300 / 4
    half = stats.t.isf(0.025, 2 * parts.sum() ** 2 / (parts**2).sum()) * parts.sum() ** 0.5
    assert pooled.interval() == pytest.approx((0.75 - half, 0.75 + half))


@pytest.mark.parametrize(("tasks", "seeds", "skewed"), [(1, 5, False), (4, 3, False), (4, 3, True), (5, 5, True)])
def test_the_pooled_interval_covers_the_truth_about_95_times_in_100(tasks, seeds, skewed):
    rng, shares, spreads = np.random.default_rng(0), np.linspace(0.6, 1.1, tasks), np.linspace(0.35, 0.1, tasks)

    def scores(mean, spread):
        return mean * (rng.gamma(spread**-2, spread**2, seeds) if skewed else rng.normal(1, spread, seeds))

    def covers():
        ratios = [ratio(scores(share, sd), scores(1, sd / 2)) for share, sd in zip(shares, spreads, strict=True)]
        low, high = pool(ratios).interval()
        return low < shares.mean() < high

    assert 0.93 < np.mean([covers() for _ in range(1000)]) < 0.985


def test_the_seeds_needed_are_the_fewest_that_give_ten_points():
    share = ratio([600, 900, 1200], [800, 1000, 1200])
    needed = share.seeds_for(0.1)
    widths = [share._replace(seeds=np.full(2, count)).interval()[1] - share.value for count in (needed - 1, needed)]
    assert widths[0] > 0.1 >= widths[1]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([1190, 1200, 1210], [990, 1000, 1010], "ahead"),
        ([945, 950, 955], [999, 1000, 1001], "on par"),
        ([800, 900, 880], [999, 1000, 1001], "behind"),
        ([600, 1000, 1400], [990, 1000, 1010], "open"),
        ([1190, 1200], [990, 1000, 1010], "not enough data"),
        ([1190, 1200, 1210], [0, 110, 500], NO_SHARE),
    ],
)
def test_each_verdict_of_the_pooled_rule(ours, theirs, verdict, tmp_path):
    for variant, levels in {"acn": ours, "td3": theirs}.items():
        for seed, level in enumerate(levels):
            write_run(tmp_path, "Ant-v5", variant, seed, [(0, level), (100, level)], random_return=100)
    row = compare(tmp_path).effects.iloc[0]
    assert row.verdict == verdict and pd.notna(row.seeds_needed) == (verdict == "open")
    assert verdict == NO_SHARE or row.share == pytest.approx((np.mean(ours) - 100) / 900)
