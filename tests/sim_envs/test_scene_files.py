import pickle
import re

import numpy as np
import pytest
import trimesh
from folders import ROOT, SHARED
from helpers import PROFILE, position, scene, thing

import surehand as sh
from surehand.robot.poses import from_rotation
from surehand.sim_envs.scenes import mesh_file
from surehand.sim_envs.scenes.overlap import overlap
from surehand.sim_envs.scenes.scene import Event, stand
from surehand.sim_envs.scenes.scene_check import check_scene
from surehand.sim_envs.scenes.scene_file import load_scene, save_scene
from surehand.sim_envs.scenes.shapes import COLORS, KINDS
from surehand.sim_envs.tasks import TASKS

SCENE_FILE = SHARED / "examples" / "scene.toml"
CLEAN = """instruction = "put the red can in the bin"
answer = "tin"

[[objects]]
name = "tin"
kind = "can"
color = "red"
position = [0.5, 0.1]

[[objects]]
name = "crate"
kind = "box"
size = [0.08, 0.06, 0.04]
position = [0.4, -0.1]
mass = 0.2
label = { color = "blue", facing = 1.5 }

[[objects]]
name = "cap"
kind = "ball"
on = "crate"

[[events]]
at_seconds = 2
object = "tin"
position = [0.6, -0.2]
"""
# A ramp in millimetres, far from its origin: 60 long, 40 wide, and 30 high at its low-x end.
RAMP = """v 100 200 50
v 160 200 50
v 160 240 50
v 100 240 50
v 100 200 80
v 100 240 80
f 1 4 3 2
f 1 2 5
f 4 6 3
f 1 5 6 4
f 2 3 6 5
"""
RAMP_SIZE = "size = [0.06, 0.04, 0.03]"


def written(tmp_path, text):
    path = tmp_path / "scene.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def with_mesh(tmp_path, content=RAMP, name="ramp.obj", more=RAMP_SIZE):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    head = 'instruction = "the white object"\n[[objects]]\nname = "ramp"\nposition = [0.5, 0.0]'
    return written(tmp_path, f'{head}\nmesh = "{name}"\n{more}\n')


def refusal(path):
    with pytest.raises(sh.InputError) as caught:
        sh.sim(path)
    assert str(path) in str(caught.value)
    return str(caught.value).replace(str(path.parent), "")


def test_a_file_gives_its_values_and_the_defaults(tmp_path):
    loaded = load_scene(written(tmp_path, CLEAN))
    tin, crate, cap = loaded.objects
    assert (tin.extents, tin.color, tin.kilograms) == ((0.05, 0.05, 0.1), COLORS["red"], pytest.approx(0.1125))
    assert (crate.color, crate.kilograms, crate.label.color) == (COLORS["white"], 0.2, COLORS["blue"])
    assert (cap.friction, cap.yaw, cap.fixed) == (0.8, 0, False)
    assert loaded.placed()[2].center == pytest.approx([0.4, -0.1, 0.065])
    assert loaded.events == (Event(at_seconds=2.0, object="tin", position=(0.6, -0.2)),)


def test_the_answer_may_be_missing_or_one_a_step(tmp_path):
    assert load_scene(written(tmp_path, CLEAN.replace('answer = "tin"', ""))).answer is None
    two = CLEAN.replace('answer = "tin"', 'answer = ["Tin", "cap"]').replace("the bin", "the bin, then the ball")
    assert load_scene(written(tmp_path, two)).answer == ("tin", "cap")


@pytest.mark.skipif(not SCENE_FILE.is_file(), reason="../shared/examples/scene.toml is not beside this checkout")
def test_the_shared_example_simulates():
    robot = sh.sim(SCENE_FILE)
    assert position(robot, "finished") == pytest.approx([0.5, -0.12, 0], abs=0.002)
    robot.wait(1.5)
    assert position(robot, "finished") == pytest.approx([0.4, -0.18, 0], abs=0.002)
    assert position(robot, "lid") == pytest.approx([0.45, 0.1, 0.1], abs=0.002)


def test_the_kitchen_stands_still():
    robot = sh.sim(str(ROOT / "examples" / "kitchen.toml"))
    robot.wait(1.0)
    assert robot.scene.answer == "tea"
    for placed in robot.scene.placed():
        assert position(robot, placed.item.name) == pytest.approx(placed.T_base_object[:3, 3], abs=0.002)


