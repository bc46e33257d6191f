"""Carries out what was chosen: each call under its contract and its phase, and then into the episode's ledger."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from surehand.controller import endings
from surehand.controller.estimator.assessment import priced
from surehand.controller.gates.actions import Action
from surehand.controller.results import call_reasons as contracts
from surehand.controller.results.trace import Call
from surehand.errors import InputError, RobotError
from surehand.instruction import parse
from surehand.perception.belief.belief import Inquiry
from surehand.robot.poses import Array
from surehand.robot.safety.guard import DryRun
from surehand.robot.safety.signals import cause_of
from surehand.skills.motion.planner import follow
from surehand.skills.tool import Option, ToolResult

if TYPE_CHECKING:
    from surehand.controller.episode import Episode

AT_HOME = 0.05  # radians


def go_home(episode: "Episode") -> None:
    """Before the first frame. An arm with no clear way there stays, and is noted as stranded."""
    joints, home = episode.situation.joints, episode.belief.profile.home
    away = np.abs(joints - home).max() > AT_HOME and not episode.unweighable
    if away and (leg := episode.situation.planner.transit(joints, home)):
        with suppress(DryRun):  # which then plans from where the arm stands
            follow(episode.robot, episode.belief.arm, [leg])
    else:
        episode.ledger.stranded = bool(away)


def reword(episode: "Episode", instruction: str) -> None:
    """Take other words, and keep the frame: a new one would be a free second draw of the noise."""
    episode.instruction, episode.steps, episode.belief.inquiry = instruction, parse(instruction), Inquiry()
    episode.check_words()
    episode.believe()


def call(episode: "Episode", name: str, arguments: Mapping[str, Any]) -> ToolResult:
    """A call that no tool proposed is first checked and priced, as the offered ones were."""
    try:
        tool, bound = episode.setup.registry.bind(name, arguments)
    except InputError as error:
        return refuse(episode, name, arguments, str(error), "error")
    if (obstacle := tool.obstacle(episode.situation, bound)) is not None:
        return refuse(episode, tool.name, arguments, obstacle)
    option, now = tool.appraise(episode.situation, bound), episode.assessment
    if not option.informative:
        return refuse(episode, tool.name, arguments, "No result could change the decision.")
    if not episode.ledger.affords(option, episode.setup.registry[option.tool].kind):
        return refuse(episode, tool.name, arguments, "The budget of extra calls is spent.")
    return gather(episode, priced([option], episode.setup.model, now.evidence, now.factors)[0])


def gather(episode: "Episode", option: Option) -> ToolResult:
    setup = episode.setup
    if setup.registry[option.tool].kind == "internal":
        return _execute(episode, "check", option.tool, option.arguments, None)
    contract = contracts.for_gathering(episode.assessment, option, setup.gate.thresholds, episode.ledger.calls_left)
    return _execute(episode, "gather", option.tool, option.arguments, contract)


def advance_plan(episode: "Episode") -> None:
    """Say "absent", pick the object up, or release it into the bin."""
    now, holding = episode.assessment, episode.belief.held is not None
    episode.ledger.commit(now.p_int, holding)
    if now.plan.kind == "absent":
        endings.absent(episode)
    elif not holding:
        _execute(episode, "prepare", "PickUp", {"object": now.plan.object}, contracts.for_picking(now))
    else:
        contract = contracts.for_releasing(now, episode.setup.gate.thresholds)
        _execute(episode, "commit", "Place", {"where": "bin"}, contract)


def hand_over(episode: "Episode", reason: str) -> None:
    """Put back what is held, and give up."""
    last, ledger = episode.assessment, episode.ledger
    reason = "the budget is spent" if ledger.calls_left <= 0 else reason
    if episode.belief.held is not None and ledger.extra_calls < ledger.budget:
        _execute(episode, "prepare", "Place", {"where": "back"}, contracts.for_putting_back(last))
    endings.gave_up(episode, last.doubt, reason)


def refuse(
    episode: "Episode", name: str, arguments: Mapping[str, Any], reason: str, status: str = "refused"
) -> ToolResult:
    """Put a call that did nothing into the ledger."""
    ledger, result = episode.ledger, ToolResult(status, reason)
    ledger.calls.append(Call(name, "internal", "check", arguments, ledger.seconds, episode.assessment, None, result))
    return result


def refuse_action(episode: "Episode", action: object, mask: Array) -> None:
    allowed = ", ".join(f"{choice.value} ({choice.name})" for choice in Action if mask[choice])
    refuse(episode, "Gate", {}, f"action {action} is not allowed now; these are: {allowed}")


def _execute(
    episode: "Episode", phase: str, name: str, arguments: Mapping[str, Any], contract: contracts.Contract | None
) -> ToolResult:
    tool, bound = episode.setup.registry.bind(name, arguments)
    if (effect := tool.effect_of(bound)) not in contracts.PHASES[phase]:
        return refuse(episode, name, arguments, f"The {phase} phase allows no {effect} call.")
    before, time = episode.assessment, episode.ledger.seconds
    result = ToolResult("fault", "the call did not end")
    try:
        try:
            result = episode.setup.registry.call(name, arguments, episode.robot, episode.situation)
        except DryRun as withheld:
            result = ToolResult("dry_run", f"not sent: {withheld}")
            raise
        except BaseException as error:
            result = ToolResult("fault", cause_of(error))
            raise
        finally:
            kind = tool.kind if result.ran else "internal"
            episode.ledger.calls.append(Call(name, kind, phase, arguments, time, before, contract, result))
        _verify(episode, result) if phase == "commit" else episode.believe()
    except RobotError as error:
        endings.fault(episode, error)
    return result


def _verify(episode: "Episode", release: ToolResult) -> None:
    """A step is done only once its object was seen in the bin."""
    episode.situate()
    if release.status == "unconfirmed":
        return endings.unconfirmed(episode)
    if release.status == "delivered":
        episode.ledger.deliveries += 1
        episode.belief.inquiry = Inquiry()
        if episode.ledger.deliveries == len(episode.steps):
            return endings.done(episode)
    return episode.believe()
