"""Collects PPO's samples in the "vine" way (Schulman et al. 2015), which removes the luck of the scene.

Each scene is first played with the policy's likeliest actions, as the finished gate would. That is the trunk. A branch
replays the trunk up to one decision, takes another action there, and samples the policy from then on. It earns what
its reward exceeds the trunk's by. Samples that would only repeat the trunk earn 0, and are never played.
"""

from dataclasses import dataclass, fields

import numpy as np
from safetensors.numpy import load, save

from surehand.robot.poses import Array
from surehand.team.gates import threshold_policy
from surehand.team.gates.residual import ResidualPolicy, inputs_and_prior
from surehand.training.team.plays import Conditions, Play

BRANCHES = 3.0  # for each scene, on average, if it has that many other actions
MIN_DOUBT = 0.05  # a scene gets fewer branches if the probabilities of all its other actions add up to less
# Differences of reward above this (3 s by default) count by their logarithm. Otherwise one grasp that slips by chance
# would drown the savings of fifty episodes. This understates failures, so the selection uses the reward itself.
LINEAR_RANGE = 0.02
LATENESS_SCALE = 15.0  # seconds; the unit in which the critic is told the trunk's time left


@dataclass(frozen=True, eq=False)
class Samples:
    """One row for each decision of each branch, from the decision at which the branch leaves its trunk."""

    inputs: Array
    prior: Array
    """The actor's inputs, and the logits to which its outputs are added."""
    state: Array
    """The critic's inputs: the environment's state, and the time that the trunk had left."""
    action: Array
    probability: Array
    """That of the action, under the policy that played the branch."""
    reward: Array
    """Zero, except in a branch's last row."""
    first: Array
    """Whether the row begins a branch."""

    @property
    def branch(self) -> Array:
        """The number of each row's branch."""
        return np.cumsum(self.first) - 1

    @property
    def reach(self) -> Array:
        """How likely the policy was to come to each row. Off the trunk, that takes the branch's first action."""
        return np.where(self.first, 1, self.probability[self.first][self.branch])

    @staticmethod
    def joined(parts: "list[Samples]") -> "Samples":
        return Samples(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Samples)))

    def to_bytes(self) -> bytes:
        return save(dict(vars(self)))

    @staticmethod
    def from_bytes(content: bytes) -> "Samples":
        return Samples(**load(content))


def roll_out(job: tuple[str, int, tuple[Conditions, bytes]]) -> tuple[dict[str, float], list[Samples]]:
    """Play one scene. Return the outcome of its trunk, and the samples of each branch."""
    task, seed, (conditions, weights) = job
    policy, rng = ResidualPolicy.from_bytes(threshold_policy, weights), np.random.default_rng(seed)

    def sample(observation: Array, mask: Array) -> int:
        return int(rng.choice(len(mask), p=policy.probabilities(observation, mask)))

    trunk, branches = conditions.play(task, seed, policy), []
    for (at, action), chance in _branch_chances(trunk, policy).items():
        if rng.random() < chance:
            branch = conditions.play(task, seed, sample, [*trunk.actions[:at], action])
            branches.append(_samples(trunk, branch, at, policy))
    return trunk.outcome, branches


def _branch_chances(trunk: Play, policy: ResidualPolicy) -> dict[tuple[int, int], float]:
    """Return the probability with which to try each other action at each decision. It follows the policy's own."""
    others = {
        (at, action): float(probability)
        for at, step in enumerate(trunk.steps)
        for action, probability in enumerate(policy.probabilities(step.observation, step.mask))
        if probability > 0 and action != step.action
    }
    total = max(sum(others.values()), MIN_DOUBT)
    return {key: min(BRANCHES * probability / total, 1.0) for key, probability in others.items()}


def _samples(trunk: Play, branch: Play, at: int, policy: ResidualPolicy) -> Samples:
    steps, gain = branch.steps[at:], (branch.outcome["reward"] - trunk.outcome["reward"]) / LINEAR_RANGE
    inputs, prior = zip(*(inputs_and_prior(policy.rule, s.observation, s.mask) for s in steps), strict=True)
    left = [np.tanh((trunk.outcome["robot_seconds"] - step.seconds) / LATENESS_SCALE) for step in steps]
    probabilities = np.array([policy.probabilities(step.observation, step.mask)[step.action] for step in steps])
    row = np.arange(len(steps))
    return Samples(
        np.array(inputs),
        np.array(prior),
        np.column_stack([[step.state for step in steps], left]).astype(np.float32),
        np.array([step.action for step in steps]),
        probabilities.astype(np.float32),
        (np.sign(gain) * np.log1p(abs(gain)) * (row == row[-1])).astype(np.float32),
        row == 0,
    )
