import random
import subprocess
import sys

import numpy as np
import pytest
from test_instruction import LITERAL, NAMES, PLACES

import surehand as sh
from surehand.goal import instruction_of, parse_goals
from surehand.instruction import COLORS, Query, Selector, repair
from surehand.instruction.query import SUPERLATIVES
from surehand.robot.identity import Identity


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        (sh.Goal("red can"), "put the red can in the bin"),
        (sh.Goal("a red can"), "put a red can in the bin"),
        (sh.Goal("red can", "in", "kit tray", count=2), "put two red cans in the kit tray"),
        (sh.Goal("Red Cans", "ON", "The Kit  Tray", np.int64(2)), "put two red cans in the kit tray"),
        (sh.Goal("two red cans", anchor="tray a"), "put two red cans in tray a"),
        (sh.Goal("blue box", relation="on", anchor="yellow box"), "put the blue box on the yellow box"),
        (sh.Goal(Query("mug"), "next_to", Query("plate")), "put the mug next to the plate"),
        (sh.Goal("lemon", anchor="a bowl"), "put the lemon in a bowl"),
        (sh.Goal("can", count=None), "put all the cans in the bin"),
        (sh.Goal("everything except the boxes"), "put everything except the boxes in the bin"),
        (sh.Goal("can from the left tray", count=3), "put three cans from the left tray in the bin"),
        (sh.Goal("can farthest from the box"), "the can farthest from the box"),
        (sh.Goal("can nearest to the bin", anchor="tote"), "put the can nearest to the bin in the tote"),
    ],
)
def test_a_goal_means_the_same_as_its_order(goal, words):
    assert parse_goals(goal, PLACES) == parse_goals([goal], PLACES) == parse_goals(words, PLACES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("",), "object is words"),
        ((None,), "object is words"),
        (("can", "in", 3), "anchor is words"),
        (("can", "under"), "Valid relations"),
        *((("can", "in", "bin", count), "whole number") for count in (0, -1, 100, 1.5, True, "2")),
        (("two cans", "in", "bin", 3), "disagree"),
        (("all the cans", "in", "bin", 3), "disagree"),
        (("tallest can", "in", "bin", 2), "picks one"),
        (("can and the box",), "one description"),
        (("put the can on the box",), "one description"),
        (("not the can",), "negation"),
        ((Query("can", selector=Selector("behind", "bin")),), "Valid selectors"),
        (("box", "on", "box"), "itself"),
        (("can", "in", "kit trey"), "kit tray"),
        (("can", "in", "bin, then the box"), "one anchor"),
        (("can", "in", "tote in the bin"), "one anchor"),
        (("can from the shelf",), "not understood"),
    ],
)
def test_bad_goals_are_refused(arguments, cause):
    with pytest.raises(sh.InputError, match=cause):
        parse_goals(sh.Goal(*arguments), PLACES)


@pytest.mark.parametrize("instruction", [[], ["red can"], [sh.Goal("can"), None], {sh.Goal("can")}, 3, b"can"])
def test_an_instruction_is_text_or_goals(instruction):
    with pytest.raises(sh.InputError, match="text, a Goal or a list of Goals"):
        parse_goals(instruction)


def random_goal(rng):
    names = iter(rng.sample([*NAMES, *LITERAL, "red can", "blue can", "blue one", "red", "mug"], 8))

    def query(body=None, **fields):
        details = {"label": rng.choice([None] * 20 + [*COLORS]), "weight": rng.choice([None] * 4 + ["full", "empty"])}
        body = body or next(names)
        return Query(body, **({} if '"' in sh.Goal(Query(body)).subject else details), **fields)

    def chosen(several, body=None):
        kind = rng.choice([None] * 4 + ["left", "right", "in"] + ([] if several else ["nearest", *SUPERLATIVES[:3]]))
        if kind is None or kind in SUPERLATIVES:
            selector = kind and Selector(kind)
        else:
            selector = Selector(kind, "tote" if kind == "in" else rng.choice([query(), query(any=True), "tray a"]))
        is_any = several or (rng.random() < 0.3 and not (selector and selector.picks_one))
        excluded = tuple(Query(next(names), any=rng.random() < 0.5) for _ in range(rng.randrange(3) if several else 0))
        return query(body, selector=selector, excluded=excluded, any=is_any)

    count = rng.choice([1, 1, 2, 21, None])
    relation = rng.choice(["in", "next to", "on"])
    is_place = relation != "on" and rng.random() < 0.5
    anchor = rng.choice(["bin", "kit tray", "left tray", "tray 2"]) if is_place else chosen(False)
    return sh.Goal(chosen(count != 1, "thing" if rng.random() < 0.1 else None), relation, anchor, count)


def test_goals_are_read_back_from_their_words():
    rng = random.Random(0)
    for _ in range(50):
        goals = tuple(random_goal(rng) for _ in range(rng.randint(1, 3)))
        assert parse_goals(instruction_of(goals), PLACES) == goals


def test_any_words_are_refused_or_read_back(monkeypatch):
    monkeypatch.setattr(repair, "MAX_WORDS_TRIED", 0)  # the search for suggestions would take most of the time
    rng, read = random.Random(0), 0
    starts = ["put", "fetch", "", "clear the table", "empty the tote", "stack"]
    things = ["the red can", "a mug", "two boxes", "everything", "the blue one", "the tallest", "another", '"cups"']
    links = [
        ",",
        "and",
        "then",
        "in",
        "on",
        "into",
        "next to",
        "left of",
        "nearest to",
        "except",
        "from",
        "and put it in",
    ]
    for _ in range(300):
        phrases = (
            f"{rng.choice(links)} {rng.choice([*things, 'the tote', 'the bin'])}" for _ in range(rng.randrange(4))
        )
        try:
            goals = parse_goals(" ".join([rng.choice(starts), rng.choice(things), *phrases]), PLACES)
        except sh.InputError:
            continue
        assert parse_goals(instruction_of(goals), PLACES) == goals
        read += 1
    assert read > 20


@pytest.mark.parametrize(
    ("words", "task"),
    [
        ("Please put 2 cans into the tote.", "kit"),
        ("put three cans in the tote", "kit with other words"),
        ("put two cans in the bin", "kit with other words"),
    ],
)
def test_a_task_is_its_own_only_with_the_same_count_and_destination(words, task):
    assert Identity("arm", "kit", "put two cans in the tote").task_of(parse_goals(words, PLACES), PLACES) == task


def test_the_grammar_is_not_loaded_until_an_order_is_read():
    code = "import sys, surehand.cli.main, surehand.goal; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
