"""Each way of finding out, on a small scene where it is the right one, and without it."""

import io
import os

import numpy as np
import pytest
from helpers import HIDDEN, PLAIN, Wrapper, played, position, scene, started, thing, tools, track_at, use

import surehand as sh
from surehand.instruction import Query

LEFT, RIGHT = (0.48, 0.12), (0.48, -0.12)
AWAY, TOWARDS = 0.2, 2.8
BY_A_WALL = scene(
    thing("wall", "blue box", (0.56, 0), size=(0.03, 0.2, 0.2), fixed=True),
    thing("target", "red can", (0.516, 0), size=(0.05, 0.05, 0.06)),
)
WEDGED = scene(
    thing("target", "red box", (0.5, 0), size=(0.055, 0.095, 0.05)),
    *(thing(f"block {x}", "blue box", (x, 0), size=(0.03, 0.09, 0.045), fixed=True) for x in (0.453, 0.547)),
    words="red box",
)
ON_A_MAT = scene(
    thing("mat", "white box", (0.52, 0), size=(0.32, 0.32, 0.001), transparent=True, fixed=True),
    thing("target", "red box", on="mat", size=(0.04, 0.04, 0.035)),
    words="red box",
)
TWINS = scene(thing("target", "red can", LEFT), thing("twin", "red can", RIGHT))
SLIPPERY = scene(thing("target", "red can", LEFT, friction=0.1, mass=0.75))


def labelled(target, twin):
    return scene(
        thing("target", "red can", LEFT, label={"color": "blue", "facing": target}),
        thing("twin", "red can", RIGHT, label={"color": "green", "facing": twin}),
        words="red can with the blue label",
    )


def weighed(full, empty, word="full"):
    masses = (0.3, 0.02) if word == "full" else (0.02, 0.3)
    return scene(
        thing("target", "red can", full, mass=masses[0]),
        thing("twin", "red can", empty, mass=masses[1]),
        words=f"{word} red can",
    )


