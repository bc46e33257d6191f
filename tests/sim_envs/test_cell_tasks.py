"""The tasks of a small cell: their scenes are varied, legal, and mean what the judge takes them to mean."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import ARM, PROFILE
from scans import box, kitchen, write_mesh

import surehand as sh
from surehand.sim_envs.judging.judge import judge
from surehand.sim_envs.judging.meaning import meaning
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.scenes.object_set import read_objects
from surehand.sim_envs.scenes.scene_check import check_scene
from surehand.sim_envs.tasks import CELL_TASKS, TASKS, oracle
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.table import TRAYS, check_room

EYE = ARM.camera_pose(PROFILE.home)[:3, 3]


def drawn(task, count, objects=None):
    """Yield each scene's goals and its world at the start."""
    for seed in range(count):
        scene = CELL_TASKS[task](np.random.default_rng(seed), objects)
        check_scene(scene, PROFILE)
        yield scene.goals(), Moment.at_start(scene, scene.cell(PROFILE))


def split(world, name):
    standing = [placed for placed in world.placed() if placed.item.name in world.shapes]
    (own,) = (placed for placed in standing if placed.item.name == name)
    return own, [placed for placed in standing if placed is not own]


def is_hidden(world, name):
    return oracle.visible_share(*split(world, name), EYE) == 0


def test_the_cell_tasks_are_not_among_all():
    assert len(TASKS) == 11 and TASKS.keys().isdisjoint(CELL_TASKS)


def test_a_kit_has_parts_to_spare_and_sometimes_needs_a_hidden_one():
    needs_hidden = 0
    for goals, world in drawn("kit", 12):
        found = [meaning(goal.object, world).certain for goal in goals]
        spare = [len(names) - goal.count for names, goal in zip(found, goals, strict=True)]
        assert min(spare) >= 0 and max(spare) > 0 and {goal.anchor for goal in goals} == set(TRAYS)
        assert all(oracle.can_pick(*split(world, name), PROFILE) for names in found for name in names)
        needs_hidden += any(is_hidden(world, name) for names in found for name in names)
    assert 0 < needs_hidden < 12


def test_a_stack_has_one_object_and_one_anchor_and_is_not_done_yet():
    seen = Counter()
    for goals, world in drawn("stack", 16):
        for goal in goals:
            (_,), (anchor,) = (meaning(words, world).allowed for words in (goal.object, goal.anchor))
            seen.update([goal.relation, *["hidden"] * is_hidden(world, anchor)])
            assert judge(world, "done", [goal]).wrong
    assert set(seen) == {"on", "in", "next to", "hidden"}


def test_a_selector_leaves_exactly_the_scenes_answer():
    seen = set()
    for (goal,), world in drawn("spatial", 40):
        assert meaning(goal.object, world) == ({world.scene.answer},) * 2
        assert len(meaning(replace(goal.object, selector=None), world).allowed) > 1
        seen |= {goal.object.selector.kind, *["hidden"] * is_hidden(world, world.scene.answer)}
    assert len(seen) == 11


def test_all_means_several_objects_that_the_bin_can_hold():
    seen = set()
    for (goal, *_), world in drawn("clear-all", 16):
        names = meaning(goal.object, world).certain
        assert goal.count is None and len(names) >= 2
        check_room([world.shapes[name].item for name in names], PROFILE.bin)
        seen |= {"except" if goal.object.excluded else "clear" if goal.object.body == "thing" else "sort"}
        seen |= {"hidden" for name in names if is_hidden(world, name)}
    assert seen == {"except", "clear", "sort", "hidden"}


def test_a_container_has_room_for_only_so_many():
    can = sh.SceneObject(name="can", kind="can", position=(0, 0))
    check_room([can] * 8, TRAYS["kit tray"])
    with pytest.raises(NoTable):
        check_room([can] * 9, TRAYS["kit tray"])


@pytest.mark.parametrize(("engine", "seed"), [("mujoco", 0), ("pybullet", 2)])
def test_each_order_of_a_shift_is_as_planned_even_if_the_robot_does_nothing(engine, seed, monkeypatch):
    monkeypatch.setattr("surehand.sim_envs.sim_robot.SECONDS_BETWEEN_ORDERS", 0.1)
    robot, answers = sh.sim("shift", seed, engine=engine), []
    for _ in robot.orders():
        world, (goal,) = robot.truth(), robot.scene.goals()
        answers.append(robot.scene.answer)
        assert meaning(goal.object, world).allowed == ({answers[-1]} if answers[-1] else set())
        assert not answers[-1] or oracle.can_pick(*split(world, answers[-1]), PROFILE)
    assert len(answers) == 10 and len(set(answers)) > 5 and robot.next_order() is None


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = kitchen(tmp_path_factory.mktemp("scans"))
    outline = [(0, 0), (0.05, 0), (0.075, 0.05), (0.07, 0.05), (0.047, 0.005), (0, 0.005)]
    write_mesh(folder / "bowl/bowl.ply", trimesh.creation.revolve(outline, sections=24))
    write_mesh(folder / "eraser/it.ply", box(0.04, 0.03, 0.025))
    write_mesh(folder / "tuna_can/it.ply", trimesh.creation.cylinder(0.02, 0.03, sections=16))
    write_mesh(folder / "soap/it.ply", box(0.06, 0.04, 0.03))
    return read_objects(folder)


@pytest.mark.parametrize("task", ["kit", "stack", "spatial", "clear-all", "shift"])
def test_scans_make_orders_that_can_be_judged(task, scans):
    for goals, world in drawn(task, 1 if task == "shift" else 4, scans):
        assert all(map(world.can_judge, goals))
        assert world.scene.answer == () or all(meaning(goal.object, world).certain for goal in goals)
        assert all(goal.anchor.body == "bowl" for goal in goals if task == "stack" and goal.relation == "in")
