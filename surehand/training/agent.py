"""The policy during training: sb3-contrib's MaskablePPO, updated from episodes that the workers played."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import set_random_seed
from torch import Tensor, nn

from surehand.controller.gates.actions import Action
from surehand.controller.gates.network import INPUTS, Network, raw_inputs
from surehand.errors import InputError
from surehand.robot.poses import Array
from surehand.training.experience import Experience

PPO: dict[str, Any] = {
    "learning_rate": 5e-4,
    "ent_coef": 0.03,  # without an entropy bonus, the policy stops exploring within ten updates
    "normalize_advantage": False,  # one wrong outcome would dominate a batch's spread and hide the other signals
    "n_epochs": 10,
    "gamma": 1.0,  # no discount, because the reward already includes the cost of each call
    "target_kl": 0.03,
    "policy_kwargs": {"net_arch": [64, 64]},
}
MINIBATCH = 512  # the largest minibatch, in steps
ADVANTAGE_UNIT = 0.15  # advantages are measured in this unit, which is about the cost of one call
MIN_INPUT_SCALE = 1.0  # log-odds; a floor on an input's scale, so that a nearly constant input cannot blow up
# Settings of the supervised fits.
TEACHING_STEPS, TEACHING_BATCH, TEACHING_RATE, WEIGHT_DECAY = 1500, 256, 5e-3, 0.05


class _Spaces(gym.Env[Any, Any]):
    """A placeholder environment from which MaskablePPO reads the spaces. It is never stepped."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (INPUTS,), np.float32)
    action_space = gym.spaces.Discrete(len(Action))


def check_device(device: str) -> str:
    device = device.strip().lower()
    try:
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(f"Cannot use the device {device!r}: {cause} Use --device cpu, or cuda with a GPU.") from None
    return device


class Agent:
    def __init__(self, seed: int, device: str = "cpu") -> None:
        self._ppo = MaskablePPO("MlpPolicy", _Spaces(), seed=seed, device=device, **PPO)
        self._policy = self._ppo.policy
        self._mean, self._scale = np.zeros(INPUTS, np.float32), np.ones(INPUTS, np.float32)

    @property
    def network(self) -> Network:
        """A NumPy copy of the policy, which runs without torch."""
        linear = [
            m for m in (*self._policy.mlp_extractor.policy_net, self._policy.action_net) if isinstance(m, nn.Linear)
        ]
        return Network(self._mean, self._scale, tuple((_array(each.weight), _array(each.bias)) for each in linear))

    def normalise_for(self, observation: Array, mask: Array) -> None:
        """Set the input normalisation from these states. Call this before any learning, and only once."""
        inputs = raw_inputs(observation, mask)
        self._mean, self._scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), MIN_INPUT_SCALE)

    def teach(self, observation: Array, mask: Array, targets: Array, seed: int) -> float:
        """Fit the policy to a target distribution over actions for each state.

        Return the share of states in which the policy's most likely action is then the target's most likely action.
        """
        set_random_seed(seed)
        inputs, allowed, wanted = map(self._tensor, (self.network.inputs(observation, mask), mask, targets))
        actor = nn.Sequential(self._policy.mlp_extractor.policy_net, self._policy.action_net)
        optimizer = torch.optim.AdamW(actor.parameters(), weight_decay=WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, TEACHING_RATE, total_steps=TEACHING_STEPS)
        for rows in torch.randint(len(inputs), (TEACHING_STEPS, min(TEACHING_BATCH, len(inputs)))):
            optimizer.zero_grad()
            logits = actor(inputs[rows]).masked_fill(allowed[rows] == 0, -1e8)
            nn.functional.cross_entropy(logits, wanted[rows]).backward()
            optimizer.step()
            schedule.step()
        self._policy.optimizer.state.clear()  # Adam's moments belong to the weights before this fit
        return float(np.mean(self.network.probabilities(observation, mask).argmax(axis=1) == targets.argmax(axis=1)))

    def improve(self, experience: Experience, rewards: Array, seed: int) -> dict[str, float]:
        """Make one PPO update from episodes that the current policy played, and return MaskablePPO's statistics."""
        set_random_seed(seed)
        sampled = experience.sampled[experience.episode]
        state, action = experience.state[sampled], experience.action[sampled]
        inputs, mask = self.network.inputs(experience.observation, experience.mask)[state], experience.mask[state]
        with torch.no_grad():
            judged = self._policy.evaluate_actions(
                self._tensor(inputs), self._tensor(action).long(), self._tensor(mask) > 0
            )
        values, log_probs = (_array(tensor).ravel() for tensor in judged[:2])
        returns = rewards[experience.episode[sampled]]
        buffer = MaskableRolloutBuffer(len(state), _Spaces.observation_space, _Spaces.action_space, self._ppo.device)
        columns = {"observations": inputs, "actions": action, "action_masks": mask, "log_probs": log_probs}
        columns |= {"values": values, "returns": returns}
        columns["advantages"] = (returns - baselines(experience, rewards, sampled, values)) / ADVANTAGE_UNIT
        for name, column in columns.items():
            getattr(buffer, name)[:] = column.reshape(getattr(buffer, name).shape)
        buffer.full, self._ppo.rollout_buffer = True, buffer
        # Minibatches are of equal size, so that the last one is not tiny.
        self._ppo.batch_size = math.ceil(len(state) / math.ceil(len(state) / MINIBATCH))
        self._ppo.set_logger(logger := Logger(None, []))
        self._ppo.train()
        return {key: float(value) for key, value in logger.name_to_value.items() if np.isfinite(value)}

    def state(self) -> dict[str, Tensor]:
        """Return everything that `restore` needs, as a flat dictionary of tensors."""
        tensors = {f"policy/{name}": tensor for name, tensor in self._policy.state_dict().items()}
        for index, moments in self._policy.optimizer.state_dict()["state"].items():
            tensors |= {f"adam/{index}/{name}": tensor for name, tensor in moments.items()}
        tensors |= {"mean": torch.tensor(self._mean), "scale": torch.tensor(self._scale)}
        return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self._mean, self._scale = _array(tensors["mean"]), _array(tensors["scale"])
        self._policy.load_state_dict(
            {k.removeprefix("policy/"): v for k, v in tensors.items() if k.startswith("policy/")}
        )
        adam: dict[str, Any] = self._policy.optimizer.state_dict() | {"state": {}}
        for key in (key for key in tensors if key.startswith("adam/")):
            _, index, name = key.split("/")
            adam["state"].setdefault(int(index), {})[name] = tensors[key]
        self._policy.optimizer.load_state_dict(adam)

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._ppo.device)


def baselines(experience: Experience, rewards: Array, steps: Array, critic: Array) -> Array:
    """Return each step's baseline: the mean reward of the other episodes that passed through the same state.

    Those episodes share the scene's hidden truth, so subtracting their mean removes the luck of the scene, which is
    most of the reward's variance. A state that no other episode visited gets the critic's value.
    """
    tables = experience.values(rewards, experience.sampled | experience.greedy)
    sums, counts = (table.sum(axis=1)[experience.state[steps]] for table in tables)
    others = (sums - rewards[experience.episode[steps]]) / np.maximum(counts - 1, 1)
    return np.where(counts > 1, others, critic)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