@pytest.mark.parametrize(
    ("made", "tool", "switch"),
    [
        (BY_A_WALL, "Imagine", "Imagine"),
        (WEDGED, "Push", "Push"),
        (ON_A_MAT, "MoveTo", "MoveTo"),
        (TWINS, "Ask", "Ask"),
        (SLIPPERY, "Reflect", "Reflect"),
        (weighed(LEFT, RIGHT), "PickUp", "weighing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_tool_solves_its_scene_and_without_it_nothing_wrong_is_done(made, tool, switch):
    result, verdict = played(made)
    assert verdict.success
    assert tool in tools(result)
    crippled, verdict = played(made, without=[switch])
    assert not verdict.wrong
    assert not verdict.success or crippled.robot_seconds > result.robot_seconds + 2


def test_a_thing_lower_than_the_fingertips_is_not_pushed():
    tile = thing("tile", "blue box", RIGHT, size=(0.06, 0.06, 0.009))
    robot, episode = started(scene(thing("target", "red can", LEFT), tile))
    time = robot.state().time
    result = use(episode, "Push", object=track_at(episode, RIGHT).id, direction=0.0, distance=0.05)
    assert "not clear" in result.message
    assert robot.state().time == time


def test_thinking_raises_p_int_moves_nothing_and_cannot_repeat():
    robot, episode = started(BY_A_WALL)
    before, time = episode.assessment.p_int, robot.state().time
    episode.step(sh.Action.THINK)
    assert episode.assessment.p_int > before + 0.5
    assert (robot.state().time, episode.ledger.extra_calls) == (time, 0)
    assert not episode.decision().mask[sh.Action.THINK]


def test_a_label_that_faces_away_is_looked_for_unless_the_twin_can_be_eliminated():
    for made in (labelled(TOWARDS, AWAY), labelled(AWAY, -TOWARDS)):
        result, verdict = played(made)
        assert verdict.success and result.extra_calls == 0
    result, verdict = played(labelled(AWAY, -AWAY))
    assert verdict.success and "Look" in tools(result)


def test_eliminating_a_twin_at_least_halves_the_doubt():
    episode = started(labelled(AWAY, -TOWARDS))[1]
    doubt = 1 - episode.assessment.p_right
    episode.step(sh.Action.THINK)
    assert episode.ledger.calls[-1].tool == "Infer"
    assert 1 - episode.assessment.p_right < doubt / 2


@pytest.mark.parametrize("word", ["full", "empty"])
def test_a_lift_that_weighs_the_right_twin_is_no_extra_call(word):
    runs = [played(weighed(*places, word)) for places in ((LEFT, RIGHT), (RIGHT, LEFT))]
    assert all(verdict.success and result.first_try for result, verdict in runs)
    assert {result.extra_calls for result, _ in runs} <= {0, 2}


def test_pick_up_weighs_to_a_few_grams():
    episode = started(weighed(LEFT, RIGHT))[1]
    assert use(episode, "PickUp", object=track_at(episode, LEFT).id).facts["mass"] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(
    "top",
    [thing("top", "white box", on="target", size=(0.06, 0.06, 0.025)), thing("top", "blue cover", LEFT)],
    ids=["lid", "cover"],
)
def test_what_covers_the_target_is_set_aside(top):
    robot = sh.sim(scene(thing("target", "red can", LEFT, size=(0.05, 0.05, 0.06)), top))
    result = sh.Controller(robot).run("fetch the red can")
    assert sh.score(robot, result).success
    assert position(robot, "top")[2] == pytest.approx(0, abs=0.003)
    assert np.linalg.norm(position(robot, "top")[:2] - LEFT) > 0.1


def test_a_retry_grips_harder_after_a_slip():
    result, _ = played(SLIPPERY)
    assert [call.result.status for call in result.calls if call.tool == "PickUp"] == ["slipped", "held"]
    assert not result.first_try


@pytest.mark.parametrize("swap", [False, True])
def test_a_stale_belief_aborts_the_grasp_and_is_corrected(swap):
    moves = [("target", (0.6, -0.02)), *([("other", LEFT)] if swap else [])]
    events = [{"at_seconds": 0.5, "object": name, "position": place} for name, place in moves]
    result, verdict = played(scene(thing("target", "red can", LEFT), thing("other", "green can", RIGHT), events=events))
    assert verdict.success
    assert result.calls[0].result.status == "moved"


def test_done_is_said_only_of_what_was_seen_in_the_bin():
    robot, released = sh.sim(PLAIN), []

    def capture():
        frame = robot.capture()
        released.append(frame.eye[1] < -0.35)
        return sh.Frame(frame.rgb, frame.depth * (not released[-1]), frame.K, frame.T_base_camera, frame.time)

    result = sh.Controller(Wrapper(robot, capture=capture)).run(PLAIN.instruction)
    assert (result.outcome, result.calls[-1].result.status) == ("gave_up", "unconfirmed")


def test_the_second_step_reuses_what_the_first_saw():
    made = scene(*HIDDEN.objects, thing("ball", "green ball", (0.565, 0.07), size=(0.04,) * 3))
    robot = sh.sim(made)
    result = sh.Controller(robot).run("put the red can in the bin, then the green ball")
    verdict = sh.score(robot, result)
    assert (verdict.success, set(verdict.delivered)) == (True, {"target", "ball"})
    second = next(call for call in result.calls if call.assessment.words == "green ball")
    assert second.assessment.factors["found"] > 0.9


def test_a_missing_second_object_is_absent_after_the_first_is_delivered():
    robot = sh.sim(PLAIN)
    result = sh.Controller(robot).run("the red can then the blue mug")
    assert (result.outcome, sh.score(robot, result).success) == ("absent", True)


def test_an_operator_who_does_not_answer_is_asked_once():
    questions = []
    result, verdict = played(TWINS, operator=questions.append)
    assert (result.outcome, verdict.wrong, len(questions), len(questions[0].candidates)) == ("gave_up", False, 1, 2)


def test_the_simulated_operator_only_chooses_among_true_fits():
    places = {1: (*LEFT, 0.05), 2: (*RIGHT, 0.05)}
    assert sh.sim(TWINS).operator(sh.Question(Query("red can"), places)) == 1
    assert sh.sim(weighed(LEFT, RIGHT)).operator(sh.Question(Query("red can", weight="full"), places)) is None


@pytest.mark.parametrize(("typed", "answer"), [(b" 7\n", 7), (b"\n", None), (b"", None)])
def test_the_terminal_operator_reads_an_answer_or_times_out(typed, answer, monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, typed)
    with io.FileIO(reading) as stream, io.FileIO(writing, "w"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
        assert sh.terminal_operator(sh.Question(Query("can"), {3: (0.5, 0, 0), 7: (0.5, 0.1, 0)}, 0.05)) == answer


def test_a_cover_that_was_set_on_an_empty_spot_hides_nothing():
    result, verdict = played(scene(thing("top", "blue cover", LEFT)))
    assert (result.outcome, verdict.success, tools(result).count("PickUp")) == ("absent", True, 1)


def test_twins_are_asked_about_before_any_look():
    assert tools(played(TWINS)[0])[0] == "Ask"


@pytest.mark.parametrize(
    "seed",
    [503, 504, 552, 554],
    ids=["wholly under a lid", "under a long cover", "top and foot seen apart", "falls over the bin"],
)
def test_awkward_covered_scenes_are_solved(seed):
    robot = sh.sim("covered", seed)
    assert sh.score(robot, sh.Controller(robot).run(robot.scene.instruction)).success


@pytest.mark.parametrize("words", ["full", "empty"])
@pytest.mark.parametrize(("density", "settled"), [(150, True), (380, False), (405, False), (900, True)])
def test_a_weighing_near_the_line_between_full_and_empty_settles_nothing(words, density, settled):
    can = sh.SceneObject(name="can", kind="can", color="red", position=(0.5, 0))
    _, episode = started(sh.Scene(instruction=f"put the {words} red can in the bin", objects=(can,)))
    use(episode, "Look", eye=[0.68, 0.1, 0.35], target=[0.55, 0, 0.03])  # another could stand behind it
    episode.situation.target.density = density
    episode.observe()
    assert (episode.assessment.p_right > 0.9) if settled else (episode.assessment.p_right < 0.65)
