"""Reading orders. Each table has one case a line, and "|" separates cases that have the same result."""

import ast
import re
from pathlib import Path

import pytest
from helpers import PLAIN

import surehand as sh
from surehand.goal import instruction_of, parse_goals
from surehand.instruction import Query, Selector, parse, place_name_problem, plural, singular
from surehand.instruction.reading import MAX_LENGTH
from surehand.instruction.spelling import tidy
from surehand.instruction.syntax import GRAMMAR_FILE, parser
from surehand.instruction.tokens import tokenize

PLACES = ("bin", "kit tray", "tote", "left tray", "tray 2", "tray a")
MANUAL = (Path(__file__).parent.parent / "docs" / "instructions.md").read_text()


def cases(table):
    """Return (left, right) for each case of a table whose lines read "left|left => right"."""
    rows = (line.strip().split(" => ") for line in table.strip().splitlines())
    return [(text, right) for texts, right in rows for text in texts.split("|")]


def refusal_of(text):
    with pytest.raises(sh.InputError) as refusal:
        parse_goals(text, PLACES)
    return str(refusal.value).removeprefix(f"Cannot follow {text!r}: ")


def offered(refusal):
    """Return the wordings that a refusal offers."""
    advice = re.search(r"(?:Say|works is|quotes:)(?: something like)? (['\"].*?)\.(?: If .*quotes: (.*)\.)?$", refusal)
    return [ast.literal_eval(words) for words in (*re.split(r"(?<=['\"]) or (?=['\"])", advice[1]), advice[2]) if words]


# On the right, "put" is left out, and ";" stands for ", then put".
UNDERSTOOD = cases("""
put two red cans in the kit tray|Put 2 red cans into the KIT-TRAY.|pack both red cans in kit tray => 2 red cans in the kit tray
put a pair of cans on the kit tray|put two of the cans in the "kit tray"|put 2x can in the kit tray => 2 cans in the kit tray
put a red can in the bin|any red can|one of the red cans|another red can|fetch me 1 red can => a red can in the bin
put twenty-five batteries in the tote => 25 batteries in the tote
put a dozen eggs in a bowl => 12 eggs in a bowl
put two 2 litre bottles in the bin => two 2 litre bottles in the bin
put every can in the bin|each of the cans|all of the cans|the cans|any cans|all cans => all the cans in the bin
put three knives, two scissors and a box of tea in tray 2 => 3 knives in tray 2; 2 scissors in tray 2; a box of tea in tray 2
put all the cans into the bin, and the ball in the kit tray => all the cans in the bin; the ball in the kit tray
put everything except the boxes in the bin|everything but boxes|clear the table except for the boxes => everything except the boxes in the bin
put everything in the tote, except the boxes and the ball => everything except the boxes and the ball in the tote
put everything in the bin but the ball, and the ball in tray a => everything except the ball in the bin; the ball in tray a
all the cans except the red one|all cans other than the red can => all the cans except the red can in the bin
clear the table|clear everything off the table|Hey robot, clear the table!|put everything on the table in the bin => everything in the bin
clear the table into the kit tray => everything in the kit tray
empty the tote|put everything in the tote in the bin => everything from the tote in the bin
put everything red in the bin|everything that is red => all the red things in the bin
put the blue box on the yellow box|stack the blue box on top of the yellow one => the blue box on the yellow box
put the lemon in the bowl|pick up the lemon. Place it inside the bowl. => the lemon in the bowl
put the mug next to the plate|Could you please set the mug beside the plate? Thanks. => the mug next to the plate
the can nearest to the blue box|the closest can to the blue box => the can nearest to the blue box in the bin
the can furthest away from the tote => the can farthest from the tote in the bin
the mug left of the can|get the mug that is to the left of the can => the mug left of the can in the bin
put all the cans right of the box in the left tray => all the cans right of the box in the left tray
the tallest bottle, then the shortest => the tallest bottle in the bin; the shortest bottle in the bin
put the left-most can on the biggest box => the leftmost can on the largest box
put the lemon in the bowl left of the can => the lemon in the bowl left of the can
put the lemon into the bowl in the tote => the lemon in the bowl that is in the tote
move a can from the tote to tray 2|take a can in the tote and put it in tray 2 => a can from the tote in tray 2
the red can, then the blue one|first red can then the blue|put the red can and the blue one in the bin => the red can in the bin; the blue can in the bin
put the red can, then the blue one in the tote|put the red can in the tote, then the blue one => the red can in the tote; the blue can in the tote
the large clamp, then the small one => the large clamp in the bin; the small clamp in the bin
the tomato soup can, then the tuna one => the tomato soup can in the bin; the tuna can in the bin
the full red can, then the empty one => the full red can in the bin; the empty red can in the bin
put two full cans in the tote and one in the bin => 2 full cans in the tote; a full can in the bin
the blue one => the "blue one" in the bin
put the can in the tote and everything else in the bin => the can in the tote; everything in the bin
put the can in the tote, and the box too|First, put the can in the tote. Next, the box. => the can in the tote; the box in the tote
put all the cans and boxes in the tote => all the cans in the tote; all the boxes in the tote
Would you mind putting the tallest of the cans in the bin?|Excuse me, the tallest can, if you please => the tallest can in the bin
I need two cans in the tote|let's put 2 cans in the tote only => 2 cans in the tote
put the can in the "tray" => the can in the "tray"
put the big, red can in the bin|the can that is big red => the big red can in the bin
""")  # noqa: E501


