"""Calibration's mathematics against values worked by hand and published figures."""

import numpy as np
import pytest
from scipy.special import expit, logit

from surehand.calibration.probability import Platt, auroc, brier, ece, ece_floor, reliability, wilson


def test_ece_brier_and_bins_by_hand():
    p, outcomes = [0.9, 0.1, 0.7, 0.3], [True, False, False, True]
    assert ece(p, outcomes, bins=2) == pytest.approx(0.3)
    assert brier(p, outcomes) == pytest.approx((0.01 + 0.01 + 0.49 + 0.49) / 4)
    low, high = reliability(p, outcomes, bins=2)
    assert (low.predicted, low.observed, low.count, high.predicted) == pytest.approx((0.2, 0.5, 2, 0.8))
    assert low.interval == pytest.approx((0.0945, 0.9055), abs=1e-4)


@pytest.mark.parametrize(
    ("hits", "count", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))]
)
def test_wilson(hits, count, interval):
    assert wilson(hits, count) == pytest.approx(interval, abs=1e-4)


def test_ties_share_a_bin_so_row_order_does_not_matter():
    assert ece([0.5] * 100, [0] * 50 + [1] * 50) == 0
    rng = np.random.default_rng(0)
    p = rng.beta(5, 1.5, 300).round(1)
    outcomes, order = rng.random(300) < p, rng.permutation(300)
    assert ece(p[order], outcomes[order]) == pytest.approx(ece(p, outcomes))
    assert ece_floor(p[order]) == ece_floor(p)


def test_bins_have_equal_mass():
    assert [each.count for each in reliability(np.linspace(0, 1, 50) ** 4, np.ones(50))] == [5] * 10
    assert [each.count for each in reliability([0.4], [1])] == [1]


@pytest.mark.parametrize(("count", "floor"), [(220, 0.065), (550, 0.041), (1100, 0.029), (2200, 0.020)])
def test_the_floor_matches_an_independent_simulation(count, floor):
    assert ece_floor(np.random.default_rng(1).beta(5, 1.5, count)) == pytest.approx(floor, abs=0.002)


def test_auroc_counts_a_tie_as_half():
    assert auroc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]) == 0.75
    assert auroc([1, 2, 2, 3], [0, 0, 1, 1]) == 0.875
    assert np.isnan(auroc([1, 2], [1, 1]))


def test_platt_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    p = rng.beta(2, 2, 20_000)
    fitted = Platt.fit(p, rng.random(len(p)) < expit(0.5 * logit(p) - 1))
    assert (fitted.slope, fitted.offset) == pytest.approx((0.5, -1), abs=0.04)


@pytest.mark.parametrize("outcomes", [[0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0], [1, 1, 0, 0]])
def test_platt_stays_finite_and_in_order_on_degenerate_data(outcomes):
    mapped = Platt.fit([0.2, 0.4, 0.6, 0.8], outcomes)(np.array([0, 0.2, 0.5, 0.8, 1]))
    assert np.all(np.diff(mapped) > 0)
    assert (mapped[0], mapped[-1]) == (0, 1)


def test_platt_on_floats_and_certainties():
    assert Platt(2, 0)(0.75) == pytest.approx(0.9)
    assert type(Platt()(0.3)) is float
    assert Platt(0, 5)(0.0) == 0
    assert Platt.fit([0, 1], [1, 0]) == Platt()


@pytest.mark.parametrize(("p", "outcomes"), [([], []), ([1.2], [1]), ([np.nan], [1]), ([0.5], [2]), ([0.5], [1, 0])])
def test_bad_input_is_refused(p, outcomes):
    with pytest.raises(ValueError, match="must"):
        ece(p, outcomes)


def test_a_shift_alone_recovers_a_change_of_base_rate():
    rng = np.random.default_rng(0)
    p = rng.uniform(0.05, 0.95, 20_000)
    fitted = Platt.fit(p, rng.random(len(p)) < Platt(1.0, -0.6)(p), shift_only=True)
    assert fitted.slope == 1 and fitted.offset == pytest.approx(-0.6, abs=0.05)
