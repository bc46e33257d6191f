"""What a policy is shown, and how its actions are read."""

from pathlib import Path

import numpy as np
import pytest
from helpers import ARM, PROFILE

import surehand as sh
from surehand.skills.policy.layout import BadChunk, checked_actions, chunk_of, load_layout, observation_of

DROID = sh.PolicyLayout()
TOOL_STEPS = load_layout(Path(__file__).parents[2] / "examples" / "libero_policy.toml")
STATE = sh.RobotState(PROFILE.home, 0.06, np.zeros(3), 0.0)
PICTURE = np.zeros((240, 320, 3), np.uint8) + np.uint8(200) * (np.arange(320) < 160)[:, None]


def test_the_default_observation_is_droids():
    seen = observation_of(DROID, {DROID.wrist_image: PICTURE}, STATE, ARM, "put the can in the bin")
    wrist, exterior = seen.pop("observation/wrist_image_left"), seen.pop("observation/exterior_image_1_left")
    assert wrist.shape == exterior.shape == (224, 224, 3) and wrist.dtype == np.uint8 and not exterior.any()
    assert np.flatnonzero(wrist[:, 0, 0])[[0, -1]].tolist() == [28, 195]
    assert seen.pop("observation/joint_position") == pytest.approx(PROFILE.home)
    assert seen == {"observation/gripper_position": pytest.approx([0.25]), "prompt": "put the can in the bin"}


def test_another_layout_has_its_own_keys_and_state():
    seen = observation_of(TOOL_STEPS, {TOOL_STEPS.wrist_image: PICTURE}, STATE, ARM, "words")
    assert set(seen) == {"observation/image", "observation/wrist_image", "observation/state", "prompt"}
    assert seen["observation/wrist_image"][100, [0, -1], 0].tolist() == [0, 200]
    assert seen["observation/state"][:3] == pytest.approx(ARM.tool_pose(PROFILE.home)[:3, 3] - (0.6, 0, 0))
    assert seen["observation/state"][3] > 2.5 and seen["observation/state"][6:] == pytest.approx([0.03, -0.03])


def test_joint_steps_add_up_and_are_clipped():
    chunk = chunk_of(DROID, np.array([[0.5, *[0] * 6, 0.4], [7, *[0] * 6, 0.6]]), PROFILE.home, ARM)
    assert (chunk.path - PROFILE.home)[:, 0] == pytest.approx([0, 0.1, 0.3]) and chunk.shut.tolist() == [False, True]


def test_tool_steps_move_the_tool_in_the_base_frame():
    chunk = chunk_of(TOOL_STEPS, np.array([[0.4, 0, 0, 0, 0, 0, -1], [0, 0.2, 0, 0, 0, 0, 1]]), PROFILE.home, ARM)
    moved = ARM.tool_pose(chunk.path[-1]) - ARM.tool_pose(PROFILE.home)
    assert moved[:3, 3] == pytest.approx([0.02, 0.01, 0], abs=1e-3) and chunk.shut.tolist() == [False, True]


@pytest.mark.parametrize(
    "reply",
    [
        None,
        "go",
        {},
        [[1], [1, 2]],
        np.zeros(8),
        np.zeros((0, 8)),
        np.zeros((9, 7)),
        np.full((9, 8), np.inf),
        [[1j] * 8],
    ],
)
def test_a_reply_that_is_no_chunk_is_refused(reply):
    with pytest.raises(BadChunk):
        checked_actions(DROID, reply, 7)


def test_a_layouts_file_may_be_written_loosely_and_its_errors_are_named(tmp_path):
    (file := tmp_path / "layout.toml").write_bytes(
        b'\xef\xbb\xbfActions = "Joint Positions"\r\nSTEPS = 4\r\nversion = "1"'
    )
    assert load_layout(file) == sh.PolicyLayout(actions="joint_positions", steps=4)
    for text, cause in (
        ("", "no keys"),
        ("stepz = 4", "stepz"),
        ("version = 2", "Upgrade"),
        ('gripper = "prompt"', "'prompt'"),
    ):
        file.write_text(text)
        with pytest.raises(sh.InputError, match=cause):
            load_layout(file)
