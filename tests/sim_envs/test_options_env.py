"""The environments with concrete options, and users' gates that choose among the same options."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import surehand as sh
from surehand.evaluation.suite import Suite
from surehand.gym_ids import TASK_NAMES


def finish(env, observation, policy=lambda observation, mask: 0):
    rewards, over = [], False
    while not over:
        observation, reward, over, _, info = env.step(policy(observation, env.action_masks()))
        assert observation in env.observation_space and info["action_mask"][0]
        rewards.append(reward)
    return rewards, info


def last_of_its_kind(observation, mask):
    """Take the last option that is of the same kind as the usual one: another view, grasp or force."""
    kinds = observation["options"][:, : sh.OPTION_FEATURES.index("is_usual")]
    return np.flatnonzero(mask & (kinds == kinds[0]).all(axis=1))[-1]


last_of_its_kind.chooses_options = True


def test_every_task_has_an_id():
    tasks = [spec.kwargs["task"] for name, spec in gym.registry.items() if name.endswith("Options-v0")]
    assert tuple(tasks) == TASK_NAMES


def test_check_env():
    """The raw observation holds the plain one, whose space `finish` checks."""
    check_env(gym.make("Surehand/ClearOptions-v0", raw=True).unwrapped, skip_render_check=True)


def test_row_zero_is_threshold_and_the_reward_is_in_robot_seconds():
    env = gym.make("Surehand/AmbiguousOptions-v0", operator_cost=30, success_seconds=100).unwrapped
    rewards, info = finish(env, env.reset(seed=1900000)[0])
    robot = sh.sim("ambiguous", 1900000)
    result = sh.Controller(robot, "threshold", operator_cost=30).run(robot.scene.instruction)
    assert (info["robot_seconds"], result.questions) == (result.robot_seconds, 1)
    assert sum(rewards) == pytest.approx(100 - 30 - result.robot_seconds)


def test_a_policy_plays_the_same_episode_in_the_environment_after_a_restore_and_as_a_gate():
    env = gym.make("Surehand/ClearOptions-v0").unwrapped
    first, _ = env.reset(seed=1900001)
    state = env.get_state()
    rewards, info = finish(env, first, last_of_its_kind)
    assert finish(env, env.set_state(state), last_of_its_kind)[0] == rewards
    gates = ["threshold", f"{__name__}:last_of_its_kind"]
    usual, own = Suite.checked(["clear"], gates, range(1900001, 1900002), "mujoco", {}).run(1)
    assert usual["robot_seconds"] != own["robot_seconds"] == pytest.approx(info["robot_seconds"], abs=1e-3)


def test_three_masked_actions_end_the_episode():
    env = gym.make("Surehand/ClearOptions-v0")
    first, info = env.reset(seed=0)
    assert not first["options"][~info["action_mask"]].any()
    steps = [env.step(action) for action in (info["action_mask"].sum(), -1, 99)]
    assert [(over, info["refused"]) for _, _, over, _, info in steps] == [(False, True), (False, True), (True, True)]
    assert steps[1][1] == pytest.approx(-7.5)


def test_a_bad_worth_of_success_is_refused():
    with pytest.raises(sh.InputError, match="success_seconds"):
        gym.make("Surehand/ClearOptions-v0", success_seconds=0)


def test_maskable_ppo_learns_without_a_masked_action():
    sb3_contrib = pytest.importorskip("sb3_contrib")
    env, refused = gym.make("Surehand/ClearOptions-v0"), []
    model = sb3_contrib.MaskablePPO("MultiInputPolicy", env, n_steps=4, batch_size=4, n_epochs=1, seed=0, device="cpu")
    model.learn(4, lambda local, _: refused.append(local["infos"][0]["refused"]) or True)
    assert refused == [False] * 4


def test_assess_returns_the_grasp_that_the_gate_chose():
    robot = sh.sim("clear", 1900001)
    frame, words = robot.capture(), robot.scene.instruction
    usual, own = (sh.Controller(robot, gate).assess(frame, words) for gate in ("threshold", last_of_its_kind))
    assert usual.decision == own.decision == "commit"
    assert not np.allclose(usual.plan.T_base_grasp, own.plan.T_base_grasp)
