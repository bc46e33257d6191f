import json

import cv2
import numpy as np
import pytest
from helpers import PROFILE, belief_of
from trimesh import creation, util

import surehand as sh
from surehand.cli.main import main
from surehand.perception.grounding.portrait import Portrait
from surehand.perception.grounding.registration import shape_cues
from surehand.perception.grounding.taught_files import read_parts


def bracket(path, scale=1.0):
    legs = [creation.box(bounds=[(0, 0, 0), corner]) for corner in ((0.06, 0.04, 0.012), (0.012, 0.04, 0.05))]
    util.concatenate(legs).apply_scale(scale).export(path)
    return path


def teach(*words):
    return main(["teach", *map(str, words)])


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    assert teach("Hinge  Bracket", "--mesh", bracket(folder / "cad.stl", 1000), "--unit", "mm", "--out", folder) == 0
    return folder


def photos(folder, count=2):
    folder.mkdir()
    for number in range(count):
        picture = np.random.default_rng(number).normal(150, 6, (300, 400, 3)).astype(np.uint8)
        cv2.circle(picture, (180 + 30 * number, 150), 70, (20, 20, 200), -1)
        cv2.imwrite(str(folder / f"IMG_{number}.JPG"), picture)
    return folder


def test_a_mesh_is_stored_in_metres_under_the_words_of_an_instruction(taught):
    (part,) = read_parts(taught)
    assert (part.name, part.source) == ("hinge bracket", "cad")
    assert np.ptp(part.shape.points, axis=0) == pytest.approx((0.06, 0.04, 0.05), abs=0.001)


def test_a_taught_shape_fits_its_own_object_and_not_a_box_of_the_same_size(taught, tmp_path):
    def misfit(**fields):
        item = sh.SceneObject(name="a", color="blue", position=(0.5, 0), yaw=2.4, **fields)
        belief = belief_of([sh.sim(sh.Scene(instruction="box", objects=[item])).capture()])
        track = max(belief.tracks.values(), key=lambda track: len(track.cloud.points))
        return shape_cues(Portrait(tuple(track.sightings), None, track.cloud, 0.0), read_parts(taught)[0])["misfit"]

    assert misfit(mesh=bracket(tmp_path / "part.stl")) < 0.2 < 0.3 < misfit(kind="box", size=(0.06, 0.04, 0.05))


def test_photographs_are_cut_out_and_a_second_lesson_keeps_the_first(tmp_path):
    for name, count in (("first", 2), ("second", 1), ("again", 2)):
        assert teach("red disc", "--images", photos(tmp_path / name, count), "--out", tmp_path / "parts") == 0
    parts = read_parts(tmp_path / "parts")
    assert sorted(len(part.pictures) for part in parts) == [1, 2]
    picture = parts[0].pictures[0]
    assert np.mean(picture[..., 3] > 127) == pytest.approx(np.pi / 4 / 1.2**2, abs=0.05)
    assert np.median(picture[picture[..., 3] > 127, :3], axis=0) == pytest.approx((200, 20, 20), abs=8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (lambda f: ["part"], "either --images"),
        (lambda f: ["part", "--mesh", bracket(f / "mm.stl", 1000)], "--unit"),
        (lambda f: ["full can", "--mesh", bracket(f / "m.stl")], "weight or a label"),
        (lambda f: ["part", "--images", photos(f / "none", 0)], "holds 0 photographs"),
        (lambda f: ["part", "--images", f / "nowhere"], "not a folder"),
        (lambda f: ["part", "--images", (f / "a.png").write_text("text") and f], "Cannot read the photograph"),
        (lambda f: ["part", "--images", cv2.imwrite(str(f / "a.png"), np.zeros((99, 99))) and f], "No part stands out"),
    ],
)
def test_a_bad_lesson_names_the_cause_and_writes_nothing(words, message, tmp_path, capsys):
    assert teach(*words(tmp_path), "--out", tmp_path / "parts") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "parts").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda home: (home / "view-01.png").write_text(""), "is damaged"),
        (lambda home: (home / "part.json").write_text(json.dumps({"version": 2})), "Upgrade"),
        (lambda home: (home / "part.json").unlink(), "holds no taught parts"),
    ],
)
def test_a_damaged_lesson_is_refused_before_any_model_loads(damage, message, tmp_path):
    teach("disc", "--images", photos(tmp_path / "photos"), "--out", tmp_path / "parts")
    damage(next((tmp_path / "parts").iterdir()))
    with pytest.raises(sh.InputError, match=message):
        sh.Controller(PROFILE, taught=tmp_path / "parts")
