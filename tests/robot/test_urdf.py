"""URDFs as people really have them: each loads with the right shapes, or is refused with the cause."""

import re
import shutil

import numpy as np
import pytest
import trimesh
from helpers import ARM, PLAIN, PROFILE
from scipy.spatial import cKDTree

import surehand as sh
from surehand.robot.arm import arm_for
from surehand.robot.urdf import source_tree

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # pycollada uses numpy.matrix
ENGINES = ["mujoco", "pybullet"]
MESH_FOLDER = PROFILE.urdf_path().parent / "meshes"
PANDA = PROFILE.urdf_path().read_text().replace("package://meshes", MESH_FOLDER.as_posix())
ELBOW = f"{MESH_FOLDER.as_posix()}/collision/link4.obj"
BLOCK = trimesh.creation.box(bounds=[(-0.09, 0.0, -0.04), (0.01, 0.12, 0.05)])
BOX = '<origin xyz="-0.04 0.06 0.005"/><geometry><box size="0.1 0.12 0.09"/></geometry>'


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREHAND_CACHE", str(tmp_path / "cache"))


def profile_of(folder, urdf, keys=""):
    (folder / "arm.urdf").write_text(urdf)
    (folder / "cell.toml").write_text(f'extends = "panda"\nurdf = "arm.urdf"\n{keys}')
    return sh.load_profile(folder / "cell.toml")


def with_link(name, content, urdf=PANDA):
    return re.sub(f'(?s)<link name="{name}">.*?</link>', f'<link name="{name}">{content}</link>', urdf)


def with_part(parent, at, content):
    joint = (
        f'<joint name="mount" type="fixed"><parent link="{parent}"/><child link="part"/><origin xyz="{at}"/></joint>'
    )
    return PANDA.replace("</robot>", f'<link name="part">{content}</link>{joint}</robot>')


def assert_elbow_is_the_block(profile):
    centres = arm_for(profile).link_skins[3][:, :3]
    np.testing.assert_allclose([centres.min(axis=0), centres.max(axis=0)], BLOCK.bounds, atol=0.003)


def collada_in_millimetres():
    """The block, as a CAD program exports it: in its own unit, with a node that moves it, and y named as up."""
    text = trimesh.Trimesh(1000 * BLOCK.vertices - (0, 0, 500), BLOCK.faces).export(file_type="dae").decode()
    text = re.sub(r"<unit [^>]*>|<up_axis>.*</up_axis>", "", text)
    text = text.replace("</asset>", '<unit name="mm" meter="0.001"/><up_axis>Y_UP</up_axis></asset>')
    return text.replace("<instance_geometry", "<translate>0 0 500</translate><instance_geometry").encode()


def obj_in_two_groups():
    """The first group is one triangle, and the second has vertices of its own."""
    first = "g a\nv 0 0 0\nv 0 0.01 0\nv 0 0 0.01\nv 0.01 0 0\nf 1 2 3\ng b\n"
    vertices = "".join(f"v {x} {y} {z}\n" for x, y, z in BLOCK.vertices)
    return (first + vertices + "".join(f"f {a} {b} {c}\n" for a, b, c in BLOCK.faces + 5)).encode()


MESH_FILES = {
    "groups.obj": obj_in_two_groups,
    "text.stl": lambda: BLOCK.export(file_type="stl_ascii").encode(),
    "windows text.STL": lambda: BLOCK.export(file_type="stl_ascii").replace("\n", "\r\n").encode(),
    "solid header.stl": lambda: b"solid" + BLOCK.export(file_type="stl")[5:],
    "padded.stl": lambda: BLOCK.export(file_type="stl") + b"\0\0\0",
    "block.ply": lambda: BLOCK.export(file_type="ply"),
    "block.dae": collada_in_millimetres,
    "link3.obj": lambda: BLOCK.export(file_type="obj").encode(),  # another link's mesh has this file name too
}


