"""The targets of the two supervised stages: the warm start, and the consolidation between two stages of RL."""

import numpy as np

from surehand.controller.gates.actions import GATHERING, OBSERVATION, OPTIONS, Action
from surehand.controller.gates.network import Network
from surehand.robot.poses import Array
from surehand.training.experience import Experience

# The chance left for other actions. Exploring costs episodes, so it goes where a call could be saved.
OF_A_CALL, OTHERWISE = 0.35, 0.015
QUITTING = 4.0  # giving up gets another action's chance, times this and the square of the budget used
NOISE, PRIOR = 0.2, 0.04  # standard deviations of a reward among the plays of one state, and of a weight
SIGNIFICANT = 1.3  # standard errors by which another action must be better
_OWN = [[OBSERVATION.index(f"{action.name.lower()}_{part}") for part in ("gain", "cost")] for action in OPTIONS]


def good_steps(experience: Experience) -> tuple[Array, Array, Array]:
    """The observations, masks and actions of the episodes that succeeded."""
    good = experience.success[experience.episode] > 0
    return (
        experience.observation[experience.state[good]],
        experience.mask[experience.state[good]],
        experience.action[good],
    )


def exploring(observation: Array, mask: Array, actions: Array) -> Array:
    """Distributions with these actions as their modes, and some chance left for the others."""
    chosen = np.eye(len(Action))[actions]
    quitting = 0.01 + QUITTING * observation[:, [OBSERVATION.index("budget_used")]] ** 2
    others = mask * (1 - chosen) * np.where(np.arange(len(Action)) == Action.GIVE_UP, quitting, 1.0)
    share = np.where(np.isin(actions, (*GATHERING, Action.GIVE_UP)), OF_A_CALL, OTHERWISE)[:, None]
    others = share * others / np.maximum(others.sum(axis=1, keepdims=True), 1)
    return others + chosen * (1 - others.sum(axis=1, keepdims=True))


def better_actions(experience: Experience, rewards: Array, network: Network) -> Array:
    """For each state, the network's own action, unless all the forks so far show another to be clearly better.

    Copying each scene's best episode would teach lucky guesses. So the differences between the plays of one state are
    regressed on what the gate can see, by Bayesian linear regression, and only what holds across scenes counts.
    """
    inputs, mask = network.inputs(experience.observation, experience.mask), experience.mask
    sums, counts = experience.values(rewards)
    forks = (counts > 0).sum(axis=1) > 1
    tried, features = counts[forks] > 0, _features(inputs[forks])
    x, y = _centred(features, tried), _centred((sums / np.maximum(counts, 1))[forks, :, None], tried)[:, 0]
    covariance = np.linalg.inv(x.T @ x / NOISE**2 + np.eye(x.shape[1]) / PRIOR**2)
    weights = covariance @ x.T @ y / NOISE**2
    actions = network.probabilities(experience.observation, mask).argmax(axis=1)
    for rows in np.array_split(np.arange(len(mask)), 1 + len(mask) // 500):
        features = _features(inputs[rows])
        change = (features - features[np.arange(len(rows)), actions[rows], None])[mask[rows]]
        margin = np.zeros(mask[rows].shape)
        margin[mask[rows]] = change @ weights - SIGNIFICANT * np.sqrt(((change @ covariance) * change).sum(axis=1))
        actions[rows] = np.where(margin.max(axis=1) > 0, margin.argmax(axis=1), actions[rows])
    return actions


def _features(inputs: Array) -> Array:
    """For each state and action: the inputs in a slot of the action's own, and its option's gain and cost."""
    count, actions = len(inputs), len(Action)
    seen = np.column_stack([inputs, np.full(count, 5.0)])  # the constant gets a wider prior
    slots = np.einsum("ab,sf->sabf", np.eye(actions), seen).reshape(count, actions, actions * seen.shape[1])
    own = np.zeros((count, actions, 2))
    own[:, list(OPTIONS)] = inputs[:, _OWN]
    return np.concatenate([slots, own], axis=2)


def _centred(values: Array, tried: Array) -> Array:
    """The rows of the tried actions, less their state's mean."""
    mean = (values * tried[..., None]).sum(axis=1, keepdims=True) / tried.sum(axis=1)[:, None, None]
    return (values - mean)[tried]
