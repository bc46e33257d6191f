"""`Reel`: the page of a replay. It keeps every state of each arm, and shows the one at the time that is chosen."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from surehand.robot.profile import Profile
from surehand.watch.feed import Feed, Thought
from surehand.watch.motion import Motion
from surehand.watch.page import Page
from surehand.watch.recorded import recorded_moments

TIME_STEP = 0.05  # seconds
SAME_TIME = 0.001  # seconds; a team's times are rounded to this
MAX_FRAME_SECONDS = 0.2  # a longer gap between two frames means that no browser was connected
PREVIOUS, PLAY, NEXT = "Previous call", "Play/pause", "Next call"


@dataclass(frozen=True, eq=False)
class _Moment:
    time: float
    arm: str
    thought: Thought
    motion: Motion


class _KeptFeed(Feed):
    def __init__(self, name: str, profile: Profile) -> None:
        super().__init__(name, profile, None)
        self.moments, self._time = [_Moment(0.0, name, self.thought, self.motion)], 0.0

    def _moved(self, time: float, motion: Motion) -> None:
        self._time = time
        super()._moved(time, motion)
        self.moments.append(_Moment(time, self.name, self.thought, motion))

    def _think(self, thought: Thought) -> None:
        super()._think(thought)
        self.moments.append(_Moment(self._time, self.name, self.thought, self.motion))


class Reel:
    """Give each arm a `feed`, replay, and then `start`."""

    def __init__(self, page: Page) -> None:
        self._page, self._feeds = page, list[_KeptFeed]()
        self._slider = page.gui.add_slider("Robot time (s)", 0.0, TIME_STEP, TIME_STEP, 0.0)
        self._buttons = page.gui.add_button_group("Go to", (PREVIOUS, PLAY, NEXT))
        self._moments: list[_Moment] = []
        self._calls: list[int] = []  # the moments at which a call begins
        self._position = 0, 0.0  # the latest moment that is shown, and the time; several calls may share a time
        self._is_playing, self._drawn_at = False, 0.0

    def feed(self, name: str, profile: Profile) -> Feed:
        self._page.add_arm(name, profile)
        self._feeds.append(_KeptFeed(name, profile))
        return self._feeds[-1]

    def add_rest(self, records: Sequence[Path], parted_at: float | None) -> None:
        """Go on with each arm's record from the time at which the replay parted. None stands for its last moment."""
        for feed, folder in zip(self._feeds, records, strict=True):
            cut = feed.moments[-1].time if parted_at is None else parted_at
            recorded = [
                _Moment(at, feed.name, thought, motion)
                for at, thought, motion in recorded_moments(folder, feed.profile)
            ]
            feed.moments = [each for each in feed.moments if each.time <= cut + SAME_TIME]
            feed.moments += [each for each in recorded if each.time >= cut - SAME_TIME and each.thought.odds]

    def start(self, instruction: str, status: str) -> None:
        self._moments = sorted((each for feed in self._feeds for each in feed.moments), key=lambda each: each.time)
        starts = {each.thought.doing: number for number, each in reversed([*enumerate(self._moments)])}
        self._calls = [number for doing, number in starts.items() if doing is not None]
        self._slider.max = round((self._moments[-1].time // TIME_STEP + 1) * TIME_STEP, 2)
        self._slider.on_update(lambda event: None if event.client is None else self._scrub(self._slider.value))
        self._buttons.on_click(lambda _: self.press(self._buttons.value))
        self._page.show_heading(instruction, status)
        self.press(NEXT)
        self._page.start(self._draw)

    def press(self, button: str) -> None:
        (index, now), last = self._position, len(self._moments) - 1
        self._is_playing = button == PLAY and not self._is_playing
        if button == NEXT:
            index = min((number for number in self._calls if number > index), default=last)
        elif button == PREVIOUS:
            index = max((number for number in self._calls if number < index), default=0)
        elif index == last:
            index = 0
        self._go(index, now if button == PLAY and index else self._moments[index].time)

    def _scrub(self, to: float) -> None:
        self._is_playing, self._position = False, (self._index_at(to), to)

    def _index_at(self, when: float) -> int:
        return max(0, bisect_right(self._moments, when, key=lambda each: each.time) - 1)

    def _go(self, index: int, when: float) -> None:
        self._position = index, when
        self._slider.value = round(when, 2)  # type: ignore[misc]  # mypy misses viser's setter

    def _draw(self) -> None:
        passed, self._drawn_at = min(time.monotonic() - self._drawn_at, MAX_FRAME_SECONDS), time.monotonic()
        if self._is_playing:
            when = min(self._position[1] + passed, self._moments[-1].time)
            self._is_playing = when < self._moments[-1].time
            self._go(self._index_at(when), when)
        index, when = self._position
        for feed in self._feeds:
            own = (each for each in self._moments[index::-1] if each.arm == feed.name)
            moment = next(own, feed.moments[0])
            self._page.show(feed.name, moment.thought, moment.motion, when)
