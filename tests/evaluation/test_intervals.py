import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from surehand.evaluation import intervals


def pairs(both, first, second, neither):
    return np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [both, first, second, neither], axis=0).T


def test_rates_and_means_agree_with_scipy():
    wilson = binomtest(7, 20).proportion_ci(method="wilson")
    assert astuple(intervals.rate([1] * 7 + [0] * 13)) == pytest.approx((0.35, *wilson))
    values = [1.0, 4.0, 2.5, 9.0]
    assert astuple(intervals.mean(values)) == pytest.approx((4.125, *ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize("values", [[3.0], [0.1] * 7])
def test_values_that_do_not_vary_get_no_interval(values):
    assert math.isnan(intervals.mean(values).low)
    assert math.isnan(intervals.saving(values, np.multiply(values, 2)).low)


def test_with_no_discordant_pair_the_interval_still_has_width():
    margin = 1.959964**2 / (200 + 1.959964**2)  # the score equation's root when both discordant counts are 0
    assert astuple(intervals.rate_difference(*pairs(190, 0, 0, 10))) == pytest.approx((0, -margin, margin))
    assert astuple(intervals.rate_difference([1], [0]))[::2] == (1, 1)


def test_the_ends_of_a_rate_difference_solve_the_score_equation():
    found = intervals.rate_difference(*pairs(1, 1, 7, 12))
    assert found.value == pytest.approx(-6 / 21)
    for delta in (found.low, found.high):
        lost = np.linspace(-delta, (1 - delta) / 2, 200_001)[1:-1]
        likeliest = lost[np.argmax(np.log(lost + delta) + 7 * np.log(lost) + 13 * np.log(1 - 2 * lost - delta))]
        z = (-6 - 21 * delta) / math.sqrt(21 * (2 * likeliest + delta * (1 - delta)))
        assert abs(z) == pytest.approx(1.96, abs=1e-3)


def test_paired_intervals_cover_the_truth_95_times_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        difference = intervals.rate_difference(*pairs(*rng.multinomial(200, [0.9, 0.04, 0.01, 0.05])))
        fewer = rng.poisson(1.0, 200)
        saving = intervals.saving(fewer, fewer + rng.poisson(3.0, 200))
        covered.append([difference.low < 0.03 < difference.high, saving.low < 0.75 < saving.high])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.025)


def test_a_saving_needs_calls_to_save():
    assert intervals.saving([1, 2], [0, 0]) is None
    assert math.isnan(intervals.saving([1, 0, 1], [0, 1, 0]).high)
