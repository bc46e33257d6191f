"""A kind, such as "can", covers the taught parts whose names end in it."""

from types import SimpleNamespace

import pytest
from scipy.special import expit

from surehand.goal import parse_goals
from surehand.instruction.spelling import quoting_plurals
from surehand.perception.grounding.recognition import Recogniser
from surehand.perception.grounding.taught import TaughtGrounder

NAMES = ("tomato soup can", "pecan", "wood blocks", "mug", "travel mug")


def grounder():
    return TaughtGrounder(SimpleNamespace(map_key=""), [SimpleNamespace(name=name) for name in NAMES])


@pytest.mark.parametrize(
    ("words", "members"),
    [
        ("can", ["tomato soup can"]),
        ("soup can", ["tomato soup can"]),
        ("block", ["wood blocks"]),
        ("mug", []),
        ("soup", []),
    ],
)
def test_a_kind_is_the_end_of_a_name(words, members):
    assert grounder().of_kind(words) == members


@pytest.mark.parametrize(
    ("soup", "pecan", "by_words", "low", "high"),
    [(6, -6, -6, 0.99, 1), (-6, 6, 6, 0, 0.01), (-6, -6, 3, 0.9, 0.96), (-6, -6, -4, 0, 0.03), (5, 5, 5, 0.4, 0.6)],
)
def test_lessons_overrule_words_only_for_a_recognised_part(soup, pecan, by_words, low, high, monkeypatch):
    taught, odds = grounder(), {"tomato soup can": soup, "pecan": pecan, "can": by_words}
    recogniser = Recogniser(taught, {})
    monkeypatch.setattr(taught, "nearest_rivals", lambda portrait, words: ["tomato soup can", "pecan"])
    monkeypatch.setattr(recogniser, "portraits", lambda *_: iter([None]))
    monkeypatch.setattr(recogniser, "_odds_of_name", lambda track, words, base: odds[words])
    assert low <= expit(recogniser.odds(None, "can", 0.0)) <= high


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("Put the Wood Blocks in the bin.", 1),
        ("wood blocks", 1),
        ('fetch the "wood blocks"', 1),
        ("put all the wood blocks in the bin", None),
        ("put two of the wood blocks in the bin", 2),
        ("put the mugs in the bin", None),
    ],
)
def test_a_part_that_was_taught_under_a_plural_is_one_object(words, count):
    (goal,) = parse_goals(quoting_plurals(words, NAMES))
    assert goal.count == count
