"""Mesh files as exporters write them, and how their objects look."""

import re

import numpy as np
import pytest
import trimesh
from helpers import PROFILE, scene, thing
from PIL import Image
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.instruction import Query
from surehand.robot.poses import look_at
from surehand.sim_envs.bullet.world import BulletWorld
from surehand.sim_envs.meshes.texture import Texture
from surehand.sim_envs.mujoco.world import MujocoWorld
from surehand.sim_envs.scenes.mesh_file import read_mesh
from surehand.sim_envs.scenes.scene import Lighting, stand
from surehand.sim_envs.scenes.shapes import COLORS

WORLDS = pytest.mark.parametrize("world", [MujocoWorld, BulletWorld])
K, SHAPE = np.array([[150.0, 0, 40], [0, 150, 30], [0, 0, 1]]), (60, 80)
ABOVE = look_at((0.5, 0, 0.3), (0.5, 0, 0))  # the picture's top is +x, and its left is +y
QUARTERS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)]  # as `ABOVE` reads them, row by row
BOX = trimesh.creation.box((0.08, 0.08, 0.02))
UV = np.column_stack([0.5 - BOX.vertices[:, 1] / 0.08, 0.5 + BOX.vertices[:, 0] / 0.08])
ON_ITS_SIDE = (0.5**0.5, 0.0, 0.0, 0.5**0.5)


def picture():
    return Image.fromarray(np.array(QUARTERS, np.uint8).reshape(2, 2, 3).repeat(32, 0).repeat(32, 1))


def obj_text(box=BOX, first=1, material="print"):
    lines = [*(f"v {x} {y} {z}" for x, y, z in box.vertices), *(f"vt {u} {v}" for u, v in UV), f"usemtl {material}"]
    return "\n".join([*lines, *(f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in box.faces + first), ""])


def printed(folder, form="obj", named="print.png"):
    """A slab with `QUARTERS` on its top."""
    path = folder / f"slab.{form}"
    picture().save(folder / "print.png")
    if form == "obj":
        (folder / "slab.mtl").write_text(f"newmtl print\nKd 0.5 0.5 0.5\nmap_Kd {named}\n")
        path.write_text(f"mtllib slab.mtl\n{obj_text()}")
    elif form == "ply":
        head = "ply\nformat ascii 1.0\ncomment TextureFile print.png\nelement vertex 8\n"
        head += "".join(f"property float {axis}\n" for axis in "xyz") + "element face 12\n"
        head += "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
        rows = [*BOX.vertices.tolist(), *([3, *face, 6, *UV[face].ravel()] for face in BOX.faces)]
        path.write_text(head + "".join(" ".join(map(str, row)) + "\n" for row in rows))
    else:
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=picture())
        slab = trimesh.Trimesh(BOX.vertices * 100, BOX.faces, visual=trimesh.visual.TextureVisuals(UV, material))
        y_up = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0)) @ np.diag([0.01, 0.01, 0.01, 1])
        whole = trimesh.Scene()
        whole.add_geometry(slab, transform=y_up)
        whole.export(path)
    return path


def placed(path, **fields):
    return sh.SceneObject(name="slab", mesh=path, position=(0.5, 0.0), **fields)


def quarters(item, world=MujocoWorld):
    flat_light = Lighting(direction=(1, 0, -1), ambient=1, diffuse=0)
    seen = world(scene(item, lighting=flat_light), PROFILE).render(ABOVE, K, SHAPE)
    assert seen.depth[30, 40] == pytest.approx(0.28, abs=1e-4) and seen.index[30, 40] == 0
    return 255 * seen.rgb[[20, 20, 40, 40], [30, 50, 30, 50]]


@WORLDS
@pytest.mark.parametrize("form", ["obj", "glb", "ply"])
def test_a_texture_is_drawn_the_right_way_round(form, world, tmp_path):
    item = placed(printed(tmp_path, form))
    assert item.extents == pytest.approx((0.08, 0.08, 0.02))
    assert quarters(item, world) == pytest.approx(np.array(QUARTERS), abs=3)