@pytest.mark.parametrize("task", TASKS)
def test_generated_scenes_pass_the_check_and_load_back_equal(task, tmp_path):
    for seed in range(4):
        made = TASKS[task](np.random.default_rng(seed))
        check_scene(made, PROFILE)
        save_scene(made, tmp_path / "saved.toml")
        assert load_scene(tmp_path / "saved.toml") == made


def test_saving_keeps_events_and_leaves_one_file(tmp_path):
    path = written(tmp_path, CLEAN)
    loaded = load_scene(path)
    save_scene(loaded, path)
    assert load_scene(path) == loaded
    assert path.read_text().startswith("version = 1\n") and 'color = "red"' in path.read_text()
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(sh.InputError, match="Cannot write"):
        save_scene(loaded, tmp_path / "nowhere" / "scene.toml")


ORDINARY = {
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "upper keys": re.sub(r"\w+ =|\[\[\w+", lambda key: key[0].upper(), CLEAN),
    "upper words": re.sub(r'(kind|color|on|answer|object) = "(can|red|blue|crate|tin)"', lambda m: m[0].upper(), CLEAN),
    "spaces": re.sub(r'"([^"\n]*)"', r'" \1  "', CLEAN),
    "spellings": CLEAN.replace("color", "colour").replace("at_seconds", "at-seconds"),
    "pasted": f"```toml\n{CLEAN}```\n".replace(" = ", "\u00a0=\u00a0"),
    "full-width": CLEAN.replace('answer = "tin"', 'answer = "\uff54\uff49\uff4e"'),
    "version": f"version = 1\n{CLEAN}",
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_load_like_clean_ones(form, tmp_path):
    assert load_scene(written(tmp_path, ORDINARY[form])) == load_scene(written(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("mass", "weight", "'crate': Unknown key 'weight'.*Valid keys: name, .*mass"),
        ("facing", "face", "'crate': label: Unknown key 'face'.*color, facing"),
        ("answer", "answers", "Did you mean 'answer'"),
        ("mass", "self", "Unknown key 'self'"),
        ("mass = 0.2", 'answer = "tin"', "answer is inside.*top of the file"),
        ("[0.08, 0.06, 0.04]", "[80, 60, 40]", r"'crate': size: .*\[0.08, 0.06, 0.04\] if that is millimetres"),
        ("[0.08, 0.06, 0.04]", "[4, 3, 2]", r"'crate': size: .*\[0.04, 0.03, 0.02\] if centimetres"),
        ("[0.08, 0.06, 0.04]", "[0.8, 0.6, 0.4]", "'crate': size: .*out of the workspace"),
        ("[0.08, 0.06, 0.04]", "[0.08, 0, 0.04]", "'crate': size: .*too small"),
        ('"box"\nsize = [0.08, 0.06, 0.04]', '"cover"\nsize = [0.1, 0.1, 0.03]', "size: .*too small for a cover"),
        ("[0.5, 0.1]", "[500, 100]", r"'tin': position: .*\[0.5, 0.1\] if that is millimetres"),
        ("[0.5, 0.1]", "[0.5, 0.1, 0]", r"'tin': position: expected 2 numbers"),
        ("[0.5, 0.1]", "[0.9, 0.1]", "'tin': position: .*out of reach.*x 0.29 to 0.73"),
        ("[0.5, 0.1]", "[0.455, -0.1]", "'crate': position: it overlaps 'tin' by 10 mm"),
        ("mass = 0.2", "mass = 200", "'crate': mass: .*grams, write 0.2"),
        ("mass = 0.2", "mass = -1", "'crate': mass: .*out of range"),
        ("mass = 0.2", "mass = nan", "'crate': mass: nan is not a finite number"),
        ("mass = 0.2", "mass = true", "'crate': mass: True is not a finite number"),
        ("mass = 0.2", 'mass = "heavy"', "'crate': mass: 'heavy' is text"),
        ("[0.5, 0.1]", "[inf, 0.1]", "'tin': position: inf is not a finite number"),
        ("mass = 0.2", "yaw = 90", "'crate': yaw: .*degrees, write 1.571"),
        ("mass = 0.2", 'fixed = "maybe"', "'crate': fixed: expected true or false"),
        ('"can"', '"teapot"', "'tin': kind: Unknown kind 'teapot'.*box, can"),
        ('kind = "can"', "", "'tin': give it a kind .* or a mesh"),
        ('"red"', '"grey"', "'tin': color: Unknown colour 'grey'.*red, green"),
        ('"red"', "[255, 0, 51]", r"'tin': color: .*0..255, write \[1, 0, 0.2\]"),
        ('kind = "can"', 'mesh = "lost.obj"', "'tin': mesh: Cannot read /lost.obj"),
        ('on = "crate"', 'on = "crat"', "'cap': on: Unknown object 'crat'. Did you mean 'crate'"),
        ('on = "crate"', 'on = "cap"', "'cap' is on 'cap'"),
        ('on = "crate"', 'on = "crate"\nposition = [0.45, -0.1]', "'cap': position: .*not over 'crate'"),
        ('answer = "tin"', 'answer = "soda"', "answer: Unknown object 'soda'.*tin, crate, cap"),
        ('answer = "tin"', 'answer = ["tin", "cap"]', "answer: it names 2 objects"),
        ('object = "tin"', 'object = "soda"', "event 1: object: Unknown object 'soda'"),
        ('color = "red"', "fixed = true", "event 1: object: 'tin' is fixed"),
        ("[0.6, -0.2]", "[0.6, -0.5]", "Event 1, which moves 'tin': position: .*out of reach"),
        ("[0.6, -0.2]", "[60, -20]", "Event 1, which moves 'tin': position: .*centimetres"),
        ("[0.6, -0.2]", "[0.4, -0.1]", "Event 1, which moves 'tin': position: it overlaps 'crate'"),
        ('name = "cap"', 'name = "TIN"', "two objects are named 'tin'"),
        ('name = "cap"', "", "Object 3: name is missing"),
        ('instruction = "put the red can in the bin"', "", "instruction is missing"),
        ("in the bin", "under the shelf", "instruction: Cannot follow"),
        ("[[events]]", "[events]", r"\[\[events\]\], in double brackets"),
        ('"red"', "red", "line 7.*color = red.*quotes"),
        ('[[objects]]\nname = "crate"', 'name = "crate"', "line 10.*Give each key once"),
        ("mass = 0.2", "mass = 0,2", "line 15.*like 0.5"),
        ('answer = "tin"', "version = 2\nwind = 3", "version 2.*Upgrade"),
    ],
)
def test_a_mistake_is_named_with_its_fix(old, new, said, tmp_path):
    assert old in CLEAN
    assert re.search(said, refusal(written(tmp_path, CLEAN.replace(old, new, 1))))


def test_every_kind_may_stand_in_the_corners_of_the_promised_area():
    for kind in KINDS:
        corners = [(x, y) for x in (0.35, 0.65) for y in (-0.25, 0.25)]
        check_scene(scene(*(thing(str(xy), f"red {kind}", xy, yaw=0.7) for xy in corners)), PROFILE)


def test_touching_sheltered_and_stacked_objects_are_accepted():
    sheet = thing("sheet", "white box", (0.5, 0.0), size=(0.3, 0.4, 0.001), fixed=True, transparent=True)
    layouts = [
        [thing("a", "red box", (0.5, 0.0)), thing("b", "red box", (0.55, 0.0)), thing("c", "red can", (0.5, 0.05))],
        [thing("a", "red ball", (0.5, 0.0)), thing("b", "red ball", (0.53, 0.04))],
        [thing("a", "red box", (0.5, 0.0)), thing("b", "red cover", (0.5, 0.0))],
        [thing("a", "red can", (0.51, 0.0)), thing("b", "red shelf", (0.5, 0.0))],
        [sheet, thing("a", "red can", (0.6, 0.1), on="sheet"), thing("b", "red mug", (0.4, -0.1), on="sheet")],
    ]
    for objects in layouts:
        check_scene(scene(*objects), PROFILE)


def test_overlap_is_measured_where_surfaces_coincide_or_a_sheet_cuts_through():
    def depth(words, xy, **fields):
        return overlap(stand(thing("a", "red box", (0.5, 0.0))), stand(thing("b", words, xy, **fields)), 0.001)

    assert depth("red box", (0.5, 0.0)) == pytest.approx(0.05)
    assert depth("red box", (0.51, 0.0), size=(0.001, 0.3, 0.2)) == pytest.approx(0.0155)
    assert depth("red can", (0.537, 0.034)) == pytest.approx(0.01, abs=2e-4)
    assert depth("red can", (0.545, 0.04)) == 0
    assert depth("red cover", (0.5, 0.0), size=(0.09, 0.09, 0.08)) == pytest.approx(0.009)


def test_a_mesh_is_scaled_and_stands_on_its_underside(tmp_path):
    placed = load_scene(with_mesh(tmp_path)).placed()[0]
    assert (placed.item.kind, placed.item.extents) == ("object", (0.06, 0.04, 0.03))
    assert placed.outline.min(axis=0) == pytest.approx([0.47, -0.02, 0])
    assert placed.outline.max(axis=0) == pytest.approx([0.53, 0.02, 0.03])
    assert placed.radius == pytest.approx(np.hypot(0.03, 0.02))
    points = np.array([[0.5, 0, 0.025], [0.48, 0, 0.004], [0.5, 0.05, 0.005]])
    assert placed.distance(points) == pytest.approx([0.01 * 2 / np.sqrt(5), -0.004, 0.03])


def test_a_mesh_rests_on_the_table_and_the_camera_sees_its_slope(tmp_path):
    robot = sh.sim(with_mesh(tmp_path, more=f"{RAMP_SIZE}\nmass = 0.3"))
    robot.wait(0.5)
    assert position(robot, "ramp") == pytest.approx([0.5, 0, 0], abs=0.001)
    for x, height in ((0.48, 0.025), (0.52, 0.005)):
        frame, index = robot.photograph(from_rotation(np.diag([1.0, -1, -1]), np.array([x, 0, 0.2])))
        assert (index[118:122, 158:162] == 0).all()
        assert np.median(frame.depth[118:122, 158:162]) == pytest.approx(0.2 - height, abs=0.003)


@pytest.mark.parametrize(
    ("name", "form"), [("a.obj", "obj"), ("a.STL", "stl"), ("a.stl", "stl_ascii"), ("a.ply", "ply")]
)
def test_a_mesh_in_metres_keeps_its_size_and_saves_elsewhere(name, form, tmp_path):
    content = trimesh.creation.box((0.03, 0.04, 0.05)).export(file_type=form)
    loaded = load_scene(with_mesh(tmp_path, content, name, 'kind = "Cup"'))
    assert loaded.objects[0].extents == pytest.approx((0.03, 0.04, 0.05))
    assert loaded.objects[0].words == "white mug"
    (tmp_path / "out").mkdir()
    save_scene(loaded, tmp_path / "out" / "copy.toml")
    assert f'mesh = "../{name}"' in (tmp_path / "out" / "copy.toml").read_text()
    assert load_scene(tmp_path / "out" / "copy.toml") == loaded == pickle.loads(pickle.dumps(loaded))


def test_ordinary_mesh_files_give_the_same_shape(tmp_path):
    def vertices(content):
        return load_scene(with_mesh(tmp_path, content)).objects[0].parts()[0].mesh.vertices

    windows = RAMP.replace("\n", "\r\n")
    for content in (
        windows.encode("utf-8-sig"),
        windows.encode("utf-16"),
        RAMP.replace(" ", "\t"),
        f"mtllib x\n{RAMP}",
    ):
        assert np.array_equal(vertices(content), vertices(RAMP))


def test_a_fine_mesh_is_as_round_as_it_was(tmp_path):
    content = trimesh.creation.icosphere(4, radius=0.03).export(file_type="stl")
    ball = load_scene(with_mesh(tmp_path, content, "ball.stl", "")).placed()[0]
    assert np.abs(ball.distance(ball.center + 0.03 * trimesh.creation.icosphere(2).vertices)).max() < 0.0006


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (RAMP, "a.obj", r"a.obj measures \[60, 40, 30\].*size = \[0.06, 0.04, 0.03\] if that is millimetres"),
        (RAMP, "a.step", "a.step is not of a known format.*obj, stl"),
        ("", "a.obj", "a.obj is damaged"),
        (b"\x00\xff" * 99, "a.stl", "a.stl is damaged"),
        (RAMP + "f 1 2 9\n", "a.obj", "a.obj is damaged"),
        (RAMP.replace("160", "nan"), "a.obj", "a.obj has a vertex that is not a finite number"),
        (RAMP.replace(" 80", " 50"), "a.obj", "a.obj is flat"),
        (RAMP + "f 1 2 5\n" * 20, "a.obj", "a.obj has 28 faces, and the limit is 20"),
        (RAMP * 20, "a.obj", "a.obj is larger than the limit"),
    ],
    ids=["millimetres", "format", "empty", "noise", "index", "nan", "flat", "faces", "bytes"],
)
def test_a_bad_mesh_is_refused_by_name(content, name, said, tmp_path, monkeypatch):
    monkeypatch.setattr(mesh_file, "MAX_FACES", 20)
    monkeypatch.setattr(mesh_file, "MAX_BYTES", 1000)
    assert re.search(f"'ramp': mesh: /?{said}", refusal(with_mesh(tmp_path, content, name, "")))
