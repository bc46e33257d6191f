"""The judge, on worlds in which the objects are put where they end, rightly and wrongly."""

import numpy as np
import pytest
from helpers import PROFILE, thing

import surehand as sh
from surehand.goal import Goal
from surehand.instruction import Query, Selector
from surehand.robot.operator import Question
from surehand.robot.poses import pose
from surehand.sim_envs.judging.judge import judge
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.person import answer
from surehand.sim_envs.world import Body

TRAY = {"tray": {"low": (0.25, 0.4, 0), "high": (0.45, 0.6, 0.04)}}
TABLE = sh.Scene(
    instruction="the red can",
    places=TRAY,
    objects=(
        thing("near", "red can", (0.40, 0.0), size=(0.05, 0.05, 0.06)),
        thing("far", "red can", (0.60, -0.2), size=(0.05, 0.05, 0.12)),
        thing("blue", "blue can", (0.60, 0.0), size=(0.05, 0.05, 0.118)),
        thing("box", "yellow box", (0.40, 0.12), size=(0.08, 0.08, 0.04)),
        thing("ball", "green ball", (0.40, -0.2)),
        thing("bowl", "white bowl", (0.62, 0.2)),
        thing("kitted", "red can", (0.30, 0.45)),
    ),
)
CELL = TABLE.cell(PROFILE)
BIN, IN_TRAY, FLOOR = (0.35, -0.5, 0), (0.4, 0.55, 0), (1.2, 0, -0.7)
ON_BOX, IN_BOWL, BY_BOX = (0.40, 0.12, 0.04), (0.62, 0.2, 0.005), (0.40, 0.24, 0)


def moment(scene=TABLE, held=(), **where):
    starts = {placed.item.name: placed.T_base_object for placed in scene.placed()}
    poses = starts | {name: pose(spot) for name, spot in where.items()}
    return Moment(scene, CELL, [Body(T, 0.0, name in held) for name, T in poses.items()])


def verdict(goals, outcome="done", past=(), reported=(), **where):
    found = judge(moment(**where), outcome, goals if isinstance(goals, list) else [goals], past, reported)
    assert found.wrong == bool(found.faults)
    return "success" if found.success else "wrong" if found.wrong else "neither" if found.judged else "no verdict"


def some(body, **fields):
    return Query(body, any=True, **fields)


def can(kind, reference=None):
    return Goal(Query("can", selector=Selector(kind, reference and Query(reference))))


TWO, ONE = Goal(some("red can"), "in", "tray", 2), Goal(some("red can"), "in", "tray")
ALL_CANS = Goal(some("can"), count=None)
ALL_BUT = Goal(some("thing", excluded=(Query("can"), Query("bowl"))), count=None)
BALL_ON, BALL_IN = Goal(Query("ball"), "on", Query("box")), Goal(Query("ball"), "in", Query("bowl"))
BALL_BY = Goal(Query("ball"), "next to", Query("box"))
CASES = [
    (TWO, "done", {"near": IN_TRAY, "far": IN_TRAY}, "success"),
    (TWO, "done", {"near": IN_TRAY}, "wrong"),  # the can that was already there does not count
    (TWO, "gave_up", {"near": IN_TRAY}, "neither"),
    (TWO, "absent", {"near": IN_TRAY}, "wrong"),
    (TWO, "gave_up", {"near": BIN}, "wrong"),
    (TWO, "done", {"near": IN_TRAY, "blue": IN_TRAY}, "wrong"),
    (TWO, "done", {"near": IN_TRAY, "far": IN_TRAY, "held": ["far"]}, "wrong"),
    (Goal(some("red can"), count=3), "absent", {"near": BIN, "far": BIN}, "success"),
    (ONE, "done", {"far": IN_TRAY}, "success"),
    (ONE, "done", {"near": IN_TRAY, "far": IN_TRAY}, "wrong"),
    (ONE, "done", {"far": IN_TRAY, "ball": FLOOR}, "wrong"),
    (ONE, "done", {"far": IN_TRAY, "kitted": (0.1, 0.45, 0)}, "wrong"),
    (ONE, "done", {"far": IN_TRAY, "ball": (0.5, -0.1, 0)}, "success"),
    (ALL_CANS, "done", {"near": BIN, "far": BIN, "blue": BIN}, "success"),
    (ALL_CANS, "done", {"near": BIN, "far": BIN}, "wrong"),
    (ALL_CANS, "gave_up", {"near": BIN, "far": BIN}, "neither"),
    ([Goal(some("mug"), count=None), Goal(Query("ball"))], "done", {"ball": BIN}, "success"),
    ([ALL_CANS, Goal(Query("ball"))], "gave_up", {"near": BIN, "ball": BIN}, "wrong"),
    (Goal(some("fruit"), count=None), "done", {}, "no verdict"),
    (ALL_BUT, "done", {"box": BIN, "ball": BIN}, "success"),
    (ALL_BUT, "done", {"box": BIN, "ball": BIN, "blue": BIN}, "wrong"),
    (ALL_BUT, "done", {"box": BIN}, "wrong"),
    ([Goal(some("can")), Goal(Query("blue can"))], "done", {"blue": BIN, "near": BIN}, "success"),
    (BALL_ON, "done", {"ball": ON_BOX}, "success"),
    (BALL_ON, "done", {"ball": (0.40, 0.12, 0.08)}, "wrong"),
    (BALL_ON, "done", {"ball": BY_BOX}, "wrong"),
    (BALL_ON, "gave_up", {"ball": BY_BOX}, "neither"),
    (BALL_ON, "gave_up", {"ball": IN_BOWL}, "wrong"),
    (BALL_ON, "gave_up", {"near": ON_BOX}, "wrong"),
    (BALL_ON, "absent", {}, "wrong"),
    (Goal(Query("ball"), "on", Query("plate")), "absent", {}, "success"),
    (Goal(Query("ball"), "on", Query("tablet")), "done", {"ball": ON_BOX}, "no verdict"),
    (Goal(Query("ball"), "in", Query("box")), "done", {"ball": ON_BOX}, "wrong"),
    (BALL_IN, "done", {"ball": IN_BOWL}, "success"),
    (BALL_IN, "done", {"ball": (0.62, 0.09, 0)}, "wrong"),
    ([BALL_IN, ONE], "done", {"ball": (0.5, 0.1, 0), "near": IN_TRAY}, "wrong"),  # the first step was undone
    (BALL_BY, "done", {"ball": BY_BOX}, "success"),
    (BALL_BY, "done", {"ball": (0.40, 0.29, 0)}, "wrong"),
    (BALL_BY, "done", {"ball": ON_BOX}, "wrong"),
    ([BALL_BY, Goal(Query("box"))], "done", {"ball": BY_BOX, "box": BIN}, "success"),
    (Goal(Query("ball"), "next to", "tray"), "done", {"ball": (0.35, 0.32, 0)}, "success"),
    (can("nearest", "box"), "done", {"near": BIN}, "success"),
    (can("nearest", "box"), "done", {"blue": BIN}, "wrong"),
    (can("nearest", "mug"), "absent", {}, "success"),
    (can("farthest", "box"), "done", {"far": BIN}, "success"),
    (can("right", "blue can"), "done", {"far": BIN}, "success"),
    (can("left", "box"), "absent", {}, "success"),
    (can("right", "box"), "absent", {}, "wrong"),
    (can("left", "box"), "done", {"near": BIN}, "wrong"),
    (can("rightmost"), "done", {"far": BIN}, "success"),
    (can("leftmost"), "done", {"far": BIN}, "wrong"),
    (can("tallest"), "done", {"far": BIN}, "success"),
    (can("tallest"), "done", {"blue": BIN}, "success"),  # 2 mm is a tie
    (can("tallest"), "done", {"near": BIN}, "wrong"),
    (can("shortest"), "done", {"near": BIN}, "success"),
    (can("smallest"), "done", {"near": BIN}, "success"),
    (can("largest"), "done", {"near": BIN}, "wrong"),
    ([can("shortest"), can("rightmost")], "done", {"near": BIN, "far": BIN}, "success"),
    ([can("rightmost"), can("shortest")], "done", {"blue": BIN, "far": BIN}, "wrong"),
    (Goal(Query("can", selector=Selector("in", "tray"))), "done", {"kitted": BIN}, "success"),
    (Goal(Query("can", selector=Selector("in", "tray"))), "done", {"near": BIN}, "wrong"),
]