@pytest.mark.parametrize("form", ["obj", "glb", "ply"])
def test_vertex_colours_are_blended(form, tmp_path):
    box = BOX.copy()
    box.visual.vertex_colors = np.where(BOX.vertices[:, :1] > 0, (255, 0, 0, 255), (0, 0, 255, 255)).astype(np.uint8)
    box.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2 * (form == "glb"), (1, 0, 0)))
    box.export(tmp_path / f"a.{form}")
    far, _, near, _ = quarters(placed(tmp_path / f"a.{form}"))
    assert far == pytest.approx([187, 0, 68], abs=4) and near == pytest.approx([68, 0, 187], abs=4)


def test_each_part_of_an_obj_keeps_its_place_and_material_with_relative_indices(tmp_path):
    (tmp_path / "two words.mtl").write_text("newmtl a\nKd 1 0 0\nnewmtl b\nKd 0 0 1\n")
    half = trimesh.creation.box((0.04, 0.08, 0.02))
    parts = [obj_text(half.copy().apply_translation((x, 0, 0)), -8, name) for x, name in ((0.02, "a"), (-0.02, "b"))]
    (tmp_path / "a.obj").write_text("mtllib two words.mtl\n" + "".join(parts).replace("f -7/-7 ", "f -7 \\\n"))
    assert quarters(placed(tmp_path / "a.obj"))[1:3] == pytest.approx(np.array([(255, 0, 0), (0, 0, 255)]), abs=3)


def test_a_concave_face_is_not_filled_in(tmp_path):
    ring = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
    points = "".join(f"v {x} {y} {z}\n" for z in (0, 1) for x, y in ring)
    (tmp_path / "l.obj").write_text(points + "f 6 5 4 3 2 1\nf 7 8 9 10 11 12\n")
    mesh = read_mesh(tmp_path / "l.obj").mesh
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == pytest.approx(6)


def test_ordinary_stl_files_read_alike_and_a_cut_one_is_refused(tmp_path):
    raw, text = BOX.export(file_type="stl"), BOX.export(file_type="stl_ascii").encode()
    uncounted = raw[:80] + bytes(4) + raw[84:]
    for content in (raw + b"\r\n", raw + bytes(100), b"solid" + raw[5:], uncounted, text.upper(), text + text):
        (tmp_path / "a.stl").write_bytes(content)
        assert read_mesh(tmp_path / "a.stl").volume == pytest.approx(BOX.volume)
    for content in (raw[:-60], text[: text.rindex(b"endloop")]):
        (tmp_path / "a.stl").write_bytes(content)
        with pytest.raises(sh.InputError, match="damaged"):
            read_mesh(tmp_path / "a.stl")


@pytest.mark.parametrize("named", ["PRINT.PNG", r"C:\scans\print.png", "-s 1 1 1 -clamp on print.png"])
def test_a_texture_is_found_as_exporters_name_it(named, tmp_path):
    source = read_mesh(printed(tmp_path, named=named))
    assert source.color is None and not source.problems


def test_a_texture_is_found_in_a_gazebo_model(tmp_path):
    for folder in ("meshes", "materials/textures"):
        (tmp_path / folder).mkdir(parents=True)
    path = printed(tmp_path / "meshes")
    (tmp_path / "meshes/print.png").rename(tmp_path / "materials/textures/print.png")
    assert read_mesh(path).color is None


@pytest.mark.parametrize(
    ("named", "said"), [("gone.png", "is not in"), ("../outside.png", "is not in"), ("slab.mtl", "is damaged")]
)
def test_a_texture_that_cannot_be_used_is_named_unless_the_object_is_painted(named, said, tmp_path, recwarn):
    picture().save(tmp_path / "outside.png")
    (tmp_path / "own").mkdir()
    path = printed(tmp_path / "own", named=named)
    assert placed(path, color="red").color == COLORS["red"] and not recwarn
    with pytest.warns(RuntimeWarning, match=f"slab.obj .*{re.escape(named)}.* {said}"):
        assert placed(path).color == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("color", [None, "white", "red"])
def test_a_colour_paints_over_the_texture_and_both_survive_a_file(color, tmp_path):
    item = placed(printed(tmp_path), color=color, names=["Test Card"], orientation=(0, 0, 0, 1))
    sh.save_scene(original := scene(item, lighting=Lighting(texture=0)), tmp_path / "scene.toml")
    loaded = sh.load_scene(tmp_path / "scene.toml")
    assert loaded == original and loaded.objects[0].color_name == color
    expected = np.array(QUARTERS) if color is None else np.full((4, 3), COLORS[color]) * 255
    assert quarters(loaded.objects[0]) == pytest.approx(expected, abs=3)


