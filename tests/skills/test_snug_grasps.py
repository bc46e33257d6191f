"""Grasps in corners, under shelves and in piles."""

import numpy as np
import pytest
from helpers import PROFILE, played, position, scene, started, thing, tools, track_at, use

import surehand as sh
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.piles import centre_of, leans_over
from surehand.sim_envs.meshes.mesh import spread_directions
from surehand.sim_envs.tasks.tote import TOTE

IN_TOTE = {"places": {"tote": TOTE}}


def upper_half_of_ball(centre, radius=0.025):
    directions = spread_directions(1500)
    return Cloud(np.add(centre, radius * directions[directions[:, 2] > 0]))


def test_the_centre_of_a_raised_ball_is_found_from_its_upper_half():
    assert centre_of(upper_half_of_ball((0.5, 0.0, 0.08))) == pytest.approx((0.5, 0.0, 0.08), abs=0.007)


def test_only_the_upper_of_two_overlapping_objects_leans_over_the_other():
    low, high, apart = (upper_half_of_ball(at) for at in ((0.5, 0, 0.025), (0.53, 0, 0.065), (0.56, 0, 0.065)))
    assert [leans_over(*pair) for pair in ((high, low), (low, high), (apart, low))] == [True, False, False]


@pytest.mark.parametrize("corner", [(1, -1), (-1, 1)])
def test_a_low_box_in_a_corner_is_taken_with_a_tilted_hand_and_lifted_clear_of_the_walls(corner):
    xy = TOTE.center[:2] + corner * (TOTE.size[:2] / 2 - 0.048)
    robot, episode = started(scene(thing("target", "red box", tuple(xy), size=(0.045, 0.045, 0.06)), **IN_TOTE))
    use(episode, "Look", eye=(0.49, -0.09, 0.42), target=(0.5, -0.09, 0.0))
    track = track_at(episode, xy)
    assert -episode.situation.pick(track).candidate.grasp.T_base_tool[2, 2] < np.cos(np.radians(10))
    assert use(episode, "PickUp", object=track.id).status == "held"
    lifted = position(robot, "target")
    assert lifted[2] > 0.03
    assert (np.abs(lifted[:2] - TOTE.center[:2]) < np.abs(xy - TOTE.center[:2]) + 0.005).all()


def test_a_can_under_a_shelf_is_taken_from_the_side():
    shelf = thing("shelf", "green shelf", (0.6, 0.0), size=(0.14, 0.3, 0.13), yaw=np.pi, fixed=True)
    assert played(scene(shelf, thing("target", "red can", (0.575, 0.0), size=(0.05, 0.05, 0.07))))[1].success


def test_what_keeps_the_hand_from_the_target_is_set_outside_the_tote():
    tall = [thing(f"tall{n}", "blue can", (0.5, y), size=(0.05, 0.05, 0.13)) for n, y in enumerate((-0.145, -0.035))]
    ball = thing("target", "red ball", (0.5, -0.09), size=(0.045,) * 3)
    robot = sh.sim(scene(ball, *tall, words="red ball", **IN_TOTE))
    result = sh.Controller(robot).run(robot.scene.instruction)
    assert sh.score(robot, result).success
    assert tools(result).count("PickUp") > 1
    assert not all(TOTE.contains(position(robot, item.name) + np.array([0, 0, 0.01])) for item in tall)


def test_the_tote_task_is_a_pile_in_the_tote():
    robot = sh.sim("tote", 3)
    placed = robot.scene.placed()
    assert robot.profile.containers["tote"].size == pytest.approx((0.2, 0.3, 0.1))
    assert 6 <= len(placed) <= 12
    assert all(TOTE.contains(each.center * (1, 1, 0)) for each in placed)
    assert all(PROFILE.workspace.contains(each.center) for each in placed)
    assert any(each.item.height > 0.01 for each in placed)
