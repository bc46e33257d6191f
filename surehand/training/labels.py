"""Samples the knowledge boundary: at each state of an exploring episode, fork it, commit in the fork, and see."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from surehand.controller.controller import Controller, setup_of
from surehand.controller.episode import Episode
from surehand.controller.estimator import solvability
from surehand.controller.estimator.features import Evidence
from surehand.controller.estimator.solvability import SEEN, STAGES, UNSEEN, Head, Solvability
from surehand.controller.setup import BUDGET, Setup
from surehand.instruction import Query
from surehand.perception.belief.tracks import Track
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scenes.scene import Placed
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.tool import DOUBTS, Option

ON_SURFACE = 0.006  # metres within which a track's point lies on a true object
MOST_OPTIONS = 7  # explored in one episode
GO_ON = 0.15  # chance of one more call when the model is already sure, so that `always` is covered too
RARE = 0.7  # chance of taking another tool's option where there is one; looks are plentiful anyway
FORK_AGAIN = 0.25  # chance of a fork once one has worked; forks cost most of the time
STRAY = 0.25  # chance of a random option in place of the best
PARTS = ("tools", "without", "grounder", "taught", "segmenter", "grasps")
FOLLOWED_BY_A_LOOK = ("beneath", "burden", "room")


@dataclass(frozen=True)
class Bench:
    """What labelling jobs share. The estimator travels as bytes, since workers may be on other machines."""

    estimator: bytes
    engine: str = "mujoco"
    settings: dict[str, Any] = field(default_factory=dict)
    """A recipe's. Its robot and parts count here, and its thresholds and budget do not."""
    told: bool = False
    """The grounder is told the truth. That teaches how scans are grasped and what they hide, with no slow model."""

    def start(self, task: str, seed: int, model: Solvability, budget: int = BUDGET) -> tuple[SimRobot, Setup]:
        cell = {key: value for key, value in self.settings.items() if key in ("profile", "objects")}
        robot = sim(task, seed, engine=self.engine, **cell)
        parts = {key: value for key, value in self.settings.items() if key in PARTS}
        parts |= {"grounder": partial(true_scores, robot)} if self.told else {}
        return robot, replace(setup_of(Controller(robot, "never", budget=budget, **parts)), solvability=model)


@dataclass
class State:
    """One belief, and what turned out to be true of it."""

    evidence: Evidence
    where: str
    passed: dict[str, bool] = field(default_factory=dict)
    """For each stage that the fork reached, whether it got through."""
    reveals: dict[str, float] | None = None
    """Of the option that was then explored."""
    led_to: int | None = None
    """The index of the state in which that option, and the calls that belong to it, ended."""


def true_scores(robot: SimRobot, frame: Frame, masks: Array, words: str) -> Array:
    """A grounder for labelling alone: 1 for a segment that lies on an object of which the words are true."""
    fitting = [placed for placed in robot.truth().placed() if placed.item.fits(Query(words))]
    points = frame.points()
    shown = [points[mask & (frame.depth > 0)][::5] for mask in masks]
    return np.array(
        [any(np.mean(placed.distance(own) < ON_SURFACE) > 0.6 for placed in fitting) for own in shown], float
    )


def blank_model() -> Solvability:
    """A model that knows nothing: under it, options rank by how much they reveal for their time."""
    model = Solvability(Head([], SEEN), Head([], UNSEEN), Head([], STAGES), Head([], DOUBTS))
    for parameter in model.parameters():
        parameter.data.zero_()
    return model


def label_episode(job: tuple[str, int, Bench]) -> list[State]:
    """Explore one (task, seed) under the bench's estimator."""
    task, seed, bench = job
    robot, setup = bench.start(task, seed, solvability.from_bytes(bench.estimator), budget=20)
    return _Explorer(Episode(robot, robot.scene.instruction, setup), np.random.default_rng(seed)).run()


