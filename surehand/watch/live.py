"""`Live`: the page of a run that is going on, with its stop button and its questions."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from surehand.controller.results.trace import Result
from surehand.errors import RobotError
from surehand.robot.operator import NONE_OF_THEM, Operator, Question, in_words
from surehand.robot.profile import Profile
from surehand.watch import reasons
from surehand.watch.feed import Feed
from surehand.watch.page import HEADING_ORDER, Page

POLL_SECONDS = 0.05
RELOAD_SECONDS = 3.0  # a browser counts as connected for this long after it left, since it may be reloading the page
MAX_LAG = 0.1  # seconds; after a longer delay, as for planning, a simulation does not hurry to catch up


@dataclass(frozen=True, eq=False)
class _Asked:
    feed: Feed
    question: Question
    answers: SimpleQueue[int] = field(default_factory=SimpleQueue)


class Live:
    """Give each arm a `feed`, and then `start`. Put each order between `begin` and `end`."""

    def __init__(self, page: Page, halt: Callable[[], object], simulated: bool) -> None:
        """`halt` stops every arm, or raises `RobotError`. A simulation must call `tick`, which calls `halt` for it."""
        self._page, self._simulated, self._feeds = page, simulated, list[Feed]()
        self._instruction, self._status, self._is_running = "", "Waiting to start.", False
        self._halt, self._pressed, self._halted = halt, threading.Event(), False
        self._alarm = ""  # that a stop failed
        self._asked: _Asked | None = None
        self._offered: _Asked | None = None
        self._question_controls: list[Any] = []
        self._time, self._lead, self._seen_at = 0.0, -math.inf, -math.inf
        self._stop_button = page.gui.add_button("Stop", color="red", disabled=True, order=HEADING_ORDER - 1)
        self._stop_button.on_click(lambda _: self.press_stop())

    def feed(self, name: str, profile: Profile) -> Feed:
        self._page.add_arm(name, profile)
        self._feeds.append(Feed(name, profile, self._now, self._ask))
        return self._feeds[-1]

    def start(self) -> None:
        self._page.start(self._draw)

    def begin(self, instruction: str) -> None:
        self._instruction, self._status, self._is_running = instruction, "Running.", True
        self._stop_button.disabled = False

    def end(self, result: Result | None) -> None:
        self._is_running = False
        self._status = "Nothing was started." if result is None else f"Ended as {result.outcome}: {result.message}"

    def retire(self) -> None:
        """No further order will come."""
        self._stop_button.visible = False

    def press_stop(self) -> None:
        """Stop a connected robot from this thread. A simulation takes one thread, so its next tick does that."""
        if self._stop_button.disabled or not self._stop_button.visible:
            return
        self._pressed.set()
        self._status = "Stop was pressed." if self._is_running else "Stop was pressed. No further order will move it."
        if not self._simulated:
            try:
                self._halt()
            except RobotError as error:
                self._alarm = str(error)

    def tick(self, simulated_time: float) -> None:
        """Carry out any stop, and hold the simulation back to real time. This never waits for the browser itself."""
        self._time = simulated_time
        if not self._is_running:
            return
        if self._pressed.is_set() and not self._halted:
            self._halted = True
            self._halt()
        ahead = simulated_time - time.monotonic() - self._lead
        if not (self._is_watched and -MAX_LAG < ahead < MAX_LAG):
            self._lead = simulated_time - time.monotonic()
        elif ahead > 0:
            time.sleep(ahead)

    @property
    def _is_watched(self) -> bool:
        if self._page.is_open:
            self._seen_at = time.monotonic()
        return time.monotonic() < self._seen_at + RELOAD_SECONDS

    def _now(self) -> float:
        return self._time if self._simulated else time.monotonic()

    def _ask(self, feed: Feed, operator: Operator, question: Question) -> int | None:
        """Ask on the page. If no answer comes from there, ask the operator of a run that has no page."""
        asked = self._asked = _Asked(feed, question)
        deadline = time.monotonic() + question.timeout
        try:
            while self._is_watched and time.monotonic() < deadline and not self._pressed.is_set():
                with suppress(Empty):
                    answer = asked.answers.get(timeout=POLL_SECONDS)
                    feed.answers += 1
                    return answer
        finally:
            self._asked = None
        if self._pressed.is_set():
            if self._simulated:
                self.tick(self._time)
            raise RobotError("The stop button was pressed during a question.")
        return operator(question)

    def _draw(self) -> None:
        self._page.show_heading(self._instruction, self._status, self._alarm)
        if (asked := self._asked) is not self._offered:
            self._withdraw_question()
            self._offered = asked
            if asked is not None:
                self._offer(asked)
        for feed in self._feeds:
            self._page.show(feed.name, feed.thought, feed.motion, self._now())

    def _offer(self, asked: _Asked) -> None:
        gui, question, objects = self._page.gui, asked.question, asked.feed.thought.objects
        marked = {number: objects[number] for number in question.candidates if number in objects}
        self._page.belief_of(asked.feed.name).offer(marked, asked.answers.put)
        labels = {number: f"#{number}: {in_words(place)}" for number, place in question.candidates.items()}
        self._question_controls = [gui.add_html(reasons.question(question.text), order=HEADING_ORDER + 1)]
        for number, label in (labels | {NONE_OF_THEM: "None of them"}).items():
            button = gui.add_button(label, color="gray" if number == NONE_OF_THEM else None, order=HEADING_ORDER + 2)
            button.on_click(partial(lambda number, _: asked.answers.put(number), number))
            self._question_controls.append(button)

    def _withdraw_question(self) -> None:
        while self._question_controls:
            self._question_controls.pop().remove()
        if self._offered is not None:
            self._page.belief_of(self._offered.feed.name).offer({}, self._offered.answers.put)
