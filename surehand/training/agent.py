"""The gate while it learns: sb3-contrib's MaskablePPO, fed with the episodes that workers played."""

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
    "ent_coef": 0.03,  # without it, the policy stops exploring within ten updates
    "normalize_advantage": False,  # by a batch's own spread, one wrong outcome would drown all else in it
    "n_epochs": 10,
    "gamma": 1.0,  # the reward alone says what a call costs
    "target_kl": 0.03,
    "policy_kwargs": {"net_arch": [64, 64]},
}
MINIBATCH, ADVANTAGE = 512, 0.15  # the most steps in one; and the unit of advantages, about the price of a call
LEAST_SCALE = 1.0  # of an input, in log-odds: one that hardly varied in the traces must not explode later
TEACHING_STEPS, TEACHING_BATCH, TEACHING_RATE, DECAY = 1500, 256, 5e-3, 0.05


class _Spaces(gym.Env[Any, Any]):
    """MaskablePPO reads its spaces from an environment. It never steps this one."""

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
        """A copy that needs no torch."""
        linear = [
            m for m in (*self._policy.mlp_extractor.policy_net, self._policy.action_net) if isinstance(m, nn.Linear)
        ]
        return Network(self._mean, self._scale, tuple((_array(each.weight), _array(each.bias)) for each in linear))

    def normalise_for(self, observation: Array, mask: Array) -> None:
        """Fix the normaliser. It must not move once the policy has learnt on it."""
        inputs = raw_inputs(observation, mask)
        self._mean, self._scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), LEAST_SCALE)

    def teach(self, observation: Array, mask: Array, targets: Array, seed: int) -> float:
        """Fit the policy to a distribution over actions for each state. Returns how often their modes then agree."""
        set_random_seed(seed)
        inputs, allowed, wanted = map(self._tensor, (self.network.inputs(observation, mask), mask, targets))
        actor = nn.Sequential(self._policy.mlp_extractor.policy_net, self._policy.action_net)
        optimizer = torch.optim.AdamW(actor.parameters(), weight_decay=DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, TEACHING_RATE, total_steps=TEACHING_STEPS)
        for rows in torch.randint(len(inputs), (TEACHING_STEPS, min(TEACHING_BATCH, len(inputs)))):
            optimizer.zero_grad()
            logits = actor(inputs[rows]).masked_fill(allowed[rows] == 0, -1e8)
            nn.functional.cross_entropy(logits, wanted[rows]).backward()
            optimizer.step()
            schedule.step()
        self._policy.optimizer.state.clear()  # its momentum belongs to other weights
        return float(np.mean(self.network.probabilities(observation, mask).argmax(axis=1) == targets.argmax(axis=1)))

    def improve(self, experience: Experience, rewards: Array, seed: int) -> dict[str, float]:
        """One PPO update from episodes that the present policy played. Returns the library's own statistics."""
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
        columns["advantages"] = (returns - baselines(experience, rewards, sampled, values)) / ADVANTAGE
        for name, column in columns.items():
            getattr(buffer, name)[:] = column.reshape(getattr(buffer, name).shape)
        buffer.full, self._ppo.rollout_buffer = True, buffer
        self._ppo.batch_size = math.ceil(len(state) / math.ceil(len(state) / MINIBATCH))  # even, with no tiny last one
        self._ppo.set_logger(logger := Logger(None, []))
        self._ppo.train()
        return {key: float(value) for key, value in logger.name_to_value.items() if np.isfinite(value)}

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, as flat tensors."""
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
    """For each of the steps, the mean reward of the other episodes that were in its state; else the critic's value.

    They faced the same hidden truth, so the luck of the scene, which is most of a reward's variance, cancels.
    """
    tables = experience.values(rewards, experience.sampled | experience.greedy)
    sums, counts = (table.sum(axis=1)[experience.state[steps]] for table in tables)
    others = (sums - rewards[experience.episode[steps]]) / np.maximum(counts - 1, 1)
    return np.where(counts > 1, others, critic)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
