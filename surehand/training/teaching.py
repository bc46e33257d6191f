"""The targets of the two supervised stages: the warm start, and the consolidation between two stages of RL."""

import numpy as np

from surehand.controller.gates.actions import GATHERING_ACTIONS, OBSERVATION, PRICED_ACTIONS, Action
from surehand.controller.gates.network import Network
from surehand.robot.poses import Array
from surehand.training.experience import Experience

# The probability left for other actions when the taught action is a call or giving up, and otherwise. Exploration costs
# episodes, so most of it goes to states where a call could be saved.
EXPLORE_CHANCE_AT_CALLS, EXPLORE_CHANCE_ELSEWHERE = 0.35, 0.015
# `GIVE_UP` is explored with this weight times the squared share of the budget used. Other actions weigh 1.
GIVE_UP_WEIGHT = 4.0
REWARD_NOISE = 0.2  # the standard deviation of the reward among the plays of one state
WEIGHT_PRIOR = 0.04  # the prior standard deviation of a regression weight
MIN_STANDARD_ERRORS = 1.3  # another action must be better by this many standard errors
_GAIN_AND_COST_COLUMNS = [
    [OBSERVATION.index(f"{action.name.lower()}_{part}") for part in ("gain", "cost")] for action in PRICED_ACTIONS
]


def good_steps(experience: Experience) -> tuple[Array, Array, Array]:
    """Return the observations, masks and actions of the episodes that succeeded."""
    good = experience.success[experience.episode] > 0
    return (
        experience.observation[experience.state[good]],
        experience.mask[experience.state[good]],
        experience.action[good],
    )


def with_exploration(observation: Array, mask: Array, actions: Array) -> Array:
    """Return target distributions that favour `actions`, and leave some probability for the other allowed actions."""
    chosen = np.eye(len(Action))[actions]
    quitting = 0.01 + GIVE_UP_WEIGHT * observation[:, [OBSERVATION.index("budget_used")]] ** 2
    others = mask * (1 - chosen) * np.where(np.arange(len(Action)) == Action.GIVE_UP, quitting, 1.0)
    share = np.where(
        np.isin(actions, (*GATHERING_ACTIONS, Action.GIVE_UP)), EXPLORE_CHANCE_AT_CALLS, EXPLORE_CHANCE_ELSEWHERE
    )[:, None]
    others = share * others / np.maximum(others.sum(axis=1, keepdims=True), 1)
    return others + chosen * (1 - others.sum(axis=1, keepdims=True))


def better_actions(experience: Experience, rewards: Array, network: Network) -> Array:
    """Return the network's own action for each state, unless the plays show another action to be clearly better.

    Copying each scene's best episode would teach lucky guesses. Instead, a Bayesian linear regression predicts the
    reward differences between the plays of one state from the gate's inputs, so that only patterns that hold across
    scenes count.
    """
    inputs, mask = network.inputs(experience.observation, experience.mask), experience.mask
    sums, counts = experience.values(rewards)
    forks = (counts > 0).sum(axis=1) > 1
    tried, features = counts[forks] > 0, _features(inputs[forks])
    x, y = _centred(features, tried), _centred((sums / np.maximum(counts, 1))[forks, :, None], tried)[:, 0]
    covariance = np.linalg.inv(x.T @ x / REWARD_NOISE**2 + np.eye(x.shape[1]) / WEIGHT_PRIOR**2)
    weights = covariance @ x.T @ y / REWARD_NOISE**2
    actions = network.probabilities(experience.observation, mask).argmax(axis=1)
    for rows in np.array_split(np.arange(len(mask)), 1 + len(mask) // 500):
        features = _features(inputs[rows])
        change = (features - features[np.arange(len(rows)), actions[rows], None])[mask[rows]]
        margin = np.zeros(mask[rows].shape)
        margin[mask[rows]] = change @ weights - MIN_STANDARD_ERRORS * np.sqrt(
            ((change @ covariance) * change).sum(axis=1)
        )
        actions[rows] = np.where(margin.max(axis=1) > 0, margin.argmax(axis=1), actions[rows])
    return actions


def _features(inputs: Array) -> Array:
    """Return features for each state and action: the inputs in that action's own slot, then its gain and cost."""
    count, actions = len(inputs), len(Action)
    seen = np.column_stack([inputs, np.full(count, 5.0)])  # a constant of 5 gives the intercept a wider prior
    slots = np.einsum("ab,sf->sabf", np.eye(actions), seen).reshape(count, actions, actions * seen.shape[1])
    own = np.zeros((count, actions, 2))
    own[:, list(PRICED_ACTIONS)] = inputs[:, _GAIN_AND_COST_COLUMNS]
    return np.concatenate([slots, own], axis=2)


def _centred(values: Array, tried: Array) -> Array:
    """Return the rows of the tried actions, minus the mean over the tried actions of the same state."""
    mean = (values * tried[..., None]).sum(axis=1, keepdims=True) / tried.sum(axis=1)[:, None, None]
    return (values - mean)[tried]