@pytest.mark.parametrize("name", MESH_FILES)
def test_each_mesh_format_gives_the_same_link(tmp_path, name):
    (tmp_path / name).write_bytes(MESH_FILES[name]())
    profile = profile_of(tmp_path, PANDA.replace(ELBOW, name))
    assert_elbow_is_the_block(profile)
    if name in ("block.dae", "solid header.stl"):
        assert all(sh.sim(PLAIN, profile=profile, engine=engine).capture().depth.any() for engine in ENGINES)


@pytest.mark.parametrize("name", ["panda", "xarm6", "ur5e"])
def test_the_built_in_meshes_are_not_converted(tmp_path, name):
    source_tree(sh.load_profile(name))
    assert not (tmp_path / "cache").exists()


def test_a_mesh_may_be_scaled_and_mirrored(tmp_path):
    trimesh.Trimesh(BLOCK.vertices * (1000, -1000, 1000), BLOCK.faces).export(tmp_path / "block.stl")
    assert_elbow_is_the_block(profile_of(tmp_path, PANDA.replace(ELBOW, 'block.stl" scale="0.001 -0.001 0.001')))


@pytest.mark.parametrize(
    ("filename", "extra"),
    [
        ("package://arm_description/meshes/block.stl", ""),
        ("old/place/block.stl", '<mujoco><compiler meshdir="{meshes}" strippath="true"/></mujoco>'),
        ("block.stl", '<mujoco><compiler meshdir="{meshes}" fusestatic="true"/></mujoco>'),
        ("file://{meshes}/block.stl", '<drake:proximity_properties/><gazebo><plugin filename="x.so"/></gazebo>'),
    ],
)
def test_a_mesh_is_found_where_the_urdf_says(tmp_path, monkeypatch, filename, extra):
    (meshes := tmp_path / "install/share/arm_description/meshes").mkdir(parents=True)
    BLOCK.export(meshes / "block.stl")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    urdf = "\n" + PANDA.replace(ELBOW, filename).replace("</robot>", f"{extra}</robot>")
    assert_elbow_is_the_block(profile_of(tmp_path, urdf.replace("{meshes}", meshes.as_posix())))


def test_the_urdf_itself_may_be_in_a_ros_package(tmp_path, monkeypatch):
    (urdf := tmp_path / "share/arm_description/arm.urdf").parent.mkdir(parents=True)
    urdf.write_text(PANDA)
    (cell := tmp_path / "cell.toml").write_text('extends = "panda"\nurdf = "package://arm_description/arm.urdf"')
    with pytest.raises(sh.InputError, match="AMENT_PREFIX_PATH"):
        sh.load_profile(cell).urdf_path()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert sh.load_profile(cell).urdf_path() == urdf.resolve()


def test_a_link_with_only_a_visual_shape_stays_in_the_safety_checks(tmp_path):
    with pytest.warns(UserWarning, match="panda_link4 .* no collision shape"):
        assert_elbow_is_the_block(profile_of(tmp_path, with_link("panda_link4", f"<visual>{BOX}</visual><collision/>")))


def test_a_record_keeps_a_visual_shape_and_a_converted_mesh(tmp_path):
    (cell := tmp_path / "cell").mkdir()
    (cell / "block.dae").write_bytes(collada_in_millimetres())
    urdf = with_link("panda_link4", '<visual><geometry><mesh filename="block.dae"/></geometry></visual>')
    with pytest.warns(UserWarning, match="panda_link4"):
        sh.Controller(sh.sim(PLAIN, profile=profile_of(cell, urdf)), budget=2).run("red can", record=tmp_path / "run")
    shutil.rmtree(cell)
    assert_elbow_is_the_block(PROFILE.model_copy(update={"urdf": str(next(tmp_path.rglob("robot.urdf")))}))


def test_a_part_with_a_mass_and_no_shape_is_named(tmp_path):
    urdf = with_part("panda_hand", "0.1 0 0", '<inertial><mass value="0.4"/></inertial>')
    with pytest.warns(UserWarning, match="link part .* has no shape"):
        arm_for(profile_of(tmp_path, urdf))