@pytest.mark.parametrize(("text", "understood"), UNDERSTOOD)
def test_orders_are_understood_and_say_so_in_words_that_mean_the_same(text, understood):
    goals = parse_goals(text, PLACES)
    assert instruction_of(goals) == "put " + understood.replace(";", ", then put")
    assert parse_goals(instruction_of(goals), PLACES) == goals


def test_the_fields_of_goals():
    first, second = parse_goals(
        "put all the cans left of a box but the red one in the tote, and a ball on the box", PLACES
    )
    left = Selector("left", Query("box", any=True))
    assert first == sh.Goal(Query("can", selector=left, excluded=(Query("red can"),), any=True), "in", "tote", None)
    assert second == sh.Goal(Query("ball", any=True), "on", Query("box"))
    assert str(first.object) == "can left of the box except the red can"


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("put the red can in the bin", [Query("red can")]),
        ("  PICK   UP the Red Can. ", [Query("red can")]),
        ("\ufeffpick\r\nup the red\ncan\r\nput the mug in the bin", [Query("red can"), Query("mug")]),
        ("Please move the mug to the bin!", [Query("mug")]),
        ("fetch me a blue thing", [Query("blue thing", any=True)]),
        ("pick the red can up and put it in the bin", [Query("red can")]),
        ("pick up the red can and drop it into the bin", [Query("red can")]),
        ("fetch the red can in the bin", [Query("red can")]),
        ("put the full red can in the bin", [Query("red can", weight="full")]),
        ("fetch the bottle that is empty", [Query("bottle", weight="empty")]),
        ("move the can, full, and drop it in the bin", [Query("can", weight="full")]),
        ("empty can", [Query("can", weight="empty")]),
        ("put the can with the blue label in the bin", [Query("can", label="blue")]),
        ("move the blue-labelled red can", [Query("red can", label="blue")]),
        ("get the empty can with a green label", [Query("can", "green", "empty")]),
        ("put the box in the bin, then fetch the full can", [Query("box"), Query("can", weight="full")]),
        ("fetch the 1.5 l bottle.", [Query("1.5 l bottle")]),
        ("the jar with the Nutella label", [Query("jar with the nutella label")]),
        ('put the "salt and pepper shaker" in the bin', [Query("salt and pepper shaker")]),
        ("get \u201cthe black-and-white mug\u201d", [Query("black and white mug")]),
        ('"put the full red can in the bin"', [Query("red can", weight="full")]),
        ('put the "full red can" in the bin', [Query("red can", weight="full")]),
        ('"put the can in the bin" then "fetch the mug"', [Query("can"), Query("mug")]),
        ('fetch the empty "all bran box" with the red label', [Query("all bran box", "red", "empty")]),
        ("the can that has a blue label on it, then the blue one", [Query("can", "blue"), Query("blue can")]),
        ("get the Rubik\u2019s cube", [Query("rubik's cube")]),
        ("fetch the push pin, then the vitamin A bottle", [Query("push pin"), Query("vitamin a bottle")]),
        ("First pick up the ball and THEN the mug", [Query("ball"), Query("mug")]),
    ],
)
def test_the_wordings_of_release_1_keep_their_meaning(text, steps):
    assert list(parse(text)) == steps


