"""Whole episodes with the real pretrained model, which the first run downloads. Their objects are training objects."""

import json

import numpy as np
import pytest
from folders import SHARED
from helpers import thing
from scans import kitchen
from test_teach import bracket

import surehand as sh
from surehand.cli.main import main
from surehand.controller.controller import setup_of
from surehand.controller.scope import certificate_status
from surehand.perception.grounding import captions, identity, loading

DATA = SHARED / "data"
needs_data = pytest.mark.skipif(not (DATA / "ycb").exists(), reason="the scans are not beside this checkout")


def table(*names, words):
    objects = []
    for name, y in zip(names, (0.1, -0.1), strict=True):
        mesh = DATA / "ycb/fit" / name / "textured.obj"
        objects.append(sh.SceneObject(name=name, mesh=mesh, names=[name], position=(0.5, y), mass=0.06))
    answer = words if words in names else []
    scene = sh.Scene(instruction=f"put the {words} in the bin", objects=objects, answer=answer, lighting={"texture": 1})
    return sh.sim(scene, noise=sh.SensorNoise(blur=0.6))


def test_no_shipped_certificate_is_claimed_for_scans(tmp_path):
    robot = sh.sim("clear", 0, objects=kitchen(tmp_path))
    found = certificate_status(setup_of(sh.Controller(robot, grounder="pretrained")), robot)
    assert not found.certified and "on plain shapes" in found.statement


def test_its_maps_ship_with_the_package():
    assert set(identity.maps_of(loading.make_grounder("pretrained"))) == {"words", "scan", "cad", "photos"}


def test_its_rival_captions_ship_with_the_package_as_it_embeds_them():
    encoder, standing = loading.make_grounder("pretrained").encoder, captions.standing_captions()
    assert set(encoder._shipped) == {f"caption {caption}" for caption in standing}
    some = [standing[0], standing[-1]]
    anew = encoder.captions([f"{caption} " for caption in some])  # the tokenizer drops the space
    assert np.vecdot(encoder.captions(some), anew).min() > 0.995  # some processors compute in bfloat16


def test_it_picks_a_bracket_that_was_taught_from_its_cad_file(tmp_path):
    mesh = bracket(tmp_path / "bracket.stl")
    assert main(["teach", "hinge bracket", "--mesh", str(mesh), "--out", str(tmp_path / "parts")]) == 0
    part = sh.SceneObject(name="part", mesh=mesh, color="blue", position=(0.5, 0.1), yaw=0.5)
    objects = [part, thing("other", "blue can", (0.5, -0.1))]
    robot = sh.sim(sh.Scene(instruction="put the hinge bracket in the bin", objects=objects, answer="part"))
    result = sh.Controller(robot, taught=tmp_path / "parts", without=["Ask"]).run(robot.scene.instruction)
    assert sh.score(robot, result).delivered == ("part",)


@needs_data
@pytest.mark.parametrize(("words", "outcome"), [("strawberry", "done"), ("screwdriver", "absent")])
def test_it_picks_a_scan_by_its_everyday_name_or_says_that_there_is_none(words, outcome, tmp_path):
    robot = table("strawberry", "banana", words=words)
    result = sh.Controller(robot, grounder="pretrained", without=["Ask"]).run(robot.scene.instruction, record=tmp_path)
    assert (result.outcome, sh.score(robot, result).success, result.notes) == (outcome, True, ())
    assert sh.replay(tmp_path).parted is None


@needs_data
def test_a_part_that_no_model_knows_is_picked_once_it_is_taught(tmp_path):
    mesh = DATA / "ycb/fit/d_lego_duplo/textured.obj"
    assert main(["teach", "zorp", "--mesh", str(mesh), "--out", str(tmp_path / "parts")]) == 0
    objects = [
        sh.SceneObject(name="zorp", mesh=mesh, position=(0.5, 0.1), yaw=1.0),
        sh.SceneObject(name="plum", mesh=DATA / "ycb/fit/plum/textured.obj", position=(0.5, -0.1)),
    ]
    robot = sh.sim(sh.Scene(instruction="put the zorp in the bin", objects=objects, answer="zorp"))
    result = sh.Controller(robot, taught=tmp_path / "parts", without=["Ask"]).run(robot.scene.instruction)
    assert sh.score(robot, result).delivered == ("zorp",)


@needs_data
def test_perceive_turns_to_it_for_a_real_frame_and_says_so(tmp_path, capsys):
    files = {"rgb": "learn6_rgb.png", "depth": "learn6_depth.png", "camera": "camera.yaml"}
    flags = [word for flag, name in files.items() for word in (f"--{flag}", str(DATA / "rgbd" / name))]
    assert main(["perceive", *flags, "--query", "the cereal box", "--out", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert loading.SWITCHED_FOR_WORDS in result["warnings"]
    assert result["target"] == max(result["objects"], key=lambda item: item["size_m"][0])["id"]
