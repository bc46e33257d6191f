"""Multi-agent PPO (Yu et al. 2022): one actor that all arms share, and a critic that sees every arm's observation.

Episodes cost far more than gradients, so every update uses all samples so far. The clipping keeps the new policy near
the present one, and each sample has an importance weight for the older policy that played it. The weights are truncated
at 1. Otherwise a lucky action would gain weight as it grew likelier, and later evidence could not undo it.
"""

import numpy as np
import torch
from safetensors.numpy import load
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from surehand.robot.poses import Array
from surehand.team.gates import threshold_policy
from surehand.team.gates.actions import TeamAction
from surehand.team.gates.residual import INPUTS, ResidualPolicy
from surehand.training.team.rollouts import Samples

WIDTH = 32  # of the actor's and the critic's hidden layer
CLIP = 0.2  # a round changes an action's probability by about this share at most
GAE_LAMBDA = 0.95  # rewards are not discounted, since they already count the time
SCENES_PER_ROUND = 2  # an update has one round of clipped steps for this many new scenes
STEPS, LEARNING_RATE = 10, 3e-3  # of a round, each on all samples
CRITIC_STEPS, CRITIC_RATE, CRITIC_DECAY = 150, 3e-3, 1e-3
# The weight of the KL divergence from the untrained policy, in units of `LINEAR_RANGE` of reward. With exact
# advantages, an action overrules `threshold` once it gains `OTHER_LOGIT` times this, which is about 0.2 s.
PRIOR_WEIGHT = 0.02
# The weight of the actor's squared distance from its first weights. It does not grow with the samples, so a pattern
# needs several branches to outweigh it, and one lucky branch is not learnt by heart.
WEIGHT_PENALTY = 1.0
EXCLUDED_LOGIT = -1e4  # stands for -inf, whose gradients would be NaN


def untrained(seed: int) -> bytes:
    """Return weights with which the policy's likeliest action is always that of `threshold`."""
    return _to_bytes(_network(INPUTS, len(TeamAction), seed))


def update(weights: bytes, samples: Samples, new_scenes: int, seed: int, device: str = "cpu") -> bytes:
    """Return the actor's weights after one update. The same arguments give the same weights."""
    actor = _network(INPUTS, len(TeamAction), seed)
    origin = parameters_to_vector(actor.parameters()).detach().to(device)
    actor.load_state_dict({name: torch.tensor(each) for name, each in load(weights).items()})
    optimiser = torch.optim.Adam(actor.to(device).parameters(), LEARNING_RATE)
    inputs, prior, action, played_at, reach, first, advantage = (
        torch.tensor(each, device=device)
        for each in (
            samples.inputs,
            np.maximum(samples.prior, EXCLUDED_LOGIT),
            samples.action[:, None],
            samples.probability,
            samples.reach,
            samples.first,
            advantages(samples, _values(samples, seed, device)),
        )
    )
    at_first = prior.log_softmax(dim=1)
    for _ in range(-(-new_scenes // SCENES_PER_ROUND)):
        with torch.no_grad():
            before = (prior + actor(inputs)).log_softmax(dim=1).gather(1, action)[:, 0]
            weight = reach * (before.exp() / played_at).clamp(max=1)
        for _ in range(STEPS):
            logs = (prior + actor(inputs)).log_softmax(dim=1)
            ratio = (logs.gather(1, action)[:, 0] - before).exp()
            surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            divergence = (logs.exp() * (logs - at_first)).sum(dim=1)
            distance = (parameters_to_vector(actor.parameters()) - origin).square().sum()
            penalty = PRIOR_WEIGHT * divergence[first].sum() + WEIGHT_PENALTY * distance
            _descend(optimiser, penalty - (weight * surrogate).sum())
    return _to_bytes(actor)


def advantages(samples: Samples, values: Array) -> Array:
    """Return generalised advantage estimates (Schulman et al. 2016), given the critic's value of each row."""
    values = np.where(samples.first, 0.0, values)  # on the trunk the value is known: the trunk gains nothing on itself
    estimates, later, next_value = np.zeros(len(values), np.float32), 0.0, 0.0
    for row in reversed(range(len(values))):
        estimates[row] = samples.reward[row] + next_value - values[row] + GAE_LAMBDA * later
        later, next_value = (0.0, 0.0) if samples.first[row] else (estimates[row], values[row])
    return estimates


def _values(samples: Samples, seed: int, device: str) -> Array:
    """Fit a new critic to what each branch gained in the end, and return its value of each row."""
    state, returns, off_trunk = (
        torch.tensor(each, dtype=torch.float32, device=device)
        for each in (samples.state, np.bincount(samples.branch, samples.reward)[samples.branch], ~samples.first)
    )
    critic = _network(state.shape[1], 1, seed).to(device)
    optimiser = torch.optim.Adam(critic.parameters(), CRITIC_RATE, weight_decay=CRITIC_DECAY)
    for _ in range(CRITIC_STEPS):
        _descend(optimiser, (off_trunk * (critic(state)[:, 0] - returns) ** 2).mean())
    return critic(state)[:, 0].detach().cpu().numpy()


def _network(inputs: int, outputs: int, seed: int) -> nn.Sequential:
    """Return a network whose outputs are all zero."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hidden, output = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, outputs)
    nn.init.zeros_(output.weight)
    nn.init.zeros_(output.bias)
    return nn.Sequential(hidden, nn.Tanh(), output)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def _to_bytes(actor: nn.Module) -> bytes:
    weights = {name: each.cpu().numpy() for name, each in actor.state_dict().items()}
    return ResidualPolicy(threshold_policy, weights).to_bytes()