NAMES = re.split(
    r",\s+",
    """7 up can, wd 40, 9 volt battery, 2 litre bottle, two litre bottle, m8 bolt, 3d printed bracket, box of tea,
    can opener, large clamp, flat screwdriver, power drill, master chef can, rubik's cube, scissors, chips can,
    toy airplane, lego duplo, orange, orange juice, nine hole peg test, 003 cracker box, 608 bearing, 2 x 4 brick,
    first aid kit, pair of scissors, blue lighter, spinning top, tool chest, wrist rest, mug with a handle,
    right angle bracket, non stick pan, coke zero, hand cream, donut, canteen, paint, set screw, load cell, cough drop,
    table tennis ball, clear bottle, robot toy, bin liner, heavy duty tape, glass, lens, box of chocolates""",
)
LITERAL = re.split(
    r",\s+",
    """no more tears shampoo, 3 in 1 oil, all, it, black label whisky, drop cloth, now and then record, cups,
    thomas the tank engine, don't panic mug, top hat, 8 ball, a cups, pick up truck, drop box, pick up ball""",
)
FORMS = ["{}", "put {} in the bin", "Please pick up {}.", "fetch the mug, then {}", "grab {} and drop it into the bin"]


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_names_need_no_quotes(name):
    for form, article, spelt in zip(
        FORMS, ["", "the ", "a ", "", "the "], [str, str.upper, str.title] * 2, strict=False
    ):
        assert parse(spelt(form.format(article + name)))[-1] == Query(name, any=article == "a ")


@pytest.mark.parametrize("name", LITERAL)
def test_quotes_make_a_name_literal(name):
    for form, quotes in zip(FORMS, ['"{}"', "\u201c{}\u201d"] * 3, strict=False):
        assert parse(form.format(f"the {quotes.format(name)}"))[-1] == Query(name)


@pytest.mark.parametrize(
    ("one", "several"),
    [
        ("box", "boxes"), ("battery", "batteries"), ("knife", "knives"), ("glass", "glasses"), ("key", "keys"),
        ("box of chips", "boxes of chips"), ("pliers", "pliers"), ("fuse", "fuses"), ("brush", "brushes"),
    ],
)  # fmt: skip
def test_plurals(one, several):
    assert plural(one) == several
    assert singular(several) == ("glasses" if one == "glass" else one)


