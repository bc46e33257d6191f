import numpy as np
import pytest
from helpers import ARM, PROFILE
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.robot import poses
from surehand.robot.profile import BUILT_IN
from surehand.robot.trajectory import check_limits, time_scaled

seeds = st.integers(0, 10_000)
PANDA = (BUILT_IN / "panda.toml").read_text()


def random_joints(seed, count=None):
    low, high = PROFILE.per_joint("range").T
    return np.random.default_rng(seed).uniform(low + 0.5, high - 0.5, (count, 7) if count else 7)


@given(seeds)
def test_a_pose_times_its_inverse_is_the_identity(seed):
    T = poses.pose(np.random.default_rng(seed).normal(size=3), Rotation.random(rng=seed).as_quat())
    assert np.allclose(T @ poses.invert(T), np.eye(4))
    assert np.allclose(poses.pose(T[:3, 3], poses.quaternion_of(T)), T)


def test_look_at_is_an_optical_frame():
    T = poses.look_at((0, 0, 1), (1, 0, 1))
    assert np.allclose(T[:3, :3].T, [[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@given(seeds)
def test_forward_kinematics_match_the_manufacturers_dh_table(seed):
    joints, T, h = random_joints(seed), np.eye(4), np.pi / 2
    table = [(0, 0.333, 0), (0, 0, -h), (0, 0.316, h), (0.0825, 0, h), (-0.0825, 0.384, -h), (0, 0, h), (0.088, 0, h)]
    for (a, d, alpha), angle in zip(table, joints, strict=True):
        T = (
            T
            @ poses.from_rotation(Rotation.from_euler("x", alpha).as_matrix(), (a, 0, 0))
            @ poses.yawed((0, 0, d), angle)
        )
    assert np.allclose(ARM.tool_pose(joints), T @ poses.yawed((0, 0, 0.107 + 0.1034), -np.pi / 4), atol=1e-6)


@given(st.floats(0.35, 0.65), st.floats(-0.25, 0.25), st.floats(-3.0, -0.2))
def test_ik_reaches_the_whole_workspace_within_the_limits(x, y, yaw):
    T = poses.from_rotation(poses.grasp_rotation(yaw, 0.0), (x, y, 0.03))
    joints = ARM.solve(T, PROFILE.home)
    low, high = PROFILE.per_joint("range").T
    assert np.all((joints > low) & (joints < high))
    assert np.allclose(ARM.tool_pose(joints), T, atol=5e-3)


def test_ik_says_when_a_pose_is_out_of_reach():
    assert ARM.solve(poses.pose((1.5, 0, 0.2), (1, 0, 0, 0)), PROFILE.home) is None


def test_self_collision_is_found():
    assert not ARM.touches_itself(PROFILE.home)
    assert ARM.touches_itself(np.array([0, 0.6, 0, -3.05, 0, 0.3, 0.8]))


@given(seeds, st.integers(2, 4))
def test_trajectories_keep_to_the_limits_and_use_them(seed, count):
    waypoints = random_joints(seed, count)
    trajectory = time_scaled(waypoints, PROFILE)
    assert np.allclose(trajectory.positions[[0, -1]], waypoints[[0, -1]])
    assert not trajectory.velocities[[0, -1]].any()
    speed = np.abs(trajectory.velocities) / PROFILE.per_joint("velocity")
    push = np.abs(np.gradient(trajectory.velocities, trajectory.times, axis=0)) / PROFILE.per_joint("acceleration")
    assert max(speed.max(), push.max()) == pytest.approx(PROFILE.motion.speed_fraction, rel=0.05)


def test_bad_trajectories_are_rejected_by_cause():
    good = time_scaled(random_joints(0, 2), PROFILE)
    check_limits(good, PROFILE)
    for cause, times, positions in (
        ("velocity", good.times / 3, good.positions),
        ("range", good.times, good.positions + 3),
        ("NaN", good.times, good.positions * np.nan),
        ("rise", good.times[::-1], good.positions),
    ):
        with pytest.raises(sh.RobotError, match=cause):
            check_limits(sh.Trajectory(times, positions, good.velocities), PROFILE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_profile_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = "# café\n" + PANDA.replace("[gripper]", "[Gripper]").replace("max_width", "Max_Width")
    (tmp_path / "p.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert sh.load_profile(tmp_path / "p.toml") == PROFILE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_width = 0.08", "max_width = 80", "gripper.max_width"),
        ("speed = 0.1 ", "sped = 0.1 ", "gripper.sped: unknown key"),
        ("home = -1.7", "home = -97", "outside its range"),
        ("focal_px = 230.0", "focal_px = nan", "camera.focal_px"),
        ("[bin]", "[bin", "line"),
        ('link = "panda_hand"', 'link = "hand"', "Valid URDF links: .*panda_hand"),
    ],
)
def test_a_mistake_in_a_profile_names_its_key(tmp_path, old, new, message):
    assert old in PANDA
    (tmp_path / "p.toml").write_text(PANDA.replace(old, new))
    with pytest.raises(sh.InputError, match=message):
        sh.sim(profile=tmp_path / "p.toml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": np.ones((4, 4), np.uint16)}, "float metres"),
        ({"depth": np.ones((2, 2))}, "Align"),
        ({"K": np.zeros((3, 3))}, "Calibrate"),
        ({"T_base_camera": 2 * np.eye(4)}, "rigid"),
    ],
)
def test_a_bad_frame_says_what_is_wrong(change, message):
    good = {"rgb": np.zeros((4, 4, 3), np.uint8), "depth": np.ones((4, 4)), "K": np.eye(3), "T_base_camera": np.eye(4)}
    with pytest.raises(sh.InputError, match=message):
        sh.Frame(**good | change)


def test_a_sharp_bend_is_timed_so_that_the_drivers_cubics_keep_the_limits():
    profile, along = sh.load_profile(), np.linspace(0, 1, 60)
    waypoints = np.tile(profile.home, (len(along), 1))
    waypoints[:, :2] += np.column_stack([along, 0.5 * np.abs(along - 0.5)])
    path = time_scaled(waypoints, profile)
    cubics = CubicHermiteSpline(path.times, path.positions, path.velocities)
    peaks = np.abs(cubics(np.linspace(0, path.duration, 4001), 2)).max(axis=0)
    assert (peaks <= 1.0001 * profile.per_joint("acceleration")).all()