def test_names_fit_whole_and_a_texture_has_no_colour_name(tmp_path):
    item = placed(printed(tmp_path), names=["Tomato  Soup can", "soup"])
    assert item.words == "Tomato Soup can"
    assert all(item.fits(Query(words)) for words in ("tomato soup can", "soup", "object"))
    assert not any(item.fits(Query(words)) for words in ("tomato", "white object", "red soup"))


def test_a_far_texture_is_averaged_and_a_slanted_one_stays_sharp_across():
    stripes = Texture(np.tile(np.array([0, 255], np.uint8).repeat(4)[None, :, None], (256, 32, 3)))
    places = np.random.default_rng(0).random((200, 1, 2))
    far, slanted = (stripes.sample(places + np.array([(0, 0), (u, 0), (0, v)]) / 256) for u, v in ((16, 16), (1, 4)))
    assert np.abs(far - 0.5).max() < 0.01 and slanted.std() > 0.4


def test_a_curve_is_shaded_smoothly_and_a_box_keeps_its_edges(tmp_path):
    trimesh.creation.icosphere(2, 0.03).export(tmp_path / "ball.stl")
    BOX.export(tmp_path / "box.stl")
    ball, box = (read_mesh(tmp_path / name).mesh for name in ("ball.stl", "box.stl"))
    assert ball.normals == pytest.approx(ball.vertices[ball.faces] / 0.03, abs=0.03)
    assert np.abs(box.normals).max(axis=2) == pytest.approx(1)


def test_a_slab_most_likely_rests_flat_and_every_pose_is_squared_up(tmp_path):
    slab = trimesh.creation.box((0.09, 0.05, 0.02))
    trimesh.Trimesh(Rotation.from_rotvec((0.3, 0.5, 0.7)).apply(np.array(slab.vertices)), slab.faces).export(
        tmp_path / "a.ply"
    )
    poses = read_mesh(tmp_path / "a.ply").resting_poses()
    assert len(poses) == 6 and sum(chance for _, chance in poses) == pytest.approx(1)
    extents = np.array([placed(tmp_path / "a.ply", orientation=turn).extents for turn, _ in poses])
    assert extents == pytest.approx(np.repeat([(9, 5, 2), (9, 2, 5), (5, 2, 9)], 2, axis=0) / 100, abs=1e-5)


@WORLDS
def test_a_turned_can_lies_on_the_table(world):
    can = thing("can", "red can", (0.5, 0.0), orientation=ON_ITS_SIDE)
    assert can.extents == pytest.approx((0.05, 0.1, 0.05))
    assert stand(can).distance(np.array([(0.5, 0.06, 0.025), (0.5, 0, 0.07)])) == pytest.approx([0.01, 0.02])
    seen = world(scene(can), PROFILE).render(ABOVE, K, SHAPE)
    assert seen.depth[30, [15, 40, 65]] == pytest.approx(0.25, abs=0.001)


@pytest.mark.parametrize("seed", range(4))
def test_both_engines_draw_the_same_patterned_table(seed):
    def table(world, texture):
        light = Lighting(ambient=1, diffuse=0, texture=texture)
        return world(scene(lighting=light), PROFILE).render(ABOVE, K, SHAPE).rgb

    assert table(MujocoWorld, seed) == pytest.approx(table(BulletWorld, seed), abs=0.02)
    assert np.abs(table(MujocoWorld, seed) - table(MujocoWorld, seed + 1)).mean() > 0.02


def test_the_lens_blurs_an_edge_and_colour_noise_is_blotchy_and_leaves_brightness_alone():
    edge = np.full((120, 160, 3), 0.3, np.float32)
    edge[:, 80:] = 0.7
    blurred = sh.SensorNoise(color=0, blur=2).on_color(edge, np.random.default_rng(0))
    assert blurred[60, 78, 0] / 255 == pytest.approx(0.3 + 0.4 * 0.225, abs=0.005)
    noise = sh.SensorNoise(color=0, chroma=0.03).on_color(edge, np.random.default_rng(0)) / 255 - edge
    assert noise.std() == pytest.approx(0.03, rel=0.1) and noise.mean(axis=2).std() < 0.002
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] > 0.8
