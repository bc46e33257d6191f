"""The task `wild`: heaps that nothing has arranged."""

import numpy as np
import pytest
from helpers import PROFILE
from scans import kitchen

import surehand as sh
from surehand.instruction import parse
from surehand.sim_envs.scenes.scene_check import check_scene
from surehand.sim_envs.tasks import TASKS
from surehand.sim_envs.tasks.wild import wild


@pytest.fixture(scope="module")
def scenes():
    return [wild(np.random.default_rng(seed)) for seed in range(24)]


def answers(scene):
    return scene.answers(parse(scene.instruction)[0])


def test_heaps_are_seeded_varied_and_not_among_the_eleven(scenes):
    assert "wild" not in TASKS and scenes[3] == wild(np.random.default_rng(3))
    counts, objects = [len(scene.objects) for scene in scenes], [item for scene in scenes for item in scene.objects]
    assert 3 <= min(counts) <= 6 and 17 <= max(counts) <= 20
    assert 0.015 <= min(min(item.own_size) for item in objects) < 0.017
    assert sum(item.height > 0.01 for item in objects) > 8
    assert sum(abs(item.extents[2] - item.own_size[2]) > 0.01 for item in objects) > 30
    brightness = [scene.lighting.ambient + scene.lighting.diffuse for scene in scenes]
    assert min(brightness) < 0.5 and max(brightness) > 1.1


def test_every_object_that_fits_scores_and_some_targets_are_absent(scenes):
    for scene in scenes:
        assert answers(scene) == {item.name for item in scene.objects if f"the {item.words} in" in scene.instruction}
        assert (scene.answer == ()) == (not answers(scene))
    assert {min(len(answers(scene)), 2) for scene in scenes} == {0, 1, 2}


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_heap_starts_at_rest(engine, scenes):
    moved = []
    for scene in scenes[:6]:
        robot = sh.sim(scene, engine=engine)
        robot.wait(0.4)
        pairs = zip(scene.placed(), robot.truth().placed(), strict=True)
        moved += [np.abs(before.outline - after.outline).max() for before, after in pairs]
    assert np.quantile(moved, 0.95) < 0.003


def test_a_heap_survives_a_file(scenes, tmp_path):
    for scene in scenes[:4]:
        sh.save_scene(scene, tmp_path / "heap.toml")
        assert sh.load_scene(tmp_path / "heap.toml") == scene
        check_scene(scene, PROFILE)


def test_scans_are_dropped_too(tmp_path):
    folder = kitchen(tmp_path)
    for seed in range(3):
        scene = sh.sim("wild", seed, objects=folder).scene
        assert len(scene.objects) >= 3 and all(item.mesh for item in scene.objects)
        assert (scene.answer == ()) == (not answers(scene))
