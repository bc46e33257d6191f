"""Frames with more pixels than the belief keeps."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ARM, PLAIN, PROFILE

import surehand as sh
from surehand.perception.view import observe

CAMERA = PROFILE.camera.model_copy(update={"width": 641, "height": 481, "focal_px": 460.0})
FINE = PROFILE.model_copy(update={"camera": CAMERA})


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr("surehand.perception.geometry.resolution.MAX_KEPT_PIXELS", 100_000)


def test_a_view_keeps_a_subsampled_frame_and_the_episode_succeeds():
    robot = sh.sim(PLAIN, profile=FINE)
    result = sh.Controller(robot).run(PLAIN.instruction)
    assert sh.score(robot, result).success
    assessment = result.calls[0].assessment
    assert assessment.view.frame.depth.shape == assessment.view.labels.shape == (241, 321)
    assert {image.shape for image in assessment.images().values()} == {(481, 641)}


def test_a_users_segmenter_still_gets_the_whole_frame():
    frame, shown = sh.sim(PLAIN, profile=FINE).photograph(ARM.camera_pose(PROFILE.home))
    view = observe(frame, ARM, lambda given: np.where(given.depth > 0, shown + 1, 0))
    assert set(view.clouds) == set(np.unique(shown + 1)) - {0}
    np.testing.assert_allclose(view.clouds[1].points.mean(axis=0)[:2], PLAIN.objects[0].position, atol=0.03)


def test_raw_observations_keep_the_cameras_size():
    env = gym.make("Surehand/Clear-v0", profile=FINE, raw=True)
    observation, _ = env.reset(seed=0)
    assert observation["depth"].shape == (481, 641) and observation in env.observation_space
