from dataclasses import replace

import numpy as np
import pytest
from helpers import ARM, HIDDEN, PLAIN, PROFILE, WALL, belief_of, scene, started, thing, track_at
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.perception.analysis.grasps import antipodal
from surehand.perception.analysis.viewpoints import viewpoints
from surehand.perception.belief.voxels import FREE, OCCUPIED, UNSEEN
from surehand.perception.geometry.table_levelling import level
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.perception.view import observe
from surehand.robot import poses

HOME = ARM.camera_pose(PROFILE.home)
BEHIND = poses.look_at((0.75, 0.2, 0.35), (0.52, 0, 0.03))


def believed(made, *cameras):
    robot = sh.sim(made)
    return belief_of(robot.photograph(T)[0] for T in cameras)


def state_at(belief, *point):
    return belief.voxels.state.take(belief.voxels.grid.cells(np.array([point])))[0]


def test_the_table_plane_mends_a_wrong_pose():
    frame = sh.sim(PLAIN).capture()
    error = poses.from_rotation(Rotation.from_euler("y", 1.5, degrees=True).as_matrix(), (0, 0, 0.006))
    mended = level(replace(frame, T_base_camera=frame.T_base_camera @ error), PROFILE.workspace)
    assert np.allclose(mended.T_base_camera[2, :3], HOME[2, :3], atol=0.003)
    assert mended.eye[2] == pytest.approx(HOME[2, 3], abs=0.0015)


def test_depth_in_millimetres_is_an_error_and_not_an_empty_table():
    robot = sh.sim(PLAIN)
    frame = robot.capture()
    with pytest.raises(sh.InputError, match="metres"):
        sh.Controller(robot).assess([replace(frame, depth=frame.depth * 1000)], "the red can")


def test_a_frame_with_no_depth_proves_nothing():
    robot = sh.sim(PLAIN)
    frame = robot.capture()
    assert sh.Controller(robot).assess([replace(frame, depth=frame.depth * np.nan)], "the red can").p_right < 0.7


@pytest.mark.parametrize(
    "objects",
    [
        [thing("a", "red can", (0.5, -0.0255)), thing("b", "red can", (0.5, 0.0255))],
        [thing("a", "red box", (0.5, -0.0251)), thing("b", "blue box", (0.5, 0.0251))],
        [thing("a", "red can", (0.5, 0)), thing("b", "white box", on="a", size=(0.06, 0.06, 0.025))],
        [thing("a", "green box", (0.5, 0), size=(0.08, 0.08, 0.04)), thing("b", "green box", on="a", size=(0.04,) * 3)],
        [thing("a", "red can", (0.5, 0)), thing("b", "red box", on="a", size=(0.056, 0.056, 0.025), yaw=0.8)],
        [thing("a", "blue mug", (0.45, 0.1), yaw=1.5), thing("b", "blue bottle", (0.5, -0.1))],
        [thing("a", "red can", (0.5, 0), label={"color": "blue", "facing": 3.14})],
    ],
    ids=[
        "touching twins",
        "flush boxes",
        "lid",
        "stack of one colour",
        "narrow lid of one colour",
        "handle and neck",
        "label",
    ],
)
def test_each_object_is_one_segment(objects):
    frame, shown = sh.sim(scene(*objects)).photograph(HOME)
    view = observe(frame, ARM)
    assert len(view.clouds) == len(objects)
    for index in range(len(objects)):
        truth = (shown == index) & view.foreground
        assert max((truth & (view.labels == n)).sum() / (truth | (view.labels == n)).sum() for n in view.clouds) > 0.75


def test_fusion_tells_empty_occupied_and_unseen_apart():
    belief = believed(scene(WALL), HOME)
    assert [state_at(belief, x, 0, 0.1) for x in (0.38, 0.445, 0.5)] == [FREE, OCCUPIED, UNSEEN]
    assert state_at(believed(scene(WALL), HOME, BEHIND), 0.5, 0, 0.1) == FREE


def test_unseen_space_is_not_free():
    probe = np.array([[[0.52, 0.0, 0.05, 0.01]]])
    assert believed(scene(WALL), HOME).space().clearance.of(probe)[0] < 0
    assert believed(scene(WALL), HOME, BEHIND).space().clearance.of(probe)[0] > 0.01