REFUSED_OBJECTS = cases("""
not the X|no X|the X without a lid|the X but not the mug|the non-red X|the X that isn\u2019t red => negation
the X that isnt red|the X with no blue label|the X (not crushed)|the X instead of the mug|n\u200bot the X => negation
anything except the X|some X|a few X|the X twice|the X x2|2 X|the 12 X|both X|zero X => count
the second X|the 2nd X|the first X|the nearest X|the shiniest X|the bigger X|the last X => orders or compares
the X between the mugs|the top X|the X near a mug|the X under the box|the X facing a mug => relation
the X north of the mug|the X anywhere|the X nearest to the tallest mug|the X left of a mug right of a box => relation
the X if it is red|the X unless it is full|the X when ready|the X after the mug => condition
that|that one|this X|those X => which object
the X or the mug|the X & the mug|the X with the mug => adds an object
the tallets X|all the cans excpet X => misspelt
the X, the mug => same object
the X from the shelf => not understood
""")
REFUSED_ORDERS = cases("""
don't put the X in the bin|dont take X|do not put the X in the bin|"don't touch the X"|don't put the "X" in the bin => negation
where is the X?|is there a X|which X is red|if you can, fetch the X => condition
give me the X|push X|open the X|wash a X|crush the blue-labelled X|put the X in the bin and stop => not understood
listen, put the X in the bin|put the cans holding water in the bin|put the X in the bin, cheers|put the X in the bin. Be careful => not understood
put it in the bin|another one|put the X on itself|pick up the X and the mug and put it in the bin => which object
take the X out of the bin|empty the bin => nothing out of the bin
put the X 5 cm next to the box|put the X 30mm left of the box in the bin => distance
put the X in the bin asap => no place is called
stack the X|set the table => needs a destination
put the X on the X => itself
stack two cans on the X|stack the mug and the X on the plate => one object in a step
put 0 cans in the bin|put 100 cans in the bin|put the two tallest cans in the bin|all the cans nearest the X => count
put the X on the table|put the X on the floor => place
put all the cans except the cans in the bin => nothing to move
put all the cans except the empty one in the bin => weight or a label
put the X in the bin, then first the mug => orders the steps
the full empty X => both full and empty
put|the X then|put the X in => something must follow
""")  # noqa: E501


@pytest.mark.parametrize(("words", "cause"), REFUSED_OBJECTS)
def test_words_that_do_not_describe_objects_are_refused_with_their_cause(words, cause):
    form, name = FORMS[len(words) % 4], ["red can", "box of tea", "7 up can"][len(words) % 3]
    refusal = refusal_of(form.format(words.replace("X", name)))
    assert cause in refusal
    assert all(parse_goals(text, PLACES) for text in offered(refusal))


@pytest.mark.parametrize(("text", "cause"), REFUSED_ORDERS)
def test_other_sentences_are_refused_with_their_cause(text, cause):
    refusal = refusal_of(text.replace("X", "power drill"))
    assert cause in refusal
    assert all(parse_goals(text, PLACES) for text in offered(refusal))


TWO_READINGS = """
put the mug left of the can
put the mug left of the can and the ball in the bin
pick up the mug next to the plate
the can in the tote
put the lemon in the bowl in the tote
put the can in the tote next to the box
put the mug next to the plate and the bowl
fetch the red can, then put the mug in the kit tray
put the can in the tote, then the mug, then the box in the bin
put the salt and pepper shaker in the bin
put the red and blue cans in the bin
put all the cans except the red one and the ball in the bin
put everything except the boxes, and the ball in the kit tray
put the can and the box from the tote in the kit tray
put the can on the red box and the ball on the blue one
put the lemon in the bowl and everything else in the bin
clear the table and put everything in the kit tray
clear the table except the mug in the kit tray
move the lemon to the bowl
put all the red cans and boxes in the bin
put 2 pin plugs in the bin
put the 8 ball in the bin
put the can, the red one, in the bin
"""


@pytest.mark.parametrize("text", TWO_READINGS.strip().splitlines())
def test_a_sentence_with_two_readings_is_refused_with_both(text):
    assert len({parse_goals(words, PLACES) for words in offered(refusal_of(text))}) >= 2


@pytest.mark.parametrize(
    ("text", "nearest"),
    cases("""
    put the can in the kit trey|put the can inot the kit tray|put the can kit tray => put the can in the kit tray
    throw away the can|ptu the can in the bin|put the can in the trash|push the can => put the can in the bin
    put the can in the bin if it is red|put the can in the bin, not the box => put the can in the bin
    put the can near the box|put the can behind the box => put the can next to the box
    pick up the mug next to the plate and put it in the bin => put the mug nearest to the plate in the bin
    the can on the left|the left can => put the leftmost can in the bin
    put tow cans in the bin|put a couple of cans in the bin|put the can x2 in the bin => put 2 cans in the bin
    put the two tallest bottles in the bin|the taller bottle => put the tallest bottle in the bin
    don't put the red can in the bin|put all but the red can in the bin => put everything except the red can in the bin
    put the tote in the bin => put everything from the tote in the bin
    """),
)
def test_a_refusal_offers_the_nearest_wording(text, nearest):
    assert instruction_of(parse_goals(offered(refusal_of(text))[0], PLACES)) == nearest


