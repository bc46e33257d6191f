"""Makes the estimator's training data from simulator truth.

An episode explores with partly random calls. At each state it records where the target really is, and tries the
delivery in a fork to see which stages succeed.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from surehand.controller.controller import Controller, setup_of
from surehand.controller.episode import Episode
from surehand.controller.estimator import solvability
from surehand.controller.estimator.features import Evidence
from surehand.controller.estimator.head import Head
from surehand.controller.estimator.solvability import HIDING_CLASSES, SEARCH_CLASSES, STAGES, Solvability
from surehand.controller.setup import DEFAULT_BUDGET, Setup
from surehand.instruction import Query
from surehand.perception.belief.tracks import Track
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scenes.scene import Placed
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.tool import DOUBTS, Option

SURFACE_TOLERANCE = 0.006  # metres; a point this close to a true object lies on that object
MAX_OPTIONS = 7  # the limit on options explored in one episode
CONTINUE_CHANCE = 0.15  # the chance of another call once the model is confident, to cover states that `always` reaches
OTHER_TOOL_CHANCE = 0.7  # the chance of preferring a tool other than `Look`, since looks are plentiful anyway
REFORK_CHANCE = 0.25  # the chance of another fork once one has succeeded; forks take most of the time
RANDOM_CHANCE = 0.25  # the chance of taking a random option instead of the best
# The settings that are passed on to `Controller`.
CONTROLLER_SETTINGS = ("tools", "without", "grounder", "taught", "segmenter", "grasps")
# After a call with one of these `reveals`, a look shows what the call uncovered.
FOLLOWED_BY_A_LOOK = ("beneath", "burden", "room")


@dataclass(frozen=True)
class Bench:
    """The settings that labelling jobs share. The estimator is held as bytes, since workers may be remote."""

    estimator: bytes
    engine: str = "mujoco"
    settings: dict[str, Any] = field(default_factory=dict)
    """A recipe's settings. Only the robot and the parts are used here, and not the thresholds or the budget."""
    true_grounder: bool = False
    """Whether to use `true_scores` as the grounder, which labels scenes of scans without running a slow model."""

    def start(self, task: str, seed: int, model: Solvability, budget: int = DEFAULT_BUDGET) -> tuple[SimRobot, Setup]:
        cell = {key: value for key, value in self.settings.items() if key in ("profile", "objects")}
        robot = sim(task, seed, engine=self.engine, **cell)
        parts = {key: value for key, value in self.settings.items() if key in CONTROLLER_SETTINGS}
        parts |= {"grounder": partial(true_scores, robot)} if self.true_grounder else {}
        return robot, replace(setup_of(Controller(robot, "never", budget=budget, **parts)), solvability=model)


@dataclass
class State:
    """The estimator's inputs at one state, and the true outcomes to predict from them."""

    evidence: Evidence
    where: str
    passed: dict[str, bool] = field(default_factory=dict)
    """For each stage that the delivery in a fork reached, whether the stage succeeded."""
    reveals: dict[str, float] | None = None
    """What the option explored from this state was expected to reveal."""
    led_to: int | None = None
    """The index of the state after that option and its follow-up calls."""


def true_scores(robot: SimRobot, frame: Frame, masks: Array, words: str) -> Array:
    """A grounder that reads simulator truth, for labelling only. It scores 1 for a segment that fits the words."""
    fitting = [placed for placed in robot.truth().placed() if placed.item.fits(Query(words))]
    points = frame.points()
    shown = [points[mask & (frame.depth > 0)][::5] for mask in masks]
    return np.array(
        [any(np.mean(placed.distance(own) < SURFACE_TOLERANCE) > 0.6 for placed in fitting) for own in shown], float
    )


def blank_model() -> Solvability:
    """Return a model with zero weights, which ranks options by how much they reveal per second."""
    return Solvability(*(Head.blank([], outputs) for outputs in (SEARCH_CLASSES, HIDING_CLASSES, STAGES, DOUBTS)))


def label_episode(job: tuple[str, int, Bench]) -> list[State]:
    """Explore one task and seed with the bench's estimator, and return the labelled states."""
    task, seed, bench = job
    robot, setup = bench.start(task, seed, solvability.from_bytes(bench.estimator), budget=20)
    return _Explorer(Episode(robot, robot.scene.instruction, setup), np.random.default_rng(seed)).run()