def test_views_from_opposite_sides_give_one_track_an_object():
    assert len(believed(PLAIN, HOME, BEHIND).tracks) == 2
    assert [len(believed(HIDDEN, *cameras).tracks) for cameras in ([HOME], [HOME, BEHIND])] == [1, 2]


def test_the_space_under_a_shelf_can_hide_things_until_it_is_seen():
    made = scene(thing("shelf", "white shelf", (0.5, 0), fixed=True))
    sides = [poses.look_at((0.62, y, 0.2), (0.5, 0, 0.03)) for y in (-0.3, 0.3)]
    under = (slice(18, 25), slice(26, 38))
    assert believed(made, HOME).space().hiding[under].sum() > 20
    assert believed(made, HOME, *sides).space().hiding[under].sum() == 0


def test_a_view_taken_again_is_no_new_evidence():
    robot = sh.sim(HIDDEN)
    frames, controller = [robot.capture() for _ in range(5)], sh.Controller(robot)
    once, copies, retaken = (controller.assess(some, "red can") for some in (frames[:1], frames[:1] * 5, frames))
    assert copies.p_int == pytest.approx(once.p_int, abs=1e-3)
    assert retaken.p_int < once.p_int + 0.02
    assert retaken.evidence.search["viewpoints"] == 1


def test_grounding_tells_colour_and_kind():
    names = ["red can", "red mug", "blue can", "red ball", "red bottle", "red box"]
    spots = [(x, y) for x in (0.42, 0.56) for y in (-0.15, 0, 0.15)]
    frame, shown = sh.sim(scene(*(thing(n, n, xy) for n, xy in zip(names, spots, strict=True)))).photograph(HOME)
    masks = shown == np.arange(6)[:, None, None]
    for index, words in enumerate(names):
        assert list(embedded_grounder()(frame, masks, words) > 0.5) == list(np.arange(6) == index)
    assert list(embedded_grounder()(frame, masks, "tin") > 0.5) == [True, False, True, False, False, False]


def test_grasps_on_a_long_box_close_across_its_narrow_side():
    box = np.random.default_rng(0).uniform((-0.06, -0.02, 0), (0.06, 0.02, 0.05), (4000, 3))
    grasps = list(antipodal(poses.transform(poses.yawed((0.5, 0, 0), 0.5), box), PROFILE.gripper, 0.0, [0.0], 12))
    best = max(grasps, key=lambda grasp: grasp.score)
    assert best.width == pytest.approx(0.04, abs=0.002)
    assert abs(best.T_base_tool[:3, 1] @ (-np.sin(0.5), np.cos(0.5), 0)) > 0.999
    assert np.linalg.norm(best.T_base_tool[:2, 3] - (0.5, 0)) < 0.015
    assert not list(antipodal(box * (1, 3, 1), PROFILE.gripper, 0.0, [0.0], 12))


def test_the_maps_point_at_what_is_unknown():
    seen = started(HIDDEN)[1].assessment
    places = seen.maps.grid.centers[seen.maps.occlusion > 0.9]
    assert np.linalg.norm(places[:, :2] - (0.56, 0), axis=1).min() < 0.015
    assert places[:, 0].min() > 0.46
    for image in seen.images().values():
        assert image.shape == (240, 320)
        assert 0 <= image.min() <= image.max() <= 1


def test_the_affordance_map_lies_on_the_target():
    episode = started(PLAIN)[1]
    maps = episode.assessment.maps
    assert np.abs(maps.grid.centers[maps.affordance > 0.5][:, :2] - (0.5, 0.1)).max() < 0.04
    assert episode.assessment.plan.object == track_at(episode, (0.5, 0.1)).id


@pytest.mark.parametrize("side", [-1, 1])
def test_the_maps_choose_a_view_that_sees_behind_the_wall(side):
    made = scene(*(item.model_copy(update={"position": (item.position[0], 0.15 * side)}) for item in HIDDEN.objects))
    robot, episode = started(made)
    look = next(option for option in episode.assessment.options if option.tool == "Look")
    chosen = next(view for view in viewpoints(ARM) if view.eye.tolist() == look.arguments["eye"])
    assert (robot.photograph(chosen.T_base_camera)[1] == 1).sum() > 100
