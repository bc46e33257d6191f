"""The compiled loops of perception against slow, plain statements of the same thing."""

import copy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import ARM, HIDDEN, PLAIN, PROFILE, started
from scipy import ndimage
from scipy.sparse import coo_array, csgraph
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.perception.analysis.grasp_ranking import STANDOFF, candidates
from surehand.perception.analysis.grasps import Grasp, antipodal
from surehand.perception.belief.clearance import MAX_CLEARANCE, Clearance
from surehand.perception.belief.contact import Held
from surehand.perception.belief.visibility import RAY_STEP, USABLE_FIELD, Sight, nearest_depth
from surehand.perception.belief.voxels import (
    FREE,
    OCCUPIED,
    OCCUPIED_RAY_MARGIN,
    UNSEEN,
    UNSEEN_RAY_MARGIN,
    VOXEL,
    Voxels,
    grid_for,
)
from surehand.perception.geometry.depth import MAX_SECOND_DIFFERENCE, clean, empty_until, nearest_pixels
from surehand.perception.geometry.outline import depth_inside, furthest, hull
from surehand.perception.segmentation.facets import cut_facets
from surehand.perception.segmentation.pixel_graph import MAX_LINK_LENGTH, components, links, nearest_seeds, ranks
from surehand.perception.view import glance, observe
from surehand.robot.frame import pixel_rays
from surehand.robot.poses import from_rotation, from_rotations, grasp_rotation, look_at, shifted, transform
from surehand.robot.skin import moved

BOX = PROFILE.workspace
GRID = grid_for(BOX)
seeds = pytest.mark.parametrize("seed", range(3))


def round_the_workspace(rng, count):
    return rng.uniform(np.subtract(BOX.low, (0.1, 0.3, 0)), np.add(BOX.high, 0.1), (count, 3))


@seeds
def test_a_gap_is_the_distance_to_the_nearest_voxel_box_or_table(seed):
    rng = np.random.default_rng(seed)
    blocked, points = rng.random(GRID.shape) < 1e-3, round_the_workspace(rng, 2000)
    field = np.minimum(ndimage.distance_transform_edt(~blocked), MAX_CLEARANCE / VOXEL + 0.5)
    places = (points - GRID.origin) / VOXEL - 0.5
    inside = np.clip(places, 0, np.subtract(GRID.shape, 1.001))
    to_voxel = np.hypot(ndimage.map_coordinates(field, inside.T, order=1), np.linalg.norm(places - inside, axis=1))
    to_boxes = [np.linalg.norm(points - np.clip(points, box.low, box.high), axis=1) for box in PROFILE.obstacles]
    expected = np.min([(to_voxel - 0.5) * VOXEL, points[:, 2], *to_boxes], axis=0) - 0.003
    gaps = Clearance(blocked, GRID, PROFILE).of(np.column_stack([points, np.full(2000, 0.003)])[:, None])
    assert gaps == pytest.approx(np.minimum(expected, MAX_CLEARANCE), abs=1e-12)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 400])
def test_a_tree_finds_the_nearest_of_any_spheres_even_repeated_ones(count):
    rng = np.random.default_rng(count)
    clearance = Clearance(rng.random(GRID.shape) < 1e-4, GRID, PROFILE)
    skin = np.column_stack([rng.normal(0, 0.02, (count, 3)).round(2), rng.uniform(0, 0.01, count)])
    poses = from_rotations(Rotation.random(200, rng=0).as_matrix(), round_the_workspace(rng, 200))
    expected = clearance.of(np.array([moved(T, skin) for T in poses]))
    assert clearance.of(skin, poses) == pytest.approx(expected, abs=1e-12)
    assert np.maximum(clearance.of(skin, poses, stop_below=0.0), 0) == pytest.approx(np.maximum(expected, 0), abs=1e-12)


@seeds
def test_leaping_over_empty_columns_misses_nothing_in_the_way(seed):
    rng, camera = np.random.default_rng(seed), PROFILE.camera
    owner = np.zeros(GRID.shape, np.int32)
    for number, (x, y, z) in enumerate(rng.integers(0, np.subtract(GRID.shape, 6), (25, 3)), start=1):
        owner[x : x + 5, y : y + 5, z : z + 2] = number
    points = rng.uniform(BOX.low, BOX.high, (100, 3))
    poses = np.array([look_at(eye, BOX.center) for eye in round_the_workspace(rng, 8)])
    depths, hidden = Sight(owner, GRID, camera).depths(points, poses), 0
    for (view, index), depth in np.ndenumerate(depths):
        offset = poses[view, :3, 3] - points[index]
        x, y, z = -offset @ poses[view, :3, :3]
        framed = z > nearest_depth(camera)
        framed &= max(abs(x) / camera.width, abs(y) / camera.height) < USABLE_FIELD * z / 2 / camera.focal_px
        length = np.linalg.norm(offset)
        line = points[index] + np.outer(np.arange(VOXEL, length, RAY_STEP * VOXEL), offset / length)
        met = set(owner.take(GRID.cells(line, outside=False))) - {0, *owner.take(GRID.cells(points[index][None]))}
        hidden += framed and bool(met)
        assert depth == pytest.approx(z if framed and not met else 0)
    assert min(hidden, np.count_nonzero(depths)) > 20


