import re

import pytest
from helpers import PLAIN
from hypothesis import given, settings
from hypothesis import strategies as st

import surehand as sh
from surehand.instruction import Query, parse


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("put the red can in the bin", [Query("red can")]),
        ("  PICK   UP the Red Can. ", [Query("red can")]),
        ("Please move the mug to the bin!", [Query("mug")]),
        ("fetch me a blue thing", [Query("blue thing")]),
        ("pick the red can up and put it in the bin", [Query("red can")]),
        ("pick up the red can and drop it into the bin", [Query("red can")]),
        ("the red can", [Query("red can")]),
        ("put the full red can in the bin", [Query("red can", weight="full")]),
        ("fetch the bottle that is empty", [Query("bottle", weight="empty")]),
        ("put the can with the blue label in the bin", [Query("can", label="blue")]),
        ("move the blue-labelled red can", [Query("red can", label="blue")]),
        ("get the empty can with a green label", [Query("can", "green", "empty")]),
        ("put the box in the bin, then fetch the full can", [Query("box"), Query("can", weight="full")]),
        ("put the box of cornflakes in the bin", [Query("box of cornflakes")]),
        ("fetch the 1.5 l bottle.", [Query("1.5 l bottle")]),
        ("the jar with the Nutella label", [Query("jar with the nutella label")]),
        ('put the "salt and pepper shaker" in the bin', [Query("salt and pepper shaker")]),
        ("get \u201cthe black-and-white mug\u201d", [Query("black and white mug")]),
        ('"put the full red can in the bin"', [Query("red can", weight="full")]),
        ('put the "full red can" in the bin', [Query("red can", weight="full")]),
        ('"put the can in the bin" then "fetch the mug"', [Query("can"), Query("mug")]),
        ('fetch the empty "all bran box" with the red label', [Query("all bran box", "red", "empty")]),
        ("the can that has a blue label on it, then the blue one", [Query("can", "blue"), Query("blue one")]),
        ("first red can then mug", [Query("red can"), Query("mug")]),
        ("get the Rubik\u2019s cube", [Query("rubik's cube")]),
        ("fetch the push pin, then the vitamin A bottle", [Query("push pin"), Query("vitamin a bottle")]),
        ("First pick up the ball and THEN the mug", [Query("ball"), Query("mug")]),
    ],
)
def test_instructions_as_people_type_them(text, steps):
    assert list(parse(text)) == steps


@pytest.mark.parametrize(
    "text", ["", "put", "the can then", "put the can on the box", "the can and the mug", "the full empty can", None]
)
def test_what_cannot_be_followed_gets_an_example(text):
    with pytest.raises(sh.InputError, match="Say something like"):
        parse(text)