@pytest.mark.parametrize(("goals", "outcome", "where", "expected"), CASES)
def test_each_kind_of_goal(goals, outcome, where, expected):
    assert verdict(goals, outcome, **where) == expected


def test_a_delivery_that_was_reported_but_not_made_is_wrong():
    goals, far_off = [BALL_BY, ONE], (0.5, -0.1, 0)
    assert verdict(goals, "gave_up", reported=[0, 0], ball=far_off) == "neither"
    assert verdict(goals, "gave_up", reported=[1, 0], ball=far_off) == "wrong"


def test_a_run_is_judged_from_where_it_began():
    before = [moment(near=BIN, ball=FLOOR)]
    assert verdict(Goal(Query("blue can")), past=before, near=BIN, ball=FLOOR, blue=BIN) == "success"
    assert verdict(Goal(some("red can")), past=before, near=BIN, ball=FLOOR) == "wrong"
    assert verdict(Goal(Query("ball")), "absent", past=before, near=BIN, ball=FLOOR) == "success"


def test_a_selector_may_follow_what_a_person_moved_before_the_pick():
    moved = {"blue": (0.47, 0.17, 0)}
    past = [moment(), moment(**moved), moment(held=["blue"], **moved)]
    assert verdict(can("nearest", "box"), past=past, blue=BIN) == "success"
    assert verdict(can("nearest", "box"), past=past, far=BIN, **moved) == "wrong"


def test_a_pile_counts_as_on_its_base():
    goal = Goal(some("red can"), "on", Query("box"), 2)
    assert verdict(goal, near=ON_BOX, far=(0.40, 0.12, 0.10)) == "success"


def test_the_operator_knows_destinations_and_selectors():
    world = moment()
    points = {number: tuple(world.shapes[name].center) for number, name in enumerate(("far", "near", "bowl"), 1)}
    assert answer(world, Question(can("nearest", "box").object, points)) == 2
    assert answer(world, Question(Query("bowl"), points, unsure=True)) == 3
    assert answer(world, Question(Query("plate"), points, unsure=True)) == 0
    assert answer(world, Question(Query("flurb"), points, unsure=True)) is None


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
@pytest.mark.parametrize("vessel", [{"kind": "bowl"}, {"kind": "plate"}, {"kind": "mug", "size": (0.11, 0.11, 0.07)}])
def test_vessels_are_hollow(engine, vessel):
    dish = sh.SceneObject(name="dish", position=(0.5, 0), **vessel)
    dropped = thing("ball", "red ball", on="dish", height=0.02)
    robot = sh.sim(sh.Scene(instruction="the ball", objects=(dish, dropped)), engine=engine)
    robot.settle()
    np.testing.assert_allclose(robot.truth().centers()["ball"], (0.5, 0, 0.03), atol=0.003)
    assert robot.truth().judge("done", [Goal(Query("ball"), "in", Query(vessel["kind"]))]).success