def test_points_fall_in_the_voxels_round_them():
    points = round_the_workspace(np.random.default_rng(0), 500)
    index = np.floor((points - GRID.origin) / VOXEL).astype(int)
    inside = ((index >= 0) & (index < GRID.shape)).all(axis=1)
    assert np.array_equal(GRID.cells(points), np.ravel_multi_index(index.T, GRID.shape, mode="clip"))
    assert np.array_equal(GRID.cells(points, outside=False), GRID.cells(points)[inside])


@pytest.mark.parametrize(
    ("before", "window", "past"), [(UNSEEN, 3, UNSEEN_RAY_MARGIN), (OCCUPIED, 7, OCCUPIED_RAY_MARGIN)]
)
def test_a_view_frees_the_voxels_that_its_rays_passed(before, window, past):
    view, voxels = observe(sh.sim(HIDDEN).capture(), ARM), Voxels(GRID)
    voxels.state[:] = before
    voxels.fuse(replace(view, working_foreground=np.zeros_like(view.foreground)))
    pixels, depth = view.frame.project(GRID.centers.reshape(-1, 3))
    columns, rows = np.rint(pixels).astype(int).T + 1
    reach = np.pad(empty_until(view.reach[0], window, view.reach[1]), 1)
    passed = depth < reach[rows.clip(0, reach.shape[0] - 1), columns.clip(0, reach.shape[1] - 1)] - past
    assert 0.2 < passed.mean() < 0.98
    assert np.array_equal((voxels.state == FREE)[..., 1:], (passed & (depth > 0)).reshape(GRID.shape)[..., 1:])


def test_points_land_on_their_nearest_pixels():
    frame, points = sh.sim(PLAIN).capture(), np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    (pixels, depth), last = frame.project(points), np.subtract(frame.depth.shape[::-1], 1)
    index, found, shown = nearest_pixels(points, frame)
    assert found == pytest.approx(depth)
    assert np.array_equal(shown, (depth > 0) & ((pixels >= 0) & (pixels <= last)).all(axis=1))
    assert np.array_equal(index, np.rint(pixels).clip(0, last) @ (1, frame.depth.shape[1]))


def test_readings_are_reliable_where_they_and_their_neighbours_have_no_kink():
    frame = sh.sim(HIDDEN).capture()
    raw = frame.depth.astype(float)
    kink = np.max([np.abs(ndimage.correlate1d(raw, [1, -2, 1], axis, mode="nearest")) for axis in (0, 1)], axis=0)
    smooth = (raw > 0) & (kink < MAX_SECOND_DIFFERENCE * np.maximum(1, raw / 0.6) ** 2)
    expected = smooth & (ndimage.correlate(smooth.astype(int), np.ones((3, 3)), mode="mirror") >= 4)
    assert (clean(frame).reliable != expected).mean() < 1e-4 < (~expected).mean()


def test_the_fingers_are_blanked_and_what_lies_beyond_them_is_not():
    frame = sh.sim(PLAIN).capture()
    fingers = transform(ARM.tool_pose(PROFILE.home), ARM.finger_skin(0.05)[:, :3])
    pixels, depth, shown = nearest_pixels(fingers, frame)
    assert shown.any()
    for behind, kept in (0.0, False), (0.15, True):
        image = np.zeros_like(frame.depth)
        image.put(pixels[shown], depth[shown] + behind)
        assert ((glance(replace(frame, depth=image), ARM).frame.depth.take(pixels[shown]) > 0) == kept).all()


@pytest.mark.parametrize("count", [1, 2, 3, 40, 3000])
@pytest.mark.parametrize("decimals", [2, 9])
def test_an_outline_agrees_with_opencv(count, decimals):
    rng = np.random.default_rng(count)
    points, probes = rng.normal(0.5, 0.03, (count, 3)).round(decimals), rng.normal(0.5, 0.03, (50, 2))
    corners, expected = hull(points), cv2.convexHull(points[:, :2].astype(np.float32))
    assert cv2.contourArea(corners.astype(np.float32), True) == pytest.approx(cv2.contourArea(expected, True), abs=1e-9)
    assert furthest(corners, corners) == pytest.approx(pdist(points[:, :2]).max(initial=0), abs=1e-6)
    if count > 2:
        depths = [max(0, cv2.pointPolygonTest(expected, probe.tolist(), True)) for probe in probes]
        assert np.maximum(depth_inside(corners, probes), 0) == pytest.approx(depths, abs=1e-6)


def prism_of(corners, height):
    return np.array([(x + 0.5, y, z) for x, y in corners for z in np.linspace(0, height, 30)])


