"""A trained team gate's policy, in NumPy alone: a rule's choice, and a network that may overrule it."""

from dataclasses import dataclass, field

import numpy as np
from safetensors.numpy import load, save

from surehand.controller.gates.base import Policy
from surehand.robot.poses import Array
from surehand.team.gates.actions import TEAM_OBSERVATION, TeamAction, named

INPUTS = len(TEAM_OBSERVATION) + 2 * len(TeamAction)
# Before any training, these are the logits of an action that the rule would not take. The rule's own is 0.
OTHER_LOGIT = -3.0
GIVE_UP_LOGIT = -7.0  # giving up nearly always loses the order, so few episodes are spent on trying it
LAYERS = ("0.weight", "0.bias", "2.weight", "2.bias")  # as torch names a linear layer, a tanh and a linear layer


@dataclass(frozen=True, eq=False)
class ResidualPolicy:
    """A policy `(observation, mask) -> int` that returns the action with the highest logit."""

    rule: Policy
    weights: dict[str, Array] = field(repr=False)

    def __call__(self, observation: Array, mask: Array) -> int:
        return int(self.probabilities(observation, mask).argmax())

    def probabilities(self, observation: Array, mask: Array) -> Array:
        inputs, prior = inputs_and_prior(self.rule, observation, mask)
        hidden, hidden_bias, output, output_bias = (self.weights[name].astype(np.float64) for name in LAYERS)
        logits = prior + output @ np.tanh(hidden @ inputs + hidden_bias) + output_bias
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()

    def to_bytes(self) -> bytes:
        return save({name: np.ascontiguousarray(self.weights[name], np.float32) for name in LAYERS})

    @staticmethod
    def from_bytes(rule: Policy, content: bytes) -> "ResidualPolicy":
        """Raise `ValueError`, `KeyError` or `SafetensorError` unless the weights fit these inputs and actions."""
        weights, actions = load(content), len(TeamAction)
        width = weights["0.bias"].size
        if [weights[name].shape for name in LAYERS] != [(width, INPUTS), (width,), (actions, width), (actions,)]:
            raise ValueError(f"its layers do not lead from {INPUTS} inputs to {actions} actions")
        if not all(np.isfinite(weights[name]).all() for name in LAYERS):
            raise ValueError("some of its numbers are not finite")
        return ResidualPolicy(rule, weights)


def inputs_and_prior(rule: Policy, observation: Array, mask: Array) -> tuple[Array, Array]:
    """Return the network's inputs, and the logits to which its outputs are added. An excluded action's is -inf."""
    usual = rule(observation, mask)
    prior = np.full(len(TeamAction), OTHER_LOGIT, np.float32)
    prior[TeamAction.GIVE_UP] = GIVE_UP_LOGIT
    prior[~alternatives(observation, mask, usual)] = -np.inf
    prior[usual] = 0.0
    return np.concatenate([observation, mask, np.arange(len(TeamAction)) == usual], dtype=np.float32), prior


def alternatives(observation: Array, mask: Array, usual: int) -> Array:
    """Return the mask of the allowed actions that take another step than `usual`, with each step only once.

    An internal call has no alternative, since it takes almost no time and the same choices are open after it.
    """
    seen, others = named(observation), np.array(mask, bool)
    if usual == TeamAction.OWN and seen["own_thinks"]:
        return np.zeros_like(others)
    if mask[TeamAction.OWN] and not seen["own_thinks"]:
        twin = TeamAction.COMMIT if seen["own_commits"] else TeamAction.GATHER
        others[TeamAction.OWN if usual == twin else twin] = False
    others[usual] = False
    return others
