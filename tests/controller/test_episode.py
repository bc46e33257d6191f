"""What an episode takes besides words: goals, an earlier belief and listeners."""

from helpers import HIDDEN, PLAIN, started, tools

import surehand as sh
from surehand.controller.controller import play, setup_of
from surehand.controller.episode import Episode
from surehand.controller.listener import Listener
from surehand.goal import parse_goals


def test_goals_stand_for_their_words():
    robot, goals = sh.sim(PLAIN), parse_goals("Fetch the red can, then the green box.")
    assert [(goal.relation, goal.anchor, goal.count) for goal in goals] == [("in", "bin", 1)] * 2
    result = play(Episode(robot, goals, setup_of(sh.Controller(robot))))
    assert result.outcome == "done" and parse_goals(result.instruction) == goals


def test_an_earlier_belief_saves_the_look():
    robot, first = started(HIDDEN)
    first.step(sh.Action.LOOK)
    result = play(Episode(robot, HIDDEN.instruction, first.setup, belief=first.belief))
    assert result.outcome == "done" and "Look" not in tools(result)


def test_a_listener_hears_each_call_once_and_nothing_of_a_fork():
    class Log(Listener):
        def called(self, call):
            heard.append(call.tool)

        def ended(self, result):
            heard.append(result.outcome)

    heard, robot = [], sh.sim(PLAIN)
    episode = Episode(robot, PLAIN.instruction, setup_of(sh.Controller(robot)), listeners=[Log()])
    play(episode.fork())
    assert heard == []
    play(episode)
    assert heard == ["PickUp", "Place", "done"]