def test_a_link_with_no_shape_can_be_simulated_and_replayed_but_not_guarded(tmp_path):
    with pytest.warns(UserWarning, match="panda_link4 .* has no shape"):
        robot = sh.sim(PLAIN, profile=profile_of(tmp_path, with_link("panda_link4", "")))
        sh.Controller(robot).run("red can", record=tmp_path / "run")
        assert sh.replay(tmp_path / "run").outcome == "done"
    with pytest.raises(sh.InputError, match=r"panda_link4 .* neither a collision shape nor a visual shape"):
        sh.Guard(robot)


def test_a_part_fixed_to_a_finger_opens_with_it(tmp_path):
    urdf = with_part(
        "panda_leftfinger", "0 0.04 0.04", '<collision><geometry><sphere radius="0.01"/></geometry></collision>'
    )
    arm = arm_for(profile_of(tmp_path, urdf))
    assert arm.finger_skin(0.08)[:, 1].max() == pytest.approx(0.09, abs=0.003)
    assert cKDTree(arm.finger_skin(0.08)[:, :3]).query(ARM.finger_skin(0.08)[:, :3])[0].max() < 0.005


@pytest.mark.parametrize("engine", ENGINES)
def test_the_urdfs_own_camera_does_not_block_the_picture(tmp_path, engine):
    urdf = with_part(
        "panda_hand", "0.05 0 0.015", '<collision><geometry><box size="0.025 0.09 0.025"/></geometry></collision>'
    )
    assert (sh.sim(PLAIN, profile=profile_of(tmp_path, urdf), engine=engine).capture().depth > 0).mean() > 0.8


@pytest.mark.parametrize("engine", ENGINES)
def test_an_arm_with_no_masses_and_no_limits_delivers(tmp_path, engine):
    urdf = re.sub(r"(?s)<inertial>.*?</inertial>|<limit [^>]*>", "", PANDA)
    robot = sh.sim(PLAIN, profile=profile_of(tmp_path, urdf), engine=engine)
    assert sh.score(robot, sh.Controller(robot).run(PLAIN.instruction)).success


@pytest.mark.parametrize(
    ("urdf", "message"),
    [
        (with_link("panda_leftfinger", ""), "panda_leftfinger .* neither"),
        (with_link("panda_link4", '<visual><geometry><mesh filename="gone.dae"/></geometry></visual>'), "link4.*gone"),
        (PANDA.replace(ELBOW, "broken.stl"), "Cannot read the mesh .*broken.stl"),
        (PANDA.replace(ELBOW, "broken.dae"), "Cannot read the mesh .*broken.dae"),
        (PANDA.replace(ELBOW, "broken.obj"), "Cannot build a robot .*broken"),
        (PANDA.replace(ELBOW, "broken.step"), "not an STL, OBJ, DAE or PLY"),
        (PANDA.replace('"0 0 0.333"', '"0 0 0,333"'), "joint panda_joint1, .*0,333.* three numbers"),
        (PANDA.replace('"0 0 0.333"', '"0 0 ${height}"'), "Expand it first"),
        (PANDA.replace('<child link="panda_link3"', '<child link="link3"'), "joint panda_joint3 needs"),
        (PANDA.replace("</robot>", '<link name="spare"/></robot>'), "one tree .*spare"),
        (PANDA.replace("</robot>", '<link name="panda_hand"/></robot>'), "two links are named panda_hand"),
        (PANDA.replace('"0 0 0.0584"', '"0 0.04 0.0584"'), "must meet there at 0"),
        ("<mujoco><worldbody/></mujoco>", "an MJCF file"),
    ],
    ids=lambda value: value if len(value) < 80 else "",
)
def test_a_fault_in_a_urdf_names_its_cause(tmp_path, urdf, message):
    for suffix in ("stl", "dae", "obj", "step"):
        (tmp_path / f"broken.{suffix}").write_text("version https://git-lfs.github.com/spec/v1\n")
    for engine in ENGINES:
        with pytest.raises(sh.InputError, match=message):
            sh.sim(PLAIN, profile=profile_of(tmp_path, urdf), engine=engine)
