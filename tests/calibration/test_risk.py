import numpy as np
import pytest
from scipy import stats

from surehand.calibration import threshold
from surehand.calibration.risk import check_levels, fixed_sequence, p_value, p_values, rows_needed, upper_bound
from surehand.calibration.threshold import certify, looks_reversed, tally
from surehand.errors import InputError


@pytest.mark.parametrize(("failures", "n"), [(0, 149), (1, 236), (2, 313)])
def test_the_fewest_trials_that_certify_two_percent(failures, n):
    assert p_value(failures, n, 0.02) <= 0.05 < p_value(failures, n - 1, 0.02)
    assert upper_bound(failures, n, 0.95) <= 0.02 < upper_bound(failures, n - 1, 0.95)


@pytest.mark.parametrize(("failures", "n"), [(0, 0), (0, 1), (3, 40), (40, 40), (150, 9000)])
def test_the_p_value_is_the_binomial_tail(failures, n):
    assert p_value(failures, n, 0.02) == pytest.approx(stats.binom.cdf(failures, n, 0.02))


def test_a_fixed_sequence_stops_at_its_first_failure():
    assert fixed_sequence([0, 2, 9, 0], 313, 0.02, 0.95) == 2
    assert fixed_sequence([3, 0], 313, 0.02, 0.95) == 0
    assert fixed_sequence([0, 1], 313, 0.02, 0.95) == 2


def test_rows_needed():
    assert [rows_needed(0, n, 0.02, 0.95) for n in (0, 100, 149, 500)] == [149, 49, 0, 0]
    assert rows_needed(2, 100, 0.02, 0.95) is None


@pytest.mark.parametrize(
    ("risk", "confidence", "fix"),
    [(2, 0.95, "give 0.02"), (0.02, 95, "give 0.95"), (0.02, 0.05, "mean 0.95"), (np.nan, 0.95, "risk"), (0.1, 1, "1")],
)
def test_levels_are_fractions(risk, confidence, fix):
    with pytest.raises(InputError, match=fix):
        check_levels(risk, confidence)


def skewed_log(rng, rows):
    scores = rng.beta(5, 1.5, rows)
    return scores, rng.random(rows) < np.sqrt(scores)


def test_alpha_is_near_the_truth_and_seldom_below_it():
    def true_rate(alpha):
        return stats.beta(5, 1.5).expect(lambda score: 1 - np.sqrt(score), lb=alpha, conditional=True)

    assert true_rate(0.588) < 0.1 < true_rate(0.586)
    rng, alphas, bonferroni = np.random.default_rng(0), [], []
    for _ in range(200):
        scores, successes = skewed_log(rng, 3000)
        alphas.append(certify(scores, successes, 0.1).alpha)
        levels, sizes, failures = (column[149::150] for column in tally(scores, successes))
        bonferroni.append(levels[p_values(failures, sizes, 0.1) <= 0.05 / 20][-1])
    assert np.mean(np.less(alphas, 0.587)) <= 0.05
    assert np.mean(alphas) == pytest.approx(0.66, abs=0.015)
    assert np.mean(bonferroni) == pytest.approx(0.70, abs=0.015)


@pytest.mark.parametrize("decimals", [12, 2])
def test_the_promise_holds_where_an_uncorrected_scan_breaks_it(decimals, monkeypatch):
    monkeypatch.setattr(threshold, "_forecast", lambda *_: None)  # most of the time, and no part of the promise
    # Every row fails a little too often, whatever its score, so any alpha is a false certificate.
    rng, logs, false, scanned = np.random.default_rng(1), 600, 0, 0
    for _ in range(logs):
        scores, successes = rng.random(600).round(decimals), rng.random(600) >= 0.101
        _, sizes, failures = tally(scores, successes)
        passes = bool((p_values(failures, sizes, 0.1) <= 0.05).any())
        scanned += passes
        false += certify(scores, successes, 0.1).alpha is not None
    assert false / logs <= 0.05
    assert scanned / logs > 0.15


def test_only_the_order_of_the_scores_matters():
    scores, successes = skewed_log(np.random.default_rng(2), 1500)
    plain, moved = certify(scores, successes, 0.1), certify(100 * scores[::-1] - 500, successes[::-1], 0.1)
    assert moved.alpha == pytest.approx(100 * plain.alpha - 500)
    assert moved.accepted == plain.accepted == (scores >= plain.alpha).sum()
    assert plain.accepted_failures == (~successes[scores >= plain.alpha]).sum()


def test_tied_rows_are_accepted_together():
    assert certify([1] * 400, [True] * 300 + [False] * 100, 0.1).alpha is None
    assert certify([2] * 300 + [1] * 100, [True] * 300 + [False] * 100, 0.1).accepted == 300


def test_a_clean_log_needs_no_more_rows_than_one_test_does():
    assert certify(range(149), [True] * 149, 0.02).alpha == 0
    short, empty = certify(range(100), [True] * 100, 0.02), certify([], [], 0.02)
    assert (short.alpha, short.accepted_share, short.rows_needed) == (None, 0, 49)
    assert (empty.alpha, empty.accepted_share, empty.rows_needed) == (None, 0, 149)


def test_the_forecast_is_about_right():
    def log(rows):
        return -np.arange(rows) % 100, np.arange(rows) % 100 != 1  # the best score of a hundred always fails

    total = 200 + certify(*log(200), 0.02).rows_needed
    assert certify(*log(int(round(total * 1.1, -2))), 0.02).alpha is not None
    assert certify(*log(int(round(total * 0.8, -2))), 0.02).alpha is None
    assert certify(range(1000), np.arange(1000) % 5 != 0, 0.02).rows_needed is None


def test_a_reversed_score_is_noticed():
    scores, successes = skewed_log(np.random.default_rng(3), 2000)
    assert looks_reversed(-scores, successes)
    assert not looks_reversed(scores, successes)
    assert not looks_reversed(np.ones(2000), successes)
    assert not looks_reversed([], [])


@pytest.mark.parametrize(("scores", "successes"), [([1, 2], [1]), ([np.nan], [1]), ([1], [2]), ([1], ["no"])])
def test_bad_rows_are_refused(scores, successes):
    with pytest.raises(InputError):
        certify(scores, successes, 0.1)
