"""Counts, "a", "all", exceptions, selectors and anchors, each played to its end and judged by the simulator."""

import numpy as np
import pytest
from helpers import WALL, position, started, thing, tools

import surehand as sh

SMALL = (0.045, 0.045, 0.055)
HIDDEN_CAN = thing("hidden", "red can", (0.56, 0.0), size=SMALL)
RED, TALL = thing("red", "red can", (0.42, 0.2)), thing("tall", "green can", (0.5, -0.22), size=(0.05, 0.05, 0.12))
BOX = thing("box", "yellow box", (0.6, 0.22))
TABLE = (WALL, HIDDEN_CAN, RED, TALL, BOX)


def ordered(words, objects=TABLE, **settings):
    robot = sh.sim(sh.Scene(instruction="the red can", objects=objects), 1)
    result = sh.Controller(robot, **settings).run(words)
    return result, sh.score(robot, result), robot


def statuses(result):
    return [(step.status, step.delivered) for step in result.steps]


def test_any_one_is_taken_with_no_question_and_no_look():
    twins = (RED, thing("twin", "red can", (0.45, -0.1)))
    result, verdict, _ = ordered("put a red can in the bin", twins)
    assert verdict.success and tools(result) == ["PickUp", "Place"]
    assert "Ask" in tools(ordered("put the red can in the bin", twins)[0])


def test_all_includes_what_the_first_view_hides_and_rests_on_alpha_final():
    result, verdict, _ = ordered("put all the cans in the bin")
    assert verdict.success and set(verdict.delivered) == {"hidden", "red", "tall"}
    assert (
        statuses(result) == [("done", 3)]
        and result.thresholds.alpha_final <= result.p_final <= result.steps[0].p_absent
    )


def test_all_is_not_claimed_while_a_match_could_be_hidden():
    result, verdict, _ = ordered("put all the red cans in the bin", without=["Look"])
    assert result.outcome == "gave_up" and statuses(result) == [("left", 1)] and not verdict.wrong


def test_all_of_none_is_skipped_and_the_order_goes_on():
    result, verdict, _ = ordered("put all the balls in the bin, then the green can", (RED, TALL))
    assert verdict.success and result.outcome == "done" and statuses(result) == [("skipped", 0), ("done", 1)]


def test_a_count_that_falls_short_says_how_far_it_got():
    result, verdict, _ = ordered("put three red cans in the bin, then the green can")
    assert result.outcome == "absent" and "2 of 3" in result.message and not verdict.wrong
    assert statuses(result) == [("skipped", 2), ("left", 0)]
    assert [step["status"] for step in result.to_dict()["steps"]] == ["skipped", "left"]


def test_an_exception_stays_on_the_table():
    _, verdict, _ = ordered("put everything except the boxes in the bin", (RED, TALL, BOX))
    assert verdict.success and set(verdict.delivered) == {"red", "tall"}


def test_the_budget_is_renewed_for_each_object_of_a_count():
    _, episode = started(sh.Scene(instruction="put two cans in the bin", objects=(RED, TALL)), budget=4)
    episode.step(sh.Action.LOOK)
    assert episode.ledger.calls_left == 1
    while not episode.ledger.deliveries:
        episode.advance()
    assert episode.ledger.calls_left == 2


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("the tallest can", "tall"),
        ("the shortest can", "hidden"),
        ("the red can nearest to the green can", "hidden"),
        ("the can farthest from the yellow box", "tall"),
        ("the can right of the blue box", "tall"),
    ],
)
def test_a_selector_counts_hidden_objects_too(words, meant):
    objects = TABLE if "right" not in words else (WALL, RED, TALL, BOX)
    result, verdict, _ = ordered(words, objects)
    assert verdict.success and verdict.delivered == (meant,) and "Ask" not in tools(result)


def test_a_tie_is_not_guessed():
    result, verdict, _ = ordered("the tallest can", (RED, thing("twin", "blue can", (0.45, -0.1))), without=["Ask"])
    assert result.outcome == "gave_up" and not verdict.delivered


@pytest.mark.parametrize("words", ["the can left of the purple ball", "put all the cans next to the purple ball"])
def test_a_missing_landmark_is_named_and_nothing_is_picked(words):
    result, verdict, _ = ordered(words, (RED, TALL))
    assert result.outcome == "absent" and "no purple ball" in result.message
    assert "PickUp" not in tools(result) and verdict.success


def test_doubt_about_a_hidden_anchor_lowers_both_probabilities_until_it_is_found():
    objects = (
        WALL,
        thing("anchor", "yellow box", (0.57, 0.0), size=(0.06, 0.06, 0.03)),
        thing("can", "red can", (0.42, 0.22), size=SMALL),
    )
    result, verdict, robot = ordered("put the red can on the yellow box", objects)
    first = result.calls[0]
    assert first.tool == "Look" and first.p_int < 0.5 and "yellow box" in first.assessment.doubt
    assert verdict.success and np.linalg.norm((position(robot, "can") - position(robot, "anchor"))[:2]) < 0.025


def test_a_run_leaves_the_workspace_so_that_the_next_can_start():
    robot = sh.sim(sh.Scene(instruction="the red can", objects=(RED, TALL, BOX)), 1)
    controller = sh.Controller(robot)
    for words in ("put the red can next to the yellow box", "put the green can in the bin"):
        assert sh.score(robot, controller.run(words)).success


@pytest.mark.parametrize(
    "words", ["put the can on the flurb", "the can nearest to the flurb", "everything except the flurbs"]
)
def test_unknown_words_anywhere_are_refused_before_anything_moves(words):
    robot = sh.sim(sh.Scene(instruction="the red can", objects=(RED,)))
    with pytest.raises(sh.InputError, match="flurb"):
        sh.Controller(robot).run(words)
    assert robot.state().time == 0


def test_several_objects_go_side_by_side_on_a_wide_top():
    cans = [thing(f"can{y}", "red can", (0.42, y), size=(0.04, 0.04, 0.05)) for y in (-0.2, -0.08)]
    board = thing("board", "yellow box", (0.55, 0.15), size=(0.12, 0.18, 0.04))
    result, verdict, _ = ordered("put two red cans on the yellow box", (*cans, board))
    assert verdict.success and statuses(result) == [("done", 2)]


def test_the_operator_is_asked_again_when_the_chosen_object_is_lost():
    twins = sh.Scene(instruction="the tallest can", objects=(RED, thing("twin", "red can", (0.45, -0.1))))
    _, episode = started(twins)
    assert episode.call("Ask", {}).status == "answered"
    episode.belief.vanished(episode.situation.target)
    episode.observe()
    assert episode.situation.notes.meant is None and not episode.situation.notes.asked


def test_an_object_that_the_operator_denies_no_longer_counts():
    def unsure_of_red(frame, masks, words):
        return np.full(len(masks), 0.5 if words == "red can" else 0.001)

    result, _, _ = ordered("the red can", (TALL,), grounder=unsure_of_red)
    assert result.outcome == "absent" and "none of them" in next(c for c in result.calls if c.tool == "Ask").narrate()


def test_a_heavy_slippery_object_is_carried_gently_enough_to_arrive():
    for seed in (1900000, 1900008, 1900018):  # a false contact, a fall into the bin, and a slide in the fingers
        robot = sh.sim("slippery", seed)
        assert sh.score(robot, sh.Controller(robot).run(robot.scene.instruction)).success
