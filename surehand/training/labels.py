"""Samples the knowledge boundary: at each state of an exploring episode, fork it, commit in the fork, and see."""

import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from surehand.controller import solvability
from surehand.controller.episode import Episode
from surehand.controller.features import Evidence
from surehand.controller.gates import make_gate
from surehand.controller.gates.base import Thresholds
from surehand.controller.setup import Setup
from surehand.controller.solvability import STAGES, WHERE, Head, Solvability
from surehand.perception.grounding import embedded_grounder
from surehand.perception.tracks import Track
from surehand.robot.poses import Array
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scene import Placed
from surehand.sim_envs.scoring import score
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.contract import DOUBTS, Option
from surehand.skills.registry import Registry

ON_SURFACE = 0.005  # metres within which a track's point lies on a true object
MOST_LOOKS = 6
GO_ON = 0.2  # chance of one more call when the model is already sure, so that `always` is covered too
STRAY = 0.35  # chance of a random option in place of the best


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
    """The index of the state in which that option ended."""


def blank_model() -> Solvability:
    """A model that knows nothing: under it, options rank by how much they reveal for their time."""
    model = Solvability(Head([], WHERE), Head([], STAGES), Head([], DOUBTS))
    for parameter in model.parameters():
        parameter.data.zero_()
    return model


def label_episode(job: tuple[str, int, Path]) -> list[State]:
    """Explore one (task, seed) under the model at the path."""
    task, seed, path = job
    robot, rng = sim(task, seed), np.random.default_rng(seed)
    gate = make_gate("never", Thresholds())
    episode = Episode(
        robot, robot.scene.instruction, Setup(gate, Registry(), embedded_grounder(), solvability=solvability.load(path))
    )
    episode.start()
    states: list[State] = []
    while episode.result is None:
        state, failed_fork = _label(episode, robot)
        states.append(state)
        if failed_fork is not None and failed_fork.result is None and rng.random() < 0.7:
            episode = failed_fork  # beliefs after a failed grasp are rare, so follow them when they come
            assert isinstance(episode.robot, SimRobot)
            robot = episode.robot
            continue
        sure = episode.assessment.p_int > 0.95 or (state.passed.get("grasp") and rng.random() < 0.4)
        option = _explore(episode, rng) if len(states) <= MOST_LOOKS and (not sure or rng.random() < GO_ON) else None
        if option is None or not episode.call(option.tool, option.arguments).ran:
            break
        state.reveals, state.led_to = dict(option.reveals), len(states)
    return states


def _label(episode: Episode, robot: SimRobot) -> tuple[State, Episode | None]:
    situation = episode.situation
    answer = next((placed for placed in robot.truth().placed() if placed.item.name == robot.scene.answer), None)
    start = next((placed for placed in robot.scene.placed() if placed.item.name == robot.scene.answer), None)
    is_it = [
        answer is not None and start is not None and (_lies_on(m.track, answer) or _lies_on(m.track, start))
        for m in situation.matches
    ]
    where = "nowhere" if answer is None else "this" if is_it[:1] == [True] else "other" if any(is_it) else "hidden"
    state = State(episode.assessment.evidence, where)
    target = situation.target
    if where != "this" or answer is None or target is None or state.evidence.stages is None:
        return state, None
    fork = copy.deepcopy(episode)
    fork.insist(target.id)
    assert isinstance(fork.robot, SimRobot)
    if fork.result is not None:
        verdict = score(fork.robot, fork.result)
        worked, harmless = verdict.success, not verdict.wrong
    else:
        worked, harmless = False, not fork.robot.truth().judge("gave_up", {answer.item.name}).wrong
    # A failure is laid at the first stage that explains it, so that the stages' chances multiply to the whole's.
    stale = not worked and not _lies_on(target, answer)
    stopped = not worked and fork.calls[-1].result.status in ("contact", "refused")
    state.passed = {"harmless": harmless, "freshness": not stale}
    if not stale:
        state.passed["path"] = not stopped
    if not (stale or stopped):
        state.passed["grasp"] = worked
    return state, None if worked else fork


def _lies_on(track: Track, placed: Placed) -> bool:
    points: Array = track.cloud.points
    return bool(np.mean(placed.distance(points) < ON_SURFACE) > 0.6)


def _explore(episode: Episode, rng: np.random.Generator) -> Option | None:
    assessment, situation = episode.assessment, episode.situation
    if not assessment.options or rng.random() > STRAY:
        return assessment.options[0] if assessment.options else None
    options = [option for tool in episode.setup.registry for option in tool.options(situation)]
    for index in rng.permutation(len(options))[:5]:
        tool, arguments = episode.setup.registry.bind(options[index].tool, options[index].arguments)
        if tool.obstacle(situation, arguments) is None:
            return options[index]
    return assessment.options[0]
