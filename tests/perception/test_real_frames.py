"""Segmentation, tracking and table finding on frames from real sensors, and on synthetic ones with their faults."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ARM, PROFILE
from tabletop import OBLIQUE, RGBD, clutter, needs_real_frames, photographed, real_frames, standing

import surehand as sh
from surehand.evaluation.perceive import survey
from surehand.perception.belief.tracks import Tracks
from surehand.perception.geometry.depth import without_shadows
from surehand.perception.geometry.table_search import find_table
from surehand.perception.view import observe
from surehand.robot.poses import look_at, shifted, yawed

PAIR = [standing("box", (0.05, 0.12, 0.15), 0, -0.1, yaw=0.5), standing("tin", (0.07, 0.07, 0.11), 0, 0.1)]


def in_the_loop(frame):
    """The view that the controller makes of it, with the middle of the table in the middle of the workspace."""
    return observe(replace(frame, T_base_camera=shifted(frame.T_base_camera, (0.5, 0, 0))), ARM)


@needs_real_frames
@pytest.mark.parametrize("steps", [(1, 1), (-2, -2)], ids=["as taken", "small and upside down"])
def test_every_object_in_the_real_frames_is_found(steps):
    samples = [real_frames.resampled(sample, *steps) for sample in real_frames.labelled(RGBD)]
    assert len(samples) >= 4
    for sample in samples:
        labels = survey(sample.rgb, sample.depth, sample.K, PROFILE).view.labels
        assert real_frames.matched_ious(labels, sample.truth).min() > 0.8
        assert labels.max() <= sample.truth.max() + 1


@pytest.mark.parametrize(
    "things",
    [
        [standing("box", (0.15, 0.22, 0.05), 0, 0, yaw=0.6), standing("box", (0.11, 0.17, 0.05), 0, 0, 0.05, 0.7)],
        [standing("tin", (0.08, 0.08, 0.12), 0, y) for y in (-0.04, 0.04)],
        [standing("tin", (0.09, 0.09, 0.1), 0, 0), standing("tin", (0.07, 0.07, 0.1), 0, 0, 0.1)],
        [standing("box", (0.06, 0.26, 0.07), 0.08, 0), standing("box", (0.1, 0.05, 0.24), -0.06, 0)],
        [standing("bowl", (0.17, 0.17, 0.07), 0, -0.1), standing("mug", (0.08, 0.08, 0.1), 0, 0.1, yaw=1.5)],
        [standing("bowl", (0.2, 0.2, 0.05), 0, 0), standing("box", (0.04, 0.05, 0.07), 0, 0.02, 0.005, 0.5)],
    ],
    ids=["stack", "touching tins", "stacked tins", "parted by an occluder", "bowl and mug", "in a bowl"],
)
def test_the_control_loop_finds_each_printed_thing_whole(things):
    frame, truth = photographed(things)
    view = in_the_loop(frame)
    assert len(view.clouds) == len(things)
    assert real_frames.matched_ious(view.labels, truth).min() > 0.85


def test_a_crowded_pile_is_parted_better_than_by_connected_components():
    frame, truth = photographed(clutter.pile(np.random.default_rng(2000), 14))
    plain = real_frames.baseline(real_frames.Sample(frame.rgb, frame.depth, frame.K, truth), real_frames.DEPTH_STEP)
    found = survey(frame.rgb, frame.depth, frame.K, PROFILE).view.labels
    assert real_frames.matched_ious(found, truth).mean() > 0.85 > real_frames.matched_ious(plain, truth).mean()


def test_printed_things_keep_their_tracks_from_another_side_and_lose_them_when_taken():
    tracks, side = Tracks(), look_at((-0.2, 0.55, 0.55), (0, 0, 0.03))
    for T in (OBLIQUE, OBLIQUE, side):
        assert tracks.update(in_the_loop(photographed(PAIR, T)[0])) == []
        assert list(tracks.by_id) == [1, 2]
    (gone,) = tracks.update(in_the_loop(photographed(PAIR[:1])[0]))
    assert gone.cloud.center[1] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("T", "room"),
    [
        (look_at((-0.7, 0, 0.3), (0, 0, 0.2)), {"table": (0.2, 0.55), "wall": True}),
        (look_at((-0.7, 0, 0.4), (0, 0, 0.1)) @ yawed((0, 0, 0), 3.1), {"table": (0.2, 0.55), "wall": True}),
        (look_at((-0.8, 0, 0.8), (0, 0, 0)), {"table": (0.25, 0.25)}),
        (look_at((0, 0, 0.6), (0, 0, 0)), {}),
    ],
    ids=["mostly wall", "upside down", "mostly floor", "from above"],
)
def test_the_table_is_the_plane_that_things_stand_on(T, room):
    frame, truth = photographed(PAIR, T, **room)
    seen = survey(frame.rgb, frame.depth, frame.K, PROFILE)
    assert seen.view.frame.T_base_camera[2] == pytest.approx(T[2], abs=0.004)
    assert len(seen.things) == 2
    assert real_frames.matched_ious(seen.view.labels, truth).min() > 0.85


def test_a_projector_shadow_is_filled_but_a_pane_is_not():
    depth = np.full((4, 200), 0.8, np.float32)
    depth[:, 20:30], depth[:, 30:60], depth[:, 60:130], depth[:, 150:155] = 0, 0.7, 0, 0
    assert without_shadows(depth, 525)[0, [25, 100, 152]] == pytest.approx((0.7, 0, 0))


def test_a_bare_table_has_no_objects_but_a_bare_wall_is_no_table():
    frame = photographed([])[0]
    assert survey(frame.rgb, frame.depth, frame.K, PROFILE).things == []
    with pytest.raises(sh.InputError, match="may be a wall"):
        find_table(frame.rgb, np.full_like(frame.depth, 0.8), frame.K)
