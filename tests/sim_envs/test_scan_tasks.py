"""The tasks on scanned objects, from the oracle to the commands."""

import json
import pickle
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import trimesh
from folders import SHARED
from helpers import ARM, PROFILE
from scans import box, by_color, kitchen, write_mesh

import surehand as sh
from surehand.cli.main import main
from surehand.cli.run import Run
from surehand.controller import scope
from surehand.controller.controller import setup_of
from surehand.controller.estimator import solvability
from surehand.controller.results import certificate
from surehand.evaluation.parallel import Pool
from surehand.evaluation.suite import Suite
from surehand.instruction import parse
from surehand.sim_envs.scenes.object_set import read_objects
from surehand.sim_envs.scenes.scene import stand
from surehand.sim_envs.scenes.scene_check import check_scene
from surehand.sim_envs.tasks import WITH_OBJECTS, oracle
from surehand.training.checkpoint import Checkpoint
from surehand.training.labels import Bench

EYE = ARM.camera_pose(PROFILE.home)[:3, 3]
YCB = SHARED / "data/ycb/fit"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return kitchen(tmp_path_factory.mktemp("kitchen"))


def scenes(task, folder, count):
    return [WITH_OBJECTS[task](np.random.default_rng(seed), read_objects(folder)) for seed in range(count)]


def fitting(scene):
    return [item for item in scene.objects if item.fits(parse(scene.instruction)[0])]


def lollipop():
    """Too wide everywhere as a cylinder or a box, with a handle through its middle that is not."""
    ends = [box(0.05, 0.1, 0.03).apply_translation((x, 0, 0)) for x in (-0.07, 0.07)]
    return trimesh.util.concatenate([box(0.1, 0.03, 0.03), *ends])


@pytest.mark.parametrize(
    ("mesh", "pickable"),
    [
        (box(0.2, 0.05, 0.04), True),
        (lollipop(), True),
        (box(0.1, 0.09, 0.04), False),
        (box(0.1, 0.05, 0.008), False),
        (trimesh.creation.cone(0.033, 0.03), False),
    ],
    ids=["long", "waisted", "wide", "flat", "sloping"],
)
def test_the_oracle_goes_by_the_real_cross_section(mesh, pickable, tmp_path):
    item = sh.SceneObject(name="it", mesh=write_mesh(tmp_path / "it.ply", mesh), position=(0.5, 0), yaw=0.7, mass=0.1)
    assert oracle.can_pick(stand(item), [], PROFILE) is pickable


@pytest.mark.parametrize("task", WITH_OBJECTS)
def test_each_task_lays_a_scene_that_stands_and_names_its_target(task, folder):
    for seed in range(3):
        scene = sh.sim(task, seed, objects=folder).scene
        check_scene(scene, PROFILE)
        assert 4 <= len(scene.objects) <= 8 and scene.lighting.texture is not None
        names = [item.name for item in fitting(scene)]
        assert scene.answer in names if task == "ambiguous" else names == ([scene.answer] if scene.answer else [])
        assert "tray" not in scene.instruction


@pytest.mark.parametrize(("task", "low", "high"), [("clear", 0.95, 1), ("occluded", 0, 0.6)])
def test_the_target_shows_as_much_as_the_task_says_and_each_has_its_turn(task, low, high, folder):
    made = scenes(task, folder, 16)
    for scene in made:
        (target,) = (placed for placed in scene.placed() if placed.item.name == scene.answer)
        others = [placed for placed in scene.placed() if placed.item.name != scene.answer]
        assert low <= oracle.visible_share(target, others, EYE) <= high and oracle.can_pick(target, others, PROFILE)
    assert min(counts := Counter(scene.instruction for scene in made).values()) >= 4 and len(counts) == 2


def test_objects_that_share_a_name_meet_only_as_twins(tmp_path):
    for name, side in (("a_cups", 0.05), ("b_cups", 0.06), ("green_cups", 0.055), ("brick", 0.04)):
        write_mesh(tmp_path / name / "it.ply", box(side, side, side))
    for scene in scenes("absent", tmp_path, 10):
        words = parse(scene.instruction)[0].body
        assert sum(name.endswith(words) for item in scene.objects for name in item.names) == bool(scene.answer)
    assert any(len({item.mesh.path for item in fitting(scene)}) == 2 for scene in scenes("ambiguous", tmp_path, 12))


