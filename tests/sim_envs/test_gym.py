from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import surehand as sh
from surehand.controller.gates.threshold import threshold_policy
from surehand.controller.results.thresholds import Thresholds
from surehand.gym_ids import TASK_NAMES
from surehand.sim_envs.tasks import GENERATORS

THRESHOLD = threshold_policy(Thresholds.alpha)


def finish(env, observation):
    steps, over = [], False
    while not over:
        observation, reward, over, _, info = env.step(THRESHOLD(observation, env.action_masks()))
        steps.append((observation.tolist(), reward, info["robot_seconds"]))
    return steps, info


def test_every_task_has_an_id():
    assert tuple(GENERATORS) == TASK_NAMES


def env_of(task):
    return gym.make(f"Surehand/{task.title().replace('-', '')}-v0").unwrapped


def test_check_env():
    check_env(env_of("clear"))


@pytest.mark.parametrize("task", TASK_NAMES)
def test_a_seed_fixes_the_first_step_and_the_observations_lie_in_their_space(task):
    """The part of `check_env` that depends on the task, in two resets where that takes a dozen."""
    env = env_of(task)
    first, second = ((env.reset(seed=123), env.step(sh.Action.LOOK)) for _ in range(2))
    assert data_equivalence(first, second, exact=True)
    assert all(observation in env.observation_space for observation, *_ in first)


def test_the_environment_steps_the_same_episode_as_run():
    env = gym.make("Surehand/Occluded-v0").unwrapped
    steps, info = finish(env, env.reset(seed=0)[0])
    robot = sh.sim("occluded", 0)
    result = sh.Controller(robot).run(robot.scene.instruction)
    assert (info["extra_calls"], info["robot_seconds"]) == (result.extra_calls, result.robot_seconds)
    assert sum(reward for _, reward, _ in steps) == pytest.approx(1 - 0.02 * result.extra_calls)


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_set_state_restores_world_belief_and_chance(engine):
    env = gym.make("Surehand/Occluded-v0", engine=engine).unwrapped
    env.reset(seed=3)
    env.step(sh.Action.LOOK)
    state = env.get_state()
    futures = [(finish(env, env.set_state(state))[0], env.reset()[1]["seed"]) for _ in range(2)]
    assert futures[0] == futures[1]
    assert futures[0][1] < 1_000_000


def test_a_masked_action_costs_a_little_and_three_end_the_episode():
    env = gym.make("Surehand/Clear-v0")
    first, info = env.reset(seed=0)
    assert not info["action_mask"][sh.Action.ASK]
    steps = [env.step(action) for action in (sh.Action.ASK, 99, sh.Action.ASK)]
    assert [(reward, over) for _, reward, over, _, _ in steps] == [(-0.05, False), (-0.05, False), (-0.05, True)]
    assert np.array_equal(steps[0][0], first)


def test_raw_frames_maps_and_rendering():
    env = gym.make("Surehand/Occluded-v0", raw=True, render_mode="rgb_array")
    observation, _ = env.reset(seed=3)
    assert observation in env.observation_space
    assert observation["maps"][0].max() > 0.5
    assert env.render().std() > 10


def test_vector_use():
    envs = gym.make_vec("Surehand/Mixed-v0", 2, vectorization_mode="sync")
    _, info = envs.reset(seed=[1, 2])
    assert info["action_mask"].shape == (2, len(sh.Action))
    assert envs.step(np.full(2, sh.Action.GIVE_UP))[2].all()
    assert not envs.step(np.full(2, sh.Action.GIVE_UP))[2].any()  # the step after the end resets


def test_the_action_space_samples_from_the_boolean_mask():
    envs = gym.make_vec("Surehand/Occluded-v0", 2, vectorization_mode="sync")
    masks = envs.reset(seed=3)[1]["action_mask"]
    assert masks.dtype == bool and not masks.all()
    assert envs.single_action_space == gym.spaces.Discrete(11)
    assert envs.action_space == gym.spaces.MultiDiscrete([11, 11])
    for mask in (masks[0], masks[0].astype(np.int8)):
        assert {envs.single_action_space.sample(mask=mask) for _ in range(300)} == set(np.flatnonzero(mask))
    assert all(masks[[0, 1], envs.action_space.sample(mask=masks)].all() for _ in range(50))


def test_raw_frames_keep_their_size_beside_a_fixed_camera():
    profile = Path(__file__).parents[2] / "examples/panda_fixed_camera.toml"
    env = gym.make("Surehand/Occluded-v0", raw=True, profile=profile)
    assert env.reset(seed=3)[0] in env.observation_space