class _Explorer:
    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self.episode, self.rng = episode, rng
        self.states: list[State] = []
        self.history: list[tuple[float, Placed | None]] = []  # the time and the true target at each state

    def run(self) -> list[State]:
        self.episode.start()
        self._label_state()
        for _ in range(MAX_OPTIONS):
            state, assessment = self.states[-1], self.episode.assessment
            if (failed := self._try_in_a_fork(state)) is not None and self.rng.random() < 0.85:
                self.episode = failed  # states after a failed grasp are rare, so continue from this one
                self._label_state()
                continue
            # The blank model is never confident, so with it a successful fork is the only signal to stop.
            enough = assessment.p_int > 0.8 and assessment.p_right > 0.98
            if not self.episode.setup.model.search.inputs and all(o.tool == "Look" for o in assessment.options):
                enough = state.passed.get("grasp", False) and not self.episode.situation.maps.unseen_sides[2].any()
            if (
                (enough and self.rng.random() > CONTINUE_CHANCE)
                or (option := self._choose()) is None
                or not self._take(option)
            ):
                break
        return self.states

    def _take(self, option: Option) -> bool:
        """Make an option's call and its follow-ups. Return False if the call was refused or ended the episode."""
        state = self.states[-1]
        if not self.episode.call(option.tool, option.arguments).ran or self.episode.result is not None:
            return False
        self._label_state()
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
        if rare and self.rng.random() < OTHER_TOOL_CHANCE:
            return rare[0]
        if not best or self.rng.random() > RANDOM_CHANCE:
            return best[0] if best else None
        tool = registry[best[self.rng.integers(len(best))].tool]
        options = list(tool.options(situation))
        option = options[self.rng.integers(len(options))]
        return best[0] if tool.obstacle(situation, tool.arguments(**option.arguments)) else option

    def _label_state(self) -> None:
        """Append the current state, labelled with the target's true whereabouts."""
        answer = answer_in(self.episode)
        self.history.append((self.episode.ledger.now, answer))
        is_target = [
            answer is not None and self._is_answer(match.track, answer) for match in self.episode.situation.matches
        ]
        where = (
            "nowhere"
            if answer is None
            else "this"
            if is_target[:1] == [True]
            else "other"
            if any(is_target)
            else "hidden"
        )
        self.states.append(State(self.episode.assessment.evidence, where))

    def _is_answer(self, track: Track, answer: Placed) -> bool:
        """Whether the track lies on the true target, either now or where the target stood when the track was seen."""
        then = next(placed for time, placed in self.history if time >= track.seen_at)
        return lies_on(track, answer) or (then is not None and lies_on(track, then))

    def _try_in_a_fork(self, state: State) -> Episode | None:
        """Label the state's stages by trying the delivery in a fork. Return the fork if the delivery failed."""
        target = self.episode.situation.target
        if state.where != "this" or target is None or state.evidence.stages is None:
            return None
        if any(earlier.passed.get("grasp") for earlier in self.states) and self.rng.random() > REFORK_CHANCE:
            return None
        fork = self.episode.fork()
        for tool, arguments in (("PickUp", {"object": target.id}), ("Place", {"where": "bin"})):
            status = fork.setup.registry.call(tool, arguments, fork.robot, fork.situation).status
            if status != "held":
                break
            fork.refresh_situation()
        robot = _robot(fork)
        robot.wait(0.3)
        verdict = robot.truth().judge("done" if status == "delivered" else "gave_up", fork.goals)
        worked = status == "delivered" and not verdict.wrong
        # A failure is attributed to the first stage that explains it, so that the stages' probabilities multiply.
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
    """Return the scene's true target, or None if the target is absent."""
    robot = _robot(episode)
    return next((placed for placed in robot.truth().placed() if placed.item.name == robot.scene.answer), None)


def lies_on(track: Track, placed: Placed) -> bool:
    """Whether most of the track's points lie on the true object `placed`."""
    return bool(np.mean(placed.distance(track.cloud.points) < SURFACE_TOLERANCE) > 0.6)