def test_a_set_that_cannot_serve_says_why(tmp_path, folder):
    write_mesh(tmp_path / "one/cube/it.ply", box(0.05, 0.05, 0.05))
    for name in ("crate", "chest"):
        write_mesh(tmp_path / "wide" / name / "it.ply", box(0.1, 0.1, 0.1))
    for name, message in (("one", "another name"), ("wide", "at most 7 cm wide")):
        with pytest.raises(sh.InputError, match=message):
            sh.sim(objects=tmp_path / name)
    for task in ("weigh", "helpers:plain", sh.sim().scene):
        with pytest.raises(sh.InputError, match="cannot be used with"):
            sh.sim(task, objects=folder)


@pytest.mark.skipif(not YCB.is_dir(), reason="needs the YCB scans in ../shared")
def test_real_scans_stay_where_they_are_put():
    robot = sh.sim("occluded", 1, objects=YCB)
    robot.wait(1.0)
    for then, now in zip(robot.scene.placed(), robot.truth().placed(), strict=True):
        assert np.linalg.norm(then.center - now.center) < 0.01


def test_scans_change_the_default_grounder_and_what_all_means(folder):
    assert Run(objects=folder).controller_arguments() == {"grounder": "pretrained"}
    assert Run(objects=folder, grounder="embedded").controller_arguments() == {"grounder": "embedded"}
    suite = Suite.checked(["all"], ["never"], range(1), "mujoco", {"objects": str(folder), "grounder": by_color})
    assert suite.tasks == tuple(WITH_OBJECTS)


def test_gymnasium_plays_the_scene_of_the_same_seed(folder):
    env = gym.make("Surehand/Clear-v0", objects=folder, grounder=by_color)
    env.reset(seed=2)
    assert env.unwrapped.get_state()[0].robot.scene == sh.sim("clear", 2, objects=folder).scene
    assert env.step(sh.Action.GIVE_UP)[4]["judged"]


def test_a_certificate_holds_on_its_own_set_alone(folder, tmp_path, capsys, monkeypatch):
    run = Pool._run_here  # the jobs travel as they would to a worker
    monkeypatch.setattr(Pool, "_run_here", lambda pool, *jobs: run(pool, *pickle.loads(pickle.dumps(jobs))))
    path, scans = tmp_path / "gate.json", ["--objects", str(folder), "--grounder", "scans:by_color"]
    words = ["calibrate", "gate", "--risk", "0.8", "--confidence", "0.5", "--tasks", "clear", "--workers", "1"]
    assert main([*words, "--seeds", "1000000:1000002", "--out", str(path), *scans]) == 0
    capsys.readouterr()
    assert main(["run", "--task", "clear", "--gate", str(path), "--json", *scans]) == 0
    ran = json.loads(capsys.readouterr().out)
    assert ran["certified"] and ran["success"]

    def statement(objects, **settings):
        robot = sh.sim("clear", objects=objects)
        return scope.certificate_status(setup_of(sh.Controller(robot, grounder=by_color, **settings)), robot).statement

    (kitchen(tmp_path / "other") / "tray/object.toml").write_text("mass = 0.5")
    assert (
        statement(tmp_path / "other", gate=path) == "Uncertified: it was certified on another set of scanned objects."
    )
    assert statement(None, gate=path) == "Uncertified: it was certified on a set of scanned objects."
    assert "on plain shapes" in statement(folder, gate=certificate.SHIPPED)
    assert "on plain shapes" in statement(folder) and "scanned" not in statement(None)


@pytest.mark.usefixtures("no_charts")
def test_training_plays_and_labels_on_the_objects(folder, tmp_path):
    words = ["train", "--tasks", "clear", "--objects", str(folder), "--grounder", "scans:by_color", "--workers", "1"]
    assert (
        main([*words, "--traces", "1", "--budget", "3", "--updates", "0", "--uncertified", "--out", str(tmp_path)]) == 0
    )
    settings = Checkpoint(tmp_path).load().recipe.settings
    assert settings == {"objects": str(folder), "grounder": "scans:by_color", "budget": 3}
    robot, setup = Bench(b"", "mujoco", settings).start("clear", 2, solvability.shipped())
    assert robot.scene == sh.sim("clear", 2, objects=folder).scene and setup.grounder is by_color


def test_an_interrupted_run_does_not_go_on_with_other_objects(tmp_path):
    settings = {"objects": str(kitchen(tmp_path / "set")), "grounder": "scans:by_color"}

    def journal():
        return Suite.checked(["clear"], ["never"], range(1), "mujoco", settings).journal(tmp_path / "log", False)

    journal().run("stage", len, [("clear", 0)], 1)
    assert journal().resumes
    (tmp_path / "set/tray/object.toml").write_text("mass = 0.5")
    with pytest.raises(sh.InputError, match="other objects"):
        journal()
