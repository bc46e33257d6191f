"""Each tool alone, with no gate and no loop."""

import numpy as np
import pytest
from helpers import ARM, HIDDEN, PLAIN, PROFILE, WALL, position, scene, started, thing, track_at, use

from surehand.robot import poses
from surehand.skills.motion.planner import Leg

SIDE = {"eye": [0.6, 0.25, 0.32], "target": [0.53, 0.0, 0.03]}


def test_look_moves_the_camera_and_finds_what_was_hidden():
    robot, episode = started(HIDDEN)
    result = use(episode, "Look", **SIDE)
    assert (result.status, result.facts["new_objects"]) == ("seen", 1)
    assert np.allclose(ARM.camera_pose(robot.state().joints)[:3, 3], SIDE["eye"], atol=0.003)


@pytest.mark.parametrize("eye", [(0.53, 0.0, 0.13), (2.0, 0.0, 0.3), (0.5, 0.3, -0.1)], ids=["unseen", "far", "low"])
def test_look_refuses_a_pose_that_is_not_known_to_be_safe(eye):
    robot, episode = started(HIDDEN)
    assert use(episode, "Look", eye=eye, target=(0.55, 0.0, 0.0)).status == "refused"
    assert np.allclose(robot.state().joints, PROFILE.home, atol=1e-3)


def test_move_to_arrives():
    robot, episode = started(PLAIN)
    assert use(episode, "MoveTo", position=(0.4, 0.0, 0.2)).status == "reached"
    assert np.allclose(ARM.tool_pose(robot.state().joints)[:3, 3], (0.4, 0, 0.2), atol=0.002)


LOW_WALL = thing("wall", "blue box", (0.545, 0.0), size=(0.03, 0.2, 0.1), fixed=True)
IN_ITS_SHADOW = (0.615, 0.0, 0.018)


def test_move_to_enters_unseen_space_only_as_a_probe_and_then_knows_it():
    episode = started(scene(LOW_WALL))[1]
    unknown = episode.situation.space.unknown.sum()
    assert use(episode, "MoveTo", position=IN_ITS_SHADOW).status == "refused"
    assert use(episode, "MoveTo", position=IN_ITS_SHADOW, probe=0.2).status == "reached"
    assert episode.situation.space.unknown.sum() < unknown - 5


def test_a_probe_feels_a_hidden_object():
    episode = started(scene(LOW_WALL, thing("low", "red box", (0.592, 0.0), size=(0.06, 0.14, 0.018), fixed=True)))[1]
    solid = (episode.situation.space.owner != 0).sum()
    result = use(episode, "MoveTo", position=IN_ITS_SHADOW, probe=0.2)
    assert result.status == "contact"
    assert result.facts["position"][2] == pytest.approx(0.027, abs=0.005)
    assert (episode.situation.space.owner != 0).sum() > solid


@pytest.mark.parametrize("kind", ["box", "can", "ball", "bottle", "mug"])
def test_pick_up_and_place_each_kind(kind):
    robot, episode = started(scene(thing("target", f"red {kind}", (0.55, 0.1), yaw=0.4), words=f"red {kind}"))
    assert use(episode, "PickUp", object=track_at(episode, (0.55, 0.1)).id).status == "held"
    assert position(robot, "target")[2] > 0.05
    assert use(episode, "Place", where="bin").status == "delivered"
    assert robot.truth().judge("done", []).delivered == ("target",)


def test_place_puts_an_object_back_and_it_can_be_picked_again():
    robot, episode = started(PLAIN)
    can = track_at(episode, (0.5, 0.1)).id
    assert use(episode, "PickUp", object=can).facts["width"] == pytest.approx(0.05, abs=0.003)
    assert use(episode, "Place", where="back").status == "placed"
    assert np.allclose(position(robot, "target"), (0.5, 0.1, 0), atol=0.006)
    assert use(episode, "PickUp", object=can).status == "held"


def test_tools_refuse_what_the_gripper_cannot_do():
    episode = started(PLAIN)[1]
    assert "holds nothing" in use(episode, "Place").message
    assert "Valid ids: 1, 2" in use(episode, "PickUp", object=9).message
    use(episode, "PickUp", object=1)
    assert "already holds" in use(episode, "PickUp", object=2).message
    assert use(episode, "Look", **SIDE).status == "refused"


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("Fly", {}, "Valid tools: Look, MoveTo, PickUp, Place"),
        ("Look", {"eyes": (0, 0, 0)}, "Valid Look arguments: eye, target"),
        ("Look", {"eye": (0, 0, 1)}, "target: Field required"),
        ("MoveTo", {"position": (0.5, 0, float("nan"))}, "position.2"),
        ("MoveTo", {"position": (500, 0, 200)}, "position.0"),
        ("Place", {"where": "floor"}, "'bin'"),
    ],
)
def test_a_bad_call_is_an_error_result_that_lists_what_is_valid(tool, arguments, message):
    result = use(started(PLAIN)[1], tool, **arguments)
    assert result.status == "error"
    assert message in result.message


def down_at(x, y, z):
    return ARM.solve(poses.pose((x, y, z), (1, 0, 0, 0)), PROFILE.home)


def test_a_transit_goes_round_what_a_straight_move_would_hit():
    planner = started(scene(thing("post", "blue box", (0.5, 0.0), size=(0.05, 0.04, 0.2))))[1].situation.planner
    left, right = down_at(0.47, 0.22, 0.12), down_at(0.47, -0.22, 0.12)
    assert not planner.is_clear(Leg(np.array([left, right])))
    assert len(planner.transit(left, right).waypoints) > 2


def test_the_camera_and_the_payload_count_in_collision_checks():
    planner = started(scene(WALL))[1].situation.planner
    over_wall = down_at(0.46, 0.0, 0.25)[None]
    assert planner.gaps(over_wall)[0] > 0
    assert planner.using(payload=np.array([[0.0, 0.0, 0.06, 0.01]])).gaps(over_wall)[0] < 0
    # The housing stands out on the hand's +x side only, so turning the hand round frees it.
    facing, turned = (ARM.hand_skin * (sign, sign, 1, 1) for sign in (1, -1))
    T = poses.pose((0.385, 0.0, 0.08), (1, 0, 0, 0))[None]
    assert planner.clearance.of(facing, T)[0] < 0 < planner.clearance.of(turned, T)[0]
