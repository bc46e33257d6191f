"""The quick geometry against slow, plain statements of the same thing."""

import mujoco
import numpy as np
import pytest
from helpers import ARM, PROFILE
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from surehand.perception.belief.clearance import MAX_CLEARANCE, Clearance, squared_distances
from surehand.perception.belief.occupancy import MAX_OVERHANG, Space
from surehand.perception.belief.voxels import FREE, UNSEEN, VOXEL, Voxels, grid_for
from surehand.perception.geometry.cloud import Cloud, top_of
from surehand.perception.geometry.depth import empty_until
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.chain import Chain
from surehand.robot.model import robot_model
from surehand.robot.poses import from_rotations
from surehand.robot.profile import load_profile
from surehand.robot.skin import moved
from surehand.robot.trajectory import curve
from surehand.skills.motion.planner import Planner

GRID = grid_for(PROFILE.workspace)
BOX = PROFILE.workspace
seeds = pytest.mark.parametrize("seed", range(3))


def specks(rng, share):
    return rng.random(GRID.shape) < share


@pytest.mark.parametrize("share", [1e-4, 1e-2, 0.5])
def test_the_distance_field_is_the_exact_transform_up_to_its_cap(share):
    blocked = specks(np.random.default_rng(0), share)
    exact = np.minimum(ndimage.distance_transform_edt(~blocked), MAX_CLEARANCE / VOXEL + 0.5)
    assert np.array_equal(
        np.minimum(np.sqrt(squared_distances(blocked), dtype=float), MAX_CLEARANCE / VOXEL + 0.5), exact
    )


@seeds
def test_skipping_spheres_never_hides_the_nearest(seed):
    rng = np.random.default_rng(seed)
    clearance, skin = Clearance(specks(rng, 2e-4), GRID, PROFILE), ARM.gripper_skin(0.05)
    places = rng.uniform(np.subtract(BOX.low, (0.1, 0.3, 0)), np.add(BOX.high, 0.1), (100, 3))
    poses = from_rotations(Rotation.random(100, rng=seed).as_matrix(), places)
    one_by_one = np.array([clearance.of(moved(T, skin)[:, None]).min() for T in poses])
    assert one_by_one.min() < 0 < 0.01 < one_by_one.max()
    assert clearance.of(skin, poses) == pytest.approx(one_by_one, abs=1e-12)
    assert clearance.of(skin, poses, enough=0.01) == pytest.approx(np.minimum(one_by_one, 0.01), abs=1e-12)


@seeds
def test_the_planner_measures_every_link(seed):
    rng = np.random.default_rng(seed)
    clearance, path = Clearance(specks(rng, 1e-3), GRID, PROFILE), rng.uniform(*PROFILE.per_joint("range").T, (60, 7))
    links, tool = ARM.sweep(path)
    assert np.array_equal(tool, [ARM.tool_pose(joints) for joints in path])
    whole = np.minimum(clearance.of(links), clearance.of(ARM.gripper_skin(0.04), tool) + 0.005)
    assert Planner(ARM, clearance, 0.04, slack=0.005).gaps(path) == pytest.approx(whole, abs=1e-12)


@seeds
def test_unseen_space_is_blocked_beside_and_above_what_could_hold_it(seed):
    rng, voxels = np.random.default_rng(seed), Voxels(GRID)
    voxels.state[specks(rng, 0.4)] = FREE
    space, unseen = Space(voxels, [], PROFILE), voxels.state == UNSEEN
    space.owner[specks(rng, 1e-3)] = 1
    expected = ndimage.binary_dilation(space.owner > 0, iterations=MAX_OVERHANG, mask=unseen)
    for z in range(GRID.shape[2]):
        expected[..., z] |= unseen[..., z] & (expected[..., z - 1] if z else True)
    assert np.array_equal(space.blocked, expected)