class _Explorer:
    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self.episode, self.rng = episode, rng
        self.states: list[State] = []
        self.history: list[tuple[float, Placed | None]] = []  # where the answer truly was, at each state's time

    def run(self) -> list[State]:
        self.episode.start()
        self._note()
        for _ in range(MOST_OPTIONS):
            state, assessment = self.states[-1], self.episode.assessment
            if (failed := self._try_in_a_fork(state)) is not None and self.rng.random() < 0.85:
                self.episode = failed  # beliefs after a failed grasp are rare, so follow them when they come
                self._note()
                continue
            # Under a model that knows nothing yet, a fork that worked is the only sign that it is time to stop.
            enough = assessment.p_int > 0.8 and assessment.p_right > 0.98
            if not self.episode.setup.model.search.inputs and all(o.tool == "Look" for o in assessment.options):
                enough = state.passed.get("grasp", False) and not self.episode.situation.maps.unseen_sides[2].any()
            if (enough and self.rng.random() > GO_ON) or (option := self._choose()) is None or not self._take(option):
                break
        return self.states

    def _take(self, option: Option) -> bool:
        """Make an option's call and those that belong to it."""
        state = self.states[-1]
        if not self.episode.call(option.tool, option.arguments).ran or self.episode.result is not None:
            return False
        self._note()
        if option.tool in ("PickUp", "Push"):
            looks = any(name in option.reveals for name in FOLLOWED_BY_A_LOOK)
            for tool in ("Place", "Look" if looks else "Infer"):
                if (
                    follow_up := next((o for o in self.episode.assessment.options if o.tool == tool), None)
                ) is not None:
                    self._take(follow_up)
        state.reveals, state.led_to = dict(option.reveals), len(self.states) - 1
        return True

    def _choose(self) -> Option | None:
        best, situation, registry = self.episode.assessment.options, self.episode.situation, self.episode.setup.registry
        rare = [option for option in best if option.tool != "Look"]
        if rare and self.rng.random() < RARE:
            return rare[0]
        if not best or self.rng.random() > STRAY:
            return best[0] if best else None
        tool = registry[best[self.rng.integers(len(best))].tool]
        options = list(tool.options(situation))
        option = options[self.rng.integers(len(options))]
        return best[0] if tool.obstacle(situation, tool.arguments(**option.arguments)) else option

    def _note(self) -> None:
        answer = answer_in(self.episode)
        self.history.append((self.episode.ledger.now, answer))
        is_it = [
            answer is not None and self._is_answer(match.track, answer) for match in self.episode.situation.matches
        ]
        where = "nowhere" if answer is None else "this" if is_it[:1] == [True] else "other" if any(is_it) else "hidden"
        self.states.append(State(self.episode.assessment.evidence, where))

    def _is_answer(self, track: Track, answer: Placed) -> bool:
        then = next(placed for time, placed in self.history if time >= track.seen_at)
        return lies_on(track, answer) or (then is not None and lies_on(track, then))

    def _try_in_a_fork(self, state: State) -> Episode | None:
        """Label the state's stages by delivering in a fork. Returns the fork if that failed."""
        target = self.episode.situation.target
        if state.where != "this" or target is None or state.evidence.stages is None:
            return None
        if any(earlier.passed.get("grasp") for earlier in self.states) and self.rng.random() > FORK_AGAIN:
            return None
        fork = self.episode.fork()
        for tool, arguments in (("PickUp", {"object": target.id}), ("Place", {"where": "bin"})):
            status = fork.setup.registry.call(tool, arguments, fork.robot, fork.situation).status
            if status != "held":
                break
            fork.refresh_situation()
        robot = _robot(fork)
        robot.wait(0.3)
        verdict = robot.truth().judge(
            "done" if status == "delivered" else "gave_up", [goal.object for goal in fork.goals]
        )
        worked = status == "delivered" and not verdict.wrong
        # A failure is laid at the first stage that explains it, so that the stages' chances multiply to the whole's.
        state.passed = {"harmless": not verdict.wrong, "freshness": status != "moved"}
        if status != "moved":
            state.passed["path"] = status not in ("contact", "refused")
        if state.passed.get("path"):
            state.passed["grasp"] = worked
        if status in ("delivered", "unconfirmed"):
            return None
        fork.observe()
        return fork


def _robot(episode: Episode) -> SimRobot:
    assert isinstance(episode.robot, SimRobot)
    return episode.robot


def answer_in(episode: Episode) -> Placed | None:
    robot = _robot(episode)
    return next((placed for placed in robot.truth().placed() if placed.item.name == robot.scene.answer), None)


def lies_on(track: Track, placed: Placed) -> bool:
    return bool(np.mean(placed.distance(track.cloud.points) < ON_SURFACE) > 0.6)
