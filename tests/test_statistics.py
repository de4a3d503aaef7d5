import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from acn_lib.analysis import statistics
from acn_lib.analysis.statistics import UNDECIDED, Contrast, holm


@given(st.integers(0, 1000), st.integers(3, 8), st.integers(3, 8))
def test_the_interval_is_scipys_welch_interval(seed, ours, theirs):
    rng = np.random.default_rng(seed)
    samples = rng.normal(5, 3, ours), rng.normal(0, 1, theirs)
    wanted = stats.ttest_ind(*samples, equal_var=False)
    assert Contrast(*samples).estimate()[1:] == pytest.approx(tuple(wanted.confidence_interval()))
    assert Contrast(*samples).p_value() == pytest.approx(wanted.pvalue)


def with_p_value(p):
    """Three seeds a side, each with variance 1."""
    noise = np.array([-1.0, 0, 1])
    return Contrast(noise + stats.t.isf(p / 2, 4) * (2 / 3) ** 0.5, noise)


@pytest.mark.parametrize(
    ("p_values", "rejected"),
    [([0.04, 0.016, 0.024], [1, 1, 1]), ([0.04, 0.016, 0.03], [0, 1, 0]), ([0.02, 0.021, 0.022], [0, 0, 0])],
)
def test_worked_examples_of_holms_procedure(p_values, rejected):
    assert [estimate.low > 0 for estimate in holm([*map(with_p_value, p_values)])] == rejected


def test_identical_methods_rarely_get_a_verdict():
    rng = np.random.default_rng(0)
    trials = [[Contrast(*rng.normal(size=(2, 3))) for _ in range(3)] for _ in range(200)]
    assert np.mean([any(e.low > 0 or e.high < 0 for e in holm(claim)) for claim in trials]) <= 0.06


def test_two_seeds_get_no_verdict_however_clear():
    contrast = Contrast(np.array([1000.0, 1001]), np.array([0.0, 1, 2]))
    assert contrast.verdict(holm([contrast])[0]) == UNDECIDED


def test_on_par_is_within_a_tenth_also_for_negative_returns():
    assert Contrast.on_par(np.zeros(3), np.full(3, -200.0)).threshold == -20


def test_worked_examples_across_tasks():
    tasks = [np.array([0.0, 1, 2, 3]), np.array([4.0, 5, 6, 100])]
    estimate = statistics.interquartile_mean(tasks)
    assert estimate.value == 3.5 and estimate.low < 3.5 < estimate.high
    assert estimate == statistics.interquartile_mean(tasks)
    assert statistics.interquartile_mean([np.zeros(1), np.ones(5)]).value == 0.5  # Each task weighs the same.

    theirs = [np.array([1.0, 1, 1]), np.array([200.0, 5, 0])]
    wanted = np.mean([stats.mannwhitneyu(a, b).statistic / 12 for a, b in zip(tasks, theirs, strict=True)])
    assert statistics.probability_of_improvement(tasks, theirs).value == pytest.approx(wanted)
