"""The PettingZoo environment of a team."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import surehand as sh
from surehand.sim_envs.tasks import CALIBRATION_SEEDS
from surehand.team.gates import threshold_policy

SEED = 1_900_000


def two_arms(rng):
    """One scene for every seed, which is quick since it is drawn only once."""
    return sh.sim_team("team-clear", SEED).layout


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_passes_pettingzoos_own_tests():
    parallel_api_test(env := sh.team_env(two_arms), num_cycles=3)
    env.close()
    parallel_seed_test(lambda: sh.team_env(two_arms), num_cycles=2)


def test_an_episode_is_the_run_of_a_gate_that_chooses_alike():
    env, deciders, total = sh.team_env("team-reach"), set(), 0.0
    observations, infos = env.reset(seed=SEED)
    while env.agents:
        (arm,) = (each for each in env.agents if infos[each]["decides"])
        deciders.add(arm)
        assert env.state_space.contains(env.state())
        assert all(env.observation_space(each).contains(observations[each]) for each in env.agents)
        assert all(observations[each]["action_mask"].nonzero()[0].tolist() == [0] for each in {*env.agents} - {arm})
        observations, rewards, _, _, infos = env.step({arm: threshold_policy(*observations[arm].values())})
        (shared,) = set(rewards.values())
        total += shared
    robots = sh.sim_team("team-reach", SEED)
    result, last = sh.Team(robots).run(robots.scene.instruction), infos["arm 1"]
    assert len(deciders) == 2 and last["is_success"] and result.messages
    assert (last["robot_seconds"], last["bytes"]) == (result.robot_seconds, result.bytes)
    assert total == pytest.approx(1 - (result.robot_seconds + 0.1 * result.messages) / 150)


def test_masked_actions_do_nothing_until_the_third_gives_up():
    env = sh.team_env(two_arms)
    env.reset(seed=SEED)
    before, _ = env.reset()
    with pytest.raises(sh.InputError, match="needs one for 'arm 1'"):
        env.step({})
    for action in (sh.TeamAction.WEIGH, 99):
        after, rewards, ended, _, infos = env.step({"arm 1": action})
        assert np.array_equal(after["arm 1"]["observation"], before["arm 1"]["observation"])
        assert infos["arm 1"]["refused"] and rewards["arm 2"] <= -0.05 and not ended["arm 1"]
    *_, ended, _, infos = env.step({"arm 1": None})
    assert all(ended.values()) and infos["arm 1"]["outcome"] == "gave_up" and infos["arm 1"]["seed"] < CALIBRATION_SEEDS
    assert sum(info["present"] for info in infos.values()) == len(two_arms(None).profiles)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sh.team_env("occluded"), "for one arm"),
        (lambda: sh.team_env([]), "at least one"),
        (lambda: sh.team_env(success_seconds=0), "above 0"),
        (lambda: sh.team_env().step({}), "reset"),
        (lambda: sh.team_env().reset(seed=-1), "whole number"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(sh.InputError, match=words):
        make()
