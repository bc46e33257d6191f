"""The small imitation policy in benchmarks/, its server, and the unchecked way of running a policy."""

import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import surehand as sh
from surehand.cli.main import main
from surehand.robot.arm import arm_for
from surehand.skills.policy.failure import PolicyFailure
from surehand.skills.policy.layout import observation_of
from surehand.skills.policy.openpi import Client, unpack

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from small_policy import demonstrations, unchecked
from small_policy.eye import Gaze
from small_policy.policy import DROID, SmallPolicy
from small_policy.serve import server_for
from small_policy.train import train

OBJECTS = (
    sh.SceneObject(name="red can", kind="can", color=(0.8, 0.09, 0.08), position=(0.45, 0.13)),
    sh.SceneObject(name="red ball", kind="ball", color=(0.8, 0.09, 0.08), position=(0.55, -0.15)),
    sh.SceneObject(name="blue can", kind="can", color=(0.1, 0.25, 0.82), position=(0.42, -0.04)),
)


@pytest.fixture(scope="module")
def policy():
    return SmallPolicy()


def robot_for(name):
    return sh.sim(sh.Scene(instruction=f"put the {name} in the bin", objects=OBJECTS, answer=name))


def first_observation(robot):
    images = {DROID.wrist_image: robot.capture().rgb}
    return observation_of(DROID, images, robot.state(), arm_for(robot.profile), robot.scene.instruction)


@pytest.mark.parametrize("name", ["red can", "red ball", "blue can"])
def test_the_words_decide_what_reaches_the_bin(policy, name):
    robot = robot_for(name)
    assert unchecked.attempt(robot, policy, robot.scene.instruction, 12).holding
    assert unchecked.lift(robot) and unchecked.drop_in_bin(robot)
    unchecked.retreat_home(robot)
    assert robot.truth().contents("bin") == (name,)
    assert robot.state().joints == pytest.approx(robot.profile.home, abs=0.02)


def test_a_policy_that_grasps_air_is_tried_again_until_its_time_is_up():
    done = unchecked.attempt(robot_for("red can"), lambda _: np.tile(np.eye(8)[7], (15, 1)), "", 3)
    assert not done.holding and done.empty_grasps >= 2 and done.seconds >= 3


def test_the_server_gives_the_policys_own_chunk_and_outlives_a_bad_request(policy):
    observation = first_observation(robot_for("red can"))
    with server_for(policy, {"weights": policy.digest}, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = Client(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", 30)
        client.reset()
        with pytest.raises(PolicyFailure, match="lacks observation/wrist_image_left"):
            client.infer({"prompt": "pick"})
        client.reset()
        actions = client.infer(observation)["actions"]
        client.hang_up()
    assert unpack(client.metadata) == {"weights": policy.digest}
    assert actions.shape == (15, 8) and actions == pytest.approx(policy(observation), abs=1e-4)


def test_a_correction_leads_to_its_point_in_a_mirrored_glimpse_too():
    profile = sh.load_profile("panda")
    cameras = torch.tensor(arm_for(profile).camera_pose(profile.home)).float().expand(2, 4, 4)
    gaze = Gaze.at(cameras, torch.tensor([[0.5, 0.1, 0.05]] * 2), torch.tensor([False, True]))
    points = torch.tensor([[0.52, 0.07, 0.08]] * 2)
    plain, mirrored = correction = gaze.correction_to(points)
    assert plain[0] > 0.02 and torch.allclose(mirrored, plain * torch.tensor([-1, 1, 1]))
    assert torch.allclose(gaze.corrected(correction), points, atol=1e-6)


def test_training_reads_an_export_and_writes_weights_that_run(tmp_path):
    data, weights = tmp_path / "picks", tmp_path / "policy.safetensors"
    options = "--seeds 1:3 --picks --width 224 --fps 3 --jpeg --workers 1"
    assert main(["export", "lerobot", *options.split(), "--out", str(data)]) == 0
    for seed, pick in enumerate(demonstrations.read(data), 1):
        robot = sh.sim("clear", seed)
        target, grasp = robot.truth().shapes[robot.scene.answer], arm_for(robot.profile).tool_pose(pick.joints[-1])
        assert pick.prompt == robot.scene.instruction
        assert np.linalg.norm(grasp[:2, 3] - target.center[:2]) < 0.02 and target.bottom < grasp[2, 3] < target.top
    train(data, weights, length=0.0002)
    assert np.isfinite(SmallPolicy(weights)(first_observation(robot))).all()


def test_files_of_another_kind_are_refused(tmp_path):
    (tmp_path / "weights").write_text("no weights")
    with pytest.raises(sh.InputError, match="Cannot read the small policy's weights"):
        SmallPolicy(tmp_path / "weights")
    with pytest.raises(sh.InputError, match="surehand export lerobot"):
        train(tmp_path, tmp_path / "out")
