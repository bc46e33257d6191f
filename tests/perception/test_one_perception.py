"""What one route must get right for every camera: close, flat, small, stacked, lying and twinned things."""

import numpy as np
import pytest
from helpers import ARM, PROFILE, belief_of, played, scene, started, thing

import surehand as sh
from surehand.perception.analysis.grasps import antipodal
from surehand.perception.geometry.appearance import color_features, likeness
from surehand.perception.view import observe
from surehand.robot.poses import look_at

HOME, SPOT = ARM.camera_pose(PROFILE.home), (0.5, 0.0)
SIDES = [look_at((0.5, y, 0.35), (*SPOT, 0.03)) for y in (-0.25, 0.25)]
STACK = scene(thing("target", "red box", SPOT), thing("top", "blue box", on="target"), words="red box")


def with_camera(times):
    camera = PROFILE.camera
    sizes = {"width": times * camera.width, "height": times * camera.height, "focal_px": times * camera.focal_px}
    return PROFILE.model_copy(update={"camera": camera.model_copy(update=sizes)})


def tracks_of(frames, segmenter=None):
    belief = belief_of(frames, segmenter)
    return sorted(belief.tracks.values(), key=lambda track: track.cloud.top)


@pytest.mark.parametrize("times", [2, 3])
def test_a_finer_camera_finds_the_same_things_and_masks_them_in_full(times):
    usual = tracks_of([sh.sim(STACK).capture()])
    frame, shown = sh.sim(STACK, profile=with_camera(times)).photograph(HOME)
    finer = tracks_of([frame])
    assert len(usual) == len(finer) == 2
    for index, (a, b) in enumerate(zip(usual, finer, strict=True)):
        assert b.cloud.center == pytest.approx(a.cloud.center, abs=0.005)
        assert b.sightings[0].pixels == pytest.approx(a.sightings[0].pixels, rel=0.2)
        mask = b.sightings[0].view.labels == b.sightings[0].label
        assert (mask & (shown == index)).sum() > 0.7 * (mask | (shown == index)).sum()


def test_a_box_under_a_flush_one_is_delivered_with_a_finer_camera():
    robot = sh.sim(STACK, profile=with_camera(2))
    assert sh.score(robot, sh.Controller(robot).run(STACK.instruction)).delivered == ("target",)


@pytest.mark.parametrize(
    ("words", "size"),
    [("yellow box", (0.06, 0.12, 0.09)), ("yellow can", (0.05, 0.05, 0.09)), ("yellow bottle", (0.055, 0.055, 0.14))],
)
def test_the_smallest_thing_close_behind_another_is_looked_for(words, size):
    behind = (0.58 + size[0] / 2 + 0.018, 0)
    small = thing("target", "green ball", behind, size=(PROFILE.smallest_object,) * 3)
    _, episode = started(scene(thing("front", words, (0.58, 0), size=size), small, words="green ball"))
    assert len(episode.belief.tracks) == 1
    assert episode.assessment.p_right < 0.7
    assert episode.assessment.options[0].tool == "Look"


@pytest.mark.parametrize("thickness", [0.004, 0.006, 0.01])
def test_a_flat_thing_is_found(thickness):
    (track,) = tracks_of([sh.sim(scene(thing("card", "red box", SPOT, size=(0.07, 0.05, thickness)))).capture()])
    assert track.cloud.top == pytest.approx(thickness, abs=0.002)
    assert track.cloud.breadth == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize("times", [0, 1, 2])
def test_depth_noise_on_a_bare_table_is_no_object(times):
    usual = sh.SensorNoise()
    noise = sh.SensorNoise(depth_floor=times * usual.depth_floor, depth_growth=times * usual.depth_growth)
    assert observe(sh.sim(scene(), noise=noise).capture(), ARM).clouds == {}


@pytest.mark.parametrize("words", ["blue box", "white can", "green ball"])
def test_a_small_thing_on_the_target_is_a_burden(words):
    base = thing("target", "red box", SPOT, size=(0.06, 0.06, 0.05))
    _, episode = started(scene(base, thing("small", words, on="target", size=(0.018,) * 3), words="red box"))
    box, small = sorted(episode.belief.tracks.values(), key=lambda track: track.cloud.top)
    assert episode.situation.space.object_on_top_of(box) is small
    assert episode.assessment.p_right < 0.9 or episode.assessment.plan.object == box.id


def test_only_one_of_two_flush_twins_goes_into_the_bin():
    twins = [thing(name, "red box", (0.5, y)) for name, y in (("left", 0.025), ("right", -0.025))]
    assert len(played(scene(*twins, words="red box"))[1].delivered) == 1


@pytest.mark.parametrize("first", [True, False], ids=["first", "last"])
def test_one_view_that_merges_two_things_does_not_join_their_tracks(first):
    robot = sh.sim(scene(thing("a", "red box", (0.5, -0.026)), thing("b", "blue can", (0.5, 0.026))))
    shots = [robot.photograph(T) for T in (HOME, *SIDES)]
    merged = shots[0 if first else -1][0]

    def segmenter(frame):
        shown = next(shown for shot, shown in shots if shot.rgb is frame.rgb)
        return shown >= 0 if frame.rgb is merged.rgb else shown + 1

    box, can = tracks_of([frame for frame, _ in shots], segmenter)
    assert (box.cloud.center[1], can.cloud.center[1]) == pytest.approx((-0.026, 0.026), abs=0.008)


def test_likeness_tells_apart_prints_of_one_mean_colour():
    red_and_blue = color_features(np.tile([[200, 20, 20], [20, 20, 200]], (200, 1)))
    assert likeness(red_and_blue, color_features(np.tile([110, 20, 110], (400, 1)))) == 0
    assert likeness(red_and_blue, color_features(np.repeat([[160, 16, 16], [16, 16, 160]], 90, axis=0))) > 0.8


@pytest.mark.parametrize(("radius", "wall", "arc"), [(0.08, 0.006, 2 * np.pi), (0.1, 0.03, 2.0)], ids=["bowl", "bent"])
def test_a_thing_that_is_not_convex_is_pinched_across_its_own_wall(radius, wall, arc):
    out, turn, z = np.random.default_rng(0).uniform((radius - wall, 0, 0.01), (radius, arc, 0.04), (6000, 3)).T
    points = np.column_stack([out * np.cos(turn), out * np.sin(turn), z])
    best = max(antipodal(points, PROFILE.gripper, 0.0, np.zeros(1), 12), key=lambda grasp: grasp.score)
    center, closing = best.T_base_tool[:2, 3], best.T_base_tool[:2, 1]
    assert np.linalg.norm(center) == pytest.approx(radius - wall / 2, abs=0.004)
    assert abs(closing @ center) > 0.95 * np.linalg.norm(center)
    assert best.width < wall + 0.008
