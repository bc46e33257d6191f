"""Plays several gates on one scene together. The episode is forked only where their choices differ."""

import copy
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from surehand.controller.controller import Controller, carry_trust, episode_of
from surehand.controller.episode import Episode
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Rule
from surehand.controller.gates.decision import Choice, Commit, Decision, Stated
from surehand.controller.results.trace import Result
from surehand.controller.scope import status_after
from surehand.controller.setup import Setup
from surehand.sim_envs.scoring import score
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.truth import Verdict
from surehand.skills.tool import Option

Watcher = Callable[[Episode, Choice], bool]
"""A function that sees each step before it is taken. It must not change the episode."""


@dataclass(frozen=True, eq=False)
class Played:
    """One gate's result. Shared steps run once, so their stop conditions may show another gate's thresholds."""

    result: Result
    verdict: Verdict
    robot: SimRobot
    flagged: int
    """The number of this gate's steps for which the watcher returned true."""


def play_together(robot: SimRobot, setups: Sequence[Setup], watcher: Watcher | None = None) -> list[Played]:
    """Play the scene's instruction under each of `setups`, which may differ only in their gates."""
    played, pending, rules = {}, [], [setup.gate.new_rule() for setup in setups]
    models = list(dict.fromkeys(setup.gate.estimator for setup in setups))
    for model in models:  # gates with different estimators cannot share assessments
        members = [member for member, setup in enumerate(setups) if setup.gate.estimator == model]
        own_robot = robot if model is models[-1] else copy.deepcopy(robot)
        episode = Episode(own_robot, robot.scene.instruction, setups[members[0]])
        episode.start()
        pending.append((episode, members, 0))
    while pending:
        episode, members, flagged = pending.pop()
        if (result := episode.result) is None:
            for branch, choice, group in _branches(
                episode, {member: (setups[member], rules[member]) for member in members}
            ):
                pending.append((branch, group, flagged + bool(watcher and watcher(branch, choice))))
                branch.step(choice)
            continue
        assert isinstance(episode.robot, SimRobot)
        verdict = score(episode.robot, result)
        for member in members:
            gate = setups[member].gate
            certificate_status = status_after(setups[member], robot, episode.goals)
            own = replace(result, gate=gate.name, thresholds=gate.thresholds, certificate_status=certificate_status)
            played[member] = Played(own, verdict, episode.robot, flagged)
    return [played[member] for member in range(len(setups))]


def play_in_turn(robot: SimRobot, controller: Controller, watcher: Watcher | None = None) -> Iterator[Played]:
    """Play each of the scene's orders with one controller, which must be `robot`'s."""
    for instruction in robot.orders():
        episode, flagged = episode_of(controller, instruction), 0
        episode.start()
        while episode.result is None:
            flagged += bool(watcher and watcher(episode, episode.gate_choice()))
            episode.advance()
        carry_trust(controller, episode.result)
        yield Played(episode.result, score(robot, episode.result), robot, flagged)


def _branches(episode: Episode, gates: dict[int, tuple[Setup, Rule]]) -> list[tuple[Episode, Choice, list[int]]]:
    """Group the gates by their choices. The first gate's group keeps the episode, and each other group gets a fork."""
    groups: dict[Hashable, tuple[Choice, list[int]]] = {}
    for member, (setup, rule) in gates.items():
        decision = episode.decision(setup.gate.thresholds)
        choice = rule(decision)
        groups.setdefault(_effect_key(choice, decision), (choice, []))[1].append(member)
    return [
        (episode.fork(gates[group[0]][0]) if index else episode, choice, group)
        for index, (choice, group) in enumerate(groups.values())
    ]


def _effect_key(choice: Choice, decision: Decision) -> Hashable:
    """Return a key that is equal for choices with the same effect."""
    if isinstance(choice, Stated):
        return id(choice)  # the episode keeps what the model stated, so no other gate may share the step
    if not isinstance(choice, Option):
        if not decision.allows(choice) or choice == Action.GIVE_UP:
            return repr(choice), decision.mask.tobytes()  # the episode's message depends on the mask
        if isinstance(choice, Commit):
            return int(choice), json.dumps(dict(choice.arguments), sort_keys=True, default=repr)
        if (action := Action(choice)) not in decision.offered:
            return action
        choice = decision.offered[action]
    return choice.tool, json.dumps(dict(choice.arguments), default=repr)
