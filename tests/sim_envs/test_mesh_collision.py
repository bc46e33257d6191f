"""Concave meshes are hollow, rest still and are held by friction, in both engines."""

import numpy as np
import pytest
import trimesh
from folders import SHARED
from helpers import PROFILE, position, scene, thing
from test_bullet import move

import surehand as sh
from surehand.sim_envs.meshes.decomposition import convex_pieces
from surehand.sim_envs.scenes.mesh_file import read_mesh
from surehand.sim_envs.scenes.scene_check import check_scene

ENGINES = pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
YCB = SHARED / "data/ycb/fit"
BOWL = [(0, 0), (0.035, 0), (0.07, 0.05), (0.066, 0.05), (0.033, 0.004), (0, 0.004)]  # radius and height


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meshes")
    trimesh.creation.revolve(BOWL, sections=24).export(folder / "bowl.stl")
    bars = [((0.1, 0.03, 0.04), (0, 0, 0)), ((0.02, 0.05, 0.04), (0.04, 0.04, 0))]
    trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(at) for size, at in bars]).export(
        folder / "hook.stl"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUREHAND_CACHE", str(folder))
        yield folder


@ENGINES
def test_a_ball_dropped_into_a_bowl_rests_on_its_floor(engine, folder):
    bowl = sh.SceneObject(name="bowl", mesh=folder / "bowl.stl", position=(0.5, 0.0))
    robot = sh.sim(scene(bowl, thing("ball", "red ball", (0.51, 0.0), size=(0.03,) * 3, height=0.07)), engine=engine)
    robot.wait(2)
    center = robot.truth().placed()[1]
    assert center.outline[:, 2].mean() == pytest.approx(0.004 + 0.015, abs=0.004)
    assert position(robot, "bowl") == pytest.approx((0.5, 0, 0), abs=0.002)


def test_a_scene_may_put_a_ball_in_a_bowl_but_not_in_its_wall(folder):
    bowl = sh.SceneObject(name="bowl", mesh=folder / "bowl.stl", position=(0.5, 0.0))
    inside, in_wall = (thing("ball", "red ball", (x, 0.0), size=(0.03,) * 3, height=0.01) for x in (0.5, 0.55))
    check_scene(scene(bowl, inside), PROFILE)
    with pytest.raises(sh.InputError, match="overlaps 'bowl'"):
        check_scene(scene(bowl, in_wall), PROFILE)


@ENGINES
@pytest.mark.parametrize(("friction", "holds"), [(0.8, True), (0.02, False)])
def test_friction_holds_a_concave_mesh(friction, holds, engine, folder):
    hook = sh.SceneObject(name="hook", mesh=folder / "hook.stl", position=(0.5, 0.025), mass=0.2, friction=friction)
    robot = sh.sim(scene(hook), engine=engine)
    assert move(robot, 0.5, 0, 0.22) and move(robot, 0.5, 0, 0.022)  # one finger goes down inside the hull
    robot.grip(0, 25)
    assert robot.state().gripper_width == pytest.approx(0.03, abs=0.004)
    move(robot, 0.5, 0, 0.122)
    robot.wait(0.5)
    assert position(robot, "hook")[2] == pytest.approx(0.1 * holds, abs=0.01)


def test_pieces_are_worked_out_once_and_again_if_their_file_is_damaged(folder, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SUREHAND_CACHE", str(tmp_path))

    def pieces():
        found = convex_pieces.__wrapped__(read_mesh(folder / "hook.stl").mesh, "the hook")
        out, err = capfd.readouterr()
        assert not out and len(found) > 1
        return np.vstack(found).tolist(), "the hook" in err

    first, worked = pieces()
    assert worked and pieces() == (first, False)
    (stored,) = tmp_path.glob("*/*.safetensors")
    stored.write_bytes(stored.read_bytes()[:50])
    assert pieces() == (first, True)
    monkeypatch.setenv("SUREHAND_CACHE", str(stored))
    with pytest.warns(RuntimeWarning, match="SUREHAND_CACHE"):
        assert pieces() == (first, True)


def test_a_nearly_convex_mesh_is_not_split(folder, capfd):
    trimesh.creation.cylinder(0.03, 0.1).export(folder / "can.stl")
    assert len(convex_pieces(read_mesh(folder / "can.stl").mesh, "the can")) == 1
    assert not capfd.readouterr().err


@ENGINES
@pytest.mark.skipif(not YCB.is_dir(), reason="../shared/data/ycb is not beside this checkout")
def test_scans_stay_in_their_resting_poses(engine, folder):
    scans = [read_mesh(YCB / name / "textured.obj") for name in ("banana", "mustard_bottle", "spoon")]
    objects = [
        sh.SceneObject(name=f"{n} {k}", mesh=scan, orientation=turn, position=(0.4 + 0.25 * k, 0.15 * (n - 1)))
        for n, scan in enumerate(scans)
        for k, (turn, _) in enumerate(scan.resting_poses()[:2])
    ]
    robot = sh.sim(scene(*objects), engine=engine)
    robot.wait(1)
    for before, after in zip(robot.scene.placed(), robot.truth().placed(), strict=True):
        assert np.abs(before.outline - after.outline).max() < 0.003