@pytest.mark.parametrize("count", [1, 2, 50])
@pytest.mark.parametrize("place", [BOX.center, BOX.low, (2, 2, 0.1)], ids=["inside", "corner", "outside"])
@pytest.mark.parametrize("margin", [-0.004, 0.045])
def test_a_prism_holds_every_voxel_near_the_footprint(count, place, margin):
    points = np.add(place, np.random.default_rng(0).uniform(-0.03, 0.03, (count, 3))) + np.array([0, 0, 0.05])
    cloud, heights = Cloud(points, np.zeros(4)), GRID.centers[..., 2]
    expected = (depth_inside(cloud.footprint, GRID.centers[..., :2]) > -margin) & (heights < cloud.top)
    assert np.array_equal(Space(Voxels(GRID), [], PROFILE).prism(cloud, margin, 0.0), expected)


@pytest.mark.parametrize("count", [1, 2, 101, 500])
def test_a_cloud_agrees_with_numpy_and_scipy(count):
    a, b = np.random.default_rng(count).uniform(0, 0.05, (2, count, 3))
    b[:, 0] += 0.03
    assert top_of(a) == pytest.approx(np.quantile(a[:, 2], 0.99), abs=1e-15)
    assert Cloud(a, np.zeros(4)).share_near(Cloud(b, np.zeros(4)), 0.007) == (KDTree(b).query(a)[0] < 0.007).mean()


@pytest.mark.parametrize("window", [3, 5, 7])
def test_a_dropout_takes_its_rim_and_a_large_hole_proves_nothing(window):
    depth = np.full((60, 80), 0.5, np.float32)
    depth[10:13, 10:13] = depth[30:50, 40:43] = 0
    reach = empty_until(depth, window)
    assert (reach[:25] == 0.5).all()
    assert not reach[30:50, 40:43].any()


@pytest.mark.parametrize("name", ["panda", "xarm6"])
def test_the_chain_puts_every_body_where_mujoco_does_and_solves_back_within_the_limits(name):
    profile, rng = load_profile(name), np.random.default_rng(0)
    model, names, limits = robot_model(profile), [joint.name for joint in profile.joints], profile.per_joint("range")
    order = rng.permutation(len(names))  # a profile may list its joints in any order
    chain, data = Chain(model, [names[n] for n in order], limits[order]), mujoco.MjData(model)
    bodies = chain.mounts(list(range(model.nbody)), [np.eye(4)] * model.nbody)
    hand = chain.mounts([model.body(profile.gripper.link).id], [np.eye(4)])
    solved = 0
    for joints in rng.uniform(*limits.T, (40, len(names))):
        for joint, value in zip(names, joints, strict=True):
            data.joint(joint).qpos = value
        mujoco.mj_kinematics(model, data)
        expected = from_rotations(data.xmat.reshape(-1, 3, 3), data.xpos)
        assert chain.poses(bodies, joints[None, order])[:, 0] == pytest.approx(expected, abs=1e-12)
        target, seed = chain.poses(hand, joints[None, order])[0, 0], joints[order] + rng.normal(0, 0.3, len(names))
        for free_roll, columns in (False, [0, 1, 2]), (True, [2]):
            if (found := chain.solve(hand, target, seed, free_roll)) is not None:
                reached, solved = chain.poses(hand, found[None])[0, 0], solved + 1
                assert np.linalg.norm(reached[:3, 3] - target[:3, 3]) < 3e-4
                assert reached[:3, columns] == pytest.approx(target[:3, columns], abs=3e-3)
                assert np.array_equal(found, found.clip(*limits[order].T))
    assert solved >= 72
    assert chain.solve(hand, from_rotations(np.eye(3), (3, 0, 0)), profile.home[order], False) is None


@pytest.mark.parametrize("count", [3, 4, 9])
def test_a_curve_is_the_cubic_spline_through_its_waypoints(count):
    waypoints, progress = np.random.default_rng(count).normal(size=(count, 7)), np.linspace(0, 1, 23)
    assert curve(waypoints, progress) == pytest.approx(CubicSpline(np.linspace(0, 1, count), waypoints)(progress))
