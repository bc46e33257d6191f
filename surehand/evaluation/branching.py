"""Plays several gates on one scene together. The episode is forked only where their choices part."""

import copy
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from surehand.controller.episode import Episode
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Choice, Moment
from surehand.controller.results.certificate import standing_after
from surehand.controller.results.trace import Result
from surehand.controller.setup import Setup
from surehand.sim_envs.scoring import score
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.truth import Verdict
from surehand.skills.tool import Option

Watcher = Callable[[Episode, Choice], bool]
"""Sees each step before it is taken, and must leave the episode as it is."""


@dataclass(frozen=True, eq=False)
class Played:
    """What one gate would have got alone, but that the stop conditions in its calls may quote another's thresholds."""

    result: Result
    verdict: Verdict
    robot: SimRobot
    flagged: int
    """Its steps for which the watcher returned true."""


def play_together(robot: SimRobot, setups: Sequence[Setup], watcher: Watcher | None = None) -> list[Played]:
    """The scene's instruction under each of `setups`, which may differ in their gates alone."""
    played, pending = {}, []
    models = list(dict.fromkeys(setup.gate.estimator for setup in setups))
    for model in models:  # gates that bring their own estimators share no assessment
        members = [member for member, setup in enumerate(setups) if setup.gate.estimator == model]
        own_robot = robot if model is models[-1] else copy.deepcopy(robot)
        episode = Episode(own_robot, robot.scene.instruction, setups[members[0]])
        episode.start()
        pending.append((episode, members, 0))
    while pending:
        episode, members, flagged = pending.pop()
        if (result := episode.result) is None:
            for branch, choice, group in _branches(episode, {member: setups[member] for member in members}):
                pending.append((branch, group, flagged + bool(watcher and watcher(branch, choice))))
                branch.step(choice)
            continue
        assert isinstance(episode.robot, SimRobot)
        verdict = score(episode.robot, result)
        for member in members:
            gate = setups[member].gate
            standing = standing_after(setups[member], robot, episode.steps)
            own = replace(result, gate=gate.name, thresholds=gate.thresholds, standing=standing)
            played[member] = Played(own, verdict, episode.robot, flagged)
    return [played[member] for member in range(len(setups))]


def _branches(episode: Episode, setups: dict[int, Setup]) -> Iterator[tuple[Episode, Choice, list[int]]]:
    groups: dict[Hashable, tuple[Choice, list[int]]] = {}
    for member, setup in setups.items():
        episode.setup = setup
        moment = episode.moment()
        choice = setup.gate.rule(moment)
        groups.setdefault(_effect(choice, moment), (choice, []))[1].append(member)
    for left, (choice, group) in zip(range(len(groups), 0, -1), groups.values(), strict=True):
        branch = copy.deepcopy(episode) if left > 1 else episode
        branch.setup = setups[group[0]]
        yield branch, choice, group


def _effect(choice: Choice, moment: Moment) -> Hashable:
    """Equal for choices that do the same."""
    if not isinstance(choice, Option):
        allowed = choice in range(len(Action)) and moment.mask[int(choice)]
        if not allowed or choice == Action.GIVE_UP:
            return repr(choice), moment.mask.tobytes()  # the message tells what else was allowed
        if (action := Action(choice)) not in moment.offered:
            return action
        choice = moment.offered[action]
    return choice.tool, json.dumps(dict(choice.arguments), default=repr)