NAMES = re.split(
    r",\s+",
    """7 up can, wd 40, 9 volt battery, 2 litre bottle, two litre bottle, m8 bolt, 3d printed bracket, box of tea,
    can opener, large clamp, flat screwdriver, power drill, master chef can, rubik's cube, cups, scissors, chips can,
    colored wood blocks, toy airplane, lego duplo, orange, orange juice, nine hole peg test, 003 cracker box,
    608 bearing, 2 x 4 brick, first aid kit, pair of scissors, blue lighter, spinning top, tool chest, wrist rest,
    mug with a handle, right angle bracket, non stick pan, coke zero, hand cream, donut, canteen, paint, 12 oz cups""",
)
LITERAL = re.split(
    r",\s+",
    """no more tears shampoo, 3 in 1 oil, all, it, heavy duty tape, black label whisky, bin liner, drop cloth,
    now and then record, thomas the tank engine, don't panic mug, top hat, 8 ball, a cups, pick up truck,
    drop box, pick up ball""",
)
OBJECTS = {
    "negation": """not the X|no X|the X without a lid|anything except the X|the X but not the mug|the non-red X|
        anything other than the X|the X that isn't red|the X that isn\u2019t red|the X that isnt red|
        the X with no blue label|the X (not crushed)|the X instead of the mug""",
    "count": """two X|2 X|the 12 X|2x X|both X|all the X|every X|each X|some X|a pair of X|a few X|another X|
        a dozen X|fifteen X|the X twice""",
    "orders or compares": """the second X|the 2nd X|the first X|the other X|the nearest X|the tallest X|the shiniest X|
        the bigger X|the lighter X|the leftmost X|the last X""",
    "relation": """the X left of the mug|the X next to the mug|the X between the mugs|the X from the shelf|the top X|
        the X near a mug|the X under the blue-labelled box""",
    "condition": "the X if it is red|the X unless it is full|the X when ready",
    "which object": "it|them|that|that one|this X|those X",
    "not understood": "the X facing the mug|the X, the mug",
}
SENTENCES = {
    "negation": """don't put the X in the bin|don\u2019t fetch the X|dont take X|do not put the X in the bin|
        never move the X|"don't put the X in the bin"|"don't touch the X"|don't put the "X" in the bin""",
    "condition": "where is the X?|is there a X|which X is red|if you can, fetch the X",
    "only destination": "throw away the X|put the X away|give the X to me|put the X back|take the X out of the bin",
    "not understood": "stack the X|give me the X|push X|open the X|wash a X|crush the blue-labelled X",
}
FORMS = ["{}", "put {} in the bin", "Please pick up {}.", "fetch the mug, then {}", "grab {} and drop it into the bin"]
spellings = st.sampled_from([str, str.upper, str.title, lambda text: f" {text.replace(' ', '  ')}\r\n"])


def cases(table):
    return [(cause, text.strip()) for cause, texts in table.items() for text in texts.split("|")]


@pytest.mark.parametrize("name", NAMES)
@given(form=st.sampled_from(FORMS), article=st.sampled_from(["", "the ", "a "]), spelt=spellings)
@settings(max_examples=8)
def test_ordinary_names_need_no_quotes(name, form, article, spelt):
    assert parse(spelt(form.format(article + name)))[-1] == Query(name)


@given(st.sampled_from(NAMES + LITERAL), st.sampled_from(FORMS), st.sampled_from(['"{}"', "\u201c{}\u201d"]), spellings)
@settings(max_examples=300)
def test_quotes_make_a_name_literal(name, form, quotes, spelt):
    assert parse(spelt(form.format(f"the {quotes.format(name)}")))[-1] == Query(name)


@pytest.mark.parametrize(("cause", "words"), cases(OBJECTS))
@given(
    name=st.sampled_from(["red can", "cups", "box of tea", "7 up can"]), form=st.sampled_from(FORMS), spelt=spellings
)
@settings(max_examples=8)
def test_words_that_do_not_describe_one_object_are_refused_with_their_cause(cause, words, name, form, spelt):
    with pytest.raises(sh.InputError, match=cause):
        parse(spelt(form.format(words.replace("X", name))))


@pytest.mark.parametrize(("cause", "text"), cases(SENTENCES))
@given(name=st.sampled_from(NAMES), spelt=spellings)
@settings(max_examples=8)
def test_other_kinds_of_sentence_are_refused_with_their_cause(cause, text, name, spelt):
    with pytest.raises(sh.InputError, match=cause):
        parse(spelt(text.replace("X", name)))


def test_a_colour_code_cannot_hide_a_negation():
    with pytest.raises(sh.InputError, match="control character"):
        parse("\x1b[1mnot\x1b[0m red can")


def test_a_refusal_comes_before_any_move_and_its_wordings_work():
    robot = sh.sim(PLAIN)
    before = robot.state().time
    with pytest.raises(sh.InputError, match="Double quotes") as refusal:
        sh.Controller(robot, grounder=lambda frame, masks, words: [0.999] * len(masks)).run("never take the red can")
    assert robot.state().time == before
    offered = re.findall(r"'(put .*?)'", str(refusal.value))
    assert [parse(text) for text in offered] == [(Query("red can"),), (Query("salt and pepper shaker"),)]
