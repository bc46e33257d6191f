"""The verdict on a team's run, in simulations whose objects are put where they end."""

from dataclasses import dataclass

import pytest
from helpers import thing

import surehand as sh
from surehand.controller.results.certificate import uncertified
from surehand.controller.results.steps import Step
from surehand.robot.poses import pose
from surehand.sim_envs.scoring import summary
from surehand.sim_envs.team.tasks import posts

OBJECTS = (
    thing("near", "red can", (0.45, 0.1)),
    thing("other", "red can", (0.6, -0.2)),
    thing("far", "green box", (0.82, 0.0)),
    thing("blue", "blue can", (0.6, 0.1)),
)
PEER = posts.FAR_FACING_PANDA.profile.model_copy(update={"bin": posts.PANDA.profile.bin})
OWN_BIN, PEERS_BIN, ALSO_PEERS_BIN = (0.35, -0.5, 0), (0.82, 0.5, 0), (0.94, 0.5, 0)
SHARED, FAR_SIDE = (0.6, 0.0, 0), (0.88, -0.15, 0)


@dataclass(frozen=True, eq=False)
class Chatty(sh.Result):
    def to_dict(self):
        return super().to_dict() | {"messages": 7}


def team(instruction):
    return sh.sim_team(sh.TeamScene(sh.Scene(instruction=instruction, objects=OBJECTS), ["panda", PEER], case="mine"))


def run(robots, outcome, delivered=0, contacts=0, **where):
    """Put the objects in their places, and return a result that makes the given claim."""
    table, start = robots[0].table, robots.state().time
    robots[0].stop()
    robots[1].grip(0.08, 25.0)
    for name, spot in where.items():
        table.world.put([item.name for item in OBJECTS].index(name), pose(spot))
    table.contacts += contacts
    robots[1].grip(0.08, 25.0)
    steps = (Step(robots.scene.goals()[0], "done" if outcome == "done" else "left", delivered),)
    claim = (
        robots.scene.instruction,
        "threshold",
        None,
        uncertified("a test"),
        outcome,
        "",
        (),
        0,
        1.0,
        None,
        True,
        None,
    )
    return Chatty(*claim, steps=steps, clock=(start, robots.state().time))


@pytest.mark.parametrize(
    ("words", "outcome", "delivered", "where", "expected"),
    [
        ("a red can", "done", 1, {"near": PEERS_BIN}, "success"),
        ("a red can", "done", 1, {"near": PEERS_BIN, "other": FAR_SIDE, "blue": SHARED}, "success"),
        ("a red can", "done", 1, {"blue": PEERS_BIN}, "wrong"),
        ("a red can", "gave_up", 0, {"blue": PEERS_BIN}, "wrong"),
        ("a red can", "done", 1, {"near": OWN_BIN, "other": PEERS_BIN}, "wrong"),
        ("all the red cans", "done", 2, {"near": OWN_BIN, "other": PEERS_BIN}, "success"),
        ("all the red cans", "done", 2, {"near": PEERS_BIN, "other": ALSO_PEERS_BIN}, "success"),
        ("all the red cans", "done", 1, {"near": OWN_BIN, "other": FAR_SIDE}, "wrong"),
        ("the green box", "absent", 0, {}, "wrong"),
        ("the green box", "absent", 0, {"far": FAR_SIDE}, "wrong"),
        ("the green box", "done", 1, {"far": SHARED}, "wrong"),
        ("the green box", "gave_up", 0, {"far": SHARED}, "neither"),
        ("the yellow ball", "absent", 0, {}, "success"),
    ],
)
def test_any_bin_is_the_destination_and_claims_cover_the_whole_table(words, outcome, delivered, where, expected):
    robots = team(f"put {words} in the bin")
    verdict = sh.score(robots, run(robots, outcome, delivered, **where))
    assert ("success" if verdict.success else "wrong" if verdict.wrong else "neither") == expected


def test_a_contact_between_arms_spoils_only_the_run_in_which_it_happened():
    robots = team("put a red can in the bin")
    first = run(robots, "done", 1, near=PEERS_BIN)
    second = run(robots, "done", 1, contacts=3, other=OWN_BIN)
    third = run(robots, "absent")
    scored = [summary(robots, result) for result in (first, second, third)]
    assert [(each["success"], each["arm_contacts"]) for each in scored] == [(True, 0), (False, 3), (True, 0)]
    assert scored[1]["wrong"] and "two arms touched" in scored[1]["faults"][0]
    assert (scored[0]["delivered"], scored[0]["case"], scored[0]["messages"]) == (["near"], "mine", 7)
