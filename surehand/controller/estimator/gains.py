"""Estimates how much each call would raise `p_int`, and finds each tool's best call."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from surehand.controller.estimator.features import Evidence, Features
from surehand.controller.estimator.judgement import Finding
from surehand.controller.estimator.solvability import Solvability
from surehand.controller.estimator.whereabouts import (
    GAIN_PER_DOUBT,
    SEARCH_KEYS,
    gain_of,
    hidden_winner,
    reveals_for_gain_head,
    whereabouts,
)
from surehand.perception.analysis.maps import NAMES
from surehand.skills.recall.guidance import guided
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, Tool
from surehand.skills.tools.imagine import Imagine
from surehand.skills.tools.look import Look
from surehand.skills.tools.move_to import MoveTo
from surehand.skills.tools.pick_up import PickUp
from surehand.skills.tools.push import Push
from surehand.skills.tools.reflect import Reflect

# Scale down a look's gain while two objects clearly match, since no view shows which of them was meant. Their scores
# vary from view to view, which the fitted gain mistakes for progress: it would spend the budget on looks before asking.
TWINS_LOOK_DISCOUNT = 0.1
# Halve a look's gain after each look that found no path, or left the embedded grounder as unsure as before. Shiny
# surfaces give no depth from any angle, and some objects look ambiguous from every side.
FAILED_LOOK_DISCOUNT = 0.5
MAX_VAIN_VIEWS = 4
# With an identity map, these tools are offered only at a gain of `MIN_SEARCH_GAIN` or more, so that an episode ends
# when no call can resolve its doubt.
SEARCH_TOOLS = (Look, MoveTo, PickUp, Push)
MIN_SEARCH_GAIN = 0.01
MAX_OPTIONS_CHECKED = 12  # only this many of a tool's best options are checked for feasibility
SURFACE_MAPS = ("identity", "depth", "grasp")
GRASP_TOOLS = (Imagine, MoveTo, Push, Reflect)  # these only help a pick, so they are not offered for a landmark


class Offers(NamedTuple):
    """The calls that could be made about one object, sorted by gain per second, highest first."""

    best: tuple[Option, ...]
    """Each tool's best feasible option."""
    every: tuple[Option, ...]
    """All options of the tools that have a feasible one. Their own feasibility has not been checked."""


def offers_for(finding: Finding, tools: Iterable[Tool[Any]], model: Solvability) -> Offers:
    situation = finding.situation
    useful = (tool for tool in tools if not finding.blind and not (situation.sought and isinstance(tool, GRASP_TOOLS)))
    best: list[Option] = []
    every: list[Option] = []
    for tool in useful:
        ranked = _ranked(tool, situation, model, finding.evidence, finding.judged.factors)
        for index, option in enumerate(ranked[:MAX_OPTIONS_CHECKED]):
            if tool.obstacle(situation, tool.arguments(**option.arguments)) is None:
                best.append(option)
                every += ranked[index:]
                break
    return Offers(*(tuple(sorted(options, key=gain_per_second, reverse=True)) for options in (best, every)))


def with_gains(options: list[Option], model: Solvability, evidence: Evidence, factors: Features) -> list[Option]:
    """Return the options with their missing gains estimated, sorted by gain per second, highest first."""
    if not options:
        return []
    features, p_int = factors | evidence.outlook, math.prod(factors.values())
    where = None if evidence.odds is None else whereabouts(evidence, model)
    fitted = [
        option.reveals if where is None else reveals_for_gain_head(option.reveals, where, p_int) for option in options
    ]
    if where is None and not evidence.has_target:  # nothing in view fits at all, so only a search can help
        fitted = [{name: share for name, share in each.items() if name not in SURFACE_MAPS} for each in fitted]
    look_discount = (TWINS_LOOK_DISCOUNT if features["twins"] else 1.0) * FAILED_LOOK_DISCOUNT ** features["vain_views"]
    look_discount *= FAILED_LOOK_DISCOUNT ** min(evidence.vain_views, MAX_VAIN_VIEWS)
    filled, beaten = [], hidden_winner(evidence, model)
    for option, gain in zip(options, model.gains(features, p_int, fitted), strict=True):
        gain *= look_discount if option.reveals.keys() <= {*NAMES} else 1.0  # calls that reveal only the four maps
        if where is not None:
            gain = min(gain + gain_of(option.reveals, where, evidence.may_be_absent), 1 - p_int)
        elif beaten:  # the fitted gain sees no use in a search once a clear match is in view
            searched = max(option.reveals.get(name, 0.0) for name in SEARCH_KEYS)
            gain = min(gain + GAIN_PER_DOUBT * beaten * searched, 1 - p_int)
        filled.append(option if option.gain is not None else replace(option, gain=gain))
    return sorted(filled, key=gain_per_second, reverse=True)


def gain_per_second(option: Option) -> float:
    return (option.gain or 0.0) / max(option.seconds, 0.01)


def _ranked(
    tool: Tool[Any], situation: Situation, model: Solvability, evidence: Evidence, factors: Features
) -> list[Option]:
    """Return the tool's options with their gains, sorted by gain per second, highest first."""
    blocked = situation.notes.blocked_looks if isinstance(tool, Look) else ()
    offered = [option for option in tool.options(situation) if option.informative and option.arguments not in blocked]
    ranked = with_gains(offered, model, evidence, factors)
    if evidence.odds is not None and isinstance(tool, SEARCH_TOOLS):
        ranked = [option for option in ranked if (option.gain or 0.0) >= MIN_SEARCH_GAIN]
    return sorted(guided(tool, ranked, situation), key=gain_per_second, reverse=True)
