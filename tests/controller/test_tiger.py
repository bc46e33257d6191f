"""The threshold gate on the Tiger problem, whose optimal values are published."""

import numpy as np
import pytest

import surehand as sh
from surehand.controller.gates.threshold import threshold_policy

HEARD_RIGHT, LISTEN, TREASURE, TIGER = 0.85, -1.0, 10.0, -100.0
MOST = 12  # net observations on one side; the gate opens long before


def belief(lead):
    """That the tiger is on the left, after `lead` more growls from there than from the right."""
    return 1 / (1 + ((1 - HEARD_RIGHT) / HEARD_RIGHT) ** lead)


def left(lead):
    return belief(lead) * HEARD_RIGHT + (1 - belief(lead)) * (1 - HEARD_RIGHT)


def sure(lead, listens=0):
    """The expected chance of opening the right door after so many more listens."""
    if not listens:
        return max(belief(lead), 1 - belief(lead))
    return left(lead) * sure(lead + 1, listens - 1) + (1 - left(lead)) * sure(lead - 1, listens - 1)


def opens(lead, alpha, alpha_final, listens):
    """Asks the gate, as an episode does. Listening is an option of `listens` calls, valued as a whole."""
    seen = dict.fromkeys(sh.OBSERVATION, 0.0)
    seen |= {
        "p_int": sure(lead),
        "p_right": sure(lead),
        "look_gain": sure(lead, listens) - sure(lead),
        "look_cost": 0.1,
    }
    mask = np.zeros(len(sh.Action), bool)
    mask[[sh.Action.GIVE_UP, sh.Action.LOOK]] = True
    mask[sh.Action.COMMIT] = sure(lead) >= alpha_final
    action = threshold_policy(alpha)(np.array(list(seen.values()), np.float32), mask)
    assert action in (sh.Action.COMMIT, sh.Action.LOOK)
    return action == sh.Action.COMMIT


def value(discount, alpha, alpha_final, listens=1):
    """The gate's exact value from the uniform belief."""
    leads = range(-MOST, MOST + 1)
    moves, rewards = np.zeros((len(leads), len(leads))), np.zeros(len(leads))
    for row, lead in enumerate(leads):
        if abs(lead) == MOST or opens(lead, alpha, alpha_final, listens):
            moves[row, MOST], rewards[row] = 1, sure(lead) * TREASURE + (1 - sure(lead)) * TIGER
        else:
            moves[row, row + 1], moves[row, row - 1], rewards[row] = left(lead), 1 - left(lead), LISTEN
    return np.linalg.solve(np.eye(len(leads)) - discount * moves, rewards)[MOST]


@pytest.mark.parametrize("level", [0.86, 0.9, 0.9697])
def test_the_gate_reaches_the_published_optimum(level):
    assert value(0.95, level, level) == pytest.approx(19.3714, abs=1e-4)
    assert value(0.75, level, level) == pytest.approx(1.933439, abs=1e-6)


def test_one_observation_earlier_or_later_scores_as_published():
    assert value(0.95, 0.8, 0.8) == pytest.approx(-73.59, abs=0.01)
    assert value(0.95, 0.98, 0.98) == pytest.approx(16.26, abs=0.01)


def test_alpha_alone_is_optimal_only_if_listening_is_valued_as_a_sequence():
    """After one growl, one more cannot change the door: it gains 0. Hence alpha_final for what is irreversible."""
    assert value(0.95, 0.9, 0.0, listens=2) == pytest.approx(19.3714, abs=1e-4)
    assert value(0.95, 0.9, 0.0, listens=1) == pytest.approx(-73.59, abs=0.01)