@pytest.mark.parametrize(
    "form",
    [
        "don't put the {} in the bin", "leave the {}", "keep the {} in the tote", "remove the {} from the bin",
        "put no {} in the bin", "do not touch the {}", "put the {} anywhere but the bin", "put 0 {}s in the bin",
        "put everything except the tallest {} in the bin", "put the mug in the bin and leave the {}", "skip the {}",
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["red can", "blue box"])
def test_no_suggestion_moves_what_was_to_stay(form, name):
    for words in offered(refusal_of(form.format(name))):
        for query in parse(words, PLACES):
            assert query.body != name and (query.body != "thing" or Query(name) in query.excluded)


def test_a_name_with_grammar_in_it_is_offered_in_quotes():
    assert parse(offered(refusal_of("put the no more tears shampoo in the bin"))[-1]) == (
        Query("no more tears shampoo"),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no object"), (None, "is text"), ("\x1b[1mnot\x1b[0m can", "control"), ("can " * MAX_LENGTH, "limit")],
    ids=["empty", "none", "colour code", "long"],
)
def test_what_is_no_order(text, cause):
    with pytest.raises(sh.InputError, match=cause):
        parse(text)


def test_a_refusal_comes_before_any_move():
    robot = sh.sim(PLAIN)
    before = robot.state().time
    with pytest.raises(sh.InputError, match="negation"):
        sh.Controller(robot, grounder=lambda frame, masks, words: [0.999] * len(masks)).run("never take the red can")
    assert robot.state().time == before


@pytest.mark.parametrize(
    "name", ["left tray", "tray 2", "tray a", "nuts and bolts", "2nd bin", "kit-tray", "first", "empty"]
)
def test_a_place_is_either_usable_in_every_position_or_has_a_problem(name):
    if place_name_problem(name) is None:
        goals = parse_goals(
            f"put a can in the {name} and a box from {name} into the bin, then empty the {name}", [name]
        )
        assert [goals[0].anchor, *(goal.object.selector.reference for goal in goals[1:])] == [name] * 3
    assert (place_name_problem(name) is None) == (name not in ("first", "empty"))


@pytest.mark.parametrize("name", ["", "Bin", "kit_tray", "the tray", "tray, left", "tray in tote", "then", "table"])
def test_places_that_orders_could_not_name(name):
    assert place_name_problem(name, ["kit tray"])


def test_the_grammar_gives_no_sentence_two_trees():
    for text in [text for text, _ in UNDERSTOOD] + TWO_READINGS.strip().splitlines():
        assert not any(parser("explicit").parse(tokenize(tidy(text), PLACES)).find_data("_ambig")), text


def test_the_manual_shows_the_shipped_grammar():
    assert f"```lark\n{GRAMMAR_FILE.read_text()}```" in MANUAL


def test_the_manual_s_examples_are_read_as_it_says():
    accepted, refused = (
        MANUAL.split(f"\n## {title}\n")[1].split("\n## ")[0] for title in ("Examples", "What is refused")
    )
    rows = re.findall(r"(?m)^\| `(.*?)` \| (.*?) \|$", accepted)
    assert len(rows) > 10
    for text, understood in rows:
        assert instruction_of(parse_goals(text, PLACES)) == understood
    examples = [
        text for cell in re.findall(r"(?m)^\| [^|]+ \| (.*?) \|", refused) for text in re.findall("`(.*?)`", cell)
    ]
    assert len(examples) > 10 and all(map(refusal_of, examples))