def test_a_pinch_spans_parallel_faces_and_a_wedge_scores_poorly():
    slab = prism_of([(-0.02, -0.06), (0.02, -0.06), (0.02, 0.06), (-0.02, 0.06)], 0.06)
    grasps = list(antipodal(slab, PROFILE.gripper, 0.0, np.radians([0, 30]), 4))
    assert [grasp.width for grasp in grasps] == pytest.approx([0.04] * 12, abs=1e-6)
    assert [abs(grasp.T_base_tool[0, 1]) for grasp in grasps] == pytest.approx([1] * 12)
    assert [grasp.score for grasp in grasps[:4]] == pytest.approx([1, 1, *[1 - np.pi / 24] * 2], abs=1e-6)
    wedge = prism_of([(0.04, 0), (-0.02, 0.0346), (-0.02, -0.0346)], 0.06)
    assert max((grasp.score for grasp in antipodal(wedge, PROFILE.gripper, 0.0, np.zeros(1), 12)), default=0) < 0.3


def test_a_candidate_keeps_the_object_from_the_palm_and_has_the_least_gap_of_its_approach():
    post, blocked = prism_of([(-0.01, 0), (0.01, 0), (0, 0.01)], 0.2), np.zeros(GRID.shape, bool)
    blocked.put(GRID.cells(np.array([(0.5, 0.13, 0.27)])), True)
    clearance = Clearance(blocked, GRID, PROFILE)
    deep, shallow = (Grasp(from_rotation(grasp_rotation(np.pi / 2, 0), (0.5, 0, z)), 0.02) for z in (0.1, 0.19))
    (found,) = candidates([deep, shallow], post, clearance, ARM)
    way = [shifted(shallow.T_base_tool, (0, 0, back)) for back in np.linspace(0, STANDOFF, 6)]
    assert found.grasp is shallow
    assert found.clearance == pytest.approx(clearance.of(ARM.gripper_skin(found.opening), np.array(way)).min())


CHANGES = {
    "saw": lambda belief, track: belief.saw(belief.views[0]),
    "touched": lambda belief, track: belief.touched(track.cloud.points, np.array([0, 0, 1.0])),
    "swept": lambda belief, track: belief.swept(track.cloud.points),
    "lifted": lambda belief, track: belief.lifted(Held(track, track.cloud, 0.0, False, np.eye(4), 0.08)),
    "shifted": lambda belief, track: belief.shifted(track, np.array([0.05, 0, 0])),
    "disturbed": lambda belief, track: belief.disturbed(track),
    "vanished": lambda belief, track: belief.vanished(track),
    "lost": lambda belief, track: belief.lost(0.1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_belief_keeps_its_space_only_until_something_changes(change):
    belief = copy.deepcopy(started(PLAIN)[1].belief)
    space, track = belief.space(), next(iter(belief.tracks.values()))
    assert belief.space() is space
    CHANGES[change](belief, track)
    assert np.array_equal(belief.space().state, belief.voxels.state)
    assert belief.space().shapes.keys() == belief.tracks.keys()
    assert belief.space() is not space


@seeds
def test_links_components_and_nearest_seeds_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    foreground = rng.random((30, 40)) < 0.7
    places = np.argwhere(foreground)
    points = np.column_stack([places, rng.uniform(0, 9, len(places))]).astype(np.float32)
    first, second, step = links(foreground, points, np.ones(len(places)))
    apart = cdist(points, points) * np.triu(cdist(places, places) == 1)
    apart[apart >= MAX_LINK_LENGTH] = 0
    assert np.array_equal([first, second], np.nonzero(apart))
    assert step == pytest.approx(apart[first, second], rel=1e-5)

    kept = rng.random(len(step)) < 0.9
    some = coo_array((step[kept], (first[kept], second[kept])), apart.shape)
    assert np.array_equal(ranks(components(first, second, kept, len(places))), csgraph.connected_components(some)[1])

    seeded = rng.random(len(places)) < 0.05
    costs = csgraph.shortest_path(apart, directed=False, indices=np.flatnonzero(seeded))
    expected = np.where(costs.min(axis=0) < np.inf, np.flatnonzero(seeded)[costs.argmin(axis=0)], range(len(places)))
    assert np.array_equal(nearest_seeds(first, second, step, seeded), expected)


@pytest.mark.parametrize("sign", [1, -1], ids=["ridge", "valley"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_fold_shows_as_a_ridge_or_a_valley_and_only_a_valley_parts_a_patch(sign, axis):
    K, foreground = np.array([[500, 0, 39.5], [0, 500, 29.5], [0, 0, 1]]), np.ones((60, 80), bool)
    depth = 0.5 / (1 - sign * np.abs(pixel_rays(K, 60, 80)[..., axis]))
    frame = sh.Frame(np.zeros((60, 80, 3), np.uint8), depth, K, np.eye(4))
    facets = cut_facets(frame, clean(frame), foreground)
    folds, others = (facets.ridges, facets.valleys)[::sign]
    side = facets.centers[:, axis] > 0
    assert folds[side][:, ~side].sum() > facets.borders[side][:, ~side].sum() > 0.05
    assert others.sum() < 0.01 * folds.sum()
