"""The gate `llm:URL`: a language model chooses each step, and `threshold` chooses when its reply is unusable."""

import logging
import time
from dataclasses import dataclass
from functools import cache

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate
from surehand.controller.gates.decision import Decision, Stated
from surehand.controller.gates.llm import prompt
from surehand.controller.gates.llm.chat import BadReply, ChatServer, api_key
from surehand.controller.gates.llm.replies import read_reply
from surehand.controller.gates.llm.settings import Settings, read_settings
from surehand.controller.gates.threshold import threshold_rule
from surehand.controller.results.model_steps import ModelStep
from surehand.controller.results.thresholds import Thresholds

MAX_TIMEOUTS = 3  # after this many in a row, the server is taken to hang, and most steps no longer wait for it
STEPS_BETWEEN_TRIES = 10  # a server that hangs is asked at an episode's first step, and then once in this many steps
NOT_ASKED = f"not asked, after {MAX_TIMEOUTS} time-outs in a row"


def llm_gate(name: str, thresholds: Thresholds) -> Gate:
    """Return the gate for `llm:URL`. The server is not contacted before the first step."""
    settings = read_settings(name)
    api_key()  # refuse an unusable key before the robot moves
    return Gate(name, lambda: ModelRule(_server_for(settings), settings.shows_p_int), thresholds)


@cache
def _server_for(settings: Settings) -> ChatServer:
    """Return one client for all of a process's gates, so that `eval` need not find out for each scene what it knows."""
    return ChatServer(settings)


@dataclass
class ModelRule:
    """The rule for one episode."""

    server: ChatServer
    shows_p_int: bool
    steps_to_skip: int = 0

    def __call__(self, decision: Decision) -> int:
        calls = prompt.allowed_calls(decision)
        if len(calls) == 1 or decision.assessment.blind:  # the episode gives up, whatever is chosen
            return Action.GIVE_UP
        if self.steps_to_skip:
            self.steps_to_skip -= 1
            return _fall_back(decision, NOT_ASKED)
        messages, started, model = prompt.messages(decision, calls, self.shows_p_int), time.monotonic(), None
        try:
            text, model = self.server.complete(messages, prompt.schema(calls))
            action, contract = read_reply(text, calls)
        except BadReply as error:
            if self.server.timeouts_in_a_row >= MAX_TIMEOUTS:
                self.steps_to_skip = STEPS_BETWEEN_TRIES - 1
            _warn_once(self.server, str(error))
            return _fall_back(decision, str(error), model, _since(started))
        return Stated(action, ModelStep(action.name.lower(), contract, None, model, _since(started)))


def _fall_back(decision: Decision, why: str, model: str | None = None, seconds: float | None = None) -> Stated:
    action = Action(threshold_rule(decision))
    return Stated(action, ModelStep(action.name.lower(), None, why, model, seconds))


def _warn_once(server: ChatServer, why: str) -> None:
    """Tell of the first fallback at once, since `assess` and `hunt` count none, and `eval` only when it has ended."""
    if not server.has_warned:
        server.has_warned = True
        logging.getLogger(__name__).warning("The language model's step fell back to the gate threshold: %s.", why)


def _since(started: float) -> float:
    return round(time.monotonic() - started, 3)
